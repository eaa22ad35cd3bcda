#include "repo/output/tree_planner.hpp"

#include <ranges>

#include "base/text.hpp"
#include "repo/output/destination_lock.hpp"
#include "repo/output/repo_output.hpp"

namespace dagferry::repo {
namespace {

// For all the folders that a walk is in. A record takes about 700 bytes.
constexpr std::size_t held_records_max = 1 << 14;
// With this many last steps in memory, files are replaced without waiting for the walk's end.
constexpr std::size_t waiting_steps_max = 1 << 15;

std::string_view noun_for(Content::Kind kind) {
  if (kind == Content::Kind::file) return "a file";
  if (kind == Content::Kind::folder) return "a folder";
  return kind == Content::Kind::symlink ? "a symlink" : "a special file";
}

std::string last_name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

bool changes_attributes(const Step& step, const FileStatus& status) {
  return (step.mode && *step.mode != (status.st_mode & mode_mask)) ||
         (step.mtime && !is_same_time(*step.mtime, status.st_mtim));
}

}  // namespace

TreePlanner::TreePlanner(WriteBatch& batch, const OutputSpec& spec, UpdatePlan& plan,
                         ChangeLog& log, mode_t umask, std::vector<std::string> earlier_requests,
                         HasSibling has_sibling)
    : batch_(&batch),
      file_system_(&batch.repo().file_system()),
      spec_(&spec),
      plan_(&plan),
      log_(&log),
      entries_(spec, umask),
      extraneous_(batch, spec, plan, std::move(earlier_requests)),
      has_sibling_(std::move(has_sibling)) {}

std::optional<std::uint64_t> TreePlanner::size_if_right(std::string_view name, const Cid& content) {
  const Folder& folder = folders_.back();
  const FileRecord* record = folder.records ? folder.records->find(name, content) : nullptr;
  if (record == nullptr || !folder.listing->has(name)) return std::nullopt;
  const auto status = calls_.status_of(record->path).value_or(std::nullopt);
  if (!status || !S_ISREG(status->st_mode) ||
      !record->fingerprint.vouches_for(fingerprint_of(*status)))
    return std::nullopt;
  next_status_ = status;
  return size_of(*status);
}

std::optional<dev_t> TreePlanner::device_of_new_folder() const {
  if (folders_.empty() || !folders_.back().is_new()) return std::nullopt;
  return folders_.back().status.st_dev;
}

Result<bool> TreePlanner::locate(std::string_view name, PlannedEntry& entry) {
  respelled_path_.clear();
  if (folders_.empty()) return locate_top(entry);
  Folder& folder = folders_.back();
  folder.has_entries = true;
  entry.path.reserve(folder.path.size() + 1 + name.size());
  entry.path.assign(folder.path).append("/").append(name);
  entry.name.reserve(folder.prefix.size() + name.size());
  entry.name.assign(folder.prefix).append(name);
  if (folder.delta != nullptr) {
    TRY(locate_in_delta(name, entry));
    return check_replaceable(entry);
  }
  if (!folder.listing) return true;
  return TRY(locate_in_listing(name, entry)) && TRY(check_replaceable(entry));
}

Result<bool> TreePlanner::locate_top(PlannedEntry& entry) {
  entry.path = spec_->path;
  entry.name = entry.content.kind == Content::Kind::folder ? "." : last_name_of(entry.path);
  const auto status = TRY(file_system_->status_of(entry.path));
  if (!status) return true;
  // Here and below: a run that was killed may have left what is right, but not yet durable.
  if (!spec_->dry_run) batch_->note_changed(parent_of(entry.path));
  entry.existing = TRY(ExistingEntry::look_up(batch_->repo(), *batch_, entry.path, *status));
  if (entry.existing->kind() == entry.content.kind) return true;
  return fail(ErrorCode::exists, "{} is {}, and is never replaced by {}; {}", quote(entry.path),
              noun_for(entry.existing->kind()), noun_for(entry.content.kind),
              S_ISDIR(status->st_mode) ? "to put it into the folder, end the path with a slash"
                                       : "remove it, or choose another destination");
}

Result<bool> TreePlanner::locate_in_listing(std::string_view name, PlannedEntry& entry) {
  Folder& folder = folders_.back();
  const FileResult<std::optional<FileStatus>> status =
      next_status_ ? std::exchange(next_status_, std::nullopt) : calls_.status_of(entry.path);
  if (!status) {
    folder.listing->use(name);
    TRY(skip(entry, status.error()));
    return false;
  }
  if (!*status) return true;
  if (!folder.listing->has_inodes() && !folder.listing->has(name))
    folder.listing->set_inodes(TRY(file_system_->list(folder.path)));
  const std::string* listed = folder.listing->listed_name_of(name, **status);
  if (listed == nullptr || (*listed != name && TRY(has_sibling_(*listed))) ||
      !folder.listing->use(*listed)) {
    folder.has_collision = true;
    return skip(entry, listed == nullptr ? "another entry has taken its name"
                                         : "this disk takes its name for " + quote(*listed));
  }
  if (*listed != name) respelled_path_ = std::exchange(entry.path, folder.path + "/" + *listed);
  if (folder.records) {
    entry.existing.emplace(batch_->repo(), *batch_, entry.path, **status,
                           folder.records->take(*listed));
  } else {
    entry.existing = TRY(ExistingEntry::look_up(batch_->repo(), *batch_, entry.path, **status));
  }
  return true;
}

// Only a listing tells what is in a new entry's place: it may be spelled in another way.
Result<void> TreePlanner::locate_in_delta(std::string_view name, PlannedEntry& entry) {
  const auto status = TRY(file_system_->status_of(entry.path));
  if (!status) return {};
  if (!TRY(folders_.back().delta->find(name)))
    return fail(ErrorCode::exists, "{} is in the way, so the whole copy is checked",
                quote(entry.path));
  entry.existing = TRY(ExistingEntry::look_up(batch_->repo(), *batch_, entry.path, *status));
  return {};
}

// Only a folder can be beyond replacing.
Result<bool> TreePlanner::check_replaceable(const PlannedEntry& entry) {
  if (!entry.existing || entry.existing->kind() != Content::Kind::folder) return true;
  if (TRY(extraneous_.is_repo(entry.path, entry.existing->status())))
    return skip(entry, "the repo is in its place");
  const bool holds_repo = batch_->repo().folder().starts_with(entry.path + "/");
  if (holds_repo) respelled_path_.clear();
  if (entry.content.kind == Content::Kind::folder) return true;
  if (holds_repo) return skip(entry, "a folder that holds the repo is in its place");
  if (spec_->delete_extra || (!spec_->update && !spec_->overwrite)) return true;
  const auto listed = file_system_->list(entry.path);
  if (!listed && !concerns_only_entry(listed.error())) return std::unexpected(listed.error());
  const auto is_part = [this](const FolderEntry& one) {
    return extraneous_.is_stale_part(one.name);
  };
  if (listed && std::ranges::all_of(*listed, is_part)) return true;
  TRY(extraneous_.plan_entry(entry.path, entry.name, false));
  return skip(entry, "a folder that has files is in its place; --update --delete removes them");
}

Result<bool> TreePlanner::enter_folder(const PlannedEntry& entry, unixfs::FolderDelta* delta) {
  Folder folder{.path = entry.path,
                .prefix = folders_.empty() ? "" : entry.name + "/",
                .delta = delta,
                .first_last_step = plan_->last_steps.size()};
  PlannedEntry staged{entry.path, entry.name, entry.content, entry.mode, entry.mtime};
  const PlannedEntry* own = &entry;
  if (entry.existing && entry.existing->kind() != Content::Kind::folder) {
    // What is in its place stays until the folder is whole.
    EntryPlanner::Decision swap = TRY(entries_.write(entry));
    swap.step.source = folder.path = staged.path = staging_path_of(entry.path, spec_->request);
    add_record(entry, swap.record);
    folder.naming.push_back(std::move(swap.step));
    const auto status = TRY(use_part(staged.path)) && !plan_->is_dry_run
                            ? TRY(file_system_->status_of(staged.path))
                            : std::nullopt;
    if (status && S_ISDIR(status->st_mode))
      staged.existing = TRY(ExistingEntry::look_up(batch_->repo(), *batch_, staged.path, *status));
    own = &staged;
  }
  if (std::optional<Step> respelling = take_respelling(entry)) {
    if (!folder.naming.empty()) respelling->change.reset();
    folder.naming.push_back(*std::move(respelling));
  }
  if (!folder.naming.empty()) TRY(unlock_current());
  if (!TRY(own->existing ? open_existing(*own, folder) : make_folder(*own, folder))) return false;
  if (folder.records) held_records_ += folder.records->size();
  folders_.push_back(std::move(folder));
  return true;
}

Result<bool> TreePlanner::open_existing(const PlannedEntry& entry, Folder& folder) {
  folder.status = entry.existing->status();
  folder.decision = entries_.keep(entry);
  add_record(entry, folder.decision.record);
  // A folder that has become private does so before anything new is put under it.
  const mode_t lost_rights = folder.status.st_mode & ACCESSPERMS & ~*folder.decision.step.mode;
  const mode_t to_list = S_IRUSR | S_IXUSR;
  if ((lost_rights & ~mode_t{S_IRWXU}) != 0 || (folder.status.st_mode & to_list) != to_list)
    TRY(unlock(folder));
  if (folder.delta == nullptr) {
    auto entries = file_system_->list_names(folder.path);
    if (!entries) {
      TRY(skip(entry, entries.error()));
      return false;
    }
    folder.listing = FolderListing(*std::move(entries));
    if (const std::size_t room = held_records_max - std::min(held_records_, held_records_max);
        folder.listing->size() <= room)
      folder.records = TRY(FolderRecords::load(batch_->repo(), folder.path, room));
  }
  if (spec_->dry_run) return true;
  TRY(check_no_writer_in(*file_system_, folder.path));
  batch_->note_changed(folder.path);
  return true;
}

Result<bool> TreePlanner::make_folder(const PlannedEntry& entry, Folder& folder) {
  folder.decision = {{.action = Step::Action::set_attributes,
                      .kind = Content::Kind::folder,
                      .path = entry.path,
                      .name = entry.name,
                      .mode = entry.mode,
                      .mtime = entry.mtime},
                     {entry.path, entry.content}};
  folder.is_unlocked = true;
  if (plan_->is_dry_run) return true;
  TRY(unlock_current());
  // After a crash, the record of a folder that the user has deleted would be taken for this one's.
  // Under a folder that this walk has made, no such record is left.
  if (folders_.empty() || !folders_.back().is_new())
    TRY(batch_->repo().manifest().remove({&entry.path, 1}));
  TRY(batch_->output_space().spend(entry.path, SpaceGuard::entry_bytes));
  const FileResult<void> made =
      file_system_->make_folder(entry.path, entry.mode.value_or(ACCESSPERMS) | S_IRWXU);
  if (!made) {
    TRY(skip(entry, made.error()));
    return false;
  }
  batch_->note_changed(parent_of(entry.path));
  folder.status = TRY(file_system_->status_of(entry.path)).value_or(FileStatus());
  Written& record = folder.decision.record;
  const mode_t on_disk = folder.status.st_mode & mode_mask;
  record.mode = entry.mode.value_or(on_disk);
  // Rights that we did not ask for show a disk without modes. No later update should try again.
  const bool has_modes = (on_disk & ~(*record.mode | S_IRWXU)) == 0;
  if (record.mode != on_disk && has_modes) record.previous_mode = on_disk;
  plan_->records.push_back(record);
  return true;
}

Result<void> TreePlanner::leave_folder(bool whole) {
  Folder folder = std::move(folders_.back());
  folders_.pop_back();
  calls_.close();
  if (folder.records) held_records_ -= folder.records->size();
  const Result<void> planned = [&]() -> Result<void> {
    if (folder.is_new()) return {};
    const bool may_delete = whole && spec_->delete_extra && !folder.has_collision;
    for (const std::string& name :
         folder.listing ? folder.listing->unused_names() : TRY(folder.delta->removed_names())) {
      if (TRY(extraneous_.plan_entry(folder.path + "/" + name, folder.prefix + name, may_delete)))
        TRY(unlock(folder));
    }
    return {};
  }();
  Step& finish = folder.decision.step;
  if (folder.is_new() && !folder.has_entries && whole && folder.naming.empty())
    finish.change = Change::Kind::added;
  if (!folder.naming.empty()) finish.change.reset();
  const bool waits = plan_->last_steps.size() > folder.first_last_step;
  (waits ? plan_->last_steps : plan_->next_steps).push_back(std::move(finish));
  if (whole) std::ranges::move(folder.naming, std::back_inserter(plan_->last_steps));
  return planned;
}

Result<void> TreePlanner::plan_symlink(const PlannedEntry& entry) {
  if (entry.existing && TRY(entry.existing->has(entry.content)))
    return add_kept(entry, entries_.keep(entry));
  EntryPlanner::Decision decision = TRY(begin_file(entry));
  const std::string staging = decision.step.source = staging_path_of(entry.path, spec_->request);
  const bool was_left = TRY(use_part(staging));
  if (!plan_->is_dry_run) {
    TRY(batch_->output_space().spend(entry.path, SpaceGuard::entry_bytes));
    if (was_left) TRY(file_system_->remove_if_present(staging));
    const FileResult<void> made = file_system_->make_symlink(staging, entry.content.target);
    if (!made)
      return skip(entry,
                  fail_on_path("create the symlink", entry.path, made.error().number).error());
    if (entry.mtime) TRY(unless_unsupported(file_system_->set_mtime(staging, *entry.mtime)));
    batch_->note_changed(parent_of(staging));
    if (entry.mtime) batch_->note_changed(staging);
  }
  // If a push fails, what it made is known by its records, and deleted.
  if (spec_->is_push()) {
    decision.step.record = std::make_unique<FileRecord>(FileRecord{
        .id = batch_->repo().index().new_file_id(), .path = entry.path, .staging = staging});
  }
  return end_file(entry, std::move(decision));
}

Result<void> TreePlanner::keep_file(const PlannedEntry& entry, FileRecord record) {
  EntryPlanner::Decision decision = entries_.keep(entry);
  const bool is_known = entry.existing->record_of(entry.content.cid) != nullptr;
  if (!is_known && !spec_->dry_run) batch_->note_changed(entry.path);
  if (!is_known || changes_attributes(decision.step, entry.existing->status()))
    decision.step.record = std::make_unique<FileRecord>(std::move(record));
  return add_kept(entry, std::move(decision));
}

Result<void> TreePlanner::add_kept(const PlannedEntry& entry, EntryPlanner::Decision decision) {
  add_record(entry, std::move(decision.record));
  const bool has_change = decision.step.change.has_value();
  if (decision.step.record || changes_attributes(decision.step, entry.existing->status()))
    plan_->next_steps.push_back(std::move(decision.step));
  std::optional<Step> respelling = take_respelling(entry);
  if (!respelling) return {};
  if (has_change) respelling->change.reset();
  plan_->last_steps.push_back(*std::move(respelling));
  return unlock_current();
}

Result<EntryPlanner::Decision> TreePlanner::begin_file(const PlannedEntry& entry) {
  EntryPlanner::Decision decision = TRY(entries_.write(entry));
  TRY(unlock_current());
  return decision;
}

Result<void> TreePlanner::end_file(const PlannedEntry& entry, EntryPlanner::Decision decision) {
  const bool replaces_folder = entry.existing && entry.existing->kind() == Content::Kind::folder;
  if (replaces_folder) {
    if (!TRY(extraneous_.plan_emptying(*entry.existing, entry.name)))
      decision.step.change = Change::Kind::conflict;
    decision.record.mode_to_restore = entry.existing->mode();
  }
  add_record(entry, std::move(decision.record));
  // A later entry may need the old file's blocks, as when logs rotate.
  const bool spares_blocks = entry.existing && !folders_.empty() &&
                             plan_->has_room_for_both_versions &&
                             plan_->last_steps.size() < waiting_steps_max;
  (replaces_folder || spares_blocks ? plan_->last_steps : plan_->next_steps)
      .push_back(std::move(decision.step));
  if (std::optional<Step> respelling = take_respelling(entry)) {
    respelling->change.reset();
    plan_->last_steps.push_back(*std::move(respelling));
  }
  return {};
}

// An update of an unchanged tree writes nothing to the manifest.
void TreePlanner::add_record(const PlannedEntry& entry, Written record) {
  const Written* old =
      entry.existing && entry.existing->written() ? &*entry.existing->written() : nullptr;
  const bool is_same = old != nullptr && old->content == record.content &&
                       old->mode == record.mode && !record.previous_mode &&
                       record.previous_content.kind == Content::Kind::none;
  if (!is_same) plan_->records.push_back(std::move(record));
}

std::optional<Step> TreePlanner::take_respelling(const PlannedEntry& entry) {
  if (respelled_path_.empty() || !spec_->update) return std::nullopt;
  return Step{.action = Step::Action::respell,
              .kind = entry.content.kind,
              .path = entry.path,
              .name = entry.name,
              .change = Change::Kind::changed,
              .source = std::exchange(respelled_path_, {})};
}

Result<bool> TreePlanner::use_part(const std::string& staging) {
  if (folders_.empty()) return TRY(file_system_->status_of(staging)).has_value();
  std::optional<FolderListing>& listing = folders_.back().listing;
  if (!listing) return false;
  const std::string name = last_name_of(staging);
  if (listing->has(name)) return listing->use(name);
  // On a disk that ignores case, an earlier run may have left the part under another spelling.
  const auto status = calls_.status_of(staging).value_or(std::nullopt);
  const std::string* listed = status ? listing->listed_name_of(name, *status) : nullptr;
  return listed != nullptr && listing->use(*listed);
}

Result<void> TreePlanner::unlock(Folder& folder) {
  if (std::exchange(folder.is_unlocked, true)) return {};
  const mode_t mode = *folder.decision.step.mode;
  if ((folder.status.st_mode & mode_mask) == (mode | S_IRWXU)) return {};
  return plan_->unlock_folder(batch_->repo(), folder.decision.record, folder.status, mode);
}

Result<void> TreePlanner::unlock_current() {
  return folders_.empty() ? Result<void>() : unlock(folders_.back());
}

Result<void> TreePlanner::skip(const PlannedEntry& entry, const FileError& error) {
  if (folders_.empty() || !concerns_only_entry(error)) return std::unexpected(error);
  log_->skip(entry.name, error);
  return {};
}

bool TreePlanner::skip(const PlannedEntry& entry, std::string reason) {
  log_->skip(entry.name, std::move(reason));
  return false;
}

std::deque<Step> TreePlanner::abandon() {
  std::deque<Step> steps;
  for (Folder& folder : std::views::reverse(folders_))
    steps.push_back(std::move(folder.decision.step));
  folders_.clear();
  calls_.close();
  held_records_ = 0;
  return steps;
}

}  // namespace dagferry::repo
