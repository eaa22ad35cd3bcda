#include "storage/block_source.hpp"

namespace dagferry::storage {

Result<std::optional<Found>> find_if_intact(BlockSource& store, const Cid& cid,
                                            std::size_t read_up_to, std::string* why_absent) {
  auto found = store.find(cid, read_up_to);
  if (found || found.error().code != ErrorCode::source_changed) return found;
  if (why_absent != nullptr) *why_absent = found.error().message;
  return std::nullopt;
}

Result<std::optional<Found>> ApplicationStore::find_stored(const Cid& cid, std::size_t read_up_to) {
  auto bytes = TRY(store_->get(cid));
  if (!bytes) return std::nullopt;
  Found found{bytes->size()};
  if (found.size <= read_up_to) found.data = SharedBytes(*std::move(bytes));
  return found;
}

Result<bool> ApplicationStore::keep(const ipld::Block& block) {
  if (TRY(find(block.cid(), read_never))) return false;
  TRY(store_->put(block.cid(), block.data().view()));
  return true;
}

}  // namespace dagferry::storage
