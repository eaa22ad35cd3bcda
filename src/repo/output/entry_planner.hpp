#pragma once

#include "repo/output/extraneous_files.hpp"

namespace dagferry::repo {

// One file, folder or symlink of the DAG, at its place in the destination.
struct PlannedEntry {
  std::string path;
  // As the summary names it.
  std::string name;
  Content content;
  // What the source gives it. The caller's umask has been applied.
  std::optional<mode_t> mode;
  std::optional<timespec> mtime;
  std::optional<ExistingEntry> existing;
};

// Compares three things for one entry: what we wrote last time, what is there now, and the new
// version. From them it makes the entry's step, and its new record for the manifest.
class EntryPlanner {
 public:
  struct Decision {
    Step step;
    Written record;
  };

  // `spec` must outlive the planner.
  EntryPlanner(const OutputSpec& spec, mode_t umask) : spec_(&spec), umask_(umask) {}

  // For an entry that is there with the right content. It only gets its attributes.
  [[nodiscard]] Decision keep(const PlannedEntry& entry) const;
  // For one that is absent, or has other content. Fails with `exists` if the request may not
  // replace that. The step's `mode` is the one to write it with.
  [[nodiscard]] Result<Decision> write(const PlannedEntry& entry) const;

 private:
  mode_t choose_mode(const PlannedEntry& entry, Written& record) const;
  [[nodiscard]] mode_t default_mode(Content::Kind kind) const;

  const OutputSpec* spec_;
  mode_t umask_;
};

}  // namespace dagferry::repo
