#include "repo/small_file_writer.hpp"

#include "repo/entry_errors.hpp"

namespace dagferry::repo {
namespace {

constexpr std::size_t group_bytes_max = 1 << 20;
constexpr std::size_t group_files_max = 256;
// A group of this many ends with its folder, because Linux creates one file in a folder at a time.
constexpr std::size_t group_files_min = 32;
constexpr mode_t unknown_mode = ~mode_t{0};

std::string_view folder_part_of(std::string_view path) { return path.substr(0, path.rfind('/')); }

// `given_mode` is what open() gave the last file that asked for the same. It depends on the umask
// of this thread, and on the folder's access list.
FileResult<void> fill(File file, const SmallFileWriter::NewFile& wanted, mode_t& given_mode) {
  if (given_mode == unknown_mode) given_mode = TRY(file.status()).st_mode & mode_mask;
  const Result<void> filled = [&]() -> Result<void> {
    TRY(file.write_at(0, wanted.content.view()));
    if (given_mode != wanted.mode) TRY(unless_unsupported(file.set_mode(wanted.mode)));
    if (wanted.mtime) TRY(unless_unsupported(file.set_mtime(*wanted.mtime)));
    return file.close();
  }();
  if (!filled) return std::unexpected(FileError{filled.error()});
  return {};
}

}  // namespace

SmallFileWriter::Group::Group() {
  Buffer buffer(group_bytes_max);
  room = buffer.span();
  content = std::move(buffer).freeze();
}

void SmallFileWriter::write(NewFile file) {
  if (groups_.empty()) groups_.emplace_back();
  const Group& newest = groups_.back();
  if (file.content.size() > newest.room.size() || newest.files.size() == group_files_max ||
      (newest.files.size() >= group_files_min &&
       folder_part_of(newest.files.back().path) != folder_part_of(file.path)))
    start_newest();
  // The block may lie in a far larger message, which would stay in memory with it.
  Group& group = groups_.back();
  copy_bytes(file.content.view(), group.room);
  file.content = group.content.share(group.room.first(file.content.size()));
  group.room = group.room.subspan(file.content.size());
  group.files.push_back(std::move(file));
}

void SmallFileWriter::start_newest() {
  Group& group = groups_.back();
  group.task = pool_->start([this, &group] { write_all(group.files); });
  groups_.emplace_back();
  while (groups_.size() > 1 && (groups_.front().task.is_done() ||
                                groups_.size() > DiskPool::tasks_ahead(group_bytes_max)))
    finish_oldest();
}

void SmallFileWriter::finish_oldest() {
  groups_.front().task.wait();
  for (NewFile& file : groups_.front().files) {
    if (file.error) failed_.push_back(std::move(file));
  }
  groups_.pop_front();
}

std::vector<SmallFileWriter::NewFile> SmallFileWriter::finish() {
  if (!groups_.empty()) write_all(groups_.back().files);
  while (!groups_.empty()) finish_oldest();
  return std::exchange(failed_, {});
}

void SmallFileWriter::write_all(std::span<NewFile> files) const {
  LastFolder folder(*file_system_);
  const NewFile* last = nullptr;
  mode_t given_mode = unknown_mode;
  for (NewFile& file : files) {
    if (last != nullptr &&
        (last->mode != file.mode || folder_part_of(last->path) != folder_part_of(file.path)))
      given_mode = unknown_mode;
    last = &file;
    // On a file system that ignores case, O_EXCL keeps two names from sharing one part.
    FileResult<File> opened =
        folder.open(file.path, O_WRONLY | O_CREAT | O_EXCL, (file.mode & ACCESSPERMS) | S_IWUSR);
    if (!opened) {
      file.error = opened.error();
    } else if (const FileResult<void> filled = fill(*std::move(opened), file, given_mode);
               !filled) {
      file.error = filled.error();
      std::ignore = file_system_->remove(file.path);
    }
  }
}

std::optional<SharedBytes> SmallFileWriter::content_of(FileId id) const {
  for (const Group& group : groups_) {
    const auto found = std::ranges::lower_bound(group.files, id, {}, &NewFile::id);
    if (found != group.files.end() && found->id == id) return found->content;
  }
  const auto failed = std::ranges::find(failed_, id, &NewFile::id);
  return failed == failed_.end() ? std::nullopt : std::optional(failed->content);
}

}  // namespace dagferry::repo
