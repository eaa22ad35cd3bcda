#include "s3/object_file_system.hpp"

#include <cerrno>
#include <set>

#include "base/random.hpp"
#include "base/text.hpp"
#include "s3/object_handles.hpp"

namespace dagferry::s3 {
namespace {

// Room for about ten million entries.
constexpr std::size_t listing_bytes_max = std::size_t{2} << 30;
// A page may be empty, so their number needs a bound too.
constexpr std::size_t listing_pages_max = 100'000;

template <typename T>
FileResult<T> as_file_result(Result<T> result) {
  if (!result) return std::unexpected(FileError{std::move(result).error()});
  if constexpr (std::is_void_v<T>) {
    return {};
  } else {
    return *std::move(result);
  }
}

// Keys are freer than the names of files.
Result<void> check_names(const std::string& folder, const std::vector<FolderEntry>& sorted) {
  for (std::size_t at = 0; at < sorted.size(); ++at) {
    const std::string& name = sorted[at].name;
    if (at > 0 && name == sorted[at - 1].name) {
      return fail(ErrorCode::unsafe_name,
                  "{} is both an object and a prefix, which no folder can hold",
                  quote(fmt::format("{}/{}", folder, name)));
    }
    if (!is_file_name(name))
      return fail(ErrorCode::unsafe_name, "{} has keys with {} in them, which is no file's name",
                  quote(folder), quote(fmt::format("/{}/", name)));
  }
  return {};
}

}  // namespace

Result<bool> ObjectFileSystem::is_prefix(const Url& url) {
  const ListingPage page = TRY(client_.list(url, {{"max-keys", "1"}}));
  return url.key.empty() || !page.objects.empty() || !page.prefixes.empty();
}

Result<std::optional<File>> ObjectFileSystem::open_object(const std::string& path, int flags) {
  const Url url = TRY(Url::parse(path));
  if ((flags & O_CREAT) != 0) {
    const std::string name = fmt::format("{}/scratch-{:x}", spool_folder_, random_number());
    File spool = TRY(local_->open(name, O_RDWR | O_CREAT | O_EXCL, 0600));
    TRY(local_->remove(name));
    return open_for_writing(client_, url, std::move(spool), (flags & O_EXCL) != 0);
  }
  if (!statuses_.known(url)) ranges_.await_expected(url);
  auto version =
      url.key.empty() || path.ends_with('/') ? std::nullopt : TRY(statuses_.recent(url, false));
  if (!version && !TRY(is_prefix(url))) return std::nullopt;
  return open_for_reading(statuses_, ranges_, url, std::move(version));
}

FileResult<File> ObjectFileSystem::open(std::string path, int flags, mode_t mode) {
  if (!is_object_url(path)) return local_->open(std::move(path), flags, mode);
  std::optional<File> file = TRY(as_file_result(open_object(path, flags)));
  if (!file) return fail_on_path("open", path, ENOENT);
  return *std::move(file);
}

FileResult<File> ObjectFileSystem::open_in(const Descriptor& folder, std::string path, int flags,
                                           mode_t mode) {
  if (is_object_url(path)) return open(std::move(path), flags, mode);
  return local_->open_in(folder, std::move(path), flags, mode);
}

Descriptor ObjectFileSystem::open_folder(const std::string& path) {
  return is_object_url(path) ? Descriptor() : local_->open_folder(path);
}

Result<std::optional<FileStatus>> ObjectFileSystem::look_at(const std::string& path) {
  const Url url = TRY(Url::parse(path));
  if (const auto object = url.key.empty() ? std::nullopt : TRY(statuses_.fresh(url)))
    return status_of_object(*object);
  return TRY(is_prefix(url)) ? std::optional(status_of_prefix()) : std::nullopt;
}

FileResult<std::optional<FileStatus>> ObjectFileSystem::status_of(const std::string& path) {
  return is_object_url(path) ? as_file_result(look_at(path)) : local_->status_of(path);
}

FileResult<std::optional<FileStatus>> ObjectFileSystem::status_in(const Descriptor& folder,
                                                                  const std::string& path) {
  if (!is_object_url(path)) return local_->status_in(folder, path);
  const auto object =
      TRY(as_file_result(statuses_.recent(TRY(as_file_result(Url::parse(path))), true)));
  return object ? std::optional(status_of_object(*object)) : std::nullopt;
}

Result<std::vector<FolderEntry>> ObjectFileSystem::list_prefix(const std::string& path) {
  const Url url = TRY(Url::parse(path));
  const std::string prefix = url.prefix();
  std::vector<FolderEntry> entries;
  std::set<std::string> tokens;
  std::size_t bytes = 0;
  for (ListingPage page = TRY(client_.list(url));;) {
    const std::size_t earlier = entries.size();
    for (const auto& [key, object] : page.objects) {
      // Consoles make an empty object for each folder.
      if (!key.starts_with(prefix) || key == prefix) continue;
      entries.push_back({key.substr(prefix.size()), status_of_object(object)});
      statuses_.note({url.bucket, key}, object);
    }
    for (const std::string& inner : page.prefixes) {
      if (inner.starts_with(prefix) && inner != prefix)
        entries.push_back(
            {inner.substr(prefix.size(), inner.size() - prefix.size() - 1), status_of_prefix()});
    }
    if (page.continuation.empty()) break;
    if (!tokens.insert(page.continuation).second)
      return fail(ErrorCode::unavailable, "the S3 server's listing of {} does not advance",
                  quote(path));
    bytes += page.continuation.size();
    for (const FolderEntry& entry : std::span(entries).subspan(earlier))
      bytes += sizeof(entry) + entry.name.size();
    if (bytes > listing_bytes_max || tokens.size() >= listing_pages_max)
      return fail(ErrorCode::unavailable,
                  "the S3 server's listing of {} has not ended after {} entries on {} pages",
                  quote(path), entries.size(), tokens.size());
    page = TRY(client_.list(url, {{"continuation-token", page.continuation}}));
  }
  std::ranges::sort(entries, {}, &FolderEntry::name);
  TRY(check_names(path, entries));
  return entries;
}

FileResult<std::vector<FolderEntry>> ObjectFileSystem::list(const std::string& folder) {
  return is_object_url(folder) ? as_file_result(list_prefix(folder)) : local_->list(folder);
}

FileResult<std::vector<std::string>> ObjectFileSystem::list_names(const std::string& folder) {
  return is_object_url(folder) ? FileSystem::list_names(folder) : local_->list_names(folder);
}

FileResult<std::string> ObjectFileSystem::resolve(const std::string& path) {
  if (!is_object_url(path)) return local_->resolve(path);
  std::string url = TRY(as_file_result(Url::parse(path))).to_string();
  const std::optional<FileStatus> status = TRY(status_of(url));
  if (!status) return fail_on_path("open", path, ENOENT);
  if (S_ISDIR(status->st_mode) || !path.ends_with('/')) return url;
  return std::unexpected(FileError{
      make_error(ErrorCode::invalid_argument, "{} is both an object and a prefix", quote(url))});
}

FileResult<DiskSpace> ObjectFileSystem::space_at(const std::string& path) {
  return local_->space_at(is_object_url(path) ? spool_folder_ : path);
}

FileResult<void> ObjectFileSystem::remove(const std::string& path) {
  if (!is_object_url(path)) return local_->remove(path);
  const Url url = TRY(as_file_result(Url::parse(path)));
  statuses_.note(url, std::nullopt);
  return as_file_result(client_.remove(url));
}

void ObjectFileSystem::expect_read(const std::string& path) {
  if (const auto url = is_object_url(path) ? Url::parse(path) : std::unexpected(Error()))
    ranges_.expect(*url);
}

}  // namespace dagferry::s3
