#pragma once

#include "repo/output/plan_executor.hpp"

namespace dagferry::repo {

// Installs new files on the disk pool while the walk goes on. For a tree of small files, that is a
// fifth of all the work.
class BackgroundInstaller {
 public:
  // Whether there are many steps, and none replaces anything. A file that is replaced could lose a
  // block between the walk's finding and reading it.
  static bool is_suited_to(const std::deque<Step>& steps);

  // The arguments are PlanExecutor's. finish() must come before the next start().
  void start(Repo& repo, ChangeLog& log, std::string top, std::deque<Step> steps);
  // Waits for the steps, if any were started. Linux reports a failed sync only once, so this passes
  // it on to the walk's batch, and must come before that commits.
  Result<void> finish(WriteBatch& walks_batch);

 private:
  std::optional<WriteBatch> batch_;
  Result<void> result_;
  // Last, so that it ends first.
  DiskPool::Task task_;
};

}  // namespace dagferry::repo
