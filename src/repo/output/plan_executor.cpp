#include "repo/output/plan_executor.hpp"

#include <cerrno>
#include <ranges>

namespace dagferry::repo {
namespace {

constexpr int conflict_names_max = 1000;

Content::Kind conflict_kind_of(const FileStatus& status) {
  return S_ISDIR(status.st_mode) ? Content::Kind::folder : Content::Kind::file;
}

}  // namespace

Result<void> PlanExecutor::run(std::deque<Step> steps, Threads threads) {
  if (steps.empty()) return {};
  Repo& repo = batch_->repo();
  // The index's records go first: one that outlived its file would be reported as a loss.
  std::vector<std::string> leaving;
  for (const Step& step : steps) {
    const bool replaces_by_other_kind =
        step.action == Step::Action::install && step.found && step.kind != Content::Kind::file;
    if (replaces_by_other_kind || step.action == Step::Action::move_aside ||
        (step.action == Step::Action::remove && step.kind == Content::Kind::file))
      leaving.push_back(step.path);
  }
  if (!leaving.empty()) TRY(repo.index().remove_files_under(leaving));

  if (threads == Threads::two && steps.size() >= files_worth_a_thread) install_new_files(steps);
  settled_.settled_files.reserve(steps.size());
  Result<void> result;
  for (Step& step : steps) {
    // After a failure, folders still get their modes back.
    if (result || (step.action == Step::Action::set_attributes && !step.record)) {
      Result<void> taken = take(step);
      if (result) result = std::move(taken);
    }
  }
  TRY(record_steps());
  return result;
}

void PlanExecutor::describe(const std::deque<Step>& steps) {
  for (const Step& step : steps) {
    const bool is_renamed =
        step.change == Change::Kind::conflict && step.action != Step::Action::report;
    log(step, is_renamed ? conflict_path_of(step.path, Content::Kind::file) : step.path);
  }
}

void PlanExecutor::log(const Step& step, const std::string& kept_at) {
  if (!step.change) return;
  if (step.change != Change::Kind::conflict) return log_->add(*step.change, step.name);
  log_->add(Change::Kind::conflict, step.name,
            step.name.substr(0, step.name.rfind('/') + 1) + kept_at.substr(kept_at.rfind('/') + 1));
}

// Renames the parts of new files on two threads. A rename that fails here is tried again by take().
void PlanExecutor::install_new_files(std::deque<Step>& steps) {
  const auto install_all = [this](auto some) {
    LastFolder folder(*file_system_);
    for (Step& step : some) {
      if (step.action == Step::Action::install && step.kind == Content::Kind::file && !step.found)
        std::ignore = install_file(step, false, folder);
    }
  };
  const auto middle = steps.begin() + (std::ssize(steps) / 2);
  DiskPool::Task helper = batch_->repo().disk_pool().start(
      [&] { install_all(std::ranges::subrange(middle, steps.end())); });
  install_all(std::ranges::subrange(steps.begin(), middle));
  helper.wait();
}

// Does nothing more if it is called again.
FileResult<void> PlanExecutor::install_file(Step& step, bool replace, LastFolder& folder) {
  FileRecord& record = *step.record;
  if (!record.staging.empty()) TRY(folder.rename(record.staging, step.path, replace));
  record.staging.clear();
  if (!record.fingerprint.empty()) return {};
  if (const auto status = TRY(folder.status_of(step.path)))
    record.fingerprint = {fingerprint_of(*status)};
  return {};
}

Result<void> PlanExecutor::take(Step& step) {
  // Any other step may move a folder.
  if (step.action != Step::Action::install || step.kind != Content::Kind::file || step.found)
    folder_.close();
  Taken taken = true;
  if (step.action == Step::Action::install) taken = install(step);
  if (step.action == Step::Action::set_attributes) taken = set_attributes(step);
  if (step.action == Step::Action::remove || step.action == Step::Action::move_aside)
    taken = remove(step);
  if (step.action == Step::Action::respell) taken = respell(step);
  if (!TRY(std::move(taken))) return {};
  log(step, step.path);
  if (step.record) settled_.settled_files.push_back(std::move(*step.record));
  return {};
}

PlanExecutor::Taken PlanExecutor::install(Step& step) {
  const std::string& staged = step.record ? step.record->staging : step.source;
  if (step.kind == Content::Kind::folder) TRY(prepare_to_move(staged, step.path));
  const auto present = step.found ? TRY(file_system_->status_of(step.path)) : std::nullopt;
  bool is_installed = !present || TRY(clear_path(step, *present));
  batch_->note_changed(parent_of(step.path));
  if (is_installed && step.record) {
    is_installed = TRY(skip_unless(install_file(step, present.has_value(), folder_), step));
  } else if (is_installed) {
    is_installed =
        TRY(skip_unless(file_system_->rename(staged, step.path, present.has_value()), step));
  }
  if (step.kind == Content::Kind::folder) {
    if (is_installed) TRY(finish_move(staged, step.path));
  } else if (!is_installed) {
    TRY(unless_unsupported(file_system_->remove(staged)));
  }
  return is_installed;
}

// Leaves at the path nothing but what a rename may replace.
PlanExecutor::Taken PlanExecutor::clear_path(Step& step, const FileStatus& present) {
  if (S_ISDIR(present.st_mode)) {
    // What waits for a sync in the folder is known by its present path.
    TRY(batch_->sync());
    const FileResult<void> removed = file_system_->remove_empty_folder(step.path);
    if (removed || removed.error().number != ENOTEMPTY) return skip_unless(removed, step);
    return move_aside(step, present);
  }
  if (!overwrite_ && !(step.found->is_ours && step.found->matches(present)))
    return move_aside(step, present);
  return step.kind != Content::Kind::folder ||
         TRY(skip_unless(file_system_->remove(step.path), step));
}

PlanExecutor::Taken PlanExecutor::set_attributes(Step& step) {
  auto status = TRY(file_system_->status_of(step.path));
  // If the user has changed the entry since it was compared, it is left for the next update.
  const bool is_as_planned =
      status && (step.record ? step.record->fingerprint.vouches_for(fingerprint_of(*status))
                             : S_ISDIR(status->st_mode) == (step.kind == Content::Kind::folder));
  if (!is_as_planned) return false;
  const bool sets_mode = step.mode && *step.mode != (status->st_mode & mode_mask);
  const bool sets_mtime = step.mtime && !is_same_time(*step.mtime, status->st_mtim);
  if (!sets_mode && !sets_mtime) return true;
  if (sets_mode) TRY(try_set_mode(*file_system_, step.path, *status, *step.mode));
  if (sets_mtime) TRY(unless_unsupported(file_system_->set_mtime(step.path, *step.mtime)));
  batch_->note_changed(step.path);
  if (step.record) status = TRY(file_system_->status_of(step.path));
  if (step.record && status) step.record->fingerprint = {fingerprint_of(*status)};
  return true;
}

PlanExecutor::Taken PlanExecutor::remove(Step& step) {
  const auto present = TRY(file_system_->status_of(step.path));
  if (!present) return false;
  batch_->note_changed(parent_of(step.path));
  bool is_gone = false;
  if (step.kind == Content::Kind::folder) {
    const FileResult<void> removed = file_system_->remove_empty_folder(step.path);
    // The user has put something in it since.
    if (!removed && removed.error().number == ENOTEMPTY) return false;
    is_gone = TRY(skip_unless(removed, step));
  } else if (step.action == Step::Action::move_aside ||
             (step.found && !overwrite_ && !step.found->matches(*present))) {
    is_gone = TRY(move_aside(step, *present));
  } else {
    is_gone = TRY(skip_unless(file_system_->remove(step.path), step));
  }
  if (is_gone) removed_paths_.push_back(step.path);
  return is_gone;
}

// The conflict is logged here, in place of the step's own change.
PlanExecutor::Taken PlanExecutor::move_aside(Step& step, const FileStatus& present) {
  const FileResult<std::string> kept_at = rename_to_conflict(step.path, conflict_kind_of(present));
  if (!kept_at) return skip_unless(std::unexpected(kept_at.error()), step);
  step.change = Change::Kind::conflict;
  log(step, *kept_at);
  step.change.reset();
  // Otherwise a power cut could keep the next rename without this one.
  batch_->note_changed(parent_of(step.path));
  TRY(batch_->sync());
  batch_->note_changed(parent_of(step.path));
  return true;
}

// Renaming to another spelling of the same name does nothing on most such file systems. A crash
// between the two renames leaves the entry as a conflict, and so loses nothing.
PlanExecutor::Taken PlanExecutor::respell(const Step& step) {
  TRY(prepare_to_move(step.path, step.source));
  const FileResult<std::string> between = rename_to_conflict(step.path, step.kind);
  if (!between) return skip_unless(std::unexpected(between.error()), step);
  TRY(file_system_->rename(*between, step.source, false));
  batch_->note_changed(parent_of(step.path));
  TRY(finish_move(step.path, step.source));
  return true;
}

FileResult<std::string> PlanExecutor::rename_to_conflict(const std::string& path,
                                                         Content::Kind kind) {
  for (int attempt = 1;; ++attempt) {
    std::string conflict = conflict_path_of(path, kind, attempt);
    const FileResult<void> renamed = file_system_->rename(path, conflict, false);
    if (renamed) return conflict;
    if (renamed.error().number != EEXIST || attempt == conflict_names_max)
      return std::unexpected(renamed.error());
  }
}

// What this run has done under the old path is known by that path, so it is recorded first.
Result<void> PlanExecutor::prepare_to_move(const std::string& from, const std::string& to) {
  TRY(record_steps());
  return batch_->repo().manifest().copy(from, to);
}

Result<void> PlanExecutor::finish_move(const std::string& from, const std::string& to) {
  removed_paths_.push_back(from);
  TRY(record_steps());
  return batch_->repo().index().move_files_under(from, to);
}

Result<void> PlanExecutor::record_steps() {
  const BlockIndex::Changes settled = std::exchange(settled_, {});
  const std::vector<std::string> removed = std::exchange(removed_paths_, {});
  TRY(batch_->sync());
  if (!settled.settled_files.empty()) TRY(batch_->repo().index().apply(settled));
  return removed.empty() ? Result<void>() : batch_->repo().manifest().remove(removed);
}

PlanExecutor::Taken PlanExecutor::skip_unless(const FileResult<void>& done, const Step& step) {
  if (done) return true;
  if (step.path == top_ || !concerns_only_entry(done.error())) return std::unexpected(done.error());
  log_->skip(step.name, done.error());
  return false;
}

}  // namespace dagferry::repo
