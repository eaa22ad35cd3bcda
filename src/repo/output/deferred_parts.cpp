#include "repo/output/deferred_parts.hpp"

namespace dagferry::repo {

bool DeferredParts::may_take(const TreePlanner& planner, const PlannedEntry& entry,
                             std::uint64_t size) {
  const Cid& content = entry.content.cid;
  return size <= SmallFileWriter::file_bytes_max && !content.empty() &&
         content.codec() == ipld::codec::raw && !ipld::is_identity(content) &&
         planner.device_of_new_folder();
}

Result<bool> DeferredParts::take(TreePlanner& planner, const PlannedEntry& entry,
                                 std::string staging, const FileWriter::Folder& folder,
                                 const storage::Visit& visit) {
  // Without a mode, it gets what the last such file has got.
  if (!entry.mode && folder.asked_mode != DEFFILEMODE) return false;
  const mode_t mode = entry.mode.value_or(folder.mode & mode_mask);
  const storage::Found block =
      visit.found.data ? visit.found : TRY(batch_->load(entry.content.cid));
  if (FileWriter::has_hole(block.view()) ||
      !batch_->may_write_later(*planner.device_of_new_folder()))
    return false;

  EntryPlanner::Decision decision = TRY(planner.begin_file(entry));
  decision.record.mode = mode;
  FileRecord record{.id = batch_->repo().index().new_file_id(),
                    .path = entry.path,
                    .staging = staging,
                    .extent = block.size,
                    .content = entry.content.cid};
  TRY(batch_->write_later(record, {record.id, std::move(staging), mode, entry.mtime, record.content,
                                   block.data.value_or(SharedBytes())}));
  decision.step.record = std::make_unique<FileRecord>(std::move(record));
  TRY(planner.end_file(entry, std::move(decision)));
  return true;
}

Result<void> DeferredParts::drop_unwritten() {
  Result<void> result;
  std::deque<Step>& steps = plan_->next_steps;
  for (const SmallFileWriter::NewFile& file : batch_->take_unwritten()) {
    const auto step = std::ranges::find_if(
        steps, [&file](const Step& one) { return one.record && one.record->id == file.id; });
    if (step == steps.end()) continue;
    const Result<void> skipped = skip(*step, file);
    if (!skipped) batch_->note_dropped_blocks();
    if (result) result = skipped;
    steps.erase(step);
  }
  return result;
}

// The block is kept in the repo, so that it need not be fetched again.
Result<void> DeferredParts::skip(const Step& step, const SmallFileWriter::NewFile& file) {
  if (!concerns_only_entry(*file.error)) return std::unexpected(*file.error);
  log_->skip(step.name, fail_on_path("create", step.path, file.error->number).error());
  TRY(batch_->keep(TRY(ipld::Block::verify(file.block, file.content))));
  return {};
}

}  // namespace dagferry::repo
