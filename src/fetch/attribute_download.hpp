#pragma once

#include <deque>

#include "base/frame_reader.hpp"
#include "fetch/source.hpp"
#include "unixfs/attribute_dag.hpp"

namespace dagferry::fetch {

// Tells how much of an attribute DAG a store holds, and reads no block twice for that.
class HeldAttributes {
 public:
  // `store` must outlive it.
  HeldAttributes(storage::BlockSource& store, std::unique_ptr<ipld::SeenSet> known)
      : store_(&store), known_(std::move(known)) {}

  // `skip` if all under the link is held, `enter` if its own block is, and otherwise `send`.
  Result<LinkChoice> choice_for(const Cid& link);
  Result<bool> is_whole(const Cid& attribute_root);
  // From now on, all under a block that is held counts as held.
  void trust() { trusts_ = true; }
  [[nodiscard]] bool trusts() const { return trusts_; }

 private:
  // Nothing if the block is absent or damaged.
  Result<std::optional<storage::Found>> find(const Cid& link);

  storage::BlockSource* store_;
  std::unique_ptr<ipld::SeenSet> known_;
  bool trusts_ = false;
};

// Takes one peer's attribute DAG into the store, and chooses the blocks that the store lacks. Runs
// on a worker.
class AttributeDownload {
 public:
  // `store` must outlive it.
  AttributeDownload(Cid tree, Attributes request, storage::BlockKeeper& store,
                    std::unique_ptr<ipld::SeenSet> known, std::uint64_t bytes_max);

  // Takes the stream's bytes after the status, and appends the choices that are to go back. Fails
  // with `corrupt` if the peer is at fault.
  Result<void> take(ByteView input, std::vector<LinkChoice>& choices);
  void trust_held_blocks() { held_.trust(); }
  // Set once the DAG is whole in the store.
  [[nodiscard]] std::optional<Cid> root() const {
    return links_.empty() ? std::optional(root_) : std::nullopt;
  }

 private:
  struct Link {
    Cid cid;
    LinkChoice choice;
  };

  Result<std::vector<Cid>> keep(const SharedBytes& data);
  Result<void> choose(const std::vector<Cid>& links, std::vector<LinkChoice>& choices);
  Result<void> pass_held_links(std::vector<LinkChoice>& choices);

  Cid tree_;
  Attributes request_;
  storage::BlockKeeper* store_;
  HeldAttributes held_;
  std::uint64_t bytes_left_;
  FrameReader frames_{unixfs::attribute_block_bytes_max};
  Cid root_;
  // As the peer has them. The first is the one whose block comes next.
  std::deque<Link> links_;
  std::size_t links_met_ = 1;
  bool takes_rest_;
  bool has_overlap_ = false;
};

}  // namespace dagferry::fetch
