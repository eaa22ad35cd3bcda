#include "repo/output/extraneous_files.hpp"

#include "repo/output/part_names.hpp"

namespace dagferry::repo {

Result<bool> ExtraneousFiles::plan_entry(const std::string& path, const std::string& name,
                                         bool may_delete) {
  const auto status = TRY(batch_->repo().file_system().status_of(path));
  if (!status) return false;
  Policy policy = spec_->overwrite ? Policy::remove_all : Policy::remove_ours;
  if (!may_delete) policy = Policy::keep;
  needs_whole_dag_ = true;
  const std::size_t steps_before = plan_->last_steps.size();
  TRY(plan_any(path, name, *status, policy));
  const Step* own = plan_->last_steps.size() > steps_before ? &plan_->last_steps.back() : nullptr;
  return own != nullptr && own->path == path &&
         (own->action == Step::Action::remove || own->action == Step::Action::move_aside);
}

Result<bool> ExtraneousFiles::plan_emptying(const ExistingEntry& folder, const std::string& name) {
  Policy policy = spec_->overwrite ? Policy::remove_all : Policy::remove_ours_quietly;
  if (!spec_->delete_extra) policy = Policy::keep;
  needs_whole_dag_ = false;
  return plan_contents(folder, name, policy);
}

Result<bool> ExtraneousFiles::is_repo(const std::string& path, const FileStatus& status) {
  const Repo& repo = batch_->repo();
  if (!repo_status_) repo_status_ = TRY(repo.file_system().status_of(repo.folder()));
  return path == repo.folder() || (repo_status_ && is_same_inode(status, *repo_status_));
}

bool ExtraneousFiles::is_stale_part(const std::string& path) const {
  const auto is_part_of = [&path](const std::string& request) {
    return is_staging_path_of(path, request);
  };
  return is_part_of(spec_->request) || std::ranges::any_of(earlier_requests_, is_part_of);
}

bool ExtraneousFiles::has_stale_part(const std::string& folder) const {
  const auto entries = batch_->repo().file_system().list(folder);
  return !entries || std::ranges::any_of(*entries, [this](const FolderEntry& one) {
    return is_stale_part(one.name);
  });
}

// The longest path that the system accepts bounds the depth.
Result<bool> ExtraneousFiles::plan_any(const std::string& path, const std::string& name,
                                       const FileStatus& status, Policy policy) {
  Repo& repo = batch_->repo();
  if (TRY(is_repo(path, status))) return false;
  if (policy != Policy::keep && policy != Policy::remove_part &&
      TRY(exclusions_.excludes(name, S_ISDIR(status.st_mode))))
    policy = Policy::keep;
  if (is_stale_part(path)) policy = Policy::remove_part;
  // Only a fetch that was left unfinished leaves parts in folders that the DAG lacks.
  if (policy == Policy::keep && (!S_ISDIR(status.st_mode) || earlier_requests_.empty()))
    return false;

  const ExistingEntry entry = TRY(ExistingEntry::look_up(repo, *batch_, path, status));
  const bool spares_users = policy == Policy::remove_ours || policy == Policy::remove_ours_quietly;
  if (spares_users) {
    const bool was_fetched =
        entry.written() && entry.written()->content.kind != Content::Kind::none;
    if (!was_fetched && is_conflict_name(path.substr(path.rfind('/') + 1))) return false;
    // The user fetched something else to here.
    if (!TRY(repo.catalog().outputs_at(path)).empty()) {
      if (policy == Policy::remove_ours)
        add(Step::Action::report, entry, name, Change::Kind::conflict);
      return false;
    }
  }
  return S_ISDIR(status.st_mode) ? plan_folder(entry, name, policy)
                                 : plan_file(entry, name, policy);
}

Result<bool> ExtraneousFiles::plan_file(const ExistingEntry& entry, const std::string& name,
                                        Policy policy) {
  if (policy == Policy::remove_part) {
    add(Step::Action::remove, entry, name, std::nullopt);
    return true;
  }
  if (policy == Policy::remove_all || TRY(entry.our_content())) {
    add(Step::Action::remove, entry, name, Change::Kind::removed);
    return true;
  }
  // A file that was never ours is in nothing's way, and keeps its name.
  if (policy == Policy::remove_ours)
    add(entry.written() ? Step::Action::move_aside : Step::Action::report, entry, name,
        Change::Kind::conflict);
  return false;
}

Result<bool> ExtraneousFiles::plan_folder(const ExistingEntry& folder, const std::string& name,
                                          Policy policy) {
  const std::size_t steps_before = plan_->last_steps.size();
  if (!TRY(plan_contents(folder, name, policy)) || policy == Policy::keep) return false;
  const bool is_empty =
      std::none_of(plan_->last_steps.begin() + static_cast<std::ptrdiff_t>(steps_before),
                   plan_->last_steps.end(),
                   [](const Step& step) { return step.action == Step::Action::remove; });
  const bool spares_users = policy == Policy::remove_ours || policy == Policy::remove_ours_quietly;
  if (is_empty && spares_users && !TRY(folder.our_content())) {
    if (policy == Policy::remove_ours)
      add(Step::Action::report, folder, name, Change::Kind::conflict);
    return false;
  }
  const bool is_reported = is_empty && policy != Policy::remove_part;
  add(Step::Action::remove, folder, name,
      is_reported ? std::optional(Change::Kind::removed) : std::nullopt);
  return true;
}

Result<bool> ExtraneousFiles::plan_contents(const ExistingEntry& folder, const std::string& name,
                                            Policy policy) {
  Repo& repo = batch_->repo();
  const mode_t on_disk = folder.status().st_mode & mode_mask;
  const bool is_locked = (on_disk & S_IRWXU) != S_IRWXU;
  // A crash may have left it unlocked, and it then gets its mode back too.
  const bool unlocks = folder.mode() != on_disk ||
                       (is_locked && (policy != Policy::keep || has_stale_part(folder.path())));
  if (unlocks) {
    TRY(plan_->unlock_folder(repo, folder.written().value_or(Written{folder.path()}),
                             folder.status(), folder.mode()));
  }
  const auto entries = repo.file_system().list(folder.path());
  if (!entries && !concerns_only_entry(entries.error())) return std::unexpected(entries.error());
  bool will_be_empty = entries.has_value();
  for (const FolderEntry& entry : entries.value_or(std::vector<FolderEntry>())) {
    if (!TRY(plan_any(folder.path() + "/" + entry.name, name + "/" + entry.name, entry.status,
                      policy)))
      will_be_empty = false;
  }
  if (unlocks) {
    plan_->last_steps.push_back({.action = Step::Action::set_attributes,
                                 .kind = Content::Kind::folder,
                                 .path = folder.path(),
                                 .mode = folder.mode()});
  }
  return will_be_empty;
}

void ExtraneousFiles::add(Step::Action action, const ExistingEntry& entry, const std::string& name,
                          std::optional<Change::Kind> change) {
  const bool is_earlier_part = !change && !entry.path().contains(staging_suffix_of(spec_->request));
  plan_->last_steps.push_back(
      {.action = action,
       .kind = entry.kind(),
       .path = entry.path(),
       .name = name,
       .change = change,
       .found = change ? std::optional(Step::Found::of(entry.status(), true)) : std::nullopt,
       .needs_whole_dag = needs_whole_dag_ && !is_earlier_part});
}

}  // namespace dagferry::repo
