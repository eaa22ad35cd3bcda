#include "postgres/segment.hpp"

#include "base/varint.hpp"

namespace dagferry::postgres {
namespace {

// About 300 KiB each, when they are full.
constexpr std::size_t cached_segments_max = 64;

}  // namespace

Segment Segment::of(const Row& row) {
  return {row.integer(0), row.integer(1), row.integer(2), to_bytes(row.bytes(3))};
}

void Segment::add(const Entry& entry) {
  append_varint(encoded, entry.multihash.size());
  append(encoded, as_bytes(entry.multihash));
  append_varint(encoded, entry.offset);
  append_varint(encoded, entry.size);
  ++count;
}

std::vector<Segment::Entry> Segment::entries() const {
  std::vector<Entry> all;
  for (ByteView rest = encoded; const auto length = read_varint(rest);)
    all.push_back({as_text(take(rest, *length)), read_varint(rest).value_or(0),
                   read_varint(rest).value_or(0)});
  return all;
}

std::vector<Segment> segments_of(const storage::BlockIndex::Changes& changes) {
  std::vector<Segment> segments;
  std::map<std::pair<storage::FileId, storage::ShareId>, std::size_t> open;
  const auto add = [&](std::string_view multihash, const storage::Location& at,
                       storage::ShareId share) {
    const auto [place, is_new] = open.try_emplace({at.file, share});
    if (is_new || segments[place->second].count == Segment::entries_max) {
      place->second = segments.size();
      segments.push_back({.file = at.file, .share = share});
    }
    segments[place->second].add({multihash, at.offset, at.size});
  };
  // A block's first share goes into the entry of its location, if it has one here.
  struct Membership {
    storage::ShareId share;
    bool is_written = false;
  };
  boost::unordered_flat_map<std::string_view, Membership, std::hash<std::string_view>> first_shares;
  for (const auto& [cid, share] : changes.members)
    first_shares.try_emplace(as_text(cid.multihash()), Membership{share});
  for (const auto& [cid, at] : changes.locations) {
    const auto first = first_shares.find(as_text(cid.multihash()));
    const bool is_member = first != first_shares.end();
    if (is_member) first->second.is_written = true;
    add(as_text(cid.multihash()), at, is_member ? first->second.share : 0);
  }
  for (const auto& [cid, share] : changes.members) {
    Membership& first = first_shares.at(as_text(cid.multihash()));
    if (share != first.share || !std::exchange(first.is_written, true))
      add(as_text(cid.multihash()), {}, share);
  }
  return segments;
}

SegmentCache::Pointer SegmentCache::decode(Segment segment) {
  const auto cached = std::make_shared<Cached>(Cached{std::move(segment)});
  const std::vector<Segment::Entry> entries = cached->segment.entries();
  cached->places.reserve(entries.size());
  for (const Segment::Entry& entry : entries)
    cached->places[entry.multihash] = {cached->segment.file, entry.offset, entry.size};
  return cached;
}

void SegmentCache::add(Pointer cached) {
  if (segments_.size() == cached_segments_max) segments_.pop_back();
  segments_.push_front(std::move(cached));
}

SegmentCache::Pointer SegmentCache::by_id(std::int64_t id) {
  const auto found =
      std::ranges::find(segments_, id, [](const Pointer& one) { return one->segment.id; });
  return found == segments_.end() ? nullptr : *found;
}

SegmentCache::Pointer SegmentCache::find(std::string_view multihash,
                                         const std::function<bool(const Segment&)>& fits) {
  const auto found = std::ranges::find_if(segments_, [&](const Pointer& one) {
    return one->places.contains(multihash) && fits(one->segment);
  });
  if (found == segments_.end()) return nullptr;
  segments_.splice(segments_.begin(), segments_, found);
  return *found;
}

}  // namespace dagferry::postgres
