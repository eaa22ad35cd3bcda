#include "repo/write_batch.hpp"

#include "base/text.hpp"

namespace dagferry::repo {
namespace {

// For a smaller block, a query costs more than storing it twice does.
constexpr std::size_t fleet_look_up_bytes_min = 64 << 10;

}  // namespace

Result<std::optional<storage::Found>> WriteBatch::find_stored(const Cid& cid,
                                                              std::size_t read_up_to) {
  const Location* pending = commit_.find(cid);
  if (pending == nullptr) {
    if (lease_) lease_->note(cid);
    auto found = reader_.find(cid, read_up_to);
    if (!found || !*found) return found;
    if (relies_on_found_) commit_.rely_on(reader_.last_file());
    if (share_ == 0) return found;
    if (!has_many_members_ || !TRY(repo_->index().is_shared(cid.multihash(), {share_})))
      add_member(cid, share_);
    return found;
  }
  const Location& at = *pending;
  if (at.size > read_up_to) return storage::Found{at.size};
  const auto block = ipld::Block::verify(cid, TRY(commit_.read(at)));
  if (block) return storage::Found::of(*block);
  return fail(ErrorCode::source_changed, "{} was changed while it was being written",
              quote(commit_.record_of(at).path));
}

Result<bool> WriteBatch::keep(const ipld::Block& block) {
  const bool is_worth_asking =
      repo_->fleet() == nullptr || block.data().size() >= fleet_look_up_bytes_min ||
      ipld::is_identity(block.cid()) || commit_.find(block.cid()) != nullptr;
  const bool held =
      is_worth_asking && find(block.cid(), storage::read_never).value_or(std::nullopt);
  if (!held) TRY(append_to_pack(block));
  return !held;
}

Result<void> WriteBatch::pack(const ipld::Block& block) {
  if (ipld::is_identity(block.cid()) || TRY(is_packed(block.cid()))) return {};
  return append_to_pack(block);
}

Result<bool> WriteBatch::is_packed(const Cid& cid) {
  const Location* pending = commit_.find(cid);
  if (pending != nullptr) return commit_.record_of(*pending).is_pack;
  return Reader(*repo_, {.packs_only = true})
      .find(cid, storage::read_never)
      .value_or(std::nullopt)
      .has_value();
}

Result<void> WriteBatch::append_to_pack(const ipld::Block& block) {
  TRY(packs_.append(block));
  add_member(block.cid(), share_);
  return {};
}

Result<void> WriteBatch::write(TrackedFile& file, std::uint64_t offset, ByteView bytes,
                               const Origin& origin) {
  TRY(output_space_.spend(file.file().path(), bytes.size()));
  return commit_.write(file, offset, bytes, origin);
}

void WriteBatch::record(TrackedFile& file, const Cid& cid, std::uint64_t offset, std::size_t size) {
  commit_.add_location(file, cid, offset, size);
  add_member(cid, share_);
}

Result<void> WriteBatch::write_later(FileRecord record, SmallFileWriter::NewFile file) {
  TRY(output_space_.spend(file.path, SpaceGuard::entry_bytes + file.content.size()));
  add_member(file.block, share_);
  commit_.write_later(std::move(record), std::move(file));
  return {};
}

Result<void> WriteBatch::commit() {
  const Result<void> flushed = commit_.flush();
  TRY(commit_.sync());
  // The records that the reader holds are about to change.
  reader_.close_files();
  TRY(commit_.apply());
  if (!flushed) return flushed;
  packs_.release();
  if (lease_) lease_->note_commit();
  return {};
}

}  // namespace dagferry::repo
