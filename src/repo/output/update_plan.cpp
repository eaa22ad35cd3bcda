#include "repo/output/update_plan.hpp"

#include <fmt/chrono.h>
#include <fnmatch.h>

#include <cerrno>
#include <climits>

#include "base/limits.hpp"

namespace dagferry::repo {
namespace {

constexpr std::size_t extension_bytes_max = 16;

}  // namespace

// Without the ctime, which also changes when another hard link to the file is removed.
bool Step::Found::matches(const FileStatus& status) const {
  return status.st_ino == inode && size_of(status) == size && is_same_time(status.st_mtim, mtime);
}

Result<void> UpdatePlan::save_records(Manifest manifest) {
  if (!is_dry_run) TRY(manifest.save(records));
  records.clear();
  return {};
}

Result<void> UpdatePlan::unlock_folder(Repo& repo, Written record, const FileStatus& status,
                                       mode_t mode) {
  if (is_dry_run) return {};
  const std::string path = record.path;
  record.mode_to_restore = mode;
  records.push_back(std::move(record));
  TRY(save_records(repo.manifest()));
  return try_set_mode(repo.file_system(), path, status, mode | S_IRWXU);
}

Result<void> try_set_mode(FileSystem& file_system, const std::string& path,
                          const FileStatus& status, mode_t mode) {
  const mode_t inherited = S_ISDIR(status.st_mode) ? status.st_mode & S_ISGID : 0;
  return unless_unsupported(file_system.set_mode(path, mode | inherited));
}

std::string conflict_path_of(const std::string& path, Content::Kind kind, int attempt) {
  const std::size_t name_at = path.rfind('/') + 1;
  std::size_t extension_at = path.rfind('.');
  if (kind == Content::Kind::folder || extension_at == std::string::npos ||
      extension_at <= name_at || path.size() - extension_at > extension_bytes_max)
    extension_at = path.size();
  const std::string ending =
      fmt::format(".conflict-{:%Y%m%d-%H%M%S}{}{}", fmt::gmtime(std::time(nullptr)),
                  attempt > 1 ? fmt::format("-{}", attempt) : "", path.substr(extension_at));
  std::size_t stem_end = std::min(extension_at, name_at + NAME_MAX - ending.size());
  // A long name is not cut within a UTF-8 character.
  while (stem_end < extension_at && stem_end > name_at &&
         (static_cast<std::uint8_t>(path[stem_end]) & 0xC0U) == 0x80)
    --stem_end;
  return path.substr(0, stem_end) + ending;
}

bool is_conflict_name(std::string_view name) {
  return ::fnmatch("*.conflict-[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]-[0-9]*",
                   std::string(name).c_str(), 0) == 0;
}

std::uint64_t& ChangeLog::count_for(Change::Kind kind) {
  if (kind == Change::Kind::added) return changes.added;
  if (kind == Change::Kind::changed) return changes.changed;
  return kind == Change::Kind::removed ? changes.removed : changes.conflicts;
}

void ChangeLog::add(Change::Kind kind, const std::string& name, std::string kept_as) {
  const std::scoped_lock lock(mutex_);
  if (++count_for(kind) <= listed_max_) changes.list.push_back({kind, name, std::move(kept_as)});
}

void ChangeLog::skip(const std::string& name, const FileError& error) {
  skip(name, error.number == EEXIST ? "another entry has taken its name" : error.message);
}

void ChangeLog::skip(const std::string& name, std::string reason) {
  const std::scoped_lock lock(mutex_);
  if (++skipped.count <= limits::missing_links_listed)
    skipped.entries.push_back({name, std::move(reason)});
}

}  // namespace dagferry::repo
