#include "repo/maintenance/abandoned.hpp"

#include <algorithm>
#include <unordered_set>

#include "repo/output/repo_output.hpp"

namespace dagferry::repo {
namespace {

class Sweeper {
 public:
  Sweeper(Repo& repo, const OutputRecord& output) : repo_(&repo), output_(&output) {}

  // The longest path that the system accepts bounds the depth.
  Result<void> sweep(const std::string& path) {
    const auto status = TRY(repo_->file_system().status_of(path));
    if (!status) return {};
    if (S_ISDIR(status->st_mode)) return sweep_folder(path, *status);
    if (!TRY(is_ours(path, *status))) return {};
    TRY(repo_->file_system().remove(path));
    bytes += static_cast<std::uint64_t>(status->st_size);
    return {};
  }

  std::set<std::string> staged;
  std::uint64_t bytes = 0;

 private:
  Result<void> sweep_folder(const std::string& path, const FileStatus& status) {
    FileSystem& file_system = repo_->file_system();
    // A DAG can take away our right to empty its folders.
    if ((status.st_mode & S_IRWXU) != S_IRWXU) std::ignore = file_system.set_mode(path, S_IRWXU);
    for (const FolderEntry& entry : file_system.list(path).value_or(std::vector<FolderEntry>())) {
      const std::string inner = path + "/" + entry.name;
      if (TRY(repo_->catalog().outputs_at(inner)).empty()) TRY(sweep(inner));
    }
    std::ignore = file_system.remove_empty_folder(path);
    return {};
  }

  Result<bool> is_ours(const std::string& path, const FileStatus& status) {
    if (staged.contains(path) || path.ends_with(staging_suffix_of(output_->request))) return true;
    const std::vector<FileRecord> records = TRY(repo_->index().files_at(path));
    const auto is_imported = [](const FileRecord& one) { return one.was_imported(); };
    const auto is_as_written = [&status](const FileRecord& one) {
      return one.fingerprint.vouches_for(fingerprint_of(status));
    };
    return std::ranges::none_of(records, is_imported) &&
           std::ranges::any_of(records, is_as_written);
  }

  Repo* repo_;
  const OutputRecord* output_;
};

}  // namespace

Result<std::uint64_t> discard_push_output(Repo& repo, const OutputRecord& output) {
  Sweeper sweeper(repo, output);
  if (!output.path.empty()) {
    // The temporary form of a long name is known only through its record.
    for (const FileRecord& file : TRY(repo.index().files_under(output.path))) {
      if (file.staging == staging_path_of(file.path, output.request))
        sweeper.staged.insert(file.staging);
    }
    const std::string staging = staging_path_of(output.path, output.request);
    sweeper.staged.insert({staging, aside_path_of(staging)});
    for (const std::string& path : {output.path, staging, aside_path_of(staging)})
      TRY(sweeper.sweep(path));
  }
  TRY(repo.catalog().remove_output(output));
  return sweeper.bytes;
}

Result<Collected> discard_abandoned(Repo& repo, const std::vector<Cid>& in_use) {
  const std::unordered_set<Cid> used(in_use.begin(), in_use.end());
  Collected discarded;
  for (const OutputRecord& output : TRY(repo.catalog().outputs())) {
    if (used.contains(output.root)) continue;
    if (output.is_unfinished_push()) {
      discarded.bytes += TRY(discard_push_output(repo, output));
    } else if (is_gone_from_disk(repo.file_system(), output)) {
      TRY(repo.catalog().remove_output(output));
    }
  }
  for (const ShareRecord& share : TRY(repo.catalog().shares())) {
    if (!share.was_pushed() || used.contains(share.roots.at(0).cid)) continue;
    const auto status = repo.file_system().status_of(share.path);
    // In a fleet, the inbox may be another node's.
    const bool has_left_inbox =
        !share.path.empty() && status && !*status && repo.fleet() == nullptr;
    if (share.added && !has_left_inbox) continue;
    if (!share.added && !TRY(repo.catalog().remove_unless_added(share.id))) continue;
    if (!share.added) ++discarded.pushes;
    TRY(repo.remove_shares({share.id}));
  }
  return discarded;
}

}  // namespace dagferry::repo
