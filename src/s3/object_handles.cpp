#include "s3/object_handles.hpp"

#include <cerrno>

#include "ipld/block.hpp"

namespace dagferry::s3 {
namespace {

// Refuses all that only a local file can do.
class ObjectHandle : public File::Handle {
 public:
  Call<std::size_t> write(std::uint64_t /*offset*/, ByteView /*bytes*/) override {
    return std::unexpected(EROFS);
  }
  Call<void> truncate(std::uint64_t /*size*/) final { return refuse(); }
  Call<void> allocate(std::uint64_t /*size*/) final { return refuse(); }
  Call<void> set_mode(mode_t /*mode*/) final { return refuse(); }
  Call<void> set_mtime(timespec /*time*/) final { return refuse(); }
  Call<void> sync() override { return {}; }
  Call<void> sync_file_system() final { return refuse(); }
  Call<bool> can_sync_file_system() final { return false; }
  Call<bool> try_lock() final { return std::unexpected(ENOTSUP); }
  Call<void> lock_shared(std::uint64_t /*offset*/) final { return refuse(); }
  Call<bool> is_locked_by_another(std::uint64_t /*offset*/, std::uint64_t /*size*/) final {
    return false;
  }
  Call<void> close() final { return {}; }

  [[nodiscard]] Error remote_error() const final {
    const std::scoped_lock lock(error_mutex_);
    return error_;
  }

 protected:
  std::unexpected<int> report(Error error) {
    const std::scoped_lock lock(error_mutex_);
    error_ = std::move(error);
    return std::unexpected(EREMOTE);
  }

 private:
  static Call<void> refuse() { return std::unexpected(ENOTSUP); }

  mutable std::mutex error_mutex_;
  Error error_;
};

// Like a file that is written to in place, it shows a change in its status.
class ObjectReader final : public ObjectHandle {
 public:
  ObjectReader(StatusCache& statuses, RangeCache& ranges, Url url,
               std::optional<ObjectStatus> version)
      : statuses_(&statuses),
        ranges_(&ranges),
        url_(std::move(url)),
        is_prefix_(!version),
        version_(std::move(version).value_or(ObjectStatus())) {}

  Call<FileStatus> status() override {
    return is_prefix_ ? status_of_prefix() : status_of_object(version());
  }

  Call<std::size_t> read(std::uint64_t offset, MutableBytes out) override {
    constexpr int tries_max = 3;
    if (is_prefix_) return std::unexpected(EISDIR);
    for (int tries = 1;; ++tries) {
      const ObjectStatus current = version();
      if (offset >= current.size) return 0;
      const Result<std::size_t> count = ranges_->read(url_, current, offset, out);
      if (count) return *count;
      if (count.error().code != ErrorCode::source_changed || tries == tries_max)
        return report(count.error());
      const auto now = statuses_->fresh(url_);
      if (!now) return report(now.error());
      const std::scoped_lock lock(mutex_);
      version_ = now->value_or(ObjectStatus());
    }
  }

 private:
  ObjectStatus version() {
    const std::scoped_lock lock(mutex_);
    return version_;
  }

  StatusCache* statuses_;
  RangeCache* ranges_;
  Url url_;
  bool is_prefix_;
  std::mutex mutex_;
  ObjectStatus version_;
};

class ObjectWriter final : public ObjectHandle {
 public:
  ObjectWriter(Client& client, Url url, File spool, bool is_new)
      : client_(&client), url_(std::move(url)), spool_(std::move(spool)), is_new_(is_new) {}

  Call<FileStatus> status() override {
    const FileResult<FileStatus> status = spool_.status();
    if (!status) return report(status.error());
    return *status;
  }
  Call<std::size_t> read(std::uint64_t offset, MutableBytes out) override {
    const Result<std::size_t> count = spool_.read_at(offset, out);
    if (!count) return report(count.error());
    return *count;
  }
  Call<std::size_t> write(std::uint64_t offset, ByteView bytes) override {
    if (const Result<void> written = spool_.write_at(offset, bytes); !written)
      return report(written.error());
    return bytes.size();
  }
  Call<void> sync() override {
    if (const Result<void> sent = client_->put(url_, spool_, is_new_); !sent)
      return report(sent.error());
    return {};
  }

 private:
  Client* client_;
  Url url_;
  File spool_;
  bool is_new_;
};

}  // namespace

FileStatus status_of_object(const ObjectStatus& object) {
  FileStatus status = status_of_prefix();
  status.st_mode = S_IFREG | 0644;
  status.st_ino = read_big_endian_word(ipld::sha256(as_bytes(object.etag)));
  status.st_size = static_cast<off_t>(object.size);
  status.st_mtim.tv_sec =
      std::chrono::floor<std::chrono::seconds>(object.modified).time_since_epoch().count();
  return status;
}

FileStatus status_of_prefix() {
  FileStatus status{};
  status.st_dev = object_device;
  status.st_mode = S_IFDIR | 0755;
  return status;
}

File open_for_reading(StatusCache& statuses, RangeCache& ranges, const Url& url,
                      std::optional<ObjectStatus> version) {
  return {url.to_string(),
          std::make_unique<ObjectReader>(statuses, ranges, url, std::move(version))};
}

File open_for_writing(Client& client, const Url& url, File spool, bool is_new) {
  return {url.to_string(), std::make_unique<ObjectWriter>(client, url, std::move(spool), is_new)};
}

}  // namespace dagferry::s3
