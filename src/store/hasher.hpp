#pragma once

#include "car/reader.hpp"
#include "store/scan.hpp"
#include "store/session.hpp"
#include "unixfs/builder.hpp"

namespace dagferry::store {

struct Recipe {
  unixfs::Profile profile = unixfs::profile_v1;
  // Into packs, so that the source may change or go.
  bool copy = false;
  // With modes and mtimes.
  bool preserve = false;
};

// `file` must outlive it.
car::ReadFunction read_in_sequence(const File& file);

// Reads files, folders and CARs into a session. Blocks stay where they are, unless they are not a
// plain range of a file or are to be copied. A file that was read before, in the same way, and has
// not changed, is not read again.
class Hasher {
 public:
  // The references must outlive the hasher.
  Hasher(Session& session, Recipe recipe, const Watch& watch)
      : session_(&session), recipe_(recipe), watch_(&watch) {}

  Result<unixfs::Built> add_tree(const std::string& path);
  // Some file was taken as read.
  [[nodiscard]] bool took_shortcut() const { return took_shortcut_; }
  void read_every_file() { reads_every_file_ = true; }
  Result<unixfs::Built> add_stream(const car::ReadFunction& read);
  // Both make each block a member of the share, unless that is zero, and return the roots.
  Result<std::vector<Cid>> add_car_file(File file, ShareId share);
  Result<std::vector<Cid>> add_car_stream(car::ReadFunction read, ShareId share);

 private:
  Result<unixfs::Built> add_entry(const std::string& path, const ScannedEntry& entry);
  Result<unixfs::Built> add_file(const std::string& path, const FileStatus& scanned);
  // `file` is where the bytes lie, if they are to stay there.
  unixfs::FileBuilder make_builder(TrackedFile* file, const unixfs::Attributes& attributes);
  Result<unixfs::Built> add_large_file(TrackedFile& file, const unixfs::Attributes& attributes);
  Result<unixfs::Built> add_chunks(const car::ReadFunction& read, TrackedFile* file,
                                   const unixfs::Attributes& attributes);
  Result<std::vector<Cid>> add_sections(car::ReadFunction read, TrackedFile* file, ShareId share);
  Result<void> place(const ipld::Block& block, TrackedFile* file,
                     std::optional<std::uint64_t> offset);

  Result<TrackedFile*> begin_source(File file, std::string recipe);
  Result<void> end_source(TrackedFile& file);
  [[nodiscard]] std::string recipe_name() const;
  [[nodiscard]] unixfs::Attributes attributes_of(const FileStatus& status) const;
  Result<void> advance(std::uint64_t bytes);

  Session* session_;
  Recipe recipe_;
  const Watch* watch_;
  Progress progress_{.phase = Phase::hashing};
  std::string source_fingerprint_;
  bool took_shortcut_ = false;
  bool reads_every_file_ = false;
};

}  // namespace dagferry::store
