#include "support/sqlite_vfs.hpp"

#include <sqlite3.h>

#include <cerrno>
#include <thread>

namespace dagferry::test {
namespace {

// SQLite owns the memory.
struct VfsFile : sqlite3_file {
  FileSystem* files;
  File file;
  // The first sync of a log or a journal also syncs its folder.
  bool name_is_unsynced;
  bool is_locked;
};

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-static-cast-downcast)
VfsFile& file_of(sqlite3_file* file) { return *static_cast<VfsFile*>(file); }
FileSystem& files_of(sqlite3_vfs* vfs) { return *static_cast<FileSystem*>(vfs->pAppData); }

// SQLite and its callers look for the cause in errno.
int sqlite_failure(const Error& error, int code) {
  errno = error.code == ErrorCode::disk_full ? ENOSPC : EIO;
  return code == SQLITE_IOERR_WRITE && errno == ENOSPC ? SQLITE_FULL : code;
}

int sqlite_status(const Result<void>& result, int code) {
  return result ? SQLITE_OK : sqlite_failure(result.error(), code);
}

int vfs_close(sqlite3_file* file) {
  std::destroy_at(&file_of(file).file);
  return SQLITE_OK;
}

int vfs_read(sqlite3_file* file, void* data, int size, sqlite3_int64 offset) {
  const MutableBytes out(static_cast<std::uint8_t*>(data), size);
  const Result<std::size_t> count = file_of(file).file.read_at(offset, out);
  // For EIO, the real one says that the file system is corrupt.
  if (!count) {
    const bool is_eio = count.error().code == ErrorCode::io;
    return sqlite_failure(count.error(), is_eio ? SQLITE_IOERR_CORRUPTFS : SQLITE_IOERR_READ);
  }
  if (*count == out.size()) return SQLITE_OK;
  std::memset(out.subspan(*count).data(), 0, out.size() - *count);
  return SQLITE_IOERR_SHORT_READ;
}

int vfs_write(sqlite3_file* file, const void* data, int size, sqlite3_int64 offset) {
  const ByteView bytes(static_cast<const std::uint8_t*>(data), size);
  return sqlite_status(file_of(file).file.write_at(offset, bytes), SQLITE_IOERR_WRITE);
}

int vfs_truncate(sqlite3_file* file, sqlite3_int64 size) {
  return sqlite_status(file_of(file).file.truncate(size), SQLITE_IOERR_TRUNCATE);
}

int vfs_sync(sqlite3_file* file, int /*flags*/) {
  VfsFile& open = file_of(file);
  const int status = sqlite_status(open.file.sync(), SQLITE_IOERR_FSYNC);
  if (status == SQLITE_OK && std::exchange(open.name_is_unsynced, false))
    std::ignore = open.files->sync_folder(parent_of(open.file.path()));
  return status;
}

int vfs_file_size(sqlite3_file* file, sqlite3_int64* size) {
  const auto status = file_of(file).file.status();
  if (!status) return sqlite_failure(status.error(), SQLITE_IOERR_FSTAT);
  *size = status->st_size;
  return SQLITE_OK;
}

// Any lock is exclusive, and lasts until the file is closed.
int vfs_lock(sqlite3_file* file, int /*level*/) {
  VfsFile& open = file_of(file);
  if (open.is_locked) return SQLITE_OK;
  const Result<bool> locked = open.file.try_lock();
  if (!locked) return sqlite_failure(locked.error(), SQLITE_IOERR_LOCK);
  open.is_locked = *locked;
  return *locked ? SQLITE_OK : SQLITE_BUSY;
}

int vfs_check_reserved_lock(sqlite3_file* /*file*/, int* is_reserved) {
  *is_reserved = 0;
  return SQLITE_OK;
}

constexpr sqlite3_io_methods vfs_methods{
    .iVersion = 1,
    .xClose = vfs_close,
    .xRead = vfs_read,
    .xWrite = vfs_write,
    .xTruncate = vfs_truncate,
    .xSync = vfs_sync,
    .xFileSize = vfs_file_size,
    .xLock = vfs_lock,
    .xUnlock = [](sqlite3_file*, int) { return SQLITE_OK; },
    .xCheckReservedLock = vfs_check_reserved_lock,
    .xFileControl = [](sqlite3_file*, int, void*) { return SQLITE_NOTFOUND; },
    .xSectorSize = [](sqlite3_file*) { return 4096; },
    .xDeviceCharacteristics = [](sqlite3_file*) { return SQLITE_IOCAP_POWERSAFE_OVERWRITE; }};

int vfs_open(sqlite3_vfs* vfs, const char* name, sqlite3_file* out, int flags, int* out_flags) {
  out->pMethods = nullptr;
  const auto has = [flags](int flag) { return (flags & flag) != 0; };
  const std::string path =
      name != nullptr ? name : fmt::format("/sqlite-{}", static_cast<const void*>(out));
  auto file = files_of(vfs).open(
      path,
      (has(SQLITE_OPEN_READWRITE) ? O_RDWR : O_RDONLY) | (has(SQLITE_OPEN_CREATE) ? O_CREAT : 0),
      0644);
  if (!file) return sqlite_failure(file.error(), SQLITE_CANTOPEN);
  if (has(SQLITE_OPEN_DELETEONCLOSE)) std::ignore = files_of(vfs).remove(path);
  const bool is_new_log =
      has(SQLITE_OPEN_CREATE) && has(SQLITE_OPEN_WAL | SQLITE_OPEN_MAIN_JOURNAL);
  std::construct_at(&file_of(out),
                    VfsFile{{&vfs_methods}, &files_of(vfs), *std::move(file), is_new_log, false});
  if (out_flags != nullptr) *out_flags = flags;
  return SQLITE_OK;
}

int vfs_delete(sqlite3_vfs* vfs, const char* name, int sync_folder) {
  if (const auto removed = files_of(vfs).remove(name); !removed) {
    if (removed.error().number == ENOENT) return SQLITE_IOERR_DELETE_NOENT;
    return sqlite_failure(removed.error(), SQLITE_IOERR_DELETE);
  }
  if (sync_folder == 0) return SQLITE_OK;
  return sqlite_status(files_of(vfs).sync_folder(parent_of(name)), SQLITE_IOERR_DIR_FSYNC);
}

int vfs_access(sqlite3_vfs* vfs, const char* name, int question, int* answer) {
  const auto status = files_of(vfs).status_of(name).value_or(std::nullopt);
  *answer = status && (question != SQLITE_ACCESS_EXISTS || status->st_size > 0) ? 1 : 0;
  return SQLITE_OK;
}

int vfs_full_path(sqlite3_vfs* /*vfs*/, const char* name, int size, char* out) {
  const ByteView terminated = as_bytes(std::string_view(name, std::strlen(name) + 1));
  if (std::ssize(terminated) > size) return SQLITE_CANTOPEN;
  std::memcpy(out, terminated.data(), terminated.size());
  return SQLITE_OK;
}

}  // namespace

SqliteVfs::SqliteVfs(FileSystem& files)
    : name_(fmt::format("test-{}", static_cast<const void*>(this))),
      vfs_(std::make_unique<sqlite3_vfs>(*sqlite3_vfs_find(nullptr))) {
  vfs_->szOsFile = sizeof(VfsFile);
  vfs_->zName = name();
  vfs_->pAppData = &files;
  vfs_->xOpen = vfs_open;
  vfs_->xDelete = vfs_delete;
  vfs_->xAccess = vfs_access;
  vfs_->xFullPathname = vfs_full_path;
  // Long enough for another thread to go on, and short of a wait for a lock that never ends.
  vfs_->xSleep = [](sqlite3_vfs*, int microseconds) {
    std::this_thread::sleep_for(std::chrono::microseconds(std::min(microseconds, 5000)));
    return microseconds;
  };
  sqlite3_vfs_register(vfs_.get(), 0);
}

SqliteVfs::~SqliteVfs() { sqlite3_vfs_unregister(vfs_.get()); }

}  // namespace dagferry::test
