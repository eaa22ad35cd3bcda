#pragma once

#include "car/reader.hpp"
#include "repo/write_batch.hpp"
#include "unixfs/builder.hpp"

namespace dagferry::repo {

struct ImportSettings {
  unixfs::Profile profile = unixfs::profile_v1;
  // Into packs, so that the source may change or go.
  bool copy = false;
  // With modes and mtimes.
  bool preserve = false;
};

unixfs::Attributes attributes_of_status(const FileStatus& status);

// `file` must outlive it.
car::ReadFunction read_in_sequence(const File& file);

struct HashedTree {
  Cid cid;
  // The root of the DAG of its modes and dates.
  Cid attributes;
  Skipped skipped;
};

struct HashedFile {
  unixfs::Built dag;
  // When it had that content.
  FileStatus status;
};

// Reads files, folders and CARs into a batch. Blocks stay where they are, unless they are not a
// plain range of a file or are to be copied. A file that was read before, in the same way, and has
// not changed, is not read again.
class Importer {
 public:
  // How to read a tree, if the root that an earlier reading gave has turned out incomplete.
  enum class Remedy : std::uint8_t {
    none,
    // Files come and go. Small ones that have to be read are copied, so that these may.
    copy_changed_files,
    // They still do. The same, and small files that were written lately are read again.
    copy_recent_files,
    // The repo has lost blocks of files that count as read.
    read_every_file,
  };

  // The references must outlive the importer.
  Importer(WriteBatch& batch, ImportSettings settings, const Watch& watch,
           Remedy remedy = Remedy::none)
      : batch_(&batch), settings_(settings), watch_(&watch), remedy_(remedy) {}

  // From now on, the collector leaves alone the blocks in packs that were read. The lease must
  // outlive the importer.
  void note_blocks_in(Leases::Lease& lease) { lease_ = &lease; }

  // A file, or a folder without the entries that vanish or cannot be read.
  Result<HashedTree> add_tree(const std::string& path);
  // The inner error is the file's own: it cannot be read, or keeps changing. One that only grows is
  // taken at the length that it had.
  Result<FileResult<HashedFile>> add_file(const std::string& path, const FileStatus& scanned);
  // For a block that is no part of a file.
  Result<void> add_block(const ipld::Block& block) { return place(block, nullptr, std::nullopt); }
  // Those that go into the DAG itself.
  [[nodiscard]] unixfs::Attributes preserved_attributes(const FileStatus& status) const;
  [[nodiscard]] const unixfs::Profile& profile() const { return settings_.profile; }
  Result<unixfs::Built> add_stream(const car::ReadFunction& read);
  // Both make each block a member of the share, unless that is zero, and return the roots.
  Result<std::vector<Cid>> add_car_file(File file, ShareId share);
  Result<std::vector<Cid>> add_car_stream(car::ReadFunction read, ShareId share);

 private:
  Result<std::optional<unixfs::Built>> find_known(const std::string& path,
                                                  const FileStatus& status);
  [[nodiscard]] bool copies_as_remedy(const FileStatus& status) const;
  // Nothing if the file changed meanwhile.
  Result<FileResult<std::optional<HashedFile>>> try_file(const std::string& path);
  Result<FileResult<bool>> still_starts_with(const std::string& path, const HashedFile& hashed);
  FileResult<std::pair<File, FileStatus>> open_regular_file(const std::string& path);
  // Of the size and the attributes in `status`.
  Result<FileResult<unixfs::Built>> hash_content(const File& file, const FileStatus& status,
                                                 const unixfs::BlockConsumer& consume);
  Result<std::vector<Cid>> add_sections(car::ReadFunction read, TrackedFile* file, ShareId share);
  Result<void> place(const ipld::Block& block, TrackedFile* file,
                     std::optional<std::uint64_t> offset);

  [[nodiscard]] std::string recipe_name(bool copy) const;
  Result<void> advance(std::uint64_t bytes);

  WriteBatch* batch_;
  ImportSettings settings_;
  const Watch* watch_;
  Remedy remedy_;
  Leases::Lease* lease_ = nullptr;
  // A block that is committed as a member needs its note no longer.
  bool adds_members_ = false;
  Progress progress_{.phase = Phase::hashing};
};

}  // namespace dagferry::repo
