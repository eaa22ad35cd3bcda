#include "repo/import/file_read_ahead.hpp"

#include "base/os/last_folder.hpp"
#include "repo/import/leaf_reader.hpp"

namespace dagferry::repo {
namespace {

constexpr std::size_t files_read_together_max = 256;
constexpr std::size_t groups_max = 16;
// One query for a folder costs about as much as two for single files.
constexpr std::size_t folder_entries_min = 3;
// A record takes about 400 bytes.
constexpr std::size_t folder_records_max = 4096;

// An empty file may lie in /proc, and then has content all the same.
std::size_t bytes_to_read(const FileStatus& status) {
  return size_of(status) < LeafReader::file_bytes_min ? size_of(status) : 0;
}

// False unless the file was as scanned until it had been read.
bool read_as_scanned(LastFolder& folder, const std::string& path, const FileStatus& scanned,
                     MutableBytes out) {
  wait_for_next_tick(scanned);
  const FileResult<File> file = folder.open(path, O_RDONLY | O_NOFOLLOW);
  if (!file || file->read_at(0, out) != out.size()) return false;
  const FileResult<FileStatus> after = file->status();
  return after && is_same_version(*after, scanned);
}

}  // namespace

FileReadAhead::FileReadAhead(Repo& repo, const Importer& importer, std::string path,
                             const ScannedEntry& top)
    : repo_(&repo),
      importer_(&importer),
      group_bytes_(
          std::max<std::size_t>(LeafReader::file_bytes_min,
                                importer.profile().chunk_bytes * ipld::large_blocks_per_hashing())),
      has_records_(repo.index().has_files_under(path).value_or(true)),
      open_{std::make_shared<Folder>(std::move(path), &top)} {}

FileReadAhead::Prepared FileReadAhead::next() {
  if (!groups_.empty() && groups_.front().taken == groups_.front().items.size())
    groups_.pop_front();
  start_groups();
  Group& group = groups_.at(0);
  group.task.wait();
  return std::move(group.items[group.taken++].prepared);
}

void FileReadAhead::start_groups() {
  // Groups of small files are short, so more are needed to keep the pool busy during a commit.
  const auto has_room = [this] {
    std::size_t bytes = 0;
    for (const Group& group : groups_) bytes += group.bytes;
    return groups_.size() < groups_max &&
           bytes < DiskPool::tasks_ahead(group_bytes_) * group_bytes_;
  };
  while (!open_.empty() && has_room()) {
    Group& group = groups_.emplace_back();
    gather(group);
    group.task = repo_->disk_pool().start([this, &group] { prepare(group); });
  }
}

void FileReadAhead::gather(Group& group) {
  while (!open_.empty() && group.items.size() < files_read_together_max) {
    Folder& folder = *open_.back();
    if (folder.next == folder.entry->children.size()) {
      open_.pop_back();
      continue;
    }
    const ScannedEntry& child = folder.entry->children[folder.next];
    if (S_ISREG(child.status.st_mode)) {
      if (group.bytes + bytes_to_read(child.status) > group_bytes_) return;
      group.bytes += bytes_to_read(child.status);
      group.items.push_back({open_.back(), &child});
    }
    ++folder.next;
    if (S_ISDIR(child.status.st_mode))
      open_.push_back(std::make_shared<Folder>(folder.path + "/" + child.name, &child));
  }
}

void FileReadAhead::prepare(Group& group) const {
  // In few sizes, so that the buffers are used again.
  Buffer buffer(std::bit_ceil(group.bytes));
  MutableBytes room = buffer.span();
  const SharedBytes content = std::move(buffer).freeze();
  LastFolder calls(repo_->file_system());
  std::vector<SharedBytes> chunks;
  // For each chunk.
  std::vector<Item*> owners;
  for (Item& item : group.items) {
    const std::string path = item.folder->path + "/" + item.entry->name;
    const auto known = look_up(item, path);
    if (known) item.prepared.known = *known;
    const MutableBytes out = room.first(bytes_to_read(item.entry->status));
    if (!known || *known || out.empty() || !read_as_scanned(calls, path, item.entry->status, out))
      continue;
    room = room.subspan(out.size());
    unixfs::cut_chunks(importer_->profile(), content.share(out), true, chunks);
    owners.resize(chunks.size(), &item);
  }
  auto leaves = unixfs::make_leaves(importer_->profile(), chunks);
  for (std::size_t at = 0; leaves && at < owners.size(); ++at)
    owners[at]->prepared.leaves.push_back(std::move((*leaves)[at]));
}

Result<std::optional<unixfs::Built>> FileReadAhead::look_up(const Item& item,
                                                            const std::string& path) const {
  if (!has_records_) return std::nullopt;
  Folder& folder = *item.folder;
  std::call_once(folder.has_looked_up, [&] {
    if (folder.entry->children.size() < folder_entries_min) return;
    auto records = repo_->index().files_in(folder.path, folder_records_max);
    if (records && records->size() < folder_records_max) folder.records = *std::move(records);
  });
  if (!folder.records)
    return importer_->find_known(TRY(repo_->index().files_at(path)), item.entry->status);
  return importer_->find_known(
      std::ranges::equal_range(*folder.records, path, {}, &FileRecord::path), item.entry->status);
}

}  // namespace dagferry::repo
