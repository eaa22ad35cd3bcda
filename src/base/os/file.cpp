#include "base/os/file.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>

#include "base/text.hpp"

namespace dagferry {

std::unexpected<FileError> fail_on_path(std::string_view verb, std::string_view path,
                                        int error_number) {
  return std::unexpected(
      FileError{fail_system(fmt::format("cannot {} {}", verb, quote(path)), error_number).error(),
                error_number});
}

// "INODE SIZE MTIME CTIME", without the device, whose number can change at a reboot. An update
// makes several for each file, so it parses no format string.
std::string fingerprint_of(const FileStatus& status) {
  fmt::memory_buffer text;
  text.append(std::string_view(fmt::format_int(status.st_ino).c_str()));
  const auto add = [&text](char separator, std::int64_t number) {
    const fmt::format_int digits(number);
    text.push_back(separator);
    text.append(std::string_view(digits.data(), digits.size()));
  };
  add(' ', status.st_size);
  // An object that is written again with the same content keeps its ETag.
  if (status.st_dev == object_device) return fmt::to_string(text);
  for (const timespec& time : {status.st_mtim, status.st_ctim}) {
    add(' ', time.tv_sec);
    add('.', time.tv_nsec);
  }
  return fmt::to_string(text);
}

std::string parent_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  if (slash == std::string::npos) return ".";
  return path.substr(0, std::max<std::size_t>(slash, 1));
}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

template <typename T>
FileResult<T> File::checked(std::string_view verb, Handle::Call<T> result) const {
  if (!result && result.error() == EREMOTE)
    return std::unexpected(FileError{handle_->remote_error()});
  if (!result) return fail_on_path(verb, path_, result.error());
  if constexpr (std::is_void_v<T>) {
    return {};
  } else {
    return *result;
  }
}

FileResult<FileStatus> File::status() const { return checked("look at", handle_->status()); }

Result<std::size_t> File::read_at(std::uint64_t offset, MutableBytes out) const {
  std::size_t done = 0;
  while (done < out.size()) {
    const std::size_t count = TRY(checked("read", handle_->read(offset + done, out.subspan(done))));
    if (count == 0) break;
    done += count;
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
  while (!bytes.empty())
    offset += take(bytes, TRY(checked("write", handle_->write(offset, bytes)))).size();
  return {};
}

Result<void> File::truncate(std::uint64_t size) const {
  return checked("resize", handle_->truncate(size));
}

Result<void> File::allocate(std::uint64_t size) const {
  return checked("reserve space for", handle_->allocate(size));
}

FileResult<void> File::set_mode(mode_t mode) const {
  return checked("set the mode of", handle_->set_mode(mode));
}

FileResult<void> File::set_mtime(timespec time) const {
  return checked("set the time of", handle_->set_mtime(time));
}

Result<void> File::sync() const {
  const Handle::Call<void> synced = handle_->sync();
  // Some file systems cannot sync a folder, and say so with EINVAL.
  if (!synced && synced.error() == EINVAL) return {};
  return checked("sync", synced);
}

Result<void> File::sync_file_system() const {
  return checked("sync the disk of", handle_->sync_file_system());
}

bool File::can_sync_file_system() const { return handle_->can_sync_file_system().value_or(false); }

std::optional<File> File::reopen_direct(std::size_t alignment) const {
  std::unique_ptr<Handle> direct = handle_->reopen_direct(alignment);
  if (!direct) return std::nullopt;
  return File(path_, std::move(direct));
}

Result<void> File::close() { return checked("write", std::exchange(handle_, nullptr)->close()); }

Result<bool> File::try_lock() const { return TRY(checked("lock", handle_->try_lock())); }

Result<void> File::lock_shared(std::uint64_t offset) const {
  return checked("lock", handle_->lock_shared(offset));
}

Result<bool> File::is_locked_by_another(std::uint64_t offset, std::uint64_t size) const {
  return TRY(checked("look at the locks of", handle_->is_locked_by_another(offset, size)));
}

}  // namespace dagferry
