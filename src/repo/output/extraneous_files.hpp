#pragma once

#include "repo/exclusions.hpp"
#include "repo/output/output.hpp"
#include "repo/output/update_plan.hpp"

namespace dagferry::repo {

// Plans what becomes of the entries that a destination has and its DAG does not. Parts that no
// transfer can use always go. With --delete, so does all that we wrote and the user has left alone.
// What is excluded stays. It follows no symlink, and never enters the repo.
class ExtraneousFiles {
 public:
  // `earlier_requests` are those of other fetches to the same destination. The references must
  // outlive the planner.
  ExtraneousFiles(WriteBatch& batch, const OutputSpec& spec, UpdatePlan& plan,
                  std::vector<std::string> earlier_requests)
      : batch_(&batch),
        spec_(&spec),
        plan_(&plan),
        earlier_requests_(std::move(earlier_requests)),
        exclusions_(batch.repo().file_system(), spec.path, spec.excluded, false) {}

  // `name` is the entry as the summary names it. Unless `may_delete`, only parts go. Returns
  // whether the plan changes the folder that the entry is in.
  Result<bool> plan_entry(const std::string& path, const std::string& name, bool may_delete);
  // For a folder whose name a file or a symlink takes. Returns whether nothing will be left in it.
  Result<bool> plan_emptying(const ExistingEntry& folder, const std::string& name);
  [[nodiscard]] bool is_stale_part(const std::string& path) const;
  Result<bool> is_repo(const std::string& path, const FileStatus& status);

 private:
  enum class Policy : std::uint8_t {
    // Only parts go.
    keep,
    remove_ours,
    // The same, but edited files keep their names, since their whole folder becomes a conflict.
    remove_ours_quietly,
    remove_all,
    // It is a part, and so nothing in it goes into the summary.
    remove_part,
  };

  // Each returns whether the entry, or all in the folder, will be gone.
  Result<bool> plan_any(const std::string& path, const std::string& name, const FileStatus& status,
                        Policy policy);
  Result<bool> plan_file(const ExistingEntry& entry, const std::string& name, Policy policy);
  Result<bool> plan_folder(const ExistingEntry& folder, const std::string& name, Policy policy);
  Result<bool> plan_contents(const ExistingEntry& folder, const std::string& name, Policy policy);
  // Also true if the folder cannot be listed.
  [[nodiscard]] bool has_stale_part(const std::string& folder) const;
  void add(Step::Action action, const ExistingEntry& entry, const std::string& name,
           std::optional<Change::Kind> change);

  WriteBatch* batch_;
  const OutputSpec* spec_;
  UpdatePlan* plan_;
  std::vector<std::string> earlier_requests_;
  Exclusions exclusions_;
  std::optional<FileStatus> repo_status_;
  // Nothing replaces the current entry, so it is removed only if the DAG has no gaps.
  bool needs_whole_dag_ = true;
};

}  // namespace dagferry::repo
