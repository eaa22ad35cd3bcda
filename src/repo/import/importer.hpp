#pragma once

#include "car/reader.hpp"
#include "repo/write_batch.hpp"
#include "unixfs/builder.hpp"

namespace dagferry::repo {

struct ImportSettings {
  unixfs::Profile profile = unixfs::profile_v1;
  // Copies the blocks into packs, so that the source may change or go.
  bool copy = false;
  // Puts modes and mtimes into the DAG itself.
  bool preserve = false;
  // Patterns, which come before those of the ignore files in the tree.
  std::vector<std::string> exclude;
  bool obeys_gitignore = false;
  // No block is stored or recorded.
  bool only_hash = false;
};

// The FileRecord::import_method of a CAR.
inline std::string_view car_import_method(const ImportSettings& settings) {
  return settings.copy ? "car copy" : "car";
}

unixfs::Attributes attributes_of_status(const FileStatus& status);

// Comes before a file is read. Timestamps advance in ticks, so a write just after the last one
// could leave its fingerprint unchanged.
void wait_for_next_tick(const FileStatus& status);

// `file` must outlive it.
car::ReadFunction read_in_sequence(const File& file);

struct HashedFile {
  unixfs::Built dag;
  // The file's status when it had that content.
  FileStatus status;
};

// Reads files, streams and CARs into a batch. Blocks stay where they are, unless they are not a
// plain range of a file or are to be copied. A file that was read before, in the same way, and has
// not changed, is not read again.
class Importer {
 public:
  // How to read a tree, if the root that an earlier reading gave has turned out incomplete.
  enum class Remedy : std::uint8_t {
    none,
    // Files changed during the import. Small ones that are read again are copied into packs.
    copy_changed_files,
    // Files still change. Small ones that were written lately are also read again and copied.
    copy_recent_files,
    // The repo has lost blocks of files that count as read.
    read_every_file,
  };

  // The references must outlive the importer.
  Importer(WriteBatch& batch, ImportSettings settings, const Watch& watch,
           Remedy remedy = Remedy::none)
      : batch_(&batch), settings_(std::move(settings)), watch_(&watch), remedy_(remedy) {}

  // From now on, the collector leaves alone the blocks in packs that were read. The lease must
  // outlive the importer.
  void note_blocks_in(Leases::Lease& lease) { lease_ = &lease; }

  // The total to report progress against.
  void expect_bytes(std::uint64_t bytes) { progress_.total_bytes = bytes; }
  // The inner error is the file's own: it cannot be read, or keeps changing. One that only grows is
  // taken at the length that it had.
  // `is_busy` is asked if the file has to be read. It says that the file is likely to change again
  // before a peer has it, so a small one is copied, and of a large one the last chunk.
  Result<FileResult<HashedFile>> add_file(const std::string& path, const FileStatus& scanned,
                                          const std::function<bool()>& is_busy);
  // The same in parts, for a caller that looks files up and reads them by itself.
  [[nodiscard]] bool may_read_ahead() const {
    return remedy_ == Remedy::none && (settings_.profile.raw_leaves || !settings_.preserve);
  }
  // Among the index's records of the file's path. Safe on any thread.
  [[nodiscard]] std::optional<unixfs::Built> find_known(std::span<const FileRecord> records,
                                                        const FileStatus& status) const;
  HashedFile skip_known(const unixfs::Built& known, const FileStatus& status);
  Result<HashedFile> add_leaves(std::string path, const FileStatus& status,
                                std::span<const unixfs::Leaf> leaves);

  // For a block that is no part of a file.
  Result<void> add_block(const ipld::Block& block) { return place(block, nullptr, std::nullopt); }
  // The attributes that go into the DAG itself.
  [[nodiscard]] unixfs::Attributes preserved_attributes(const FileStatus& status) const;
  [[nodiscard]] const unixfs::Profile& profile() const { return settings_.profile; }
  [[nodiscard]] const ImportSettings& settings() const { return settings_; }
  [[nodiscard]] Repo& repo() const { return batch_->repo(); }
  [[nodiscard]] const Watch& watch() const { return *watch_; }
  Result<unixfs::Built> add_stream(const car::ReadFunction& read);
  // Both make each block a member of the share, unless that is zero, and return the roots.
  Result<std::vector<Cid>> add_car_file(File file, ShareId share);
  Result<std::vector<Cid>> add_car_stream(car::ReadFunction read, ShareId share);

 private:
  // `whole` is null if the file could not be read, or has changed.
  Result<void> end_file(TrackedFile& file, const FileStatus& status, const unixfs::Built* whole);
  [[nodiscard]] bool copies_as_remedy(const FileStatus& status) const;
  // Nothing if the file changed meanwhile.
  Result<FileResult<std::optional<HashedFile>>> try_file(const std::string& path, bool is_busy);
  Result<FileResult<bool>> still_starts_with(const std::string& path, const HashedFile& hashed);
  FileResult<std::pair<File, FileStatus>> open_regular_file(const std::string& path);
  // Takes the size and the attributes from `status`.
  Result<FileResult<unixfs::Built>> hash_content(const File& file, const FileStatus& status,
                                                 const unixfs::BlockConsumer& consume);
  Result<std::vector<Cid>> add_sections(car::ReadFunction read, TrackedFile* file, ShareId share);
  Result<void> place(const ipld::Block& block, TrackedFile* file,
                     std::optional<std::uint64_t> offset);

  [[nodiscard]] std::string file_import_method(bool copy) const;
  Result<void> advance(std::uint64_t bytes);

  WriteBatch* batch_;
  ImportSettings settings_;
  const Watch* watch_;
  Remedy remedy_;
  Leases::Lease* lease_ = nullptr;
  // A block that is committed as a member no longer needs the lease to protect it.
  bool adds_members_ = false;
  Progress progress_{.phase = Phase::hashing};
};

}  // namespace dagferry::repo
