#include "repo/output/file_writer.hpp"

#include "base/text.hpp"
#include "repo/output/update_plan.hpp"

namespace dagferry::repo {
namespace {

constexpr std::uint64_t file_piece_bytes = 1 << 20;
constexpr mode_t owner_read_write = S_IRUSR | S_IWUSR;
constexpr std::size_t hole_alignment = 4096;
// Shorter holes would cut a file that merely has pages of zeros into many extents.
constexpr std::size_t hole_bytes_min = 16 << 10;
// A smaller file is written sooner than it is cloned.
constexpr std::uint64_t cloned_file_bytes_min = 1 << 20;

// The first long run of pages with only zeros in `bytes`, which stand at `offset`. If there is
// none, it is empty and lies at their end.
ByteView find_hole(std::uint64_t offset, ByteView bytes) {
  std::size_t start = 0;
  for (std::size_t at = 0; at < bytes.size();) {
    const std::size_t size =
        std::min(bytes.size() - at, hole_alignment - ((offset + at) % hole_alignment));
    if (!is_all_zeros(bytes.subspan(at, size))) {
      if (at - start >= hole_bytes_min) return bytes.subspan(start, at - start);
      start = at + size;
    }
    at += size;
  }
  return bytes.subspan(bytes.size() - start >= hole_bytes_min ? start : bytes.size());
}

}  // namespace

bool FileWriter::has_hole(ByteView content) {
  return content.size() >= hole_bytes_min && !find_hole(0, content).empty();
}

void FileWriter::begin_comparing(File present, const FileStatus& status) {
  status_ = status;
  durable_bytes_ = size_;
  is_comparing_ = true;
  file_ = &batch_->track({.path = path_}, std::move(present));
}

// Returns the part's record, if the part is as we left it. Its locations are then not checked
// again.
Result<std::optional<FileRecord>> FileWriter::look_at_earlier_part(const std::string& staging) {
  FileSystem& file_system = batch_->repo().file_system();
  const auto status = TRY(file_system.status_of(staging));
  if (!status || !S_ISREG(status->st_mode)) return std::nullopt;
  std::optional<FileRecord> sealed;
  for (FileRecord& record : TRY(batch_->repo().index().files_at(path_))) {
    if (record.staging != staging) continue;
    durable_bytes_ = std::max(durable_bytes_, record.extent);
    if (record.fingerprint.vouches_for(fingerprint_of(*status))) sealed = std::move(record);
  }
  // Linux may still have an old failure of write-back to report for it, which a new file has not.
  // A rebuilt index knows the part's blocks under the part's own name.
  if (durable_bytes_ == 0 && TRY(batch_->repo().index().files_at(staging)).empty()) {
    TRY(file_system.remove(staging));
    return std::nullopt;
  }
  // A part that was whole has its final mode.
  if ((status->st_mode & owner_read_write) != owner_read_write)
    TRY(try_set_mode(file_system, staging, *status, owner_read_write));
  return sealed;
}

Result<FileResult<void>> FileWriter::begin_writing(Part part, Folder& folder) {
  TRY(batch_->output_space().spend(path_, SpaceGuard::entry_bytes));
  durable_bytes_ = 0;
  const auto sealed = part.exists ? TRY(look_at_earlier_part(part.staging)) : std::nullopt;
  const mode_t asked_mode = part.mode ? (*part.mode & ACCESSPERMS) | owner_read_write : DEFFILEMODE;
  // On a file system that ignores case, O_EXCL keeps two names from sharing one part.
  FileResult<File> opened = folder.calls.open(
      part.staging, O_RDWR | O_CREAT | (part.exists ? O_NOFOLLOW : O_EXCL), asked_mode);
  if (!opened) return FileResult<void>(std::unexpected(opened.error()));
  // This takes the report of an earlier run's failed write-back, whose bytes we write again anyway.
  if (durable_bytes_ > 0) std::ignore = opened->sync();
  batch_->note_changed(parent_of(path_));
  mode_ = part.mode;
  const FileStatus compared = std::exchange(status_, {});
  if (!part.exists && folder.asked_mode == asked_mode) {
    status_.st_mode = folder.mode;
    status_.st_dev = folder.device;
  } else {
    status_ = TRY(opened->status());
    folder.asked_mode = part.exists ? std::nullopt : std::optional(asked_mode);
    folder.mode = status_.st_mode;
    folder.device = status_.st_dev;
  }

  if (is_comparing_) {
    // The blocks so far keep their offsets, so the record goes on as the part's.
    const auto equal_so_far =
        std::make_shared<const File>(file_->exchange_file(*std::move(opened)));
    file_->record.staging = std::move(part.staging);
    is_comparing_ = false;
    is_copy_incomplete_ = true;
    TRY(copy_equal_bytes({equal_so_far}));
    if (fingerprint_of(TRY(equal_so_far->status())) != fingerprint_of(compared))
      return fail(ErrorCode::source_changed, "{} changed while it was being updated", quote(path_));
    is_copy_incomplete_ = false;
  } else {
    FileRecord record{.path = path_, .staging = std::move(part.staging)};
    if (sealed) {
      record.id = sealed->id;
      record.extent = sealed->extent;
    }
    file_ = &batch_->track(std::move(record), *std::move(opened));
  }
  file_->device = status_.st_dev;
  file_->note_unsynced();
  return FileResult<void>();
}

Result<void> FileWriter::copy_equal_bytes(const Origin& from) {
  const std::uint64_t end = position_;
  for (std::uint64_t at = 0; at < end;) {
    const std::uint64_t data = std::min(from.file->next_data(at), end);
    if (data > at) TRY(put_zeros(at, data - at, nullptr));
    at = std::min(data + file_piece_bytes, end);
    if (at > data)
      TRY(put_bytes(data, TRY(from.file->read_at(data, at - data)).view(), from.after(data)));
  }
  return ends_in_hole_ ? extend_to(end) : Result<void>();
}

Result<bool> FileWriter::put_block(std::uint64_t offset, const storage::Visit& visit) {
  const Cid& cid = visit.step->cid;
  const bool is_in_place = visit.fresh == nullptr && offset + visit.found.size <= durable_bytes_ &&
                           batch_->reader().just_found(cid, status_, offset);
  if (!is_in_place) {
    const storage::Found block = visit.found.data ? visit.found : TRY(batch_->load(cid));
    const Origin origin = visit.fresh == nullptr ? batch_->reader().origin_of(cid) : Origin();
    if (!TRY(put_bytes(offset, block.view(), origin))) return false;
    if (ends_in_hole_) TRY(extend_to(position_));
  }
  position_ = offset + visit.found.size;
  batch_->record(*file_, cid, offset, visit.found.size);
  return true;
}

Result<bool> FileWriter::put_bytes(std::uint64_t offset, ByteView bytes, const Origin& origin) {
  if (!is_comparing_) {
    TRY(write_with_holes(offset, bytes, size_ >= cloned_file_bytes_min ? origin : Origin()));
  } else if (!equal(TRY(file_->file().read_at(offset, bytes.size())).view(), bytes)) {
    return false;
  }
  position_ = offset + bytes.size();
  return true;
}

Result<void> FileWriter::write_with_holes(std::uint64_t offset, ByteView bytes,
                                          const Origin& origin) {
  for (std::size_t at = 0; at < bytes.size();) {
    const ByteView rest = bytes.subspan(at);
    const ByteView hole = find_hole(offset + at, rest);
    const ByteView data = rest.first(static_cast<std::size_t>(hole.data() - rest.data()));
    if (!data.empty()) TRY(batch_->write(*file_, offset + at, data, origin.after(at)));
    ends_in_hole_ = false;
    if (!hole.empty()) TRY(put_zeros(offset + at + data.size(), hole.size(), nullptr));
    at += data.size() + hole.size();
  }
  return {};
}

Result<bool> FileWriter::put_zeros(std::uint64_t offset, std::uint64_t size,
                                   const storage::Visit* block) {
  // Past the end of what was there, the run is a hole.
  const std::uint64_t end = std::min(offset + size, size_of(status_));
  for (std::uint64_t at = offset; at < end; at += file_piece_bytes) {
    at = file_->file().next_data(at);
    if (at >= end) break;
    const std::uint64_t piece = std::min(file_piece_bytes, end - at);
    if (TRY(has_zeros(at, piece))) continue;
    if (is_comparing_) return false;
    TRY(batch_->write(*file_, at, Bytes(piece)));
  }
  position_ = offset + size;
  ends_in_hole_ = position_ > size_of(status_);
  if (block == nullptr) return true;
  if (ends_in_hole_) TRY(extend_to(position_));
  batch_->record(*file_, block->step->cid, offset, size);
  return true;
}

Result<bool> FileWriter::has_zeros(std::uint64_t offset, std::uint64_t size) const {
  return is_all_zeros(TRY(file_->file().read_at(offset, size)).view());
}

Result<void> FileWriter::extend_to(std::uint64_t size) {
  ends_in_hole_ = false;
  file_->note_unsynced();
  return file_->file().truncate(size);
}

Result<FileRecord> FileWriter::finish(const Cid& content, std::optional<timespec> mtime) {
  if (!is_comparing_) {
    TRY(file_->flush());
    if (ends_in_hole_ || size_of(status_) > size_) TRY(extend_to(size_));
    const File& file = file_->file();
    if (mode_ && *mode_ != (status_.st_mode & mode_mask))
      TRY(unless_unsupported(file.set_mode(*mode_)));
    if (mtime) TRY(unless_unsupported(file.set_mtime(*mtime)));
    file_->note_unsynced();
  }
  file_->record.content = content;
  FileRecord record = file_->record;
  if (is_comparing_) record.fingerprint = {fingerprint_of(status_)};
  TRY(batch_->end(*std::exchange(file_, nullptr), WriteBatch::Ending::handed_over));
  return record;
}

Result<void> FileWriter::suspend_file() {
  if (file_ == nullptr) return {};
  if (is_comparing_) file_->record.fingerprint = {fingerprint_of(status_)};
  // A record without a fingerprint has its blocks hashed before they are used.
  TRY(batch_->end(*file_, is_copy_incomplete_ ? WriteBatch::Ending::handed_over
                                              : WriteBatch::Ending::unfinished));
  file_ = nullptr;
  return {};
}

}  // namespace dagferry::repo
