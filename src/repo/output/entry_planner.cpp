#include "repo/output/entry_planner.hpp"

#include "repo/output/repo_output.hpp"

namespace dagferry::repo {

mode_t EntryPlanner::default_mode(Content::Kind kind) const {
  return (kind == Content::Kind::folder ? ACCESSPERMS : DEFFILEMODE) & ~umask_;
}

// A mode that the user set stays. The record then keeps our last one, so that it goes on differing.
mode_t EntryPlanner::choose_mode(const PlannedEntry& entry, Written& record) const {
  const ExistingEntry& old = *entry.existing;
  // A folder is made writable, and a crash can come before its record.
  const bool is_half_made = entry.content.kind == Content::Kind::folder && !old.written() &&
                            entry.mode && old.mode() == (*entry.mode | S_IRWXU);
  if (old.mode() != entry.mode && !is_half_made && old.has_users_mode(default_mode(old.kind()))) {
    const bool has_record = old.written() && old.written()->content.kind == old.kind();
    record.mode = has_record ? old.written()->mode : default_mode(old.kind());
    return old.mode();
  }
  const mode_t mode = entry.mode.value_or(old.mode());
  record.mode = mode;
  if (mode != old.mode()) record.previous_mode = old.mode();
  return mode;
}

EntryPlanner::Decision EntryPlanner::keep(const PlannedEntry& entry) const {
  const ExistingEntry& old = *entry.existing;
  Decision decision{{.action = Step::Action::set_attributes,
                     .kind = entry.content.kind,
                     .path = entry.path,
                     .name = entry.name,
                     .mtime = entry.mtime},
                    {entry.path, entry.content}};
  if (entry.content.kind == Content::Kind::symlink) return decision;
  decision.step.mode = choose_mode(entry, decision.record);
  if (decision.step.mode != old.mode()) decision.step.change = Change::Kind::changed;
  if (old.mode() != (old.status().st_mode & mode_mask))
    decision.record.mode_to_restore = old.mode();
  return decision;
}

Result<EntryPlanner::Decision> EntryPlanner::write(const PlannedEntry& entry) const {
  Decision decision{{.action = Step::Action::install,
                     .kind = entry.content.kind,
                     .path = entry.path,
                     .name = entry.name,
                     .change = Change::Kind::added,
                     .mode = entry.mode},
                    {entry.path, entry.content, entry.mode}};
  if (!entry.existing) return decision;
  const ExistingEntry& old = *entry.existing;
  if (!spec_->update && !spec_->overwrite && !old.is_corrupt()) return fail_exists(entry.path);

  const std::optional<Content> ours = TRY(old.our_content());
  const bool is_conflict =
      !ours && !spec_->overwrite && !old.is_corrupt() && old.kind() != Content::Kind::folder;
  decision.step.found = Step::Found::of(old.status(), !is_conflict);
  decision.step.change = is_conflict ? Change::Kind::conflict : Change::Kind::changed;
  decision.record.previous_content = ours.value_or(Content());
  const bool stays_file = old.kind() == Content::Kind::file && entry.content.kind == old.kind();
  if (stays_file && (ours || !entry.mode)) {
    decision.step.mode = choose_mode(entry, decision.record);
  } else if (stays_file) {
    // The user's own file may be a new one, so its mode can only make ours more private.
    const mode_t usual = default_mode(old.kind());
    if (!old.has_users_mode(usual)) {
      decision.record.previous_mode = old.mode();
    } else if (old.mode() != usual) {
      decision.step.mode = *entry.mode & (old.mode() | S_IRWXU);
    }
  } else if (ours && old.written()) {
    decision.record.previous_mode = old.written()->mode;
  }
  return decision;
}

}  // namespace dagferry::repo
