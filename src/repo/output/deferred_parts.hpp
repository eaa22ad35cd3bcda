#pragma once

#include "repo/output/file_writer.hpp"
#include "repo/output/tree_planner.hpp"

namespace dagferry::repo {

// The parts of small, new files, which the batch writes in the background. Their steps are planned
// at once, and are taken back if a part fails.
class DeferredParts {
 public:
  // The references must outlive it.
  DeferredParts(WriteBatch& batch, UpdatePlan& plan, ChangeLog& log)
      : batch_(&batch), plan_(&plan), log_(&log) {}

  static bool may_take(const TreePlanner& planner, const PlannedEntry& entry, std::uint64_t size);
  // With the only block of such a file. False if the file is to be written here and now after all.
  Result<bool> take(TreePlanner& planner, const PlannedEntry& entry, std::string staging,
                    const FileWriter::Folder& folder, const storage::Visit& visit);
  // Comes before each commit.
  Result<void> drop_unwritten();

 private:
  Result<void> skip(const Step& step, const SmallFileWriter::NewFile& file);

  WriteBatch* batch_;
  UpdatePlan* plan_;
  ChangeLog* log_;
};

}  // namespace dagferry::repo
