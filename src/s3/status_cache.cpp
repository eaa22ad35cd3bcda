#include "s3/status_cache.hpp"

namespace dagferry::s3 {
namespace {

constexpr Duration status_age_max = std::chrono::seconds(30);
constexpr std::size_t statuses_max = 1 << 16;
constexpr int misses_before_listing = 4;

}  // namespace

Result<std::optional<ObjectStatus>> StatusCache::fresh(const Url& url) {
  std::optional<ObjectStatus> status = TRY(client_->head(url));
  note(url, status);
  return status;
}

Result<std::optional<ObjectStatus>> StatusCache::recent(const Url& url, bool may_list) {
  if (auto status = known(url)) return status;
  const Url folder{url.bucket, url.key.contains('/') ? url.key.substr(0, url.key.rfind('/')) : ""};
  if (may_list && is_worth_listing(folder)) {
    // A listing is only quicker, and the credentials may not allow one.
    const auto page = client_->list(folder, {{"start-after", url.key}}).value_or(ListingPage());
    for (const auto& [key, status] : page.objects) note({url.bucket, key}, status);
  }
  return fresh(url);
}

bool StatusCache::is_worth_listing(const Url& folder) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(missed_folder_, folder.to_string()) != folder.to_string()) misses_ = 0;
  return ++misses_ % misses_before_listing == 0;
}

std::optional<ObjectStatus> StatusCache::known(const Url& url) {
  const std::scoped_lock lock(mutex_);
  const auto found = statuses_.find(url.to_string());
  if (found == statuses_.end() ||
      std::chrono::steady_clock::now() - found->second.second > status_age_max)
    return std::nullopt;
  return found->second.first;
}

void StatusCache::note(const Url& url, const std::optional<ObjectStatus>& status) {
  const std::scoped_lock lock(mutex_);
  if (statuses_.size() >= statuses_max) statuses_.clear();
  if (status) {
    statuses_[url.to_string()] = {*status, std::chrono::steady_clock::now()};
  } else {
    statuses_.erase(url.to_string());
  }
}

void StatusCache::clear() {
  const std::scoped_lock lock(mutex_);
  statuses_.clear();
}

}  // namespace dagferry::s3
