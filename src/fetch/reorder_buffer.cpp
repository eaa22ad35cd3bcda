#include "fetch/reorder_buffer.hpp"

namespace dagferry::fetch {
namespace {

std::size_t weight_of(const ipld::Block& block) {
  constexpr std::size_t entry_bytes = 256;
  return entry_bytes + block.data().size();
}

}  // namespace

Result<void> ReorderBuffer::put(const ipld::Block& block, bool awaited) {
  if (!awaited && bytes_ + weight_of(block) > bytes_max) {
    TRY(store_->keep(block));
    return {};
  }
  // A block that shares its message would keep all of that alive.
  if (blocks_.emplace(block.cid(), awaited ? block : block.copy()).second)
    bytes_ += weight_of(block);
  return {};
}

std::optional<ipld::Block> ReorderBuffer::take(const Cid& cid) {
  auto entry = blocks_.extract(cid);
  if (!entry) return std::nullopt;
  bytes_ -= weight_of(entry.mapped());
  return std::move(entry.mapped());
}

Result<void> ReorderBuffer::spill() {
  bytes_ = 0;
  for (const auto& [cid, block] : std::exchange(blocks_, {})) TRY(store_->keep(block));
  return {};
}

Result<std::optional<storage::Found>> ReorderBuffer::find_stored(const Cid& cid,
                                                                 std::size_t read_up_to) {
  if (const auto found = blocks_.find(cid); found != blocks_.end())
    return storage::Found::of(found->second);
  return find_if_intact(*store_, cid, read_up_to);
}

}  // namespace dagferry::fetch
