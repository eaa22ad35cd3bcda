#include "repo/maintenance/pack_compactor.hpp"

#include <algorithm>

#include "repo/maintenance/damage.hpp"

namespace dagferry::repo {
namespace {

// What a copy takes beyond the block: the head of its section, and its record in the index and in
// the index's log.
constexpr std::uint64_t copy_overhead_bytes = 256;
// For the other pages that a commit writes.
constexpr std::uint64_t commit_overhead_bytes = 128 << 10;

}  // namespace

PackCompactor::PackCompactor(Repo& repo, BlocksByFile& by_file, BlocksByFile::Choose is_live,
                             Mark mark, const Watch& watch)
    : repo_(&repo),
      by_file_(&by_file),
      is_live_(std::move(is_live)),
      mark_(std::move(mark)),
      watch_(&watch) {}

Result<PackCompactor::Tally> PackCompactor::compact(const std::vector<FileRecord>& packs) && {
  std::vector<Job> jobs;
  progress_.total_bytes = 0;
  for (const FileRecord& pack : packs) {
    if (auto job = TRY(plan(pack))) {
      *progress_.total_bytes += job->bytes_to_copy;
      jobs.push_back(*std::move(job));
    }
  }
  // The packs with the least to copy go first. One that lacks room may get it from a later one.
  std::ranges::sort(jobs, {}, &Job::bytes_to_copy);
  for (bool made_room = true; made_room;) {
    made_room = false;
    for (Job& job : jobs) {
      while (!job.is_done && TRY(shorten_if_room(job))) made_room = true;
    }
    std::erase_if(jobs, [](const Job& job) { return job.is_done; });
  }
  tally_.stuck_packs = jobs.size();
  return std::move(tally_);
}

Result<std::optional<PackCompactor::Job>> PackCompactor::plan(const FileRecord& pack) {
  Job job{.pack = pack.id, .path = repo_->path_of(pack.path), .end = pack.extent};
  const auto status = TRY(repo_->file_system().status_of(job.path));
  const std::uint64_t size = status ? size_of(*status) : 0;
  bool has_dead = false;
  TRY(by_file_->for_each_in(pack.id, [&](const BlocksByFile::Entry& entry) -> Result<void> {
    const std::uint64_t end = entry.at.offset + entry.at.size;
    if (end > size || !TRY(is_live_(entry))) {
      has_dead = true;
    } else if (has_dead) {
      job.bytes_to_copy += entry.at.size;
    } else {
      job.floor = end;
    }
    return {};
  }));
  // A pack that is not there may come back, so it is kept on record while anything needs it.
  if (!status) {
    bool is_needed = false;
    TRY(by_file_->for_each_backward(pack.id, job.end, [&](const auto& entry) -> Result<bool> {
      is_needed = TRY(is_live_(entry)) && !TRY(is_in_newer_pack(entry));
      return !is_needed;
    }));
    if (is_needed) return std::nullopt;
  }
  if (!has_dead && job.floor > 0 && job.floor == size && size == pack.extent) return std::nullopt;
  return job;
}

Result<bool> PackCompactor::shorten_if_room(Job& job) {
  Result<bool> shortened = shorten(job);
  if (!shortened && shortened.error().code == ErrorCode::disk_full) return false;
  return shortened;
}

Result<std::uint64_t> PackCompactor::next_cut(const Job& job) {
  if (job.bytes_to_copy == 0) return job.floor;
  const auto free_bytes = [this]() -> Result<std::uint64_t> {
    return TRY(repo_->file_system().space_at(repo_->folder())).free_bytes;
  };
  if (TRY(free_bytes()) < 2 * job.bytes_to_copy + commit_overhead_bytes) {
    const Result<void> emptied = repo_->index_database().checkpoint();
    if (!emptied && emptied.error().code != ErrorCode::disk_full) TRY(emptied);
  }
  const std::uint64_t room = TRY(free_bytes());
  std::uint64_t needed = commit_overhead_bytes;
  std::uint64_t cut = job.floor;
  TRY(by_file_->for_each_backward(job.pack, job.end, [&](const auto& entry) -> Result<bool> {
    if (entry.at.offset <= job.floor) return false;
    if (!TRY(is_live_(entry))) return true;
    needed += entry.at.size + copy_overhead_bytes;
    if (needed <= room || TRY(is_in_newer_pack(entry))) return true;
    cut = entry.at.offset + entry.at.size;
    return false;
  }));
  return cut;
}

Result<bool> PackCompactor::shorten(Job& job) {
  const std::uint64_t cut = TRY(next_cut(job));
  if (cut == job.end && cut != job.floor) return false;
  FileSystem& file_system = repo_->file_system();
  auto opened = file_system.open(job.path, O_RDWR);
  if (!opened && opened.error().code != ErrorCode::not_found)
    return std::unexpected(opened.error());
  const File file = std::move(opened).value_or(File());
  const std::uint64_t size = file.is_open() ? size_of(TRY(file.status())) : 0;

  std::uint64_t dead = 0;
  TRY(copy_if(job, cut, file, [&](const BlocksByFile::Entry& entry) -> Result<bool> {
    if (TRY(is_live_(entry))) return !TRY(is_in_newer_pack(entry));
    ++dead;
    return false;
  }));
  // The pack is cut before the index is changed, because that change needs free space.
  TRY(repo_->leases().with_notes([&](Notes noted) -> Result<void> {
    TRY(mark_(noted));
    std::ranges::sort(noted);
    const auto was_noted = [&](const BlocksByFile::Entry& entry) -> Result<bool> {
      return std::ranges::binary_search(noted, Leases::key_of(as_bytes(entry.multihash))) &&
             !TRY(is_in_newer_pack(entry));
    };
    if (!noted.empty()) TRY(copy_if(job, cut, file, was_noted));
    return repo_->relocate([&]() -> Result<void> {
      if (cut == 0) return file_system.remove_if_present(job.path);
      if (cut < size) TRY(file.truncate(cut));
      return {};
    });
  }));
  // Without a sync, a power failure could bring back the pack's end, and take the space again.
  if (file.is_open()) TRY(cut == 0 ? file_system.sync_folder(parent_of(job.path)) : file.sync());
  tally_.dead_blocks += dead;
  tally_.cut_bytes += size - std::min(size, cut);
  tally_.ends[job.pack] = job.end = cut;
  job.is_done = cut == job.floor;
  return true;
}

// A block that has gone bad is left behind, and is then simply missing.
Result<void> PackCompactor::copy_if(const Job& job, std::uint64_t cut, const File& from,
                                    const BlocksByFile::Choose& is_wanted) {
  WriteBatch batch(*repo_, std::nullopt, WriteBatch::Floor::ignored);
  const auto copy = [&](const BlocksByFile::Entry& entry) -> Result<void> {
    if (!TRY(is_wanted(entry)) || !from.is_open()) return {};
    const auto block = ipld::Block::verify(TRY(entry.as_raw_cid()),
                                           TRY(from.read_at(entry.at.offset, entry.at.size)));
    TRY(block ? batch.append_to_pack(*block) : record_loss(*repo_, Loss::packed_blocks));
    tally_.copied_bytes += entry.at.size;
    progress_.bytes += entry.at.size;
    ++progress_.blocks;
    if (progress_.total_bytes < progress_.bytes) progress_.total_bytes.reset();
    if (watch_->on_progress) watch_->on_progress(progress_);
    return batch.commit_is_due() ? batch.commit() : Result<void>();
  };
  TRY(by_file_->for_each_between(job.pack, static_cast<std::int64_t>(cut),
                                 static_cast<std::int64_t>(job.end), copy));
  return batch.commit();
}

// A collection that was cut short may have copied the block already.
Result<bool> PackCompactor::is_in_newer_pack(const BlocksByFile::Entry& entry) {
  const BlockIndex::Places places =
      TRY(repo_->index().find(as_bytes(entry.multihash), BlockIndex::any_file, {}));
  for (const Location& at : places.locations) {
    if (at.file <= entry.at.file) break;
    const std::optional<FileRecord> record = TRY(repo_->index().file(at.file));
    if (!record || !record->is_pack) continue;
    const Result<File> file = repo_->file_system().open(repo_->path_of(record->path), O_RDONLY);
    if (!file) continue;
    const auto data = file->read_at(at.offset, at.size);
    if (data && ipld::Block::verify(TRY(entry.as_raw_cid()), *data)) return true;
  }
  return false;
}

}  // namespace dagferry::repo
