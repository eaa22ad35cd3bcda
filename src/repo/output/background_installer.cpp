#include "repo/output/background_installer.hpp"

#include <algorithm>

namespace dagferry::repo {

bool BackgroundInstaller::is_suited_to(const std::deque<Step>& steps) {
  return steps.size() >= files_worth_a_thread && std::ranges::all_of(steps, [](const Step& step) {
           return (step.action == Step::Action::install && !step.found) ||
                  (step.action == Step::Action::set_attributes &&
                   step.kind == Content::Kind::folder);
         });
}

void BackgroundInstaller::start(Repo& repo, ChangeLog& log, std::string top,
                                std::deque<Step> steps) {
  PlanExecutor executor(batch_.emplace(repo), log, std::move(top), false);
  task_ = repo.disk_pool().start(
      [this, executor = std::move(executor), steps = std::move(steps)]() mutable {
        result_ = executor.run(std::move(steps), PlanExecutor::Threads::one);
      });
}

Result<void> BackgroundInstaller::finish(WriteBatch& walks_batch) {
  if (!batch_) return {};
  task_.wait();
  walks_batch.take_over_sync_failure(*batch_);
  batch_.reset();
  return std::exchange(result_, {});
}

}  // namespace dagferry::repo
