#include "s3/range_cache.hpp"

namespace dagferry::s3 {
namespace {

// A request for less takes about as long.
constexpr std::size_t range_bytes_min = 1 << 20;
// One connection to S3 gives about 85 MB/s, so a fast reader needs several such ranges at once.
constexpr std::size_t range_bytes_max = 8 << 20;
constexpr std::uint64_t bytes_ahead_max = 40 << 20;
constexpr std::uint64_t bytes_ahead_per_byte_read = 8;
constexpr std::size_t cache_bytes_max = 96 << 20;
// Leaves room for what readers are using.
constexpr std::size_t all_bytes_ahead_max = 64 << 20;
constexpr std::size_t ranges_ahead_max = 32;
constexpr Duration range_age_max = std::chrono::seconds(30);

bool is_ready(const auto& future) {
  return future.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace

Result<std::size_t> RangeCache::read(const Url& url, const ObjectStatus& version,
                                     std::uint64_t offset, MutableBytes out) {
  std::uint64_t start = 0;
  const Future future = use(url, version, offset, start);
  const Result<Client::Range>& range = future.get();
  if (!range) return std::unexpected(range.error());
  if (range->object.etag != version.etag || offset - start >= range->bytes.size())
    return fail(ErrorCode::source_changed, "the object has changed");
  ByteView rest = range->bytes.view().subspan(offset - start);
  const ByteView part = take(rest, out.size());
  copy_bytes(part, out);
  return part.size();
}

RangeCache::Future RangeCache::use(const Url& url, const ObjectStatus& version,
                                   std::uint64_t offset, std::uint64_t& start) {
  const std::string name = url.to_string();
  const std::scoped_lock lock(mutex_);
  auto entry = find(name, offset);
  if (entry != entries_.end() && is_ready(entry->range)) {
    const Result<Client::Range>& range = entry->range.get();
    const bool is_old = std::chrono::steady_clock::now() - entry->made > range_age_max;
    if (is_old || !range || range->object.etag != version.etag)
      drop(std::exchange(entry, entries_.end()));
  }
  bool is_first_use = entry == entries_.end();
  if (is_first_use) {
    const std::uint64_t begin = offset / range_bytes_min * range_bytes_min;
    const auto before = begin == 0 ? entries_.end() : find(name, begin - 1);
    const std::uint64_t streak = before == entries_.end() ? 0 : before->streak + before->size;
    entry = add(url, &version, {{name, begin}, range_bytes_min, streak});
  }
  is_first_use = std::exchange(entry->is_ahead, false) || is_first_use;
  entries_.splice(entries_.end(), entries_, entry);
  start = entry->place.second;
  Future future = entry->range;
  if (is_first_use) read_ahead(url, version, Entry(*entry));
  return future;
}

RangeCache::Entries::iterator RangeCache::find(const std::string& name, std::uint64_t offset) {
  const auto after = by_place_.upper_bound({name, offset});
  if (after == by_place_.begin()) return entries_.end();
  const auto entry = std::prev(after)->second;
  return entry->place.first == name && offset < entry->end() ? entry : entries_.end();
}

RangeCache::Entries::iterator RangeCache::add(const Url& url, const ObjectStatus* version,
                                              Entry entry) {
  const std::uint64_t offset = entry.place.second;
  if (version != nullptr) entry.size = std::min<std::uint64_t>(entry.size, version->size - offset);
  const auto next = by_place_.upper_bound(entry.place);
  if (next != by_place_.end() && next->first.first == entry.place.first)
    entry.size = std::min<std::uint64_t>(entry.size, next->first.second - offset);
  make_room(entry.size);
  const auto fetch = [this, url, offset, size = entry.size,
                      etag = version != nullptr ? version->etag : ""] {
    Result<Client::Range> range = client_->get(url, etag, offset, size, stop_.get_token());
    if (range) statuses_->note(url, range->object);
    return range;
  };
  try {
    entry.range = std::async(entry.is_ahead ? std::launch::async : std::launch::deferred, fetch);
  } catch (const std::system_error&) {
    return entries_.end();
  }
  bytes_ += entry.size;
  const auto added = entries_.insert(entries_.end(), std::move(entry));
  by_place_[added->place] = added;
  return added;
}

void RangeCache::read_ahead(const Url& url, const ObjectStatus& version, const Entry& from) {
  const std::uint64_t distance = std::min(bytes_ahead_per_byte_read * from.streak, bytes_ahead_max);
  const std::size_t size = std::clamp<std::uint64_t>(
      distance / 4 / range_bytes_min * range_bytes_min, range_bytes_min, range_bytes_max);
  for (std::uint64_t at = from.end(); at < std::min(from.end() + distance, version.size);) {
    auto entry = find(from.place.first, at);
    if (entry == entries_.end() && has_room_ahead(size)) {
      entry = add(url, &version,
                  {{from.place.first, at}, size, from.streak + at - from.place.second, {}, true});
    }
    if (entry == entries_.end()) return;
    at = entry->end();
  }
}

bool RangeCache::has_room_ahead(std::size_t size) const {
  const Instant oldest = std::chrono::steady_clock::now() - range_age_max;
  std::size_t count = 0;
  for (const Entry& entry : entries_) {
    if (!entry.is_ahead || (entry.made < oldest && is_ready(entry.range))) continue;
    size += entry.size;
    count += is_ready(entry.range) ? 0U : 1U;
  }
  return size <= all_bytes_ahead_max && count < ranges_ahead_max;
}

void RangeCache::expect(const Url& url) {
  const std::optional<ObjectStatus> version = statuses_->known(url);
  const std::string name = url.to_string();
  const std::scoped_lock lock(mutex_);
  if ((version && version->size == 0) || find(name, 0) != entries_.end() ||
      !has_room_ahead(range_bytes_min))
    return;
  add(url, version ? &*version : nullptr, {{name, 0}, range_bytes_min, 0, {}, true});
}

void RangeCache::await_expected(const Url& url) {
  std::unique_lock lock(mutex_);
  const auto entry = find(url.to_string(), 0);
  if (entry == entries_.end()) return;
  const Future future = entry->range;
  lock.unlock();
  future.wait();
}

void RangeCache::drop(Entries::iterator entry) {
  bytes_ -= entry->size;
  by_place_.erase(entry->place);
  entries_.erase(entry);
}

// What is on its way stays, and the number of threads bounds that.
void RangeCache::make_room(std::size_t size) {
  constexpr std::size_t entries_max = 1024;
  const Instant oldest = std::chrono::steady_clock::now() - range_age_max;
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    const bool is_old = entry->made < oldest;
    if (!is_old && bytes_ + size <= cache_bytes_max && entries_.size() < entries_max) return;
    if (is_ready(entry->range) && (is_old || !entry->is_ahead)) drop(entry);
  }
}

}  // namespace dagferry::s3
