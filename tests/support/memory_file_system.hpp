#pragma once

#include <functional>
#include <mutex>

#include "base/os/file_system.hpp"
#include "support/memory_disk.hpp"
#include "support/sqlite_vfs.hpp"

namespace dagferry::test {

struct DiskTraits {
  // A file takes whole pages of 4 KiB, and a folder takes one.
  std::uint64_t capacity_bytes = std::uint64_t{1} << 40;
  // For ASCII letters. A name keeps the case that it was made with.
  bool ignores_case = false;
  bool has_symlinks = true;
  // If not, everything has mode 755, and setting a mode fails with EPERM.
  bool has_modes = true;
  std::size_t name_bytes_max = 255;
  // Making a name with one of these fails with EINVAL.
  std::string forbidden_characters;
  // If so, the owner's permission bits count. If not, the caller is root.
  bool plain_user = false;
  // sync_file_system() succeeds and does nothing, and a write that fails says so only at the next
  // sync or close.
  bool like_fuse = false;
  // A low value gives a small transfer several commits.
  std::uint64_t commit_bytes = 32 << 20;
};

// A file system in memory, which promises no more than POSIX does, and fails when told to. It
// starts with only "/", which is also the working folder, and its umask is 022. Safe to use from
// several threads. It must outlive its open files.
class MemoryFileSystem final : public FileSystem {
 public:
  enum class Operation : std::uint8_t {
    // These change nothing.
    open,
    status,
    list,
    resolve,
    read_symlink,
    space,
    read,
    lock,
    close,
    // An open with O_CREAT or O_TRUNC.
    create,
    make_folder,
    make_symlink,
    rename,
    remove,
    set_mode,
    set_mtime,
    write,
    truncate,
    allocate,
    sync_file,
    sync_folder,
    sync_file_system,
  };

  struct Call {
    // From 1.
    std::uint64_t number;
    Operation operation;
    // Of an open file, the one that it was opened by. Of a rename, the new one.
    std::string path;

    [[nodiscard]] bool is_sync() const { return operation >= Operation::sync_file; }
    [[nodiscard]] bool changes_disk() const { return operation >= Operation::create; }
    [[nodiscard]] std::string describe() const;
  };
  using Choice = std::function<bool(const Call&)>;
  enum class Repeat : std::uint8_t { once, always };

  explicit MemoryFileSystem(DiskTraits traits = {}) : traits_(std::move(traits)) {}
  // The files and the page cache as a killed program would leave them. Faults are not copied.
  MemoryFileSystem(const MemoryFileSystem& other);
  MemoryFileSystem& operator=(const MemoryFileSystem&) = delete;
  ~MemoryFileSystem() override = default;

  [[nodiscard]] DiskTraits traits() const;
  void set_traits(DiskTraits traits);
  void set_capacity(std::uint64_t bytes);
  [[nodiscard]] std::uint64_t used_bytes() const;

  [[nodiscard]] std::uint64_t calls() const;
  // Hears of each call before it is made. It may use this file system, without being heard or
  // counted, and without faults.
  void observe(std::function<void(const Call&)> observer);
  // A sync that fails does so as on Linux: each open file hears of it once, and the dirty pages
  // stay readable and count as clean, though the disk does not have them.
  void fail_if(Choice choice, int error_number, Repeat repeat = Repeat::once);
  // The `count`th call from now. With `always`, all later ones too.
  void fail_call(std::uint64_t count, int error_number, Repeat repeat = Repeat::once);
  // These syncs succeed, and do nothing.
  void skip_syncs_if(Choice choice);
  // Also stops skipping syncs.
  void clear_faults();
  // Forgets the pages that a failed write or sync left in the cache.
  void evict_cache();
  // Makes everything durable. It is not a call, and cannot fail.
  void sync_everything();

  // After `count` more calls, all calls fail with EIO until the reboot.
  void cut_power_after(std::uint64_t count);
  // Cuts the power if it is still on, and brings it back. Bytes, attributes and names that were not
  // synced are lost: all of them, or those that `seed` chooses. Files that are open stay dead.
  void reboot(std::optional<std::uint64_t> seed = std::nullopt);

  using FileSystem::open;
  FileResult<File> open(std::string path, int flags, mode_t mode) override;
  FileResult<std::optional<FileStatus>> status_of(const std::string& path) override;
  FileResult<std::vector<FolderEntry>> list(const std::string& folder) override;
  FileResult<std::string> resolve(const std::string& path) override;
  FileResult<std::string> read_symlink(const std::string& path) override;
  FileResult<DiskSpace> space_at(const std::string& path) override;
  FileResult<void> make_folder(const std::string& path, mode_t mode) override;
  FileResult<void> make_symlink(const std::string& path, const std::string& target) override;
  FileResult<void> rename(const std::string& from, const std::string& to, bool replace) override;
  FileResult<void> remove(const std::string& path) override;
  FileResult<void> remove_empty_folder(const std::string& path) override;
  FileResult<void> set_mode(const std::string& path, mode_t mode) override;
  FileResult<void> set_mtime(const std::string& path, timespec time) override;
  const char* sqlite_vfs() override { return vfs_.name(); }
  [[nodiscard]] std::uint64_t commit_bytes() const override { return traits().commit_bytes; }

 private:
  class OpenFile;

  // Where a path leads.
  struct Place {
    int error = 0;
    ino_t folder = MemoryDisk::root;
    std::string name;
    // Zero if the folder has no such name.
    ino_t inode = MemoryDisk::root;
    // Without symlinks.
    std::string path;

    [[nodiscard]] int error_unless_present() const;
  };

  // Linux's errseq_t: an error of write-back, which each open file hears of once. One that nobody
  // has heard of is also told to files that are opened later.
  struct WriteErrors {
    std::uint64_t count = 0;
    int number = 0;
    bool was_heard = true;

    void add(int error_number) { *this = {count + 1, error_number, false}; }
    [[nodiscard]] std::uint64_t sample() const { return was_heard ? count : 0; }
    int hear(std::uint64_t& heard);
  };

  struct Fault {
    Choice choice;
    int error_number;
    Repeat repeat;
  };

  // Functions that return an int give an errno, or zero.
  int begin_call(Operation operation, const std::string& path);
  Place begin_call_at(Operation operation, const std::string& path, bool follow);
  Place find(const std::string& path, bool follow);
  ino_t child_of(ino_t folder, const std::string& name);
  [[nodiscard]] std::string key_of(std::string name) const;
  bool permits(ino_t inode, mode_t bits);
  bool is_folder(ino_t inode) { return S_ISDIR(disk_[inode].attributes.mode); }
  FileStatus status(ino_t inode);
  [[nodiscard]] std::uint64_t free_pages() const;
  int check_new_name(const Place& place);
  int create(Place& place, mode_t mode, std::string target = {});
  int prepare_to_open(Place& place, int flags, mode_t mode);
  int check_rename(const Place& from, const Place& to, bool replace);
  int remove_name(const std::string& path, bool of_folder);
  void resize(ino_t inode, std::uint64_t size);
  int change_mode(ino_t inode, mode_t mode);
  void change_mtime(ino_t inode, timespec time);
  void add_write_error(ino_t inode, int error_number);

  // Recursive for the sake of the observer.
  mutable std::recursive_mutex mutex_;
  DiskTraits traits_;
  MemoryDisk disk_;
  std::set<OpenFile*> open_files_;
  std::map<ino_t, WriteErrors> file_errors_;
  WriteErrors disk_errors_;

  std::uint64_t calls_ = 0;
  std::uint64_t last_call_with_power_ = UINT64_MAX;
  std::function<void(const Call&)> observer_;
  bool is_observing_ = false;
  std::vector<Fault> faults_;
  Choice skipped_syncs_;
  SqliteVfs vfs_{*this};
};

}  // namespace dagferry::test
