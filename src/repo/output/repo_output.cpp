#include "repo/output/repo_output.hpp"

#include <fstream>

#include "base/text.hpp"
#include "repo/output/destination_lock.hpp"
#include "repo/output/extraneous_files.hpp"
#include "repo/output/plan_executor.hpp"
#include "repo/spilling_set.hpp"

namespace dagferry::repo {
namespace {

bool is_empty_folder(FileSystem& file_system, const std::string& path, const FileStatus& status) {
  if (!S_ISDIR(status.st_mode)) return false;
  const auto entries = file_system.list(path);
  return entries && entries->empty();
}

Result<void> remove_parts_beside(FileSystem& file_system, const OutputRecord& output) {
  const std::string staging = staging_path_of(output.path, output.request);
  for (const std::string& path : {staging, aside_path_of(staging)}) {
    if (TRY(file_system.status_of(path))) TRY(file_system.remove(path));
  }
  return {};
}

}  // namespace

std::unexpected<Error> fail_exists(const std::string& path) {
  return fail(ErrorCode::exists,
              "{} already exists, and is not what this transfer would write; choose another "
              "destination, overwrite it with --force, or bring files up to date with --update",
              quote(path));
}

// umask(2) cannot read it without changing it for other threads.
mode_t current_umask() {
  std::ifstream status("/proc/thread-self/status");
  mode_t mask = S_IRWXG | S_IRWXO;
  for (std::string word; status >> word;) {
    if (word == "Umask:" && status >> std::oct >> mask) break;
  }
  return mask;
}

RepoOutput::RepoOutput(Repo& repo, OutputSpec spec)
    : spec_(std::move(spec)), batch_(repo, spec_.sharing), repo_(&repo) {
  batch_.set_floor(spec_.free_space_floor);
  if (spec_.path.empty()) batch_.rely_on_found_blocks();
}

// A folder that the user has made in the repo, such as an inbox, may be written to.
Result<void> RepoOutput::check_outside_repo() {
  const auto repo = TRY(file_system().status_of(repo_->folder()));
  for (const std::string& path : {spec_.path, parent_of(spec_.path)}) {
    const auto status = TRY(file_system().status_of(path));
    if ((repo && status && is_same_inode(*repo, *status)) || path == repo_->path_of("packs")) {
      return fail(ErrorCode::invalid_argument,
                  "cannot write to {}, which is among the repo's own files", quote(spec_.path));
    }
  }
  return {};
}

Result<void> RepoOutput::claim(bool may_fill_empty_folder) {
  const bool has_path = !spec_.path.empty();
  batch_.take_lease(spec_.root);
  auto claim = repo_->claim(has_path ? spec_.path : spec_.request);
  if (!claim) return has_path ? fail_other_writer(spec_.path) : Result<void>();
  File lock;
  std::optional<FileStatus> present;
  if (has_path) {
    TRY(check_outside_repo());
    lock = TRY(lock_destination(file_system(), spec_.path));
    present = TRY(file_system().status_of(spec_.path));
    others_ = TRY(repo_->catalog().outputs_at(spec_.path));
    std::erase_if(others_,
                  [this](const OutputRecord& one) { return one.request == spec_.request; });
  }
  const auto known = TRY(repo_->catalog().output(spec_.path, spec_.request));
  if (present && !known && !spec_.overwrite && !spec_.update &&
      !(may_fill_empty_folder && is_empty_folder(file_system(), spec_.path, *present))) {
    return fail_exists(spec_.path);
  }
  const bool is_gone =
      has_path && !present && !TRY(file_system().status_of(staging_path(spec_.path)));
  earlier_ = known && !is_gone ? *known : OutputRecord{spec_.path, spec_.request, spec_.root};
  if (attribute_root_.empty()) attribute_root_ = earlier_.attributes;
  is_recorded_ = known && others_.empty() && !spec_.dry_run;
  // A dry run holds up no writer.
  if (spec_.dry_run) return {};
  claim_ = std::move(claim);
  lock_ = std::move(lock);
  repo_->keep_spare_space();
  // What is in the way may yet be refused, and its own record must then stand.
  return present ? Result<void>() : record_output();
}

Result<void> RepoOutput::record_output() {
  if (is_recorded_) return {};
  TRY(repo_->catalog().save_output(earlier_));
  is_recorded_ = true;
  return {};
}

Result<void> RepoOutput::retire_other_requests(bool complete) {
  if (others_.empty()) return {};
  for (const OutputRecord& other : others_) TRY(remove_parts_beside(file_system(), other));
  batch_.note_changed(parent_of(spec_.path));
  TRY(batch_.sync());
  if (!complete) return {};
  for (const OutputRecord& other : others_) TRY(repo_->catalog().remove_output(other));
  return {};
}

bool RepoOutput::may_hold_others() const {
  if (spec_.is_push()) return spec_.sharing->visible->size() > 1;
  return repo_->fleet() != nullptr || repo_->index().last_file_id() > 0;
}

Result<void> RepoOutput::use_attributes(const Cid& attribute_root) {
  attribute_root_ = attribute_root;
  return {};
}

std::unique_ptr<ipld::SeenSet> RepoOutput::make_set() {
  return std::make_unique<SpillingSet>(batch_.repo());
}

Result<void> RepoOutput::save(ByteView checkpoint) { return commit(checkpoint, false, false); }

Result<void> RepoOutput::close(ByteView checkpoint, bool walked_to_end) {
  const auto attempt = [&](bool is_whole) {
    const Result<void> suspended = suspend_file();
    const Result<void> committed = suspended ? commit(checkpoint, true, is_whole) : commit_batch();
    return suspended ? committed : suspended;
  };
  Result<void> closed = attempt(walked_to_end);
  const bool is_full = !closed && closed.error().code == ErrorCode::disk_full;
  if (is_full) batch_.repo().release_spare_space();
  // The first error stands: a file may have been left without its name.
  if (is_full || (!closed && batch_.has_dropped_blocks())) std::ignore = attempt(false);
  leave();
  claim_ = nullptr;
  lock_ = {};
  batch_.end_lease();
  return closed;
}

Result<void> RepoOutput::commit(ByteView checkpoint, bool closing, bool walked_to_end) {
  TRY(commit_batch());
  TRY(install(closing, walked_to_end));
  // The checkpoint that was saved last lies before whatever was dropped.
  if (!is_recorded_ || batch_.has_dropped_blocks()) return {};
  OutputRecord record{spec_.path, spec_.request, spec_.root, to_bytes(checkpoint)};
  record.walked_to_end = walked_to_end || earlier_.walked_to_end;
  record.attributes = attribute_root_;
  TRY(describe(record, closing));
  return batch_.repo().catalog().save_output(record);
}

bool is_gone_from_disk(FileSystem& file_system, const OutputRecord& output) {
  const auto is_absent = [&](const std::string& path) {
    const auto status = file_system.status_of(path);
    return status && !*status;
  };
  return !output.path.empty() && is_absent(output.path) &&
         is_absent(staging_path_of(output.path, output.request));
}

Result<void> remove_parts(Repo& repo, const OutputRecord& output) {
  if (output.path.empty()) return {};
  TRY(remove_parts_beside(repo.file_system(), output));
  WriteBatch batch(repo, std::nullopt, WriteBatch::Floor::ignored);
  const OutputSpec spec{.request = output.request, .path = output.path};
  UpdatePlan plan;
  TRY(ExtraneousFiles(batch, spec, plan, {output.request}).plan_entry(output.path, {}, false));
  ChangeLog log(0);
  return PlanExecutor(batch, log, {}, false).run(std::move(plan.last_steps));
}

}  // namespace dagferry::repo
