#include "repo/commit.hpp"

#include <algorithm>
#include <cerrno>
#include <ranges>

namespace dagferry::repo {
namespace {

// These bound what a crash can cost, and what a commit holds in memory.
constexpr std::size_t commit_records = 1 << 15;
constexpr std::size_t commit_files = 4096;
// PostgreSQL takes twice as long for a small block's row as we take to read and hash the block.
constexpr std::size_t background_commits_max = 2;

// A part that is whole has its final mode, which may not let even its owner read it.
FileResult<File> open_part(FileSystem& file_system, const std::string& path) {
  FileResult<File> part = file_system.open(path, O_RDONLY);
  if (part || part.error().number != EACCES) return part;
  const auto status = TRY(file_system.status_of(path));
  if (!status || !S_ISREG(status->st_mode)) return part;
  const mode_t mode = status->st_mode & mode_mask;
  TRY(file_system.set_mode(path, mode | S_IRUSR));
  part = file_system.open(path, O_RDONLY);
  TRY(file_system.set_mode(path, mode));
  return part;
}

}  // namespace

TrackedFile& Commit::track(FileRecord record, File file) {
  if (record.id == 0) record.id = repo_->index().new_file_id();
  const FileId id = record.id;
  return files_
      .try_emplace(files_.end(), id, repo_->disk_pool(), std::move(record), std::move(file))
      ->second;
}

Result<void> Commit::write(TrackedFile& file, std::uint64_t offset, ByteView bytes,
                           const Origin& origin) {
  written_bytes_ += bytes.size();
  return file.write(offset, bytes, origin);
}

void Commit::add_location(TrackedFile& file, const Cid& cid, std::uint64_t offset,
                          std::size_t size) {
  if (ipld::is_identity(cid)) return;
  const Location at{file.record.id, offset, size};
  file.record.extent = std::max(file.record.extent, offset + size);
  pending_[Leases::key_of(cid.multihash())] = at;
  changes_.locations.emplace_back(cid, at);
}

void Commit::add_member(const Cid& cid, ShareId share) {
  if (share != 0 && !ipld::is_identity(cid)) changes_.members.emplace_back(cid, share);
}

Result<void> Commit::end(TrackedFile& file, Ending ending) {
  TRY(file.flush());
  const bool lacks_fingerprint = file.record.fingerprint.empty();
  if (ending != Ending::handed_over && lacks_fingerprint) ended_.push_back({file.record, ending});
  if (ending == Ending::handed_over) file.record.fingerprint = {};
  File closing = file.exchange_file({});
  if (file.take_unsynced()) TRY(remember_failure(unsynced_.add(std::move(closing), file.device)));
  auto& records =
      ending == Ending::whole && !lacks_fingerprint ? changes_.settled_files : changes_.files;
  files_.erase(records.emplace_back(std::move(file.record)).id);
  return {};
}

void Commit::write_later(FileRecord record, SmallFileWriter::NewFile file) {
  written_bytes_ += file.content.size();
  const Location at{record.id, 0, file.content.size()};
  pending_[Leases::key_of(file.block.multihash())] = at;
  changes_.locations.emplace_back(file.block, at);
  changes_.files.push_back(std::move(record));
  small_files_.write(std::move(file));
}

void Commit::await_small_files() {
  std::set<FileId> failed;
  for (SmallFileWriter::NewFile& file : small_files_.finish()) {
    failed.insert(file.id);
    pending_.erase(Leases::key_of(file.block.multihash()));
    unwritten_.push_back(std::move(file));
  }
  if (failed.empty()) return;
  std::erase_if(changes_.locations,
                [&](const auto& one) { return failed.contains(one.second.file); });
  std::erase_if(changes_.files, [&](const FileRecord& one) { return failed.contains(one.id); });
}

std::vector<SmallFileWriter::NewFile> Commit::take_unwritten() {
  await_small_files();
  return std::exchange(unwritten_, {});
}

const Location* Commit::find(const Cid& cid) const {
  const auto found = pending_.find(Leases::key_of(cid.multihash()));
  return found == pending_.end() ? nullptr : &found->second;
}

const FileRecord& Commit::record_of(const Location& at) const {
  if (const auto open = files_.find(at.file); open != files_.end()) return open->second.record;
  const auto ended = std::views::reverse(changes_.files);
  if (const auto found = std::ranges::find(ended, at.file, &FileRecord::id); found != ended.end())
    return *found;
  return *std::ranges::find(std::views::reverse(changes_.settled_files), at.file, &FileRecord::id);
}

Result<SharedBytes> Commit::read(const Location& at) {
  const auto open = files_.find(at.file);
  if (open != files_.end() && open->second.file().is_open()) return open->second.read(at);
  if (auto content = small_files_.content_of(at.file)) return *std::move(content);
  const FileRecord& record = record_of(at);
  FileSystem& file_system = repo_->file_system();
  const File again = TRY(record.staging.empty() ? file_system.open(record.path, O_RDONLY)
                                                : open_part(file_system, record.staging));
  return again.read_at(at.offset, at.size);
}

bool Commit::is_due() const {
  return written_bytes_ >= repo_->file_system().commit_bytes() ||
         changes_.files.size() + changes_.settled_files.size() >= commit_files ||
         changes_.locations.size() + changes_.members.size() >= commit_records;
}

Result<void> Commit::flush() {
  Result<void> result;
  for (auto& [id, file] : files_) {
    if (auto flushed = file.flush(); !flushed) result = std::move(flushed);
  }
  if (result) return {};
  const auto is_lost = [this](const auto& one) {
    return files_.contains(one.second.file) && files_.at(one.second.file).lacks(one.second);
  };
  if (std::erase_if(changes_.locations, is_lost) > 0) has_dropped_blocks_ = true;
  // A pack is continued from its extent, which must be the end of a block that is really there.
  for (auto& [id, file] : files_) file.record.extent = file.committed_extent;
  for (const auto& [cid, at] : changes_.locations) {
    if (!files_.contains(at.file)) continue;
    std::uint64_t& extent = files_.at(at.file).record.extent;
    extent = std::max(extent, at.offset + at.size);
  }
  return result;
}

Result<void> Commit::sync() {
  await_small_files();
  TRY(await_background(0));
  for (auto& [id, file] : files_) {
    if (file.take_unsynced()) TRY(remember_failure(file.file().sync()));
  }
  TRY(remember_failure(unsynced_.sync()));
  written_bytes_ = 0;
  return {};
}

Result<void> Commit::remember_failure(Result<void> synced) {
  if (!synced && !sync_failure_) sync_failure_ = synced.error();
  return synced;
}

Result<void> Commit::apply() {
  TRY(record_blocks());
  return record_fingerprints();
}

bool Commit::only_has_locations() const {
  return written_bytes_ == 0 && files_.size() == 1 && changes_.files.empty() &&
         changes_.settled_files.empty() && changes_.relied_on.empty();
}

Result<void> Commit::apply_in_background() {
  TRY(await_background(background_commits_max - 1));
  changes_.files.push_back(files_.begin()->second.record);
  pending_.clear();
  background_.push_back(
      std::async([index = &repo_->index(), changes = std::exchange(changes_, {})] {
        return index->apply(changes);
      }));
  return {};
}

// After a failure, the file must never be recorded as whole.
Result<void> Commit::await_background(std::size_t may_remain) {
  for (; background_.size() > may_remain; background_.pop_front())
    std::ignore = remember_failure(background_.front().get());
  if (sync_failure_) return std::unexpected(*sync_failure_);
  return {};
}

// A part is recorded under both its names before it is renamed, so that a crash in between loses
// nothing.
Result<void> Commit::record_blocks() {
  const std::size_t ended_files = changes_.files.size();
  for (const auto& [id, file] : files_) changes_.files.push_back(file.record);
  if (changes_.files.empty() && changes_.settled_files.empty() && changes_.members.empty() &&
      changes_.relied_on.empty())
    return {};
  const Result<void> applied = repo_->index().apply(changes_);
  changes_.files.resize(applied ? 0 : ended_files);
  TRY(applied);
  for (auto& [id, file] : files_) file.committed_extent = file.record.extent;
  changes_.settled_files.clear();
  changes_.locations.clear();
  changes_.members.clear();
  changes_.relied_on.clear();
  pending_.clear();
  return {};
}

Result<void> Commit::record_fingerprints() {
  if (ended_.empty()) return {};
  BlockIndex::Changes changes;
  for (auto& [record, ending] : std::exchange(ended_, {})) {
    const auto status =
        TRY(repo_->file_system().status_of(record.staging.empty() ? record.path : record.staging));
    if (status) record.fingerprint = {fingerprint_of(*status)};
    (ending == Ending::whole ? changes.settled_files : changes.files).push_back(std::move(record));
  }
  return repo_->index().apply(changes);
}

}  // namespace dagferry::repo
