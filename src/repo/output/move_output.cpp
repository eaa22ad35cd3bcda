#include "repo/output/move_output.hpp"

#include "repo/output/destination_lock.hpp"
#include "repo/output/repo_output.hpp"

namespace dagferry::repo {

Result<void> move_output(Repo& repo, const OutputRecord& output, const std::string& to) {
  FileSystem& file_system = repo.file_system();
  const auto claim = repo.claim(to);
  if (!claim) return fail_other_writer(to);
  if (TRY(file_system.status_of(to))) return fail_exists(to);
  OutputRecord moved = output;
  moved.path = to;
  TRY(repo.catalog().save_output(moved));
  // These are of something that had the name before, and was taken away.
  TRY(repo.manifest().remove({&to, 1}));
  TRY(repo.index().remove_files_under({to}));

  const auto before = TRY(file_system.status_of(output.path));
  if (const FileResult<void> renamed = file_system.rename(output.path, to, false); !renamed) {
    TRY(repo.catalog().remove_output(moved));
    return std::unexpected(renamed.error());
  }
  const auto after = TRY(file_system.status_of(to));
  TRY(finish_moving_output(repo, output, to));
  // A rename changes a file's fingerprint, though not those of the files in a folder.
  for (const FileRecord& file : TRY(repo.index().files_at(to))) {
    if (before && after && file.fingerprint.vouches_for(fingerprint_of(*before)))
      TRY(repo.index().set_fingerprint(file.id, {fingerprint_of(*after)}));
  }
  return {};
}

Result<void> finish_moving_output(Repo& repo, const OutputRecord& output, const std::string& to) {
  TRY(repo.file_system().sync_folder(parent_of(to)));
  TRY(repo.manifest().copy(output.path, to));
  TRY(repo.index().move_files_under(output.path, to));
  return repo.catalog().remove_output(output);
}

}  // namespace dagferry::repo
