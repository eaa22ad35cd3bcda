#include "store/file.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "base/text.hpp"

namespace dagferry::store {

std::unexpected<Error> fail_on_path(std::string_view verb, std::string_view path) {
  const int error_number = errno;
  auto failure = fail_system(fmt::format("cannot {} {}", verb, quote(path)), error_number);
  errno = error_number;
  return failure;
}

// Without the device, whose number can change at a reboot.
std::string fingerprint_of(const FileStatus& status) {
  return fmt::format("{} {} {}.{} {}.{}", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

Result<std::optional<FileStatus>> status_of(const std::string& path) {
  FileStatus status{};
  if (::lstat(path.c_str(), &status) == 0) return status;
  if (errno == ENOENT) return std::nullopt;
  return fail_on_path("look at", path);
}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

Result<File> File::open(std::string path, int flags, mode_t mode) {
  File file;
  const int number = ::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, mode);
  if (number < 0) {
    if (errno == ENOTDIR && (flags & O_CREAT) == 0) errno = ENOENT;
    return fail_on_path((flags & O_CREAT) != 0 ? "create" : "open", path);
  }
  file.descriptor_ = Descriptor(number);
  file.path_ = std::move(path);
  return file;
}

Result<FileStatus> File::status() const {
  FileStatus status{};
  if (::fstat(descriptor(), &status) != 0) return fail_on_path("look at", path_);
  return status;
}

Result<std::size_t> File::read_at(std::uint64_t offset, MutableBytes out) const {
  std::size_t done = 0;
  while (done < out.size()) {
    const MutableBytes rest = out.subspan(done);
    const ssize_t count =
        ::pread(descriptor(), rest.data(), rest.size(), static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return fail_on_path("read", path_);
    if (count > 0) done += static_cast<std::size_t>(count);
  }
  return done;
}

Result<SharedBytes> File::read_at(std::uint64_t offset, std::size_t size) const {
  Buffer buffer(size);
  const std::size_t count = TRY(read_at(offset, buffer.span()));
  const SharedBytes whole = std::move(buffer).freeze();
  return whole.share(whole.view().first(count));
}

Result<void> File::write_at(std::uint64_t offset, ByteView bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        ::pwrite(descriptor(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno != EINTR) return fail_on_path("write", path_);
    if (count > 0) offset += take(bytes, static_cast<std::size_t>(count)).size();
  }
  return {};
}

Result<void> File::truncate(std::uint64_t size) const {
  if (::ftruncate(descriptor(), static_cast<off_t>(size)) == 0) return {};
  return fail_on_path("resize", path_);
}

Result<void> File::sync() const {
  // Some file systems cannot sync a folder, and say so with EINVAL.
  if (::fdatasync(descriptor()) == 0 || errno == EINVAL) return {};
  return fail_on_path("sync", path_);
}

Result<void> File::sync_file_system() const {
  if (::syncfs(descriptor()) == 0) return {};
  return fail_on_path("sync the disk of", path_);
}

Result<void> rename_file(const std::string& from, const std::string& to, bool replace) {
  const unsigned flags = replace ? 0 : RENAME_NOREPLACE;
  if (::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), flags) == 0) return {};
  // A network file system may not know the flag.
  if (errno == EINVAL && !replace) {
    if (!TRY(status_of(to))) return rename_file(from, to, true);
    errno = EEXIST;
  }
  return fail_on_path("create", to);
}

std::string parent_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  if (slash == std::string::npos) return ".";
  return path.substr(0, std::max<std::size_t>(slash, 1));
}

}  // namespace dagferry::store
