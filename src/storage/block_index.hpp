// Where blocks lie, and which shares they belong to.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "ipld/cid.hpp"

namespace dagferry::storage {

using FileId = std::int64_t;
using ShareId = std::int64_t;
using Shares = std::set<ShareId>;

// The version of a file that its record describes. Empty if that is unknown.
struct Fingerprint {
  // Changes whenever the file is written or replaced.
  std::string version;
  // This version went bad without being written to. Its blocks are not trusted, but the file still
  // counts as ours to replace.
  bool is_damaged = false;

  [[nodiscard]] bool empty() const { return version.empty(); }
  // Whether the record's locations can be trusted in a file that now has this version.
  [[nodiscard]] bool vouches_for(std::string_view current) const {
    return !is_damaged && version == current;
  }
  [[nodiscard]] std::string encode() const;
  static Fingerprint decode(std::string_view stored);
  bool operator==(const Fingerprint&) const = default;
};

// A file that holds blocks: one of our packs, a user's CAR or a user's plain file.
//
// Unless `fingerprint` vouches for the file, each block is hashed when it is used. So only a writer
// that knows all of the record's locations to be right may set it.
struct FileRecord {
  FileId id = 0;
  // Absolute or an s3:// URL, but relative to the repo for a pack that lies there.
  std::string path;
  // The file's temporary path until it is whole, or empty.
  std::string staging;
  bool is_pack = false;
  Fingerprint fingerprint;
  // The end of its last block.
  std::uint64_t extent = 0;
  // Equal for two imports that make the same blocks of a file. Empty for a file that we wrote.
  std::string import_method;
  // The root of the file's UnixFS DAG, if known.
  Cid content;
  std::uint64_t content_total_size = 0;
  // If not zero, the file is a CAR, and each of its blocks belongs to this share.
  ShareId whole_share = 0;

  [[nodiscard]] bool was_imported() const { return !import_method.empty(); }
};

struct Location {
  FileId file = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

// Maps multihashes to locations and to shares. All of it can be rebuilt from the files and the
// Catalog. Safe to use from several threads. Calls may block, and changes are durable on return.
class BlockIndex {
 public:
  // A multihash and its location.
  using Placed = std::pair<std::string, Location>;

  struct Changes {
    // Added, or replacing the record with the same ID.
    std::vector<FileRecord> files;
    // The same, for files that are now whole under their path. The records that these make out of
    // date are dropped: those of the same path, but not those of an import by another method.
    std::vector<FileRecord> settled_files;
    // Only a CID's multihash counts.
    std::vector<std::pair<Cid, Location>> locations;
    std::vector<std::pair<Cid, ShareId>> members;
    // Files whose blocks the writer has counted as held. An index that several nodes share keeps
    // these from a collection that is under way, or fails if one is gone.
    std::set<FileId> relied_on;
  };

  struct Places {
    // The block belongs to one of the shares that were asked about.
    bool is_shared = false;
    // One for each file, from the highest ID down.
    std::vector<Location> locations;
    // If not zero, the `before` for the next call.
    FileId more_before = 0;
  };
  static constexpr FileId any_file = INT64_MAX;

  virtual ~BlockIndex() = default;

  // The ID of a recorded file is never reused, so a location that outlives its file leads nowhere.
  virtual FileId new_file_id() = 0;
  // New files get higher IDs than this.
  virtual void skip_file_ids(FileId up_to) = 0;
  [[nodiscard]] virtual FileId last_file_id() const = 0;
  // Applies all of the changes or none.
  virtual Result<void> apply(const Changes& changes) = 0;

  // A block can be in any number of files, so this gives a few locations at a time, in files with
  // IDs below `before`.
  virtual Result<Places> find(ByteView multihash, FileId before, const Shares& shares) = 0;
  // A location that is known without a query, if the block is known to belong to one of the shares
  // or these are null. It may be out of date, so find() has the last word.
  virtual std::optional<Location> find_nearby(ByteView /*multihash*/, const Shares* /*shares*/) {
    return std::nullopt;
  }
  virtual Result<bool> is_shared(ByteView multihash, const Shares& shares);
  // `visit` gets a page at a time, and may use the index.
  virtual Result<void> for_each_location(
      const std::function<Result<void>(std::vector<Placed>)>& visit) = 0;
  virtual Result<void> remove_location(ByteView multihash, FileId file) = 0;
  // Drops the locations whose file has no record, and those past the new `ends` of packs.
  virtual Result<void> drop_dangling_locations(const std::map<FileId, std::uint64_t>& ends,
                                               const std::stop_token& stop) = 0;

  virtual Result<Shares> shares_with_members() = 0;
  // `visit` gets each multihash, and may use the index.
  virtual Result<void> for_each_member(ShareId share,
                                       const std::function<Result<void>(ByteView)>& visit) = 0;
  // Takes the members out of `share` that `other` lacks.
  virtual Result<void> restrict_share(ShareId share, ShareId other) = 0;
  // Even if it fails, the shares have no members for as long as the index is open.
  virtual Result<void> remove_shares(const Shares& shares) = 0;

  // Up to `count` records in the order of their IDs, from `first` on.
  virtual Result<std::vector<FileRecord>> files_from(FileId first, std::size_t count) = 0;
  Result<std::optional<FileRecord>> file(FileId id);
  // `visit` may use the index.
  Result<void> for_each_file(const std::function<Result<void>(const FileRecord&)>& visit);
  // Newest first.
  virtual Result<std::vector<FileRecord>> files_at(std::string_view path) = 0;
  // Up to `count` records of files directly in a folder, by path and then oldest first.
  virtual Result<std::vector<FileRecord>> files_in(const std::string& folder,
                                                   std::size_t count) = 0;
  virtual Result<std::vector<FileRecord>> packs_smaller_than(std::uint64_t bytes) = 0;
  virtual Result<void> set_fingerprint(FileId file, const Fingerprint& fingerprint) = 0;
  virtual Result<void> remove_files(const std::vector<FileId>& files) = 0;
  virtual Result<void> begin_collecting() { return {}; }
  // Spares the files that a commit has relied on since begin_collecting(). False if it spared any.
  virtual Result<bool> remove_unused_files(const std::vector<FileId>& files);
  // A hint that the file is gone. Its record may be dropped with the next apply().
  virtual void forget(FileId file) = 0;

  // These apply to a path and to all under it.
  virtual Result<std::vector<FileRecord>> files_under(const std::string& path) = 0;
  virtual Result<bool> has_files_under(const std::string& path) = 0;
  virtual Result<void> remove_files_under(const std::vector<std::string>& paths) = 0;
  // Follows a rename. The records of files that are still staged stay as they are.
  virtual Result<void> move_files_under(const std::string& from, const std::string& to) = 0;
};

}  // namespace dagferry::storage
