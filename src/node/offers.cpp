#include "node/offers.hpp"

namespace dagferry::detail {
namespace {

constexpr std::size_t notices_remembered = 1024;

}  // namespace

Offers::Id Offers::add(Offer offer) {
  const std::scoped_lock lock(mutex_);
  offers_[++last_id_] = std::move(offer);
  sum_up();
  return last_id_;
}

void Offers::remove(Id id) {
  const std::scoped_lock no_notices(notice_mutex_);
  const std::scoped_lock lock(mutex_);
  offers_.erase(id);
  sum_up();
}

void Offers::add_to_repo(const store::Shares& added) {
  const std::scoped_lock lock(mutex_);
  added_.insert(added.begin(), added.end());
  sum_up();
}

void Offers::sum_up() {
  store::Shares all;
  Hosting hosting;
  for (const auto& [id, offer] : offers_) {
    if (hosting == Hosting()) hosting = offer.hosting;
    all.insert(offer.shares.begin(), offer.shares.end());
    if (offer.includes_added) all.insert(added_.begin(), added_.end());
  }
  shares_ = std::make_shared<const store::Shares>(std::move(all));
  hosting_ = std::make_shared<const Hosting>(std::move(hosting));
}

bool Offers::empty() const {
  const std::scoped_lock lock(mutex_);
  return offers_.empty();
}

std::shared_ptr<const store::Shares> Offers::shares() const {
  const std::scoped_lock lock(mutex_);
  return shares_;
}

std::shared_ptr<const Hosting> Offers::hosting() const {
  const std::scoped_lock lock(mutex_);
  return hosting_;
}

Result<void> Offers::check_agrees(const Hosting& hosting, Id id) const {
  const std::scoped_lock lock(mutex_);
  const bool is_oldest = offers_.empty() || offers_.begin()->first == id;
  if (is_oldest || hosting == Hosting() || hosting == *hosting_) return {};
  return fail(
      ErrorCode::invalid_argument,
      "this repo is already served with other settings for access, pushes, limits or restarts; "
      "leave them out, or give the same");
}

void Offers::set_hosting(Id id, Hosting hosting) {
  const std::scoped_lock lock(mutex_);
  offers_.at(id).hosting = std::move(hosting);
  sum_up();
}

void Offers::notify(const std::string& notice) {
  const std::scoped_lock one_at_a_time(notice_mutex_);
  if (noticed_.size() >= notices_remembered) noticed_.clear();
  if (!noticed_.insert(notice).second) return;
  std::unique_lock lock(mutex_);
  const std::map<Id, Offer> offers = offers_;
  lock.unlock();
  for (const auto& [id, offer] : offers) {
    if (offer.on_notice) offer.on_notice(notice);
  }
}

}  // namespace dagferry::detail
