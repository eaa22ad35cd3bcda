#include "repo/write_batch.hpp"

#include <algorithm>
#include <ranges>

#include "base/text.hpp"
#include "car/writer.hpp"
#include "repo/pack_writer.hpp"

namespace dagferry::repo {
namespace {

// What a crash can cost, and what a batch holds in memory.
constexpr std::size_t commit_records = 1 << 15;
constexpr std::size_t commit_files = 4096;

ipld::SeenKey key_of(const Cid& cid) { return Leases::key_of(cid.multihash()); }

}  // namespace

Result<std::optional<storage::Found>> WriteBatch::find_stored(const Cid& cid,
                                                              std::size_t read_up_to) {
  const auto pending = pending_.find(key_of(cid));
  if (pending == pending_.end()) {
    if (lease_) lease_->note(cid);
    auto found = reader_.find(cid, read_up_to);
    if (share_ != 0 && found && *found) add_member(cid, share_);
    return found;
  }
  const Location& at = pending->second;
  if (at.size > read_up_to) return storage::Found{at.size};
  TrackedFile& file = files_.at(at.file);
  const auto block = ipld::Block::verify(cid, TRY(file.read(repo_->file_system(), at)));
  if (block) return storage::Found::of(*block);
  return fail(ErrorCode::source_changed, "{} was changed while it was being written",
              quote(file.record.path));
}

Result<bool> WriteBatch::keep(const ipld::Block& block) {
  const bool held = find(block.cid(), storage::read_never).value_or(std::nullopt).has_value();
  if (!held) TRY(append_to_pack(block));
  return !held;
}

Result<void> WriteBatch::pack(const ipld::Block& block) {
  if (ipld::is_identity(block.cid()) || TRY(is_packed(block.cid()))) return {};
  return append_to_pack(block);
}

Result<bool> WriteBatch::is_packed(const Cid& cid) {
  const auto pending = pending_.find(key_of(cid));
  if (pending != pending_.end()) return files_.at(pending->second.file).record.is_pack;
  return Reader(*repo_, {.packs_only = true})
      .find(cid, storage::read_never)
      .value_or(std::nullopt)
      .has_value();
}

Result<void> WriteBatch::append_to_pack(const ipld::Block& block) {
  if (pack_ == nullptr) TRY(open_pack());
  const Bytes head = car::encode_section_head(block.cid(), block.data().size());
  TRY(write(*pack_, pack_end_, head));
  TRY(write(*pack_, pack_end_ + head.size(), block.data().view()));
  record(*pack_, block.cid(), pack_end_ + head.size(), block.data().size());
  pack_end_ += head.size() + block.data().size();
  return {};
}

Result<void> WriteBatch::open_pack() {
  OpenPack pack = TRY(open_pack_to_append(*repo_));
  pack_claim_ = std::move(pack.claim);
  pack_end_ = pack.end;
  pack_ = &track(std::move(pack.record), std::move(pack.file));
  return {};
}

TrackedFile& WriteBatch::track(FileRecord record, File file) {
  if (record.id == 0) record.id = repo_->index().new_file_id();
  const FileId id = record.id;
  return files_.try_emplace(id, std::move(record), std::move(file)).first->second;
}

Result<void> WriteBatch::write(TrackedFile& file, std::uint64_t offset, ByteView bytes) {
  TRY((file.record.is_pack ? pack_space_ : output_space_).spend(file.file().path(), bytes.size()));
  written_bytes_ += bytes.size();
  return file.write(offset, bytes);
}

void WriteBatch::record(TrackedFile& file, const Cid& cid, std::uint64_t offset, std::size_t size) {
  if (ipld::is_identity(cid)) return;
  const Location at{file.record.id, offset, size};
  file.record.extent = std::max(file.record.extent, offset + size);
  pending_[key_of(cid)] = at;
  changes_.locations.emplace_back(cid, at);
  add_member(cid, share_);
}

Result<void> WriteBatch::end(TrackedFile& file, Ending ending) {
  TRY(file.flush());
  ++ended_files_;
  if (ending != Ending::handed_over) ended_.push_back({file.record, ending});
  file.record.fingerprint.clear();
  File closing = file.exchange_file({});
  return file.take_unsynced() ? remember_failure(unsynced_.add(std::move(closing)))
                              : Result<void>();
}

void WriteBatch::add_member(const Cid& cid, ShareId share) {
  if (share != 0 && !ipld::is_identity(cid)) changes_.members.emplace_back(cid, share);
}

bool WriteBatch::commit_is_due() const {
  return written_bytes_ >= repo_->file_system().commit_bytes() || ended_files_ >= commit_files ||
         changes_.locations.size() + changes_.members.size() >= commit_records;
}

Result<void> WriteBatch::commit() {
  const Result<void> flushed = flush_all();
  TRY(sync());
  TRY(record_all());
  TRY(record_fingerprints());
  if (flushed && pack_ != nullptr) {
    files_.erase(std::exchange(pack_, nullptr)->record.id);
    pack_claim_ = nullptr;
  }
  if (flushed && lease_) lease_->note_commit();
  return flushed;
}

Result<void> WriteBatch::flush_all() {
  Result<void> result;
  for (auto& [id, file] : files_) {
    if (auto flushed = file.flush(); !flushed) result = std::move(flushed);
  }
  if (result) return {};
  const auto is_lost = [this](const auto& one) {
    return files_.at(one.second.file).lacks(one.second);
  };
  if (std::erase_if(changes_.locations, is_lost) > 0) has_dropped_blocks_ = true;
  // A pack is continued from its extent, which must be the end of a block that is really there.
  for (auto& [id, file] : files_) file.record.extent = file.committed_extent;
  for (const auto& [cid, at] : changes_.locations) {
    std::uint64_t& extent = files_.at(at.file).record.extent;
    extent = std::max(extent, at.offset + at.size);
  }
  return result;
}

Result<void> WriteBatch::sync() {
  if (sync_failure_) return std::unexpected(*sync_failure_);
  for (auto& [id, file] : files_) {
    if (file.take_unsynced()) TRY(remember_failure(file.file().sync()));
  }
  TRY(remember_failure(unsynced_.sync()));
  written_bytes_ = 0;
  return {};
}

Result<void> WriteBatch::remember_failure(Result<void> synced) {
  if (!synced && !sync_failure_) sync_failure_ = synced.error();
  return synced;
}

// A part is recorded under both its names before it is renamed, so that a crash in between loses
// nothing.
Result<void> WriteBatch::record_all() {
  // Assigned, so that their strings' memory is used again.
  changes_.files.resize(files_.size());
  std::ranges::copy(files_ | std::views::values | std::views::transform(&TrackedFile::record),
                    changes_.files.begin());
  if (changes_.files.empty() && changes_.members.empty()) return {};
  TRY(repo_->index().apply(changes_));
  for (auto& [id, file] : files_) file.committed_extent = file.record.extent;
  changes_.locations.clear();
  changes_.members.clear();
  pending_.clear();
  ended_files_ = 0;
  reader_.close_files();
  std::erase_if(files_, [](const auto& one) { return !one.second.file().is_open(); });
  return {};
}

Result<void> WriteBatch::record_fingerprints() {
  if (ended_.empty()) return {};
  Index::Changes changes;
  for (auto& [record, ending] : std::exchange(ended_, {})) {
    if (record.fingerprint.empty()) {
      const auto status = TRY(
          repo_->file_system().status_of(record.staging.empty() ? record.path : record.staging));
      if (status) record.fingerprint = fingerprint_of(*status);
    }
    (ending == Ending::whole ? changes.settled_files : changes.files).push_back(std::move(record));
  }
  return repo_->index().apply(changes);
}

}  // namespace dagferry::repo
