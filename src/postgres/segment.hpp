// The rows in which the index keeps its facts.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <list>

#include "postgres/connection.hpp"
#include "storage/block_index.hpp"

namespace dagferry::postgres {

// Blocks that lie in one file, belong to one share, or both, in the order in which they came. A
// walk mostly takes them in that order, so one look-up serves for thousands.
struct Segment {
  static constexpr std::size_t entries_max = 2048;

  struct Entry {
    std::string_view multihash;
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
  };

  // From the columns id, file, share and entries.
  static Segment of(const Row& row);
  void add(const Entry& entry);
  // They point into the segment.
  [[nodiscard]] std::vector<Entry> entries() const;

  std::int64_t id = 0;
  // One of the two may be zero.
  storage::FileId file = 0;
  storage::ShareId share = 0;
  Bytes encoded;
  std::size_t count = 0;
};

std::vector<Segment> segments_of(const storage::BlockIndex::Changes& changes);

// The segments that were used last. For one thread at a time.
class SegmentCache {
 public:
  struct Cached {
    Segment segment;
    boost::unordered_flat_map<std::string_view, storage::Location, std::hash<std::string_view>>
        places;
  };
  using Pointer = std::shared_ptr<const Cached>;

  static Pointer decode(Segment segment);
  void add(Pointer cached);
  // Both give null if there is none.
  Pointer by_id(std::int64_t id);
  Pointer find(std::string_view multihash, const std::function<bool(const Segment&)>& fits);

 private:
  // The one used last is first.
  std::list<Pointer> segments_;
};

}  // namespace dagferry::postgres
