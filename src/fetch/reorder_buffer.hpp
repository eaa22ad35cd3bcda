#pragma once

#include <unordered_map>

#include "storage/block_source.hpp"

namespace dagferry::fetch {

// Verified blocks that came ahead of the walk. They wait here in order to go straight to their
// place in the output, and not through a pack. It reads as the store does, with those added.
class ReorderBuffer final : public storage::BlockSource {
 public:
  // `store` must outlive it.
  explicit ReorderBuffer(storage::BlockKeeper& store) : store_(&store) {}

  // A block that does not fit goes to the store. One that is `awaited` always fits.
  Result<void> put(const ipld::Block& block, bool awaited);
  std::optional<ipld::Block> take(const Cid& cid);
  // Moves all of them to the store.
  Result<void> spill();
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  static constexpr std::size_t bytes_max = 64 << 20;

 private:
  Result<std::optional<storage::Found>> find_stored(const Cid& cid,
                                                    std::size_t read_up_to) override;

  storage::BlockKeeper* store_;
  std::unordered_map<Cid, ipld::Block> blocks_;
  std::size_t bytes_ = 0;
};

}  // namespace dagferry::fetch
