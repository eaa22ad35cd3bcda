#include "repo/output/folder_records.hpp"

#include <ranges>

namespace dagferry::repo {

Result<std::optional<FolderRecords>> FolderRecords::load(Repo& repo, const std::string& folder,
                                                         std::size_t count_max) {
  std::vector<Written> written = TRY(repo.manifest().find_in(folder, count_max + 1));
  std::vector<FileRecord> files = TRY(repo.index().files_in(folder, count_max + 1));
  if (written.size() > count_max || files.size() > count_max) return std::nullopt;
  FolderRecords records;
  records.by_name_.reserve(std::max(written.size(), files.size()));
  for (Written& one : written) {
    PathRecords& own = records.by_name_[one.path.substr(folder.size() + 1)];
    own.written = std::move(one);
  }
  for (FileRecord& file : std::views::reverse(files)) {
    PathRecords& own = records.by_name_[file.path.substr(folder.size() + 1)];
    own.files.push_back(std::move(file));
  }
  return records;
}

const FileRecord* FolderRecords::find(std::string_view name, const Cid& content) const {
  const auto found = by_name_.find(std::string(name));
  if (found == by_name_.end()) return nullptr;
  for (const FileRecord& file : found->second.files) {
    if (file.staging.empty() && file.content == content) return &file;
  }
  return nullptr;
}

PathRecords FolderRecords::take(const std::string& name) {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? PathRecords() : std::move(found->second);
}

}  // namespace dagferry::repo
