#include "node/access/served_set.hpp"

#include <algorithm>
#include <ranges>

#include "net/proof.hpp"
#include "proto/datatransfer/vouchers.hpp"

namespace dagferry::detail {
namespace {

constexpr std::size_t notices_remembered = 1024;
constexpr std::size_t unread_receipts_max = 1024;

bool is_for(const repo::GrantRecord& grant, const std::string& peer, const std::string& proof,
            const std::string& self) {
  if (grant.secret.empty()) return !peer.empty() && peer == grant.peer;
  return !proof.empty() && net::is_proof_of(proof, grant.secret, peer, self);
}

}  // namespace

void ServedSet::set_peer_id(std::string self) {
  const std::scoped_lock lock(mutex_);
  self_ = std::move(self);
}

Result<ServedSet::Id> ServedSet::reserve(ServeRules rules, const ServeOptions& callbacks) {
  const std::scoped_lock one_at_a_time(notice_mutex_);
  std::unique_lock lock(mutex_);
  if (!offers_.empty()) TRY(check_agrees(rules));
  const bool inherits = !offers_.empty() && rules == ServeRules();
  const AccessRules access = inherits ? rules_->access : rules.access;
  const Id id = ++last_id_;
  offers_[id] = {std::move(rules),
                 access,
                 inherits,
                 callbacks.on_notice,
                 callbacks.on_received ? callbacks.on_received : callbacks.on_notice,
                 callbacks.on_restricted};
  sum_up();
  lock.unlock();
  if (inherits && !access.is_open() && callbacks.on_restricted) callbacks.on_restricted(access);
  return id;
}

void ServedSet::open(Id id, repo::Shares shares, bool includes_added) {
  const std::scoped_lock lock(mutex_);
  Offer& offer = offers_.at(id);
  offer.is_open = true;
  offer.shares = std::move(shares);
  offer.includes_added = includes_added;
  sum_up();
}

Result<void> ServedSet::update(Id id, ServeRules rules) {
  const std::scoped_lock one_at_a_time(notice_mutex_);
  std::unique_lock lock(mutex_);
  const bool is_oldest = offers_.begin()->first == id;
  if (!is_oldest) TRY(check_agrees(rules));
  Offer& updated = offers_.at(id);
  updated.inherits = rules == ServeRules() && (updated.inherits || !is_oldest);
  // Inherited rules outlast the offer that they came from.
  const AccessRules inherited = is_oldest ? updated.access : rules_->access;
  const AccessRules access = updated.inherits ? inherited : rules.access;
  const bool narrows_others = is_oldest && access != updated.access;
  updated.access = access;
  updated.rules = std::move(rules);

  std::vector<std::function<void()>> news;
  for (auto& [other, offer] : offers_) {
    if (narrows_others) offer.access = intersect(offer.access, access);
    if ((narrows_others || other == id) && offer.access != offer.rules.access &&
        offer.on_restricted)
      news.emplace_back(std::bind_front(offer.on_restricted, offer.access));
  }
  sum_up();
  lock.unlock();
  for (const auto& tell : news) tell();
  return {};
}

void ServedSet::remove(Id id) {
  const std::scoped_lock no_notices(notice_mutex_);
  const std::scoped_lock lock(mutex_);
  offers_.erase(id);
  sends_.erase(id);
  sum_up();
}

void ServedSet::add_to_repo(const repo::Shares& added) {
  const std::scoped_lock lock(mutex_);
  added_.insert(added.begin(), added.end());
  sum_up();
}

Result<void> ServedSet::forget_removed(repo::Catalog& catalog) {
  std::unique_lock lock(mutex_);
  // Copied before the catalog is read, so that a share which is added meanwhile stays.
  repo::Shares removed = added_;
  lock.unlock();
  if (removed.empty()) return {};
  for (const repo::ShareId share : TRY(catalog.published_shares())) removed.erase(share);
  if (removed.empty()) return {};
  lock.lock();
  for (const repo::ShareId share : removed) added_.erase(share);
  sum_up();
  return {};
}

void ServedSet::replace_share(repo::ShareId old, repo::ShareId share) {
  if (old == share) return;
  const std::scoped_lock lock(mutex_);
  for (auto& [id, offer] : offers_) {
    if (offer.shares.erase(old) > 0) offer.shares.insert(share);
  }
  sum_up();
}

void ServedSet::set_private(repo::Shares shares, std::vector<GrantRule> rules) {
  const std::scoped_lock lock(mutex_);
  private_ = std::move(shares);
  grants_ = std::move(rules);
  ++revision_;
  sum_up();
}

Result<ServedSet::Id> ServedSet::open_send(const std::string& label) {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::count(sends_ | std::views::values, label, &Send::label) > 0)
    return fail(ErrorCode::busy, "another 'dagferry send' is sending the same already");
  sends_[++last_id_] = {label};
  return last_id_;
}

void ServedSet::extend_send(const std::string& label, const repo::Shares& shares) {
  const std::scoped_lock lock(mutex_);
  for (auto& [id, send] : sends_) {
    if (send.label == label) send.later_versions = shares;
  }
}

bool ServedSet::note_receipt(const std::string& peer, const std::string& proof) {
  const std::scoped_lock lock(mutex_);
  for (auto& [id, send] : sends_) {
    const auto is_proven = [&, &label = send.label](const GrantRule& rule) {
      return rule.grant.label == label && is_for(rule.grant, peer, proof, self_);
    };
    if (std::ranges::none_of(grants_, is_proven)) continue;
    if (send.receipts.size() < unread_receipts_max) send.receipts.insert(peer);
    return true;
  }
  return false;
}

std::vector<std::string> ServedSet::take_receipts(const std::string& label) {
  const std::scoped_lock lock(mutex_);
  std::set<std::string> peers;
  for (auto& [id, send] : sends_) {
    if (send.label == label) peers.swap(send.receipts);
  }
  return {peers.begin(), peers.end()};
}

Result<void> ServedSet::check_agrees(const ServeRules& rules) const {
  if (rules == ServeRules() || rules == *rules_ || rules == ServeRules{.access = rules_->access})
    return {};
  return fail(
      ErrorCode::invalid_argument,
      "this repo is already served with other settings for access, pushes, limits or restarts; "
      "leave them out, or give the same");
}

void ServedSet::add_shares(const Offer& offer, repo::Shares& to) const {
  to.insert(offer.shares.begin(), offer.shares.end());
  if (offer.includes_added) to.insert(added_.begin(), added_.end());
  for (const repo::ShareId share : private_) to.erase(share);
}

void ServedSet::sum_up() {
  repo::Shares all;
  const Offer* leader = nullptr;
  for (const auto& [id, offer] : offers_) {
    if (leader == nullptr || (leader->rules == ServeRules() && offer.rules != ServeRules()))
      leader = &offer;
    add_shares(offer, all);
  }
  ServeRules rules;
  if (leader != nullptr) {
    rules = leader->rules;
    rules.access = leader->access;
  }
  shares_ = std::make_shared<const repo::Shares>(std::move(all));
  rules_ = std::make_shared<const ServeRules>(std::move(rules));
}

Result<ReadScope> ServedSet::authorize(const std::string& peer, const std::string& proof) const {
  const std::scoped_lock lock(mutex_);
  // Read before the clock is, so that narrow() notices an expiry that comes in between.
  const std::uint64_t revision = revision_;
  const Result<ReadScope> open = authorize_open(peer, proof);
  std::optional<repo::Shares> granted;
  for (const GrantRule& rule : grants_) {
    if (!is_for(rule.grant, peer, proof, self_) || !is_offered(rule)) continue;
    if (rule.grant.has_expired(calendar_time())) {
      if (rule.grant.secret.empty()) continue;
      return fail(ErrorCode::rejected, "access denied: the ticket has expired");
    }
    if (!granted) granted = *open.value_or(ReadScope()).shares;
    granted->insert(rule.shares.begin(), rule.shares.end());
    for (const auto& [id, send] : sends_) {
      if (send.label == rule.grant.label) granted->merge(repo::Shares(send.later_versions));
    }
  }
  if (granted)
    return ReadScope{std::make_shared<const repo::Shares>(*std::move(granted)), peer, proof,
                     revision};
  return ReadScope{TRY(open).shares, peer, proof, revision};
}

bool ServedSet::is_offered(const GrantRule& rule) const {
  if (rule.grant.is_of_send)
    return std::ranges::count(sends_ | std::views::values, rule.grant.label, &Send::label) > 0;
  return std::ranges::any_of(offers_ | std::views::values, [&rule](const Offer& offer) {
    const auto is_served = [&offer](repo::ShareId share) { return offer.shares.contains(share); };
    return offer.includes_added || std::ranges::any_of(rule.sources, is_served);
  });
}

// Open shares are left alone: a serve that stops must not make its blocks look missing.
bool ServedSet::narrow(ReadScope& readable) const {
  const std::uint64_t revision = revision_;
  if (std::exchange(readable.revision, revision) == revision) return false;
  const auto now = authorize(readable.peer, readable.proof).value_or(ReadScope()).shares;
  repo::Shares kept = *readable.shares;
  const std::scoped_lock lock(mutex_);
  const auto is_lost = [&](repo::ShareId id) {
    return private_.contains(id) && !now->contains(id);
  };
  if (std::erase_if(kept, is_lost) == 0) return false;
  readable.shares = std::make_shared<const repo::Shares>(std::move(kept));
  return true;
}

bool ServedSet::is_holder(const repo::GrantRecord& grant, const std::string& peer,
                          const std::string& proof) const {
  const std::scoped_lock lock(mutex_);
  return is_for(grant, peer, proof, self_);
}

bool ServedSet::offers_grant(const std::string& label) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(grants_, [&](const GrantRule& rule) {
    return rule.grant.label == label && is_offered(rule);
  });
}

repo::Shares ServedSet::private_shares() const {
  const std::scoped_lock lock(mutex_);
  return private_;
}

Result<ReadScope> ServedSet::authorize_open(const std::string& peer,
                                            const std::string& proof) const {
  if (offers_.empty() && !sends_.empty())
    return fail(ErrorCode::rejected, "access denied: {} presented no ticket that is valid", peer);
  std::vector<const Offer*> admitting;
  std::optional<Error> refusal;
  for (const auto& [id, offer] : offers_) {
    const Result<void> admitted = check_access(offer.access, peer, proof, self_);
    if (admitted) admitting.push_back(&offer);
    if (!admitted && !refusal) refusal = admitted.error();
  }
  if (!refusal) return ReadScope{shares_};
  if (admitting.empty()) return std::unexpected(*refusal);
  repo::Shares some;
  for (const Offer* offer : admitting) add_shares(*offer, some);
  return ReadScope{std::make_shared<const repo::Shares>(std::move(some))};
}

Result<void> ServedSet::check_channel(const TransferInfo& transfer) const {
  const std::string proof = datatransfer::proof_in(transfer.vouchers.front());
  if (transfer.is_pull) {
    TRY(authorize(transfer.peer, proof));
    return {};
  }
  // The rules that count for a push are those of the offer that accepts pushes.
  const std::scoped_lock lock(mutex_);
  if (rules_->pushers.contains(transfer.peer)) return {};
  return check_access(rules_->access, transfer.peer, proof, self_);
}

bool ServedSet::empty() const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::none_of(offers_ | std::views::values, &Offer::is_open);
}

std::shared_ptr<const repo::Shares> ServedSet::shares() const {
  const std::scoped_lock lock(mutex_);
  return shares_;
}

std::vector<std::pair<AccessRules, repo::Shares>> ServedSet::offers() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::pair<AccessRules, repo::Shares>> all;
  for (const auto& [id, offer] : offers_)
    add_shares(offer, all.emplace_back(offer.access, repo::Shares()).second);
  return all;
}

bool ServedSet::is_open_to_all(Id id) const {
  const std::scoped_lock lock(mutex_);
  return offers_.at(id).access.is_open();
}

std::optional<repo::Shares> ServedSet::open_shares(Id id) const {
  const std::scoped_lock lock(mutex_);
  if (!offers_.at(id).access.is_open()) return std::nullopt;
  repo::Shares shares;
  add_shares(offers_.at(id), shares);
  return shares;
}

std::shared_ptr<const ServeRules> ServedSet::rules() const {
  const std::scoped_lock lock(mutex_);
  return rules_;
}

void ServedSet::notify(const std::string& notice) { notify(&Offer::on_notice, notice); }

void ServedSet::notify_received(const std::string& notice) { notify(&Offer::on_received, notice); }

void ServedSet::notify(Listener Offer::* listener, const std::string& notice) {
  const std::scoped_lock one_at_a_time(notice_mutex_);
  if (noticed_.size() >= notices_remembered) noticed_.clear();
  // The same push can arrive again, and someone may be waiting for that.
  if (listener == &Offer::on_notice && !noticed_.insert(notice).second) return;
  std::unique_lock lock(mutex_);
  const std::map<Id, Offer> offers = offers_;
  lock.unlock();
  for (const auto& [id, offer] : offers) {
    if (offer.*listener) (offer.*listener)(notice);
  }
}

}  // namespace dagferry::detail
