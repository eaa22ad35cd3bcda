// The FileSystem that the operating system provides.
#include <dirent.h>
#include <fmt/format.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>

#include "base/os/file_system.hpp"

namespace dagferry {
namespace {

// Local file systems, on which syncfs(2) makes everything durable and reports failures.
constexpr std::array<std::uint32_t, 6> kinds_with_syncfs{EXT4_SUPER_MAGIC,  XFS_SUPER_MAGIC,
                                                         BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
                                                         TMPFS_MAGIC,       OVERLAYFS_SUPER_MAGIC};

std::array<timespec, 2> only_mtime(timespec time) { return {{{0, UTIME_OMIT}, time}}; }

using FolderStream = std::unique_ptr<DIR, int (*)(DIR*)>;

FileResult<std::vector<std::string>> read_names(const FolderStream& stream,
                                                const std::string& folder) {
  std::vector<std::string> names;
  while (true) {
    errno = 0;
    const dirent* next = ::readdir(stream.get());
    if (next == nullptr && errno != 0) return fail_on_path("list", folder, errno);
    if (next == nullptr) break;
    const std::string_view name = static_cast<const char*>(next->d_name);
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

// A path as the calls that end in "at" take it. One that is too long fails as in any other call.
struct PathAt {
  PathAt(const Descriptor& folder, const std::string& path) : name(path.c_str()) {
    if (!folder || path.size() >= PATH_MAX) return;
    base = folder.get();
    name = &path[path.rfind('/') + 1];
  }

  int base = AT_FDCWD;
  const char* name;
};

class PosixHandle final : public File::Handle {
 public:
  explicit PosixHandle(int number) : descriptor_(number) {}
  PosixHandle(const PosixHandle&) = delete;
  PosixHandle& operator=(const PosixHandle&) = delete;
  ~PosixHandle() override { unlock(); }

  Call<FileStatus> status() override {
    FileStatus status{};
    TRY(check(::fstat(descriptor(), &status)));
    return status;
  }

  Call<std::size_t> read(std::uint64_t offset, MutableBytes out) override {
    return count_of(
        [&] { return ::pread(descriptor(), out.data(), out.size(), static_cast<off_t>(offset)); });
  }

  Call<std::size_t> write(std::uint64_t offset, ByteView bytes) override {
    return count_of([&] {
      return ::pwrite(descriptor(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    });
  }

  Call<void> truncate(std::uint64_t size) override {
    return check(::ftruncate(descriptor(), static_cast<off_t>(size)));
  }
  Call<void> allocate(std::uint64_t size) override {
    return check(::fallocate(descriptor(), 0, 0, static_cast<off_t>(size)));
  }
  Call<void> set_mode(mode_t mode) override { return check(::fchmod(descriptor(), mode)); }
  Call<void> set_mtime(timespec time) override {
    return check(::futimens(descriptor(), only_mtime(time).data()));
  }
  Call<void> sync() override { return check(::fsync(descriptor())); }
  Call<void> sync_file_system() override { return check(::syncfs(descriptor())); }

  Call<bool> can_sync_file_system() override {
    struct statfs disk{};
    TRY(check(::fstatfs(descriptor(), &disk)));
    return std::ranges::count(kinds_with_syncfs, static_cast<std::uint32_t>(disk.f_type)) > 0;
  }

  Call<bool> try_lock() override {
    locker_ = ::getpid();
    if (::flock(descriptor(), LOCK_EX | LOCK_NB) == 0) return true;
    if (errno == EWOULDBLOCK) return false;
    return std::unexpected(errno);
  }

  Call<void> lock_shared(std::uint64_t offset) override {
    locker_ = ::getpid();
    struct flock range = range_of(F_RDLCK, offset, 1);
    return check(::fcntl(descriptor(), F_OFD_SETLK, &range));
  }

  Call<bool> is_locked_by_another(std::uint64_t offset, std::uint64_t size) override {
    struct flock range = range_of(F_WRLCK, offset, size);
    TRY(check(::fcntl(descriptor(), F_OFD_GETLK, &range)));
    return range.l_type != F_UNLCK;
  }

  Call<void> close() override {
    unlock();
    return check(::close(descriptor_.release()));
  }

  std::uint64_t next_data(std::uint64_t offset) override {
    const off_t found = ::lseek(descriptor(), static_cast<off_t>(offset), SEEK_DATA);
    if (found < 0) return errno == ENXIO ? UINT64_MAX : offset;
    return std::max(offset, static_cast<std::uint64_t>(found));
  }

  std::uint64_t next_hole(std::uint64_t offset) override {
    const off_t found = ::lseek(descriptor(), static_cast<off_t>(offset), SEEK_HOLE);
    return std::cmp_less(found, offset) ? UINT64_MAX : static_cast<std::uint64_t>(found);
  }

  bool clone(const Handle& from, std::uint64_t from_offset, std::uint64_t offset,
             std::uint64_t size) override {
    const file_clone_range range{from.descriptor(), from_offset, size, offset};
    return ::ioctl(descriptor(), FICLONERANGE, &range) == 0;
  }

  void start_write_back() override { ::sync_file_range(descriptor(), 0, 0, SYNC_FILE_RANGE_WRITE); }

  std::unique_ptr<Handle> reopen_direct(std::size_t alignment) override {
    if (!suits_direct_writes(alignment)) return nullptr;
    // The file's path may by now be that of another file.
    const int number = ::open(fmt::format("/proc/self/fd/{}", descriptor()).c_str(),
                              O_WRONLY | O_DIRECT | O_CLOEXEC);
    return number < 0 ? nullptr : std::make_unique<PosixHandle>(number);
  }

  [[nodiscard]] int descriptor() const override { return descriptor_.get(); }

 private:
  static Call<void> check(int result) {
    if (result != 0) return std::unexpected(errno);
    return {};
  }

  static Call<std::size_t> count_of(const auto& transfer) {
    while (true) {
      const ssize_t count = transfer();
      if (count >= 0) return static_cast<std::size_t>(count);
      if (errno != EINTR) return std::unexpected(errno);
    }
  }

  // Closing is not enough, because a forked child shares the open file and its locks.
  void unlock() {
    if (locker_ == 0 || std::exchange(locker_, 0) != ::getpid()) return;
    struct flock all = range_of(F_UNLCK, 0, 0);
    ::fcntl(descriptor(), F_OFD_SETLK, &all);
    ::flock(descriptor(), LOCK_UN);
  }

  static struct flock range_of(short type, std::uint64_t offset, std::uint64_t size) {
    return {.l_type = type,
            .l_whence = SEEK_SET,
            .l_start = static_cast<off_t>(offset),
            .l_len = static_cast<off_t>(size)};
  }

  // Opening with O_DIRECT also succeeds where it gains nothing, as on tmpfs.
  [[nodiscard]] bool suits_direct_writes([[maybe_unused]] std::size_t alignment) const {
#ifdef STATX_DIOALIGN
    struct statx status{};
    return ::statx(descriptor(), "", AT_EMPTY_PATH, STATX_DIOALIGN, &status) == 0 &&
           status.stx_dio_offset_align != 0 && status.stx_dio_offset_align <= alignment &&
           status.stx_dio_mem_align <= alignment;
#else
    return false;
#endif
  }

  Descriptor descriptor_;
  pid_t locker_ = 0;
};

class PosixFileSystem final : public FileSystem {
 public:
  Descriptor open_folder(const std::string& path) override {
    return Descriptor(::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  }

  FileResult<File> open(std::string path, int flags, mode_t mode) override {
    return open_in({}, std::move(path), flags, mode);
  }

  FileResult<File> open_in(const Descriptor& folder, std::string path, int flags,
                           mode_t mode) override {
    const PathAt at(folder, path);
    const int number = ::openat(at.base, at.name, flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, mode);
    if (number >= 0) return File(std::move(path), std::make_unique<PosixHandle>(number));
    if ((flags & O_CREAT) != 0) return fail_on_path("create", path, errno);
    return fail_on_path("open", path, errno == ENOTDIR ? ENOENT : errno);
  }

  FileResult<std::optional<FileStatus>> status_of(const std::string& path) override {
    return status_in({}, path);
  }

  FileResult<std::optional<FileStatus>> status_in(const Descriptor& folder,
                                                  const std::string& path) override {
    const PathAt at(folder, path);
    FileStatus status{};
    if (::fstatat(at.base, at.name, &status, AT_SYMLINK_NOFOLLOW) == 0) return status;
    if (errno == ENOENT || errno == ENOTDIR) return std::nullopt;
    return fail_on_path("look at", path, errno);
  }

  FileResult<std::vector<FolderEntry>> list(const std::string& folder) override {
    const FolderStream stream(::opendir(folder.c_str()), ::closedir);
    if (!stream) return fail_on_path("open", folder, errno);
    std::vector<FolderEntry> entries;
    for (std::string& name : TRY(read_names(stream, folder))) {
      FolderEntry entry{std::move(name)};
      const int result =
          ::fstatat(::dirfd(stream.get()), entry.name.c_str(), &entry.status, AT_SYMLINK_NOFOLLOW);
      const int error_number = errno;
      if (result == 0) {
        entries.push_back(std::move(entry));
      } else if (error_number != ENOENT) {
        return fail_on_path("look at", folder + "/" + entry.name, error_number);
      }
    }
    return entries;
  }

  // The dot makes it fail, as list() does, on a folder that may be read but not entered.
  FileResult<std::vector<std::string>> list_names(const std::string& folder) override {
    const FolderStream stream(::opendir((folder + "/.").c_str()), ::closedir);
    if (!stream) return fail_on_path("open", folder, errno);
    return read_names(stream, folder);
  }

  FileResult<std::string> resolve(const std::string& path) override {
    std::array<char, PATH_MAX> resolved{};
    if (::realpath(path.c_str(), resolved.data()) != nullptr) return std::string(resolved.data());
    return fail_on_path("resolve", path, errno);
  }

  FileResult<std::string> read_symlink(const std::string& path) override {
    std::array<char, PATH_MAX> target{};
    const ssize_t size = ::readlink(path.c_str(), target.data(), target.size());
    if (size >= 0) return std::string(target.data(), static_cast<std::size_t>(size));
    return fail_on_path("read the symlink", path, errno);
  }

  FileResult<DiskSpace> space_at(const std::string& path) override {
    struct statvfs disk{};
    TRY(check(::statvfs(path.c_str(), &disk), "look at the disk of", path));
    return DiskSpace{std::uint64_t{disk.f_bavail} * disk.f_frsize,
                     std::uint64_t{disk.f_blocks} * disk.f_frsize};
  }

  FileResult<void> make_folder(const std::string& path, mode_t mode) override {
    return check(::mkdir(path.c_str(), mode), "create the folder", path);
  }

  FileResult<void> make_symlink(const std::string& path, const std::string& target) override {
    return check(::symlink(target.c_str(), path.c_str()), "create the symlink", path);
  }

  FileResult<void> rename(const std::string& from, const std::string& to, bool replace) override {
    return rename_in({}, from, to, replace);
  }

  FileResult<void> rename_in(const Descriptor& folder, const std::string& from,
                             const std::string& to, bool replace) override {
    const PathAt source(folder, from);
    const PathAt target(folder, to);
    const unsigned flags = replace ? 0 : RENAME_NOREPLACE;
    if (::renameat2(source.base, source.name, target.base, target.name, flags) == 0) return {};
    if (errno != EINVAL || replace) return fail_on_path("create", to, errno);
    // A network file system may not know the flag.
    if (TRY(status_of(to))) return fail_on_path("create", to, EEXIST);
    return rename(from, to, true);
  }

  FileResult<void> remove(const std::string& path) override {
    return check(::unlink(path.c_str()), "delete", path);
  }

  FileResult<void> remove_empty_folder(const std::string& path) override {
    return check(::rmdir(path.c_str()), "delete the folder", path);
  }

  FileResult<void> set_mode(const std::string& path, mode_t mode) override {
    return check(::chmod(path.c_str(), mode), "set the mode of", path);
  }

  FileResult<void> set_mtime(const std::string& path, timespec time) override {
    return check(::utimensat(AT_FDCWD, path.c_str(), only_mtime(time).data(), AT_SYMLINK_NOFOLLOW),
                 "set the time of", path);
  }

  const char* sqlite_vfs() override { return nullptr; }

 private:
  static FileResult<void> check(int result, std::string_view verb, const std::string& path) {
    if (result != 0) return fail_on_path(verb, path, errno);
    return {};
  }
};

}  // namespace

FileSystem& posix_file_system() {
  static PosixFileSystem file_system;
  return file_system;
}

}  // namespace dagferry
