#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <stop_token>

#include "ipld/cid.hpp"
#include "repo/index/run_table.hpp"

namespace dagferry::repo {

using FileId = std::int64_t;
using ShareId = std::int64_t;
using Shares = std::set<ShareId>;

// A file that holds blocks: one of our packs, a user's CAR or a user's plain file.
//
// Its locations are trusted only while the file matches `fingerprint`. Otherwise each block is
// hashed when it is used. So a fingerprint may be set only by someone who knows all of the
// record's locations to be right.
struct FileRecord {
  FileId id = 0;
  // Absolute, but relative to the repo for a pack.
  std::string path;
  // Where the file is until it is whole, or empty.
  std::string staging;
  bool is_pack = false;
  std::string fingerprint;
  // The end of its last block.
  std::uint64_t extent = 0;
  // How it was imported; empty for output.
  std::string recipe;
  // The UnixFS file that it is, if known.
  Cid content;
  std::uint64_t content_total_size = 0;
  // If not zero, it is a CAR, and each of its blocks belongs to this share.
  ShareId whole_share = 0;
};

// In place of the fingerprint of a file that has gone bad without being written to. Its blocks are
// then not trusted, and it still counts as our own to replace.
inline std::string damaged_mark_of(const std::string& fingerprint) {
  return "damaged " + fingerprint;
}

struct Location {
  FileId file = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

// Maps multihashes to the places that hold them, and to the shares that they belong to. All of it
// can be made again from the files. Safe to use from several threads.
class Index {
 public:
  // A multihash and its place.
  using Placed = std::pair<std::string, Location>;

  // Applied together or not at all.
  struct Changes {
    std::vector<FileRecord> files;
    // Files that are now whole under their path. Older records of those paths are dropped.
    std::vector<FileRecord> settled_files;
    // Only a CID's multihash counts.
    std::vector<std::pair<Cid, Location>> locations;
    std::vector<std::pair<Cid, ShareId>> members;
  };

  struct Places {
    // It belongs to one of the shares that were asked about.
    bool is_shared = false;
    // From the newest file on.
    std::vector<Location> locations;
    // If not zero, there may be more in the files before this one.
    FileId more_before = 0;
  };
  static constexpr FileId any_file = INT64_MAX;

  static Result<std::unique_ptr<Index>> open(FileSystem& file_system, const std::string& path,
                                             const Notify& notify = {});
  explicit Index(Database database) : database_(std::move(database)) {}

  // Never reused, so a location that outlives its file's record leads nowhere.
  FileId new_file_id() { return ++last_id_; }
  void skip_file_ids(FileId up_to) { last_id_ = std::max<FileId>(last_id_, up_to); }
  [[nodiscard]] FileId last_file_id() const { return last_id_; }
  Result<void> apply(const Changes& changes);
  // The file is gone. Its record is dropped with the next changes.
  void forget(FileId file);
  // Even if it fails, they have no members for as long as the index is open.
  Result<void> remove_shares(const Shares& shares);
  // The highest ID of a share that has ever had a member.
  ShareId last_share();

  // A block can be in any number of files, so its locations come a few at a time.
  Result<Places> find(ByteView multihash, FileId before, const Shares& shares = {});
  Result<bool> is_shared(ByteView multihash, const Shares& shares);
  Result<std::optional<FileRecord>> file(FileId id);
  // Newest first.
  Result<std::vector<FileRecord>> files_at(std::string_view path);
  Result<std::vector<FileRecord>> packs_smaller_than(std::uint64_t bytes);

  // For upkeep. Those that go through a whole table take a page at a time, so that others get
  // their turn.
  Result<void> for_each_file(const std::function<Result<void>(const FileRecord&)>& visit);
  // Of this path, or in the folder of this path.
  Result<std::vector<FileRecord>> files_under(const std::string& path);
  Result<bool> has_files_under(const std::string& path);
  Result<void> for_each_location(const std::function<Result<void>(std::vector<Placed>)>& visit);
  Result<void> for_each_member(ShareId share, const std::function<Result<void>(ByteView)>& visit);
  Result<Shares> shares_with_members();
  Result<void> remove_files(const std::vector<FileId>& files);
  Result<void> remove_files_under(const std::vector<std::string>& paths);
  // Follows the renaming of a file or a folder.
  Result<void> move_files_under(const std::string& from, const std::string& to);
  Result<void> remove_location(ByteView multihash, FileId file);
  Result<void> set_fingerprint(FileId file, std::string_view fingerprint);
  // Takes the members out of `share` that `other` lacks.
  Result<void> restrict_share(ShareId share, ShareId other);
  // Drops those whose file has no record, and those past the new ends of packs that were cut.
  Result<void> drop_dangling_locations(const std::map<FileId, std::uint64_t>& ends,
                                       const std::stop_token& stop);
  Result<void> check(const Notify& notify);
  Result<void> checkpoint();
  Result<void> shrink();

 private:
  [[nodiscard]] std::uint64_t hash_of(ByteView multihash) const;
  Result<void> record_last_share(ShareId share);
  Result<void> write_files(const Changes& changes);
  Result<void> drop_records_outdated_by(std::span<const FileRecord> files);
  Result<void> write_records(std::span<const FileRecord> files);
  Result<std::vector<FileRecord>> select_files(const char* sql, Database::Parameters parameters);
  // `visit` is called without the lock.
  Result<void> for_each_range(const std::function<Result<void>(RunTable::Range)>& visit);
  // `change` is called with the lock, in a transaction.
  Result<void> change_each_range(const std::function<Result<void>(RunTable::Range)>& change);
  Result<void> forget_whole_share(ShareId share);
  Result<Records> read_range(RunTable::Range range);

  std::mutex mutex_;
  Database database_;
  RunTable blocks_{database_};
  // Keys the hashes, so that no peer can choose blocks that crowd one part of the table.
  std::array<std::uint8_t, 16> secret_{};
  std::atomic<FileId> last_id_ = 0;
  std::set<FileId> forgotten_;
  ShareId last_share_ = 0;
  // Removed, with members that are still recorded.
  Shares withdrawn_;
};

}  // namespace dagferry::repo
