#pragma once

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "fetch/missing_blocks.hpp"
#include "fetch/source.hpp"
#include "storage/block_source.hpp"

namespace dagferry::fetch {

// A raw block whose link gives its size. A walk that only plans does without it.
inline bool is_sized_leaf(const ipld::Edge& edge) {
  return edge.cid.codec() == ipld::codec::raw && edge.claimed_bytes != 0 &&
         !ipld::is_identity(edge.cid) && !ipld::needs_block(edge);
}

// The blocks that a walk will need and that we lack, as far as the blocks that we hold reveal them.
// A source's block is let in only if it is one of these, which is what verifies a stream whose
// order and repeats we do not control.
class WantList {
 public:
  // Sorts in the order of the walk.
  struct Place {
    // Link indexes from the root. A link that lies deeper than `path_length_max` has its
    // ancestor's path, and among equal paths the later link sorts first.
    std::vector<std::uint32_t> path;
    std::uint64_t serial = 0;

    bool operator<(const Place& other) const {
      return std::tie(path, other.serial) < std::tie(other.path, serial);
    }
  };

  struct Link {
    ipld::Edge edge;
    Place place;
    bool has_path = true;
    // While it is above zero, part of the subtree may be here, so the block is requested alone.
    std::uint8_t probe_depth = 0;
    // Of the request that is to bring it, or zero.
    RequestId request = 0;
  };

  struct Want {
    Link link;
    // The same block, where the walk does something else with it.
    std::vector<Link> others;
    // A bit for each source.
    std::uint64_t lacked_by = 0;
    // How often it was taken from a slow source.
    std::uint8_t moves = 0;

    [[nodiscard]] bool is_lacked_by(std::size_t source) const {
      return (lacked_by >> source & 1U) != 0;
    }
  };

  static constexpr std::size_t path_length_max = 32;
  // With less than this here, it is quicker to fetch it again.
  static constexpr std::uint64_t overlap_bytes_min = 32 << 10;

  // All must outlive it.
  WantList(storage::BlockSource& held, ipld::SeenSet& seen, MissingBlocks& missing,
           bool skips_leaves)
      : held_(&held), seen_(&seen), missing_(&missing), skips_leaves_(skips_leaves) {}

  // Adds the block that the walker is waiting for and, unless `only_step`, its other open links.
  Result<void> seed(const ipld::Walker& walker, bool only_step);
  // Looks under one block that we hold. False if there is none left, or no room for more links.
  Result<bool> explore();
  // The block must be wanted. Its links are then wanted too, from `request` if that is open.
  Result<void> arrive(const ipld::Block& block, RequestId request);
  Want remove(const Cid& cid);

  // Null unless it is wanted.
  Want* find(const Cid& cid);
  [[nodiscard]] const std::map<Place, Want*>& unrequested() const { return unrequested_; }
  [[nodiscard]] std::size_t size() const { return wants_.size(); }
  // No more should be asked for than the walk is waiting on.
  [[nodiscard]] bool is_full() const;
  // There is more for explore() to do.
  [[nodiscard]] bool is_exploring() const;
  // Of the blocks that were found to be here.
  [[nodiscard]] std::uint64_t held_bytes() const { return held_bytes_; }

  void open_request(RequestId request) { requests_[request]; }
  void assign(Want& want, RequestId request);
  void unassign(Want& want);
  // Whatever it has not brought is to be asked for again.
  void close_request(RequestId request);
  [[nodiscard]] bool awaits(RequestId request) const;

  // From now on, a link under which nothing is held passes a lower `probe_depth` to its children.
  void limit_probing() { probing_is_limited_ = true; }
  // From now on, a gap under a block that we hold is left for the walk to find.
  void trust_held_blocks() { trusts_held_blocks_ = true; }
  // An earlier version is mostly whole, and searching it costs as much as walking it. So once one
  // is found, explore() rests until this is called. Returns whether that gives it more to do.
  bool doubt_held_blocks();

 private:
  Result<void> expand(const Link& link, ByteView block);
  Result<void> examine(std::vector<Link> links, std::uint8_t parent_depth);
  void add(Link link);

  storage::BlockSource* held_;
  ipld::SeenSet* seen_;
  MissingBlocks* missing_;
  bool skips_leaves_;
  std::unordered_map<Cid, Want> wants_;
  std::map<Place, Want*> unrequested_;
  std::map<RequestId, std::unordered_set<Cid>> requests_;
  // Blocks that we hold and have yet to look under. The next is last.
  std::vector<Link> unexplored_;
  std::size_t link_count_ = 0;
  std::uint64_t last_serial_ = 0;
  std::uint64_t held_bytes_ = 0;
  bool probing_is_limited_ = false;
  bool trusts_held_blocks_ = false;
  bool doubts_held_blocks_ = false;
};

}  // namespace dagferry::fetch
