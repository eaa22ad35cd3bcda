// Open files, with errors that name the path and give the system's own text.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <memory>
#include <optional>
#include <string>

#include "base/bytes.hpp"
#include "base/result.hpp"

namespace dagferry {

using FileStatus = struct stat;

// An error with its errno, for callers that treat some causes differently.
struct FileError : Error {
  int number = 0;
};
template <typename T>
using FileResult = std::expected<T, FileError>;

// "cannot <verb> '<path>': <the system's text>"
[[gnu::cold]] std::unexpected<FileError> fail_on_path(std::string_view verb, std::string_view path,
                                                      int error_number);

// Permissions and the sticky bit. We never set, and never compare, the set-ID bits.
inline constexpr mode_t mode_mask = 01777;

// The device of objects in a bucket. Their inode stands for their ETag.
inline constexpr dev_t object_device = ~dev_t{0};

// Changes whenever a file is written or replaced, even if its mtime is then set back.
std::string fingerprint_of(const FileStatus& status);
inline std::uint64_t size_of(const FileStatus& status) {
  return static_cast<std::uint64_t>(status.st_size);
}
inline bool is_same_inode(const FileStatus& a, const FileStatus& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}
inline bool is_same_time(timespec a, timespec b) {
  return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}
// Of local files: whether their fingerprints are equal.
inline bool is_same_version(const FileStatus& a, const FileStatus& b) {
  return a.st_ino == b.st_ino && a.st_size == b.st_size && is_same_time(a.st_mtim, b.st_mtim) &&
         is_same_time(a.st_ctim, b.st_ctim);
}

std::string parent_of(const std::string& path);

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

// A file or a folder that a FileSystem has opened. Its const functions are safe to call from
// several threads.
class File {
 public:
  // What a FileSystem implements. Each function is one system call, and fails with its errno.
  class Handle {
   public:
    template <typename T>
    using Call = std::expected<T, int>;

    // Closes the file, if close() has not.
    virtual ~Handle() = default;

    virtual Call<FileStatus> status() = 0;
    // Both may do a part, and return its size.
    virtual Call<std::size_t> read(std::uint64_t offset, MutableBytes out) = 0;
    virtual Call<std::size_t> write(std::uint64_t offset, ByteView bytes) = 0;
    virtual Call<void> truncate(std::uint64_t size) = 0;
    virtual Call<void> allocate(std::uint64_t size) = 0;
    virtual Call<void> set_mode(mode_t mode) = 0;
    virtual Call<void> set_mtime(timespec time) = 0;
    virtual Call<void> sync() = 0;
    virtual Call<void> sync_file_system() = 0;
    virtual Call<bool> can_sync_file_system() = 0;
    virtual Call<bool> try_lock() = 0;
    virtual Call<void> lock_shared(std::uint64_t offset) = 0;
    virtual Call<bool> is_locked_by_another(std::uint64_t offset, std::uint64_t size) = 0;
    virtual Call<void> close() = 0;

    // What lies behind the latest EREMOTE.
    [[nodiscard]] virtual Error remote_error() const { return fail_system("", EREMOTE).error(); }

    // These only serve speed, space or streams.
    virtual std::uint64_t next_data(std::uint64_t offset) { return offset; }
    virtual std::uint64_t next_hole(std::uint64_t /*offset*/) { return UINT64_MAX; }
    virtual bool clone(const Handle& /*from*/, std::uint64_t /*from_offset*/,
                       std::uint64_t /*offset*/, std::uint64_t /*size*/) {
      return false;
    }
    virtual void start_write_back() {}
    virtual std::unique_ptr<Handle> reopen_direct(std::size_t /*alignment*/) { return nullptr; }
    [[nodiscard]] virtual int descriptor() const { return -1; }
  };

  File() = default;
  File(std::string path, std::unique_ptr<Handle> handle)
      : path_(std::move(path)), handle_(std::move(handle)) {}

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] bool is_open() const { return handle_ != nullptr; }
  // For reading or writing a stream, such as a FIFO.
  [[nodiscard]] int descriptor() const { return handle_->descriptor(); }

  [[nodiscard]] FileResult<FileStatus> status() const;
  // Fills `out`, unless the file ends first.
  [[nodiscard]] Result<std::size_t> read_at(std::uint64_t offset, MutableBytes out) const;
  // Shorter than `size` if the file ends first.
  [[nodiscard]] Result<SharedBytes> read_at(std::uint64_t offset, std::size_t size) const;
  [[nodiscard]] Result<void> write_at(std::uint64_t offset, ByteView bytes) const;
  // The first offset from this one on that lies outside a hole, or in one. Both give UINT64_MAX if
  // there is none. Where the file system does not tell, all is data.
  [[nodiscard]] std::uint64_t next_data(std::uint64_t offset) const {
    return handle_->next_data(offset);
  }
  [[nodiscard]] std::uint64_t next_hole(std::uint64_t offset) const {
    return handle_->next_hole(offset);
  }
  // Lets a range share its disk space with one of another file. False if the file system cannot, as
  // for offsets or a size that are no multiple of its block size.
  [[nodiscard]] bool clone_at(std::uint64_t offset, const File& from, std::uint64_t from_offset,
                              std::uint64_t size) const {
    return handle_->clone(*from.handle_, from_offset, offset, size);
  }
  [[nodiscard]] Result<void> truncate(std::uint64_t size) const;
  // Takes disk space for the first `size` bytes.
  [[nodiscard]] Result<void> allocate(std::uint64_t size) const;
  [[nodiscard]] FileResult<void> set_mode(mode_t mode) const;
  [[nodiscard]] FileResult<void> set_mtime(timespec time) const;

  // Makes a file's bytes and attributes durable, or a folder's names. Linux reports a failed
  // write-back only once, and may then drop the pages, so a second call proves nothing.
  [[nodiscard]] Result<void> sync() const;
  // The same for everything on the file's file system, where can_sync_file_system() holds. On FUSE
  // and network file systems it succeeds without reaching the server.
  [[nodiscard]] Result<void> sync_file_system() const;
  [[nodiscard]] bool can_sync_file_system() const;
  // Starts the disk early, so that sync() has little left to wait for. Errors show there.
  void start_write_back() const { handle_->start_write_back(); }
  // The same file, for aligned writes past the page cache. Nothing where that gains nothing.
  [[nodiscard]] std::optional<File> reopen_direct(std::size_t alignment) const;
  // Some file systems report a failed write only here.
  [[nodiscard]] Result<void> close();

  // Locks last until the file is closed. This one is exclusive, and false if someone else has it.
  [[nodiscard]] Result<bool> try_lock() const;
  // Shared locks on single bytes also work on a folder.
  [[nodiscard]] Result<void> lock_shared(std::uint64_t offset) const;
  [[nodiscard]] Result<bool> is_locked_by_another(std::uint64_t offset, std::uint64_t size) const;

 private:
  template <typename T>
  FileResult<T> checked(std::string_view verb, Handle::Call<T> result) const;

  std::string path_;
  std::unique_ptr<Handle> handle_;
};

}  // namespace dagferry
