// Writes a DAG as files and folders. TreePlanner decides what becomes of each entry, FileWriter
// writes the parts, and PlanExecutor changes the destination once those are durable.
#include "base/limits.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"
#include "repo/output/background_installer.hpp"
#include "repo/output/deferred_parts.hpp"
#include "repo/output/file_writer.hpp"
#include "repo/output/plan_executor.hpp"
#include "repo/output/repo_output.hpp"
#include "repo/output/tree_planner.hpp"
#include "unixfs/attribute_dag.hpp"

namespace dagferry::repo {
namespace {

constexpr std::size_t steps_per_commit = 4096;
// A walk that measures cannot leave out file data that lies in inner blocks. Past this much, it
// would fill the disk that it is to spare.
constexpr std::uint64_t measured_inline_bytes_max = 16 << 20;

std::uint64_t changes_to_list(const OutputSpec& spec) {
  if (spec.dry_run) return count_max;
  return spec.update ? limits::missing_links_listed : 0;
}

class TreeOutput final : public RepoOutput, private unixfs::TreeHandler {
 public:
  TreeOutput(Repo& repo, OutputSpec given)
      : RepoOutput(repo, std::move(given)),
        umask_(spec().umask ? *spec().umask : current_umask()),
        log_(changes_to_list(spec())) {
    plan_.is_dry_run = spec().dry_run;
  }

  Result<storage::Earlier> open() override {
    TRY(claim_if_place_is_known());
    if (spec().dry_run) return storage::Earlier{.attributes = earlier().attributes};
    // Only a walk from the root shows that none of the earlier files was changed or removed.
    return storage::Earlier{earlier().checkpoint, false, earlier().walked_to_end,
                            earlier().attributes, TRY(has_old_version())};
  }

  [[nodiscard]] bool wants_attributes() const override { return true; }
  [[nodiscard]] bool is_incremental() const override { return !spec().base.empty(); }

  Result<storage::WalkSink*> begin_walk(bool /*from_checkpoint*/, ipld::SeenSet& seen) override {
    TRY(suspend_file());
    TRY(commit_batch());
    TRY(take_next_steps());
    TRY(restore_folders());
    // An earlier walk may have left parts, which only a listing finds.
    may_use_base_ = is_incremental() && (!reader_ || plan_.is_dry_run);
    deltas_.clear();
    plan_.is_dry_run = spec().dry_run;
    // This walk meets the same entries again.
    log_.skipped = {};
    attributes_.clear();
    entries_ = skipped_folders_ = 0;
    reader_ = std::make_unique<unixfs::TreeReader>(
        spec().target, static_cast<unixfs::TreeHandler&>(*this), batch(), seen);
    return reader_.get();
  }

  [[nodiscard]] bool is_planning() const override { return plan_.is_dry_run; }

  Result<bool> give_up_planning() override {
    if (spec().dry_run) return false;
    // Of a destination that is there, any part may already be right.
    if (!measure_.found_destination) TRY(check_fits(measure_.claimed_bytes));
    return true;
  }

  Result<bool> accept_plan() override {
    if (spec().dry_run) return false;
    TRY(check_fits(saturating_add(measure_.added_bytes, measure_.largest_replaced_bytes)));
    plan_.has_room_for_both_versions =
        check_fits(saturating_add(measure_.added_bytes, measure_.replaced_bytes)).has_value();
    return true;
  }

  [[nodiscard]] bool save_is_due() const override {
    return RepoOutput::save_is_due() || plan_.next_steps.size() >= steps_per_commit ||
           plan_.records.size() >= steps_per_commit;
  }

  void report(Outcome& outcome) override {
    outcome.changes = std::move(log_.changes);
    outcome.skipped = std::move(log_.skipped);
  }

 private:
  // The space that the tree needs, as a walk that only plans finds it.
  struct Measure {
    bool was_begun = false;
    bool found_destination = false;
    std::uint64_t claimed_bytes = 0;
    std::uint64_t inline_bytes = 0;
    std::uint64_t added_bytes = 0;
    // A file's old version is there until its new one is whole.
    std::uint64_t largest_replaced_bytes = 0;
    std::uint64_t replaced_bytes = 0;
  };

  struct CurrentFile {
    PlannedEntry entry;
    std::uint64_t size = 0;
    std::uint64_t zero_bytes = 0;
    // Absent if the file is right already, is skipped, or is only planned.
    std::optional<FileWriter> writer;
    std::optional<EntryPlanner::Decision> decision;
    bool is_skipped = false;
    bool is_deferred = false;
  };

  Result<bool> has_old_version() {
    return spec().update && TRY(batch().repo().index().has_files_under(spec().path));
  }

  // With a slash after the path, the place depends on whether the DAG is a folder.
  Result<void> claim_if_place_is_known() {
    if (spec().name_in_folder.empty()) return claim_place(false);
    Catalog& catalog = batch().repo().catalog();
    if (TRY(catalog.output(spec().path, spec().request))) return claim_place(false);
    if (TRY(catalog.output(spec().path + "/" + spec().name_in_folder, spec().request)))
      return claim_place(true);
    batch().take_lease(spec().root);
    return {};
  }

  Result<void> claim_place(bool goes_into_folder) {
    has_place_ = true;
    if (goes_into_folder) {
      if (!spec().dry_run) TRY(file_system().make_folders(spec().path, ACCESSPERMS));
      batch().note_changed(parent_of(spec().path));
      set_path((spec().path == "/" ? "" : spec().path) + "/" + spec().name_in_folder);
    }
    return claim(true);
  }

  Result<void> check_fits(std::uint64_t bytes) {
    const auto status = TRY(file_system().status_of(spec().path));
    const std::string folder =
        status && S_ISDIR(status->st_mode) ? spec().path : parent_of(spec().path);
    return batch().output_space().check_fits(folder, spec().path, bytes);
  }

  // What the DAG claims also counts holes, and files that are here already. If that does not fit, a
  // walk without leaves measures what is really needed.
  Result<void> expect_bytes(std::uint64_t claimed) override {
    if (spec().dry_run || measure_.was_begun) return {};
    const Result<void> fits = check_fits(claimed);
    plan_.has_room_for_both_versions = fits.has_value();
    if (fits || fits.error().code != ErrorCode::disk_full) return fits;
    measure_ = {
        .was_begun = true,
        .found_destination = !is_gone_from_disk(file_system(), {spec().path, spec().request}),
        .claimed_bytes = claimed};
    plan_.is_dry_run = true;
    return {};
  }

  Result<void> begin_tree(Content::Kind kind) {
    if (spec().needs_attributes && attribute_root().empty()) {
      return fail(ErrorCode::source_changed,
                  "no source has the modes and dates of this version any more");
    }
    if (!has_place_) TRY(claim_place(kind != Content::Kind::folder));
    std::vector<std::string> earlier_requests;
    for (const OutputRecord& other : others()) earlier_requests.push_back(other.request);
    planner_.emplace(batch(), spec(), plan_, log_, umask_, std::move(earlier_requests),
                     [this](std::string_view name) { return reader_->has_sibling(name); });
    return {};
  }

  // Nothing if the entry is skipped. `inner` is set to the attributes of a folder's entries.
  Result<std::optional<PlannedEntry>> enter(std::string_view name, Content content,
                                            const unixfs::Attributes& own, Cid* inner = nullptr) {
    if (skipped_folders_ > 0) return std::nullopt;
    const bool is_top = attributes_.empty();
    if (is_top) TRY(begin_tree(content.kind));
    if (!is_top && ++entries_ > spec().entries_max) {
      return fail(ErrorCode::limit,
                  "the push has more than {} entries, which is all that the quota allows",
                  spec().entries_max);
    }
    unixfs::EntryAttributes beside;
    if (!is_top) beside = TRY(attributes_.back().find(name));
    if (is_top && !attribute_root().empty())
      beside = TRY(unixfs::read_top_attributes(batch(), attribute_root()));
    if (inner != nullptr) *inner = beside.entries;

    PlannedEntry entry{.content = std::move(content)};
    if (beside.attributes.mode) entry.mode = *beside.attributes.mode & mode_mask & ~umask_;
    if (own.mode) entry.mode = *own.mode & mode_mask;
    if (entry.content.kind == Content::Kind::symlink) entry.mode.reset();
    if (const auto mtime = own.mtime ? own.mtime : beside.attributes.mtime)
      entry.mtime = timespec{mtime->seconds, mtime->nanoseconds};
    if (!TRY(planner_->locate(name, entry))) return std::nullopt;
    if (is_top && !plan_.is_dry_run) TRY(begin_writing_tree(entry));
    if (!entry.existing) measure_.added_bytes += SpaceGuard::entry_bytes;
    return entry;
  }

  Result<void> begin_writing_tree(const PlannedEntry& top) {
    TRY(record_output());
    if (top.existing) return take_back_unmade_records(batch().repo(), batch(), top.path);
    // What the manifest says of an earlier destination at this path no longer holds.
    return batch().repo().manifest().remove({&top.path, 1});
  }

  // Null unless the base has the folder, and the disk too.
  Result<std::unique_ptr<unixfs::FolderDelta>> find_delta(std::string_view name,
                                                          const PlannedEntry& folder,
                                                          const Cid& inner) {
    if (!may_use_base_ || !folder.existing || folder.existing->kind() != Content::Kind::folder)
      return nullptr;
    std::optional<unixfs::FolderDelta::OldEntry> old;
    if (deltas_.empty()) old = TRY(find_base());
    if (!deltas_.empty() && deltas_.back()) old = TRY(deltas_.back()->find(name));
    if (!old || old->attributes.entries.empty()) return nullptr;
    return std::make_unique<unixfs::FolderDelta>(
        TRY(unixfs::FolderDelta::load(batch(), *old, inner)));
  }

  // Nothing if another fetch has written to the path since.
  Result<std::optional<unixfs::FolderDelta::OldEntry>> find_base() {
    const OutputRecord& last = others().empty() ? earlier() : others().front();
    if (others().size() > 1 || last.root != spec().base || !last.walked_to_end ||
        last.attributes.empty() || attribute_root().empty())
      return std::nullopt;
    return TRY(unixfs::FolderDelta::find_top(batch(), last.attributes));
  }

  Result<bool> passes_over(std::string_view name, const Cid& cid) override {
    if (skipped_folders_ > 0 || !deltas_.back()) return false;
    return deltas_.back()->is_unchanged(name, cid);
  }

  // A block that is to be shared has to pass through the batch, which makes it a member.
  std::optional<std::uint64_t> size_if_right(std::string_view name, const Cid& content) override {
    if (skipped_folders_ > 0 || spec().sharing) return std::nullopt;
    return planner_->size_if_right(name, content);
  }

  [[nodiscard]] bool is_file_right() const override {
    return skipped_folders_ == 0 && !spec().sharing && record_of_right_file() != nullptr;
  }

  Result<void> begin_directory(std::string_view name, const unixfs::Attributes& own) override {
    folder_ = {LastFolder(file_system())};
    Cid inner;
    const auto entry = TRY(enter(name, {Content::Kind::folder}, own, &inner));
    auto delta = entry ? TRY(find_delta(name, *entry, inner)) : nullptr;
    if (!entry || !TRY(planner_->enter_folder(*entry, delta.get()))) {
      ++skipped_folders_;
      return {};
    }
    deltas_.push_back(std::move(delta));
    attributes_.push_back(TRY(unixfs::FolderAttributes::load(batch(), inner)));
    return {};
  }

  Result<void> end_directory(bool whole) override {
    folder_ = {LastFolder(file_system())};
    if (skipped_folders_ > 0) {
      --skipped_folders_;
      return {};
    }
    attributes_.pop_back();
    const Result<void> left = planner_->leave_folder(whole);
    deltas_.pop_back();
    return left;
  }

  Result<void> symlink(std::string_view name, std::string_view target,
                       const unixfs::Attributes& own) override {
    const auto entry =
        TRY(enter(name, {.kind = Content::Kind::symlink, .target = std::string(target)}, own));
    return entry ? planner_->plan_symlink(*entry) : Result<void>();
  }

  Result<void> begin_file(std::string_view name, const Cid& content, std::uint64_t size,
                          const unixfs::Attributes& own) override {
    auto entry = TRY(enter(name, {Content::Kind::file, content}, own));
    file_ = {.size = size, .is_skipped = !entry};
    if (!entry) return {};
    file_.entry = *std::move(entry);
    if (plan_.is_dry_run || record_of_right_file() != nullptr) return {};
    file_.writer.emplace(batch(), file_.entry.path, size);
    // Its only block decides how it is written.
    if (DeferredParts::may_take(*planner_, file_.entry, size)) return {};
    if (!may_have_right_bytes()) return begin_part();
    FileResult<File> present = file_system().open(file_.entry.path, O_RDONLY | O_NOFOLLOW);
    if (!present && present.error().number == EACCES) return begin_part();
    file_.writer->begin_comparing(TRY(std::move(present)), file_.entry.existing->status());
    return {};
  }

  [[nodiscard]] const FileRecord* record_of_right_file() const {
    const std::optional<ExistingEntry>& old = file_.entry.existing;
    return old ? old->record_of(file_.entry.content.cid) : nullptr;
  }

  [[nodiscard]] bool may_have_right_bytes() const {
    const std::optional<ExistingEntry>& old = file_.entry.existing;
    return old && old->kind() == Content::Kind::file && size_of(old->status()) == file_.size;
  }

  Result<void> begin_part() {
    file_.decision = TRY(planner_->begin_file(file_.entry));
    std::string staging = staging_path(file_.entry.path);
    const bool exists = TRY(planner_->use_part(staging));
    const FileResult<void> opened = TRY(file_.writer->begin_writing(
        {std::move(staging), file_.decision->step.mode, exists}, folder_));
    if (opened) return {};
    TRY(planner_->skip(file_.entry,
                       fail_on_path("create", file_.entry.path, opened.error().number).error()));
    TRY(suspend_file());
    file_.is_skipped = true;
    return {};
  }

  // `write` gives the writer some bytes, and says whether it took them. A block that goes into no
  // file is kept in the repo, so that it need not be fetched again.
  Result<void> put(const storage::Visit* block, const auto& write) {
    if (file_.writer && !(file_.writer->has_begun() && TRY(write()))) {
      TRY(begin_part());
      if (file_.writer) TRY(write());
    }
    const bool has_no_place = file_.is_skipped || plan_.is_dry_run;
    if (has_no_place && block != nullptr && block->fresh != nullptr)
      TRY(batch().keep(*block->fresh));
    return {};
  }

  Result<void> file_block(std::uint64_t offset, const storage::Visit& visit) override {
    if (file_.writer && !file_.writer->has_begun()) {
      file_.is_deferred = TRY(
          deferred_.take(*planner_, file_.entry, staging_path(file_.entry.path), folder_, visit));
      if (file_.is_deferred) file_.writer.reset();
    }
    return put(&visit, [&] { return file_.writer->put_block(offset, visit); });
  }

  Result<void> file_bytes(std::uint64_t offset, ByteView bytes) override {
    if (plan_.is_dry_run) {
      measure_.inline_bytes += bytes.size();
      if (measure_.inline_bytes > measured_inline_bytes_max) TRY(give_up_planning());
    }
    return put(nullptr, [&] { return file_.writer->put_bytes(offset, bytes); });
  }

  Result<void> file_zeros(std::uint64_t offset, std::uint64_t size,
                          const storage::Visit* block) override {
    file_.zero_bytes += size;
    return put(block, [&] { return file_.writer->put_zeros(offset, size, block); });
  }

  Result<void> end_file(bool whole) override {
    if (!whole || file_.is_skipped || file_.is_deferred) return suspend_file();
    const PlannedEntry& entry = file_.entry;
    if (const FileRecord* record = record_of_right_file())
      return planner_->keep_file(entry, *record);
    if (plan_.is_dry_run) return plan_file();
    const bool was_right = file_.writer->is_comparing();
    FileRecord record = TRY(file_.writer->finish(entry.content.cid, entry.mtime));
    if (was_right) return planner_->keep_file(entry, std::move(record));
    EntryPlanner::Decision& decision = *file_.decision;
    if (!decision.record.mode) decision.record.mode = file_.writer->opened_mode() & mode_mask;
    decision.step.record = std::make_unique<FileRecord>(std::move(record));
    return planner_->end_file(entry, std::move(decision));
  }

  // Without the leaves, a file's bytes are checked against their hashes.
  Result<void> plan_file() {
    const PlannedEntry& entry = file_.entry;
    if (may_have_right_bytes() && TRY(entry.existing->has(entry.content)))
      return planner_->keep_file(entry, {});
    const std::string staging = staging_path(entry.path);
    const auto part =
        TRY(planner_->use_part(staging)) ? TRY(file_system().status_of(staging)) : std::nullopt;
    std::uint64_t needed = file_.size - file_.zero_bytes;
    if (part) needed -= std::min(needed, disk_bytes_of(*part));
    const std::uint64_t freed =
        entry.existing ? std::min(needed, disk_bytes_of(entry.existing->status())) : 0;
    measure_.added_bytes = saturating_add(measure_.added_bytes, needed - freed);
    measure_.replaced_bytes = saturating_add(measure_.replaced_bytes, freed);
    measure_.largest_replaced_bytes = std::max(measure_.largest_replaced_bytes, freed);
    return planner_->end_file(entry, TRY(planner_->begin_file(entry)));
  }

  Result<void> suspend_file() override {
    if (file_.writer) TRY(file_.writer->suspend_file());
    file_.writer.reset();
    return {};
  }

  // The manifest is in another database than the index, so the two can be written side by side.
  Result<void> commit_batch() override {
    const Result<void> written = deferred_.drop_unwritten();
    const Result<void> installed = installer_.finish(batch());
    Result<void> saved;
    DiskPool::Task saving;
    if (plan_.records.size() >= files_worth_a_thread)
      saving = batch().repo().disk_pool().start([&] { saved = save_records(); });
    const Result<void> committed = batch().commit();
    saving.wait();
    TRY(written);
    TRY(installed);
    TRY(committed);
    return saved;
  }

  Result<void> save_records() { return plan_.save_records(batch().repo().manifest()); }

  Result<void> take_next_steps() {
    TRY(save_records());
    return take(std::exchange(plan_.next_steps, {}));
  }

  // The checkpoint may thus be saved before these files have their names. A run that resumes from
  // it finds their parts, since it always ends with a walk from the root.
  Result<void> start_next_steps() {
    TRY(save_records());
    installer_.start(batch().repo(), log_, spec().path, std::exchange(plan_.next_steps, {}));
    return {};
  }

  Result<void> install(bool closing, bool walked_to_end) override {
    if (!closing && !plan_.is_dry_run && BackgroundInstaller::is_suited_to(plan_.next_steps))
      return start_next_steps();
    TRY(take_next_steps());
    if (!walked_to_end) return {};
    const bool complete = !reader_->had_gap();
    if (!complete) std::erase_if(plan_.last_steps, std::mem_fn(&Step::needs_whole_dag));
    TRY(take(std::exchange(plan_.last_steps, {})));
    if (!is_claimed()) return {};
    TRY(retire_other_requests(complete));
    if (!complete || log_.skipped.count > 0) return {};
    return batch().repo().manifest().confirm(spec().path);
  }

  Result<void> take(std::deque<Step> steps) {
    PlanExecutor executor(batch(), log_, spec().path, spec().overwrite);
    if (spec().dry_run) executor.describe(steps);
    return plan_.is_dry_run ? Result<void>() : executor.run(std::move(steps));
  }

  // For a walk that has not reached its end: gives the folders their modes, and drops other steps.
  Result<void> restore_folders() {
    std::deque<Step> steps = std::exchange(plan_.next_steps, {});
    for (Step& step : std::exchange(plan_.last_steps, {})) steps.push_back(std::move(step));
    for (Step& step : planner_ ? planner_->abandon() : std::deque<Step>())
      steps.push_back(std::move(step));
    std::erase_if(steps, [](const Step& step) {
      return step.action != Step::Action::set_attributes || step.kind != Content::Kind::folder;
    });
    TRY(save_records());
    return take(std::move(steps));
  }

  void leave() override {
    folder_.calls.close();
    std::ignore = restore_folders();
  }

  mode_t umask_;
  UpdatePlan plan_;
  ChangeLog log_;
  Measure measure_;
  bool has_place_ = false;

  // Of the current walk.
  std::unique_ptr<unixfs::TreeReader> reader_;
  std::optional<TreePlanner> planner_;
  // One for each folder that the walk is in.
  std::vector<unixfs::FolderAttributes> attributes_;
  // The same, but null for a folder whose entries are all looked at.
  std::vector<std::unique_ptr<unixfs::FolderDelta>> deltas_;
  bool may_use_base_ = false;
  // The depth of the walk within a folder that is skipped.
  std::uint64_t skipped_folders_ = 0;
  std::uint64_t entries_ = 0;
  CurrentFile file_;
  // The one that the walk is in.
  FileWriter::Folder folder_{LastFolder(file_system())};

  DeferredParts deferred_{batch(), plan_, log_};
  BackgroundInstaller installer_;
};

}  // namespace

std::unique_ptr<storage::Destination> make_tree_output(Repo& repo, OutputSpec spec) {
  return std::make_unique<TreeOutput>(repo, std::move(spec));
}

}  // namespace dagferry::repo
