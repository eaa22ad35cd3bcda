#pragma once

#include "postgres/fleet.hpp"
#include "postgres/segment.hpp"

namespace dagferry::postgres {

// The tables `segments` and `block_keys`, which leads from a block to its segments. Safe to use
// from several threads.
class SegmentTable {
 public:
  // Whether to keep an entry's location, and whether its membership.
  using Keep = std::function<std::pair<bool, bool>(const Segment::Entry&)>;

  // `fleet` must outlive it.
  explicit SegmentTable(Fleet& fleet) : fleet_(&fleet) {}

  Result<void> insert(Connection& connection, const std::vector<Segment>& segments) const;
  // Deletes those that meet the condition, in which $1 stands for `values`.
  static Result<void> remove(Connection& connection, std::string_view condition,
                             const std::vector<std::int64_t>& values);
  // Does nothing if all is kept.
  Result<void> rewrite(const Segment& segment, const Keep& keep);
  // In the order of their IDs. In the condition, $1 stands for `value`.
  Result<void> for_each(std::string_view condition, std::int64_t value,
                        const std::function<Result<void>(const Segment&)>& visit);

  // Those that may have the block, without their entries. A file that is gone, or that lies on
  // another node's disk, is given as zero.
  Result<std::vector<Segment>> candidates(ByteView multihash);
  // Null if it is gone.
  Result<SegmentCache::Pointer> load(std::int64_t id);
  // It asks only the cache.
  SegmentCache::Pointer find_cached(ByteView multihash,
                                    const std::function<bool(const Segment&)>& fits);
  // Those of the segment's blocks that belong to the share, by key_of().
  Result<std::set<std::int64_t>> keys_in_share(const Segment& segment, storage::ShareId share);
  [[nodiscard]] std::int64_t key_of(ByteView multihash) const;

 private:
  // The caller holds the mutex.
  SegmentCache& cache();

  Fleet* fleet_;
  std::mutex mutex_;
  SegmentCache cache_;
  std::int64_t cached_revision_ = 0;
};

}  // namespace dagferry::postgres
