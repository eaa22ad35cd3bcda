#include "support/memory_file_system.hpp"

#include <cerrno>
#include <climits>
#include <deque>

namespace dagferry::test {
namespace {

constexpr mode_t memory_umask = 022;
constexpr int symlinks_followed_max = 40;

std::deque<std::string> names_in(std::string_view path) {
  std::deque<std::string> names;
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(name.size() + 1, path.size()));
    if (!name.empty()) names.emplace_back(name);
  }
  return names;
}

FileResult<void> result_of(int error_number, std::string_view verb, const std::string& path) {
  if (error_number == 0) return {};
  return fail_on_path(verb, path, error_number);
}

}  // namespace

class MemoryFileSystem::OpenFile final : public File::Handle {
 public:
  OpenFile(MemoryFileSystem& files, std::string path, ino_t inode, int flags)
      : files_(&files),
        path_(std::move(path)),
        inode_(inode),
        reads_((flags & O_ACCMODE) != O_WRONLY),
        writes_((flags & O_ACCMODE) != O_RDONLY),
        file_errors_heard_(files.file_errors_[inode].sample()),
        disk_errors_heard_(files.disk_errors_.sample()) {
    files.open_files_.insert(this);
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() override {
    const std::scoped_lock lock(files_->mutex_);
    std::ignore = release();
  }

  [[nodiscard]] ino_t inode() const { return inode_; }

  Call<FileStatus> status() override {
    return run(Operation::status, [&] { return Call<FileStatus>(files_->status(inode_)); });
  }

  Call<std::size_t> read(std::uint64_t offset, MutableBytes out) override {
    return run(Operation::read, [&]() -> Call<std::size_t> {
      if (!reads_) return std::unexpected(EBADF);
      if (files_->is_folder(inode_)) return std::unexpected(EISDIR);
      const std::uint64_t size = file().attributes.size;
      out = out.first(std::min<std::uint64_t>(out.size(), size - std::min(size, offset)));
      file().pages.read(offset, out);
      return out.size();
    });
  }

  Call<std::size_t> write(std::uint64_t offset, ByteView bytes) override {
    const std::scoped_lock lock(files_->mutex_);
    int error = begin(Operation::write);
    if (!writes_) return std::unexpected(EBADF);
    const bool fails_later = files_->traits_.like_fuse && is_live();
    if (error != 0 && !fails_later) return std::unexpected(error);
    std::optional<std::uint64_t> free;
    std::uint64_t end = offset;
    while (!bytes.empty()) {
      const std::uint64_t page = end / disk_page_bytes;
      if (error == 0 && !file().pages.has(page)) {
        if (!free) free = files_->free_pages();
        if ((*free)-- == 0) error = ENOSPC;
      }
      if (error != 0 && !fails_later) break;
      const ByteView part = take(bytes, disk_page_bytes - end % disk_page_bytes);
      file().pages.write(end, part);
      if (error != 0) file().pages.lose(page);
      end += part.size();
    }
    if (end == offset && error != 0) return std::unexpected(error);
    if (fails_later && error != 0) files_->add_write_error(inode_, error);
    files_->resize(inode_, std::max(end, file().attributes.size));
    return end - offset;
  }

  Call<void> truncate(std::uint64_t size) override {
    return change(Operation::truncate, [&] {
      if (writes_) files_->resize(inode_, size);
      return writes_ ? 0 : EINVAL;
    });
  }

  Call<void> allocate(std::uint64_t size) override {
    return change(Operation::allocate, [&] {
      if (!writes_) return EBADF;
      const std::uint64_t pages = (size + disk_page_bytes - 1) / disk_page_bytes;
      if (pages > files_->free_pages() + file().pages.count()) return ENOSPC;
      for (std::uint64_t page = 0; page < pages; ++page) file().pages.allocate(page);
      files_->resize(inode_, std::max(size, file().attributes.size));
      return 0;
    });
  }

  Call<void> set_mode(mode_t mode) override {
    return change(Operation::set_mode, [&] { return files_->change_mode(inode_, mode); });
  }

  Call<void> set_mtime(timespec time) override {
    return change(Operation::set_mtime, [&] {
      files_->change_mtime(inode_, time);
      return 0;
    });
  }

  Call<void> sync() override {
    const std::scoped_lock lock(files_->mutex_);
    if (!is_live()) return std::unexpected(EIO);
    const bool is_folder = files_->is_folder(inode_);
    const Operation operation = is_folder ? Operation::sync_folder : Operation::sync_file;
    const int error = begin(operation);
    if (!is_live()) return std::unexpected(EIO);
    if (error != 0) {
      file().pages.lose_dirty();
      files_->add_write_error(inode_, error);
    } else if (!skips(operation)) {
      files_->disk_.sync(inode_);
    }
    return outcome(files_->file_errors_[inode_].hear(file_errors_heard_));
  }

  Call<void> sync_file_system() override {
    const std::scoped_lock lock(files_->mutex_);
    const int error = begin(Operation::sync_file_system);
    if (!is_live()) return std::unexpected(EIO);
    if (files_->traits_.like_fuse) return {};
    if (error != 0) {
      files_->disk_errors_.add(error);
      for (const ino_t lost : files_->disk_.lose_dirty_pages())
        files_->add_write_error(lost, error);
    } else if (!skips(Operation::sync_file_system)) {
      files_->disk_.sync_all();
    }
    return outcome(files_->disk_errors_.hear(disk_errors_heard_));
  }

  Call<bool> can_sync_file_system() override {
    return run(Operation::status, [&] { return Call<bool>(!files_->traits_.like_fuse); });
  }

  Call<bool> try_lock() override {
    return run(Operation::lock, [&] {
      is_locked_ = !any_other([](const OpenFile& other) { return other.is_locked_; });
      return Call<bool>(is_locked_);
    });
  }

  Call<void> lock_shared(std::uint64_t offset) override {
    return change(Operation::lock, [&] {
      if (reads_) locked_bytes_.insert(offset);
      return reads_ ? 0 : EBADF;
    });
  }

  Call<bool> is_locked_by_another(std::uint64_t offset, std::uint64_t size) override {
    return run(Operation::lock, [&] {
      return Call<bool>(any_other([&](const OpenFile& other) {
        const auto first = other.locked_bytes_.lower_bound(offset);
        return first != other.locked_bytes_.end() && (size == 0 || *first - offset < size);
      }));
    });
  }

  Call<void> close() override {
    const std::scoped_lock lock(files_->mutex_);
    const int error = begin(Operation::close);
    if (error != 0 && writes_ && is_live() && files_->traits_.like_fuse) file().pages.lose_dirty();
    const int earlier = release();
    return outcome(error != 0 ? error : earlier);
  }

 private:
  static Call<void> outcome(int error) {
    return error == 0 ? Call<void>() : std::unexpected(error);
  }

  Inode& file() { return files_->disk_[inode_]; }
  // False also after a reboot, when its inode may be gone.
  bool is_live() {
    return files_->open_files_.contains(this) && files_->calls_ <= files_->last_call_with_power_;
  }
  bool skips(Operation operation) {
    return files_->skipped_syncs_ && files_->skipped_syncs_({files_->calls_, operation, path_});
  }
  int begin(Operation operation) { return is_live() ? files_->begin_call(operation, path_) : EIO; }

  template <typename Work>
  std::invoke_result_t<Work> run(Operation operation, const Work& work) {
    const std::scoped_lock lock(files_->mutex_);
    if (const int error = begin(operation); error != 0) return std::unexpected(error);
    return work();
  }
  Call<void> change(Operation operation, const std::function<int()>& work) {
    return run(operation, [&] { return outcome(work()); });
  }

  bool any_other(const std::function<bool(const OpenFile&)>& holds) {
    return std::ranges::any_of(files_->open_files_, [&](const OpenFile* other) {
      return other != this && other->inode_ == inode_ && holds(*other);
    });
  }

  int release() {
    if (files_->open_files_.erase(this) == 0 || !writes_ || !files_->traits_.like_fuse) return 0;
    return files_->file_errors_[inode_].hear(file_errors_heard_);
  }

  MemoryFileSystem* files_;
  std::string path_;
  ino_t inode_;
  bool reads_;
  bool writes_;
  std::uint64_t file_errors_heard_;
  std::uint64_t disk_errors_heard_;
  bool is_locked_ = false;
  std::set<std::uint64_t> locked_bytes_;
};

std::string MemoryFileSystem::Call::describe() const {
  static constexpr std::array names{
      "open",     "status",    "list",        "resolve",         "read_symlink", "space",
      "read",     "lock",      "close",       "create",          "make_folder",  "make_symlink",
      "rename",   "remove",    "set_mode",    "set_mtime",       "write",        "truncate",
      "allocate", "sync_file", "sync_folder", "sync_file_system"};
  return fmt::format("call {}, {} {}", number, names.at(std::to_underlying(operation)), path);
}

int MemoryFileSystem::Place::error_unless_present() const {
  return error == 0 && inode == 0 ? ENOENT : error;
}

int MemoryFileSystem::WriteErrors::hear(std::uint64_t& heard) {
  if (std::exchange(heard, count) == count) return 0;
  was_heard = true;
  return number;
}

MemoryFileSystem::MemoryFileSystem(const MemoryFileSystem& other) : FileSystem(other) {
  const std::scoped_lock lock(other.mutex_);
  traits_ = other.traits_;
  disk_ = other.disk_;
  file_errors_ = other.file_errors_;
  disk_errors_ = other.disk_errors_;
}

DiskTraits MemoryFileSystem::traits() const {
  const std::scoped_lock lock(mutex_);
  return traits_;
}

void MemoryFileSystem::set_traits(DiskTraits traits) {
  const std::scoped_lock lock(mutex_);
  traits_ = std::move(traits);
}

void MemoryFileSystem::set_capacity(std::uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  traits_.capacity_bytes = bytes;
}

std::uint64_t MemoryFileSystem::used_bytes() const {
  const std::scoped_lock lock(mutex_);
  std::set<ino_t> open;
  for (const OpenFile* file : open_files_) open.insert(file->inode());
  return disk_.used_pages(open) * disk_page_bytes;
}

std::uint64_t MemoryFileSystem::calls() const {
  const std::scoped_lock lock(mutex_);
  return calls_;
}

void MemoryFileSystem::observe(std::function<void(const Call&)> observer) {
  const std::scoped_lock lock(mutex_);
  observer_ = std::move(observer);
}

void MemoryFileSystem::fail_if(Choice choice, int error_number, Repeat repeat) {
  const std::scoped_lock lock(mutex_);
  faults_.push_back({std::move(choice), error_number, repeat});
}

void MemoryFileSystem::fail_call(std::uint64_t count, int error_number, Repeat repeat) {
  fail_if([first = calls() + count](const Call& call) { return call.number >= first; },
          error_number, repeat);
}

void MemoryFileSystem::skip_syncs_if(Choice choice) {
  const std::scoped_lock lock(mutex_);
  skipped_syncs_ = std::move(choice);
}

void MemoryFileSystem::clear_faults() {
  const std::scoped_lock lock(mutex_);
  faults_.clear();
  skipped_syncs_ = nullptr;
  // Or the next syncfs(2) would report the last fault, whoever's pages it had cost.
  disk_errors_.was_heard = true;
}

void MemoryFileSystem::evict_cache() {
  const std::scoped_lock lock(mutex_);
  disk_.evict_lost_pages();
}

void MemoryFileSystem::sync_everything() {
  const std::scoped_lock lock(mutex_);
  disk_.sync_all();
}

void MemoryFileSystem::cut_power_after(std::uint64_t count) {
  const std::scoped_lock lock(mutex_);
  last_call_with_power_ = calls_ + count;
}

void MemoryFileSystem::reboot(std::optional<std::uint64_t> seed) {
  const std::scoped_lock lock(mutex_);
  disk_.cut_power(seed);
  open_files_.clear();
  file_errors_.clear();
  disk_errors_ = {};
  last_call_with_power_ = UINT64_MAX;
}

int MemoryFileSystem::begin_call(Operation operation, const std::string& path) {
  if (is_observing_) return 0;
  if (++calls_ > last_call_with_power_) return EIO;
  if (!observer_ && faults_.empty()) return 0;
  const Call call{calls_, operation, path};
  if (observer_) {
    is_observing_ = true;
    observer_(call);
    is_observing_ = false;
  }
  const auto fault =
      std::ranges::find_if(faults_, [&](const Fault& it) { return it.choice(call); });
  if (fault == faults_.end()) return 0;
  const int error_number = fault->error_number;
  if (fault->repeat == Repeat::once) faults_.erase(fault);
  return error_number;
}

MemoryFileSystem::Place MemoryFileSystem::begin_call_at(Operation operation,
                                                        const std::string& path, bool follow) {
  if (const int error = begin_call(operation, path); error != 0) return {.error = error};
  // A closing slash asks for a folder.
  Place place = find(path, follow || path.ends_with('/'));
  if (path.ends_with('/') && place.error_unless_present() == 0 && !is_folder(place.inode))
    place.error = ENOTDIR;
  return place;
}

MemoryFileSystem::Place MemoryFileSystem::find(const std::string& path, bool follow) {
  if (path.empty()) return {.error = ENOENT};
  if (path.size() >= PATH_MAX) return {.error = ENAMETOOLONG};
  Place place;
  int followed = 0;
  for (std::deque<std::string> rest = names_in(path); !rest.empty();) {
    if (place.inode == 0) return {.error = ENOENT};
    if (!is_folder(place.inode)) return {.error = ENOTDIR};
    if (!permits(place.inode, S_IXUSR)) return {.error = EACCES};
    place.name = std::move(rest.front());
    rest.pop_front();
    if (place.name.size() > traits_.name_bytes_max) return {.error = ENAMETOOLONG};
    place.folder = place.inode;
    place.inode = child_of(place.folder, place.name);
    if (place.inode != 0 && S_ISLNK(disk_[place.inode].attributes.mode) &&
        (follow || !rest.empty())) {
      if (++followed > symlinks_followed_max) return {.error = ELOOP};
      const std::string& target = disk_[place.inode].target;
      const std::deque<std::string> names = names_in(target);
      rest.insert(rest.begin(), names.begin(), names.end());
      place.inode = place.folder;
      if (target.starts_with('/')) place = {};
    } else if (place.name == "..") {
      place.path.resize(std::min(place.path.rfind('/'), place.path.size()));
    } else if (place.name != ".") {
      place.path.append("/").append(place.name);
    }
  }
  return place;
}

ino_t MemoryFileSystem::child_of(ino_t folder, const std::string& name) {
  if (name == ".") return folder;
  if (name == "..") return disk_[folder].parent;
  const Inode::Names& names = disk_[folder].names;
  const auto found = names.find(key_of(name));
  return found == names.end() ? 0 : found->second.inode;
}

std::string MemoryFileSystem::key_of(std::string name) const {
  if (!traits_.ignores_case) return name;
  for (char& letter : name) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return name;
}

bool MemoryFileSystem::permits(ino_t inode, mode_t bits) {
  return !traits_.plain_user || (disk_[inode].attributes.mode & bits) == bits;
}

FileStatus MemoryFileSystem::status(ino_t inode) {
  const Inode& file = disk_[inode];
  FileStatus status{};
  status.st_dev = 1;
  status.st_ino = inode;
  status.st_mode = file.attributes.mode;
  status.st_nlink = file.parent != 0 ? 1 : 0;
  status.st_size = static_cast<off_t>(file.attributes.size);
  status.st_blksize = disk_page_bytes;
  status.st_blocks = static_cast<blkcnt_t>(file.pages.count() * disk_page_bytes / 512);
  status.st_atim = status.st_mtim = file.attributes.mtime;
  status.st_ctim = file.attributes.ctime;
  return status;
}

std::uint64_t MemoryFileSystem::free_pages() const {
  return (traits_.capacity_bytes - std::min(traits_.capacity_bytes, used_bytes())) /
         disk_page_bytes;
}

int MemoryFileSystem::check_new_name(const Place& place) {
  if (!permits(place.folder, S_IWUSR)) return EACCES;
  return place.name.find_first_of(traits_.forbidden_characters) == std::string::npos ? 0 : EINVAL;
}

int MemoryFileSystem::create(Place& place, mode_t mode, std::string target) {
  if (place.error != 0) return place.error;
  if (place.inode != 0) return EEXIST;
  if (const int error = check_new_name(place); error != 0) return error;
  if (S_ISLNK(mode) && !traits_.has_symlinks) return EPERM;
  if (S_ISDIR(mode) && free_pages() == 0) return ENOSPC;
  if (!S_ISLNK(mode)) mode = traits_.has_modes ? mode & ~memory_umask : (mode & S_IFMT) | 0755U;
  place.inode = disk_.make_inode(mode, std::move(target));
  disk_.change_names({{place.folder, key_of(place.name), {place.name, place.inode}}});
  return 0;
}

void MemoryFileSystem::resize(ino_t inode, std::uint64_t size) {
  Inode& file = disk_[inode];
  if (size < file.attributes.size) file.pages.truncate(size);
  file.attributes.size = size;
  file.attributes.mtime = file.attributes.ctime = disk_.tick();
}

int MemoryFileSystem::change_mode(ino_t inode, mode_t mode) {
  if (!traits_.has_modes) return EPERM;
  Inode::Attributes& attributes = disk_[inode].attributes;
  attributes.mode = (attributes.mode & S_IFMT) | (mode & ALLPERMS);
  attributes.ctime = disk_.tick();
  return 0;
}

void MemoryFileSystem::change_mtime(ino_t inode, timespec time) {
  disk_[inode].attributes.mtime = time;
  disk_[inode].attributes.ctime = disk_.tick();
}

void MemoryFileSystem::add_write_error(ino_t inode, int error_number) {
  file_errors_[inode].add(error_number);
  disk_errors_.add(error_number);
}

int MemoryFileSystem::prepare_to_open(Place& place, int flags, mode_t mode) {
  if (place.error != 0) return place.error;
  if ((flags & O_CREAT) != 0 && (place.inode == 0 || (flags & O_EXCL) != 0))
    return create(place, S_IFREG | (mode & ALLPERMS));
  if (place.inode == 0) return ENOENT;
  const bool reads = (flags & O_ACCMODE) != O_WRONLY;
  const bool writes = (flags & O_ACCMODE) != O_RDONLY;
  if ((flags & O_DIRECTORY) != 0 && !is_folder(place.inode)) return ENOTDIR;
  if (S_ISLNK(disk_[place.inode].attributes.mode)) return ELOOP;
  if (is_folder(place.inode) && (writes || (flags & O_CREAT) != 0)) return EISDIR;
  if (!permits(place.inode, (reads ? S_IRUSR : 0U) | (writes ? S_IWUSR : 0U))) return EACCES;
  if ((flags & O_TRUNC) != 0) resize(place.inode, 0);
  return 0;
}

FileResult<File> MemoryFileSystem::open(std::string path, int flags, mode_t mode) {
  const std::scoped_lock lock(mutex_);
  const bool creates = (flags & O_CREAT) != 0;
  Place place =
      begin_call_at(creates || (flags & O_TRUNC) != 0 ? Operation::create : Operation::open, path,
                    (flags & (O_NOFOLLOW | O_EXCL)) == 0);
  int error = prepare_to_open(place, flags, mode);
  if (error == ENOTDIR && !creates) error = ENOENT;
  if (error != 0) return fail_on_path(creates ? "create" : "open", path, error);
  auto file = std::make_unique<OpenFile>(*this, path, place.inode, flags);
  return File(std::move(path), std::move(file));
}

FileResult<std::optional<FileStatus>> MemoryFileSystem::status_of(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  const Place place = begin_call_at(Operation::status, path, false);
  const int error = place.error_unless_present();
  if (error == ENOENT || error == ENOTDIR) return std::nullopt;
  if (error != 0) return fail_on_path("look at", path, error);
  return status(place.inode);
}

FileResult<std::vector<FolderEntry>> MemoryFileSystem::list(const std::string& folder) {
  const std::scoped_lock lock(mutex_);
  const Place place = begin_call_at(Operation::list, folder, true);
  int error = place.error_unless_present();
  if (error == 0 && !is_folder(place.inode)) error = ENOTDIR;
  if (error == 0 && !permits(place.inode, S_IRUSR | S_IXUSR)) error = EACCES;
  if (error != 0) return fail_on_path("open", folder, error);
  std::vector<FolderEntry> entries;
  for (const auto& [key, name] : disk_[place.inode].names)
    entries.push_back({name.spelling, status(name.inode)});
  if (traits_.ignores_case) std::ranges::sort(entries, {}, &FolderEntry::name);
  return entries;
}

FileResult<std::string> MemoryFileSystem::resolve(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  const Place place = begin_call_at(Operation::resolve, path, true);
  if (const int error = place.error_unless_present(); error != 0)
    return fail_on_path("resolve", path, error);
  return place.path.empty() ? "/" : place.path;
}

FileResult<std::string> MemoryFileSystem::read_symlink(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  const Place place = begin_call_at(Operation::read_symlink, path, false);
  int error = place.error_unless_present();
  if (error == 0 && !S_ISLNK(disk_[place.inode].attributes.mode)) error = EINVAL;
  if (error != 0) return fail_on_path("read the symlink", path, error);
  return disk_[place.inode].target;
}

FileResult<DiskSpace> MemoryFileSystem::space_at(const std::string& path) {
  const std::scoped_lock lock(mutex_);
  const int error = begin_call_at(Operation::space, path, true).error_unless_present();
  if (error != 0) return fail_on_path("look at the disk of", path, error);
  return DiskSpace{free_pages() * disk_page_bytes, traits_.capacity_bytes};
}

FileResult<void> MemoryFileSystem::make_folder(const std::string& path, mode_t mode) {
  const std::scoped_lock lock(mutex_);
  Place place = begin_call_at(Operation::make_folder, path, false);
  return result_of(create(place, S_IFDIR | (mode & ALLPERMS)), "create the folder", path);
}

FileResult<void> MemoryFileSystem::make_symlink(const std::string& path,
                                                const std::string& target) {
  const std::scoped_lock lock(mutex_);
  Place place = begin_call_at(Operation::make_symlink, path, false);
  if (target.empty()) place.error = ENOENT;
  if (target.size() >= PATH_MAX) place.error = ENAMETOOLONG;
  return result_of(create(place, S_IFLNK | 0777, target), "create the symlink", path);
}

int MemoryFileSystem::check_rename(const Place& from, const Place& to, bool replace) {
  if (from.error != 0) return from.error;
  if (to.error != 0) return to.error;
  if (from.inode == 0) return ENOENT;
  if (to.inode != 0 && !replace) return EEXIST;
  if (to.inode == from.inode) return 0;
  if (key_of(to.path).starts_with(key_of(from.path) + "/")) return EINVAL;
  if (key_of(from.path).starts_with(key_of(to.path) + "/")) return ENOTEMPTY;
  if (const int error = check_new_name(to); error != 0) return error;
  if (!permits(from.folder, S_IWUSR)) return EACCES;
  if (!is_folder(from.inode)) return to.inode != 0 && is_folder(to.inode) ? EISDIR : 0;
  // Its ".." changes.
  if (from.folder != to.folder && !permits(from.inode, S_IWUSR)) return EACCES;
  if (to.inode == 0) return 0;
  if (!is_folder(to.inode)) return ENOTDIR;
  return disk_[to.inode].names.empty() ? 0 : ENOTEMPTY;
}

FileResult<void> MemoryFileSystem::rename(const std::string& from, const std::string& to,
                                          bool replace) {
  const std::scoped_lock lock(mutex_);
  if (const int error = begin_call(Operation::rename, to); error != 0)
    return fail_on_path("create", to, error);
  const Place source = find(from, false);
  const Place target = find(to, false);
  const int error = check_rename(source, target, replace);
  // As on Linux's exFAT, a rename that changes only the case does nothing.
  if (error == 0 && source.inode != target.inode) {
    disk_.change_names({{source.folder, key_of(source.name), {}},
                        {target.folder, key_of(target.name), {target.name, source.inode}}});
  }
  return result_of(error, "create", to);
}

int MemoryFileSystem::remove_name(const std::string& path, bool of_folder) {
  const std::scoped_lock lock(mutex_);
  const Place place = begin_call_at(Operation::remove, path, false);
  if (const int error = place.error_unless_present(); error != 0) return error;
  if (!permits(place.folder, S_IWUSR)) return EACCES;
  if (is_folder(place.inode) != of_folder) return of_folder ? ENOTDIR : EISDIR;
  if (!disk_[place.inode].names.empty()) return ENOTEMPTY;
  disk_.change_names({{place.folder, key_of(place.name), {}}});
  return 0;
}

FileResult<void> MemoryFileSystem::remove(const std::string& path) {
  return result_of(remove_name(path, false), "delete", path);
}

FileResult<void> MemoryFileSystem::remove_empty_folder(const std::string& path) {
  return result_of(remove_name(path, true), "delete the folder", path);
}

FileResult<void> MemoryFileSystem::set_mode(const std::string& path, mode_t mode) {
  const std::scoped_lock lock(mutex_);
  const Place place = begin_call_at(Operation::set_mode, path, true);
  const int error = place.error_unless_present();
  return result_of(error != 0 ? error : change_mode(place.inode, mode), "set the mode of", path);
}

FileResult<void> MemoryFileSystem::set_mtime(const std::string& path, timespec time) {
  const std::scoped_lock lock(mutex_);
  const Place place = begin_call_at(Operation::set_mtime, path, false);
  const int error = place.error_unless_present();
  if (error == 0) change_mtime(place.inode, time);
  return result_of(error, "set the time of", path);
}

}  // namespace dagferry::test
