#pragma once

#include "base/os/last_folder.hpp"
#include "repo/repo.hpp"
#include "repo/tracked_file.hpp"
#include "storage/block_source.hpp"

namespace dagferry::repo {

// Reads blocks from wherever they lie, trying each location in turn.
class Reader final : public storage::BlockSource {
 public:
  struct Options {
    // If set, other blocks are absent.
    std::shared_ptr<const Shares> only;
    // Hashes every block that it reads, also from files that look unchanged. A responder need not:
    // its requester does.
    bool always_verify = true;
    bool packs_only = false;
    // With `only`: the blocks in files at or under this path count too.
    std::string also_under;
  };

  Reader(Repo& repo, Options options) : repo_(&repo), options_(std::move(options)) {}

  void close_files() override {
    open_.clear();
    records_ahead_.clear();
    folder_.close();
  }
  // Whether the last block found was this one, at this offset in this file.
  [[nodiscard]] bool just_found(const Cid& cid, const FileStatus& file, std::uint64_t offset) const;
  // The file of the last block found.
  [[nodiscard]] FileId last_file() const { return last_file_; }
  // Where this block lies, if it was the last one found.
  [[nodiscard]] Origin origin_of(const Cid& cid) const;

 private:
  struct OpenFile {
    FileRecord record;
    // Closed if the file is gone.
    std::shared_ptr<const File> file;
    // The file's status when it was last read.
    FileStatus status{};
    // A stretch around the small block that was read last, from when the file was trusted.
    SharedBytes window;
    std::uint64_t window_at = 0;
    // Where the block that was found last ends.
    std::uint64_t next_section = 0;
    // The earliest such place that is known in the window.
    std::uint64_t first_section = UINT64_MAX;
    bool is_unread = true;
  };

  struct Place {
    Cid cid;
    dev_t device = 0;
    ino_t inode = 0;
    std::uint64_t offset = 0;
    std::weak_ptr<const File> file;
  };

  Result<std::optional<storage::Found>> find_stored(const Cid& cid,
                                                    std::size_t read_up_to) override;
  std::optional<storage::Found> try_window(const Cid& cid, std::size_t read_up_to);
  // Among the sections that start from `begin`, which is where one does, to before `end`.
  static std::optional<Location> search_window(const OpenFile& from, const Cid& cid,
                                               std::uint64_t begin, std::uint64_t end);
  Result<std::optional<storage::Found>> try_locations(const Cid& cid, std::size_t read_up_to);
  Result<std::optional<storage::Found>> try_location(const Cid& cid, const Location& at,
                                                     std::size_t read_up_to);
  Result<bool> is_also_visible(const Location& at);
  std::optional<storage::Found> try_without_opening(const Cid& cid, const Location& at);
  // Both give null if the file's record is gone.
  Result<const FileRecord*> record_of(FileId id);
  Result<OpenFile*> open(FileId id);
  void expect_objects_after(FileId id);
  FileResult<File> open_file(const FileRecord& record);
  Result<std::optional<storage::Found>> read(const Cid& cid, OpenFile& from, const Location& at,
                                             std::size_t read_up_to);
  // The block's bytes, if the window has them or can be moved to them.
  static std::optional<SharedBytes> read_through_window(OpenFile& from, const Location& at);
  static Result<bool> check_trusted(OpenFile& from);

  Repo* repo_;
  Options options_;
  LastFolder folder_{repo_->file_system()};
  // The one used last is last.
  std::vector<OpenFile> open_;
  // A walk mostly meets files in the order in which they were recorded. Sorted by ID.
  std::vector<FileRecord> records_ahead_;
  FileId last_wanted_file_ = 0;
  Place last_found_;
  FileId last_file_ = 0;
  std::uint64_t relocations_seen_ = 0;
};

}  // namespace dagferry::repo
