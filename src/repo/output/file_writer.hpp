#pragma once

#include "base/os/last_folder.hpp"
#include "repo/write_batch.hpp"
#include "storage/destination.hpp"

namespace dagferry::repo {

// Writes one file of a tree to its part. If a file of the right size is in its place, it first
// compares with that, and begins the part only at the first difference.
class FileWriter {
 public:
  // What the parts of one folder share, which spares work for each small file.
  struct Folder {
    LastFolder calls;
    // The mode that the last new part asked for, and what it got. The next one gets the same.
    std::optional<mode_t> asked_mode;
    mode_t mode = 0;
    dev_t device = 0;
  };

  struct Part {
    std::string staging;
    // Without one, it gets the default.
    std::optional<mode_t> mode;
    // An earlier run has left it.
    bool exists = false;
  };

  // Whether a file with this content would have a hole.
  static bool has_hole(ByteView content);

  // The batch must outlive the writer, which must be finished or suspended.
  FileWriter(WriteBatch& batch, std::string path, std::uint64_t size)
      : batch_(&batch), path_(std::move(path)), size_(size) {}

  void begin_comparing(File present, const FileStatus& status);
  // Takes over the bytes that have compared equal. The inner error is that of opening the part,
  // after which nothing has changed.
  Result<FileResult<void>> begin_writing(Part part, Folder& folder);
  [[nodiscard]] bool has_begun() const { return file_ != nullptr; }
  [[nodiscard]] bool is_comparing() const { return is_comparing_; }

  // While it is comparing, each returns false for bytes that differ. It must then be told to begin
  // writing, and be given them again.
  Result<bool> put_block(std::uint64_t offset, const storage::Visit& visit);
  Result<bool> put_bytes(std::uint64_t offset, ByteView bytes, const Origin& origin = {});
  Result<bool> put_zeros(std::uint64_t offset, std::uint64_t size, const storage::Visit* block);

  // The record has the part's name, or else the fingerprint of the file that compared equal.
  Result<FileRecord> finish(const Cid& content, std::optional<timespec> mtime);
  // Of the part or the file, as it was opened.
  [[nodiscard]] mode_t opened_mode() const { return status_.st_mode; }
  // Leaves it as it stands, for a later run.
  Result<void> suspend_file();

 private:
  Result<std::optional<FileRecord>> look_at_earlier_part(const std::string& staging);
  Result<void> copy_equal_bytes(const Origin& from);
  Result<void> write_with_holes(std::uint64_t offset, ByteView bytes, const Origin& origin);
  [[nodiscard]] Result<bool> has_zeros(std::uint64_t offset, std::uint64_t size) const;
  Result<void> extend_to(std::uint64_t size);

  WriteBatch* batch_;
  std::string path_;
  std::uint64_t size_;
  TrackedFile* file_ = nullptr;
  bool is_comparing_ = false;
  std::optional<mode_t> mode_;
  // As the file was when we opened it. Of a new part, it may have only the mode and the device.
  FileStatus status_{};
  // Where the bytes that were given so far end.
  std::uint64_t position_ = 0;
  // How far an earlier run has committed the part. Later bytes may be in the page cache alone.
  std::uint64_t durable_bytes_ = 0;
  bool ends_in_hole_ = false;
  bool is_copy_incomplete_ = false;
};

}  // namespace dagferry::repo
