// POSIX files, with errors that name the path and give the system's own text.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <optional>
#include <string>

#include "base/bytes.hpp"
#include "base/result.hpp"

namespace dagferry::store {

using FileStatus = struct stat;

// "cannot <verb> '<path>': <errno's text>". Leaves errno as it was.
std::unexpected<Error> fail_on_path(std::string_view verb, std::string_view path);

// Changes whenever a file is written or replaced, even if its mtime is then set back.
std::string fingerprint_of(const FileStatus& status);

// Of the name itself, not of what a symlink there leads to. Nothing if there is no such name.
Result<std::optional<FileStatus>> status_of(const std::string& path);

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

class File {
 public:
  File() = default;
  // Never waits for a FIFO's other end.
  static Result<File> open(std::string path, int flags, mode_t mode = 0666);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] int descriptor() const { return descriptor_.get(); }
  [[nodiscard]] bool is_open() const { return static_cast<bool>(descriptor_); }

  [[nodiscard]] Result<FileStatus> status() const;
  // Fills `out`, unless the file ends first.
  [[nodiscard]] Result<std::size_t> read_at(std::uint64_t offset, MutableBytes out) const;
  // Shorter than `size` if the file ends first.
  [[nodiscard]] Result<SharedBytes> read_at(std::uint64_t offset, std::size_t size) const;
  [[nodiscard]] Result<void> write_at(std::uint64_t offset, ByteView bytes) const;
  [[nodiscard]] Result<void> truncate(std::uint64_t size) const;
  [[nodiscard]] Result<void> sync() const;
  // Syncs all of the file system that the file is on.
  [[nodiscard]] Result<void> sync_file_system() const;

 private:
  std::string path_;
  Descriptor descriptor_;
};

// Fails with `exists` if `to` is taken, unless `replace`.
Result<void> rename_file(const std::string& from, const std::string& to, bool replace);

std::string parent_of(const std::string& path);

}  // namespace dagferry::store
