#pragma once

#include "base/os/last_folder.hpp"
#include "repo/output/update_plan.hpp"
#include "repo/write_batch.hpp"

namespace dagferry::repo {

inline constexpr std::size_t files_worth_a_thread = 128;

// Takes the steps of an UpdatePlan. A step that fails for its entry alone is logged as skipped.
class PlanExecutor {
 public:
  enum class Threads : std::uint8_t { one, two };

  // With `overwrite`, what the user wrote is replaced or removed like the rest. A step at `top`,
  // the destination itself, is never skipped. The references must outlive the executor.
  PlanExecutor(WriteBatch& batch, ChangeLog& log, std::string top, bool overwrite)
      : batch_(&batch),
        file_system_(&batch.repo().file_system()),
        log_(&log),
        top_(std::move(top)),
        overwrite_(overwrite) {}

  // The parts that the steps install must be durable. So is the result, on return.
  Result<void> run(std::deque<Step> steps, Threads threads = Threads::two);
  // For a dry run: logs what run() would.
  void describe(const std::deque<Step>& steps);

 private:
  // Whether a step was taken, as opposed to skipped.
  using Taken = Result<bool>;

  void install_new_files(std::deque<Step>& steps);
  static FileResult<void> install_file(Step& step, bool replace, LastFolder& folder);
  Result<void> take(Step& step);
  Taken install(Step& step);
  Taken clear_path(Step& step, const FileStatus& present);
  Taken set_attributes(Step& step);
  Taken remove(Step& step);
  Taken move_aside(Step& step, const FileStatus& present);
  Taken respell(const Step& step);
  FileResult<std::string> rename_to_conflict(const std::string& path, Content::Kind kind);
  Result<void> prepare_to_move(const std::string& from, const std::string& to);
  Result<void> finish_move(const std::string& from, const std::string& to);
  Result<void> record_steps();
  Taken skip_unless(const FileResult<void>& done, const Step& step);
  void log(const Step& step, const std::string& kept_at);

  WriteBatch* batch_;
  FileSystem* file_system_;
  ChangeLog* log_;
  std::string top_;
  bool overwrite_;
  // Of the current run.
  LastFolder folder_{*file_system_};
  BlockIndex::Changes settled_;
  std::vector<std::string> removed_paths_;
};

}  // namespace dagferry::repo
