#include "store/session.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/background.hpp"
#include "base/text.hpp"
#include "car/writer.hpp"
#include "store/pack_writer.hpp"

namespace dagferry::store {
namespace {

// What a crash can cost, and what a session holds in memory.
constexpr std::uint64_t commit_bytes = 32 << 20;
constexpr std::size_t commit_records = 1 << 15;
constexpr std::size_t commit_files = 4096;
constexpr std::size_t files_per_write_back = 768;
constexpr std::size_t files_worth_a_thread = 128;
constexpr std::size_t files_synced_singly_max = 8;

ipld::SeenKey key_of(const Cid& cid) { return Leases::key_of(cid.multihash()); }

}  // namespace

Result<void> apply_attributes(FileSystem& file_system, const std::string& path,
                              const unixfs::Attributes& attributes) {
  if (attributes.mode) TRY(file_system.set_mode(path, *attributes.mode & 01777U));
  if (!attributes.mtime) return {};
  return file_system.set_mtime(path, {attributes.mtime->seconds, attributes.mtime->nanoseconds});
}

Result<std::optional<ipld::Found>> Session::find_stored(const Cid& cid, std::size_t read_up_to) {
  const auto pending = pending_.find(key_of(cid));
  if (pending == pending_.end()) {
    if (lease_) lease_->note(cid);
    auto found = reader_.find(cid, read_up_to);
    if (share_ != 0 && found && *found) add_member(cid, share_);
    return found;
  }
  const Location& at = pending->second;
  if (at.size > read_up_to) return ipld::Found{at.size};
  TrackedFile& file = files_.at(at.file);
  const auto block = ipld::Block::verify(cid, TRY(file.read(repo_->file_system(), at)));
  if (block) return ipld::Found::of(*block);
  return fail(ErrorCode::source_changed, "{} was changed while it was being written",
              quote(file.record.path));
}

Result<bool> Session::keep(const ipld::Block& block) {
  const bool held = find(block.cid(), ipld::read_never).value_or(std::nullopt).has_value();
  if (!held) TRY(append_to_pack(block));
  return !held;
}

Result<void> Session::pack(const ipld::Block& block) {
  if (ipld::is_identity(block.cid()) || TRY(is_packed(block.cid()))) return {};
  return append_to_pack(block);
}

Result<bool> Session::is_packed(const Cid& cid) {
  const auto pending = pending_.find(key_of(cid));
  if (pending != pending_.end()) return files_.at(pending->second.file).record.is_pack;
  return Reader(*repo_, {.packs_only = true})
      .find(cid, ipld::read_never)
      .value_or(std::nullopt)
      .has_value();
}

Result<void> Session::append_to_pack(const ipld::Block& block) {
  if (pack_ == nullptr) TRY(open_pack());
  const Bytes head = car::encode_section_head(block.cid(), block.data().size());
  TRY(write(*pack_, pack_end_, head));
  TRY(write(*pack_, pack_end_ + head.size(), block.data().view()));
  record(*pack_, block.cid(), pack_end_ + head.size(), block.data().size());
  pack_end_ += head.size() + block.data().size();
  return {};
}

Result<void> Session::open_pack() {
  OpenPack pack = TRY(open_pack_to_append(*repo_));
  pack_claim_ = std::move(pack.claim);
  pack_end_ = pack.end;
  pack_ = &track(std::move(pack.record), std::move(pack.file));
  return {};
}

TrackedFile& Session::track(FileRecord record, File file) {
  if (record.id == 0) record.id = repo_->index().new_file_id();
  const FileId id = record.id;
  return files_.try_emplace(id, std::move(record), std::move(file)).first->second;
}

Result<void> Session::write(TrackedFile& file, std::uint64_t offset, ByteView bytes) {
  if (floor_ == Floor::kept)
    TRY((file.record.is_pack ? pack_space_ : output_space_)
            .spend(file.file().path(), bytes.size()));
  written_bytes_ += bytes.size();
  return file.write(offset, bytes);
}

void Session::record(TrackedFile& file, const Cid& cid, std::uint64_t offset, std::size_t size) {
  if (ipld::is_identity(cid)) return;
  const Location at{file.record.id, offset, size};
  file.record.extent = std::max(file.record.extent, offset + size);
  pending_[key_of(cid)] = at;
  changes_.locations.emplace_back(cid, at);
  add_member(cid, share_);
}

Result<void> Session::end(TrackedFile& file, const Ending& ending) {
  TRY(file.flush());
  ended_.push_back({file.record, ending});
  file.record.fingerprint.clear();
  File closing = file.exchange_file({});
  if (!file.take_unsynced()) return {};
  if (closed_unsynced_.size() < files_synced_singly_max) {
    closed_unsynced_.push_back(std::move(closing));
  } else {
    many_unsynced_ = true;
    if (ended_.size() % files_per_write_back == 0) start_write_back(std::move(closing));
  }
  return {};
}

// So that the commit has little left to wait for. Errors show there, on another descriptor.
void Session::start_write_back(File on_the_disk) {
  if (write_back_.valid() &&
      write_back_.wait_for(std::chrono::seconds()) != std::future_status::ready)
    return;
  write_back_ =
      try_in_background([file = std::move(on_the_disk)] { std::ignore = file.sync_file_system(); });
}

void Session::record_symlink(std::string path) {
  ended_.push_back({{.id = repo_->index().new_file_id(), .path = std::move(path)}, {}});
}

void Session::set_attributes_later(std::string path, const unixfs::Attributes& attributes) {
  ended_.push_back({{.path = std::move(path)}, {.attributes = attributes}});
}

void Session::add_member(const Cid& cid, ShareId share) {
  if (share != 0 && !ipld::is_identity(cid)) changes_.members.emplace_back(cid, share);
}

bool Session::commit_is_due() const {
  return written_bytes_ >= commit_bytes || ended_.size() >= commit_files ||
         changes_.locations.size() + changes_.members.size() >= commit_records;
}

Result<void> Session::commit() {
  const Result<void> flushed = flush_all();
  TRY(sync_all());
  TRY(record_all());
  TRY(settle_ended());
  if (flushed && pack_ != nullptr) {
    files_.erase(std::exchange(pack_, nullptr)->record.id);
    pack_claim_ = nullptr;
  }
  if (flushed && lease_) lease_->note_commit();
  return flushed;
}

Result<void> Session::flush_all() {
  Result<void> result;
  for (auto& [id, file] : files_) {
    if (auto flushed = file.flush(); !flushed) result = std::move(flushed);
  }
  if (result) return {};
  const auto is_lost = [this](const auto& one) {
    return files_.at(one.second.file).lacks(one.second);
  };
  std::erase_if(changes_.locations, is_lost);
  // A pack is continued from its extent, which must be the end of a block that is really there.
  for (auto& [id, file] : files_) file.record.extent = file.committed_extent;
  for (const auto& [cid, at] : changes_.locations) {
    std::uint64_t& extent = files_.at(at.file).record.extent;
    extent = std::max(extent, at.offset + at.size);
  }
  return result;
}

Result<void> Session::sync_all() {
  if (many_unsynced_) TRY(closed_unsynced_.front().sync_file_system());
  for (const File& file : closed_unsynced_) TRY(file.sync());
  for (auto& [id, file] : files_) {
    if (file.take_unsynced()) TRY(file.file().sync());
  }
  write_back_ = {};
  closed_unsynced_.clear();
  many_unsynced_ = false;
  written_bytes_ = 0;
  return {};
}

// Ended files are recorded under both names before they are renamed, so that a crash in between
// loses nothing.
Result<void> Session::record_all() {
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
  reader_.rest();
  std::erase_if(files_, [](const auto& one) { return !one.second.file().is_open(); });
  return {};
}

// Gives it its name, its attributes and then its fingerprint. It may be called again.
Result<void> Session::settle(Ended& ended) {
  FileRecord& record = ended.record;
  if (ended.is_settled) return {};
  if (ended.ending.whole && !record.staging.empty()) {
    TRY(repo_->file_system().rename(record.staging, record.path, ended.ending.replace));
    record.staging.clear();
  }
  TRY(apply_attributes(repo_->file_system(), record.path, ended.ending.attributes));
  if (record.id != 0 && record.fingerprint.empty()) {
    const auto status =
        TRY(repo_->file_system().status_of(record.staging.empty() ? record.path : record.staging));
    if (status) record.fingerprint = fingerprint_of(*status);
  }
  ended.is_settled = true;
  return {};
}

// For small files, this is a quarter of all the work. One that fails here is tried again. Folders,
// which have no record, must wait for their files.
void Session::settle_files_side_by_side() {
  const auto settle_files = [this](std::span<Ended> some) {
    for (Ended& ended : some) {
      if (ended.record.id != 0) std::ignore = settle(ended);
    }
  };
  const std::span all(ended_);
  const auto helper = try_in_background([=] { settle_files(all.subspan(all.size() / 2)); });
  settle_files(all.first(all.size() / 2));
  if (helper.valid()) helper.wait();
}

Result<void> Session::settle_ended() {
  if (ended_.size() >= files_worth_a_thread) settle_files_side_by_side();
  Index::Changes changes;
  changes.settled_files.reserve(ended_.size());
  Result<void> result;
  for (Ended& ended : ended_) {
    auto settled = settle(ended);
    if (settled && ended.record.id != 0)
      (ended.ending.whole ? changes.settled_files : changes.files)
          .push_back(std::move(ended.record));
    if (result) result = std::move(settled);
  }
  ended_.clear();
  if (!changes.files.empty() || !changes.settled_files.empty()) TRY(repo_->index().apply(changes));
  return result;
}

}  // namespace dagferry::store
