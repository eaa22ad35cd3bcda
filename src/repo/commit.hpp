#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <future>

#include "repo/repo.hpp"
#include "repo/small_file_writer.hpp"
#include "repo/sync_set.hpp"
#include "repo/tracked_file.hpp"

namespace dagferry::repo {

// What a WriteBatch has written and not yet recorded. A commit is flush(), sync() and apply(), in
// that order, so that the index never points at data that a crash can take.
class Commit {
 public:
  // What is recorded of a file once its data is durable.
  enum class Ending : std::uint8_t {
    // Its fingerprint. Older records of its path are dropped.
    whole,
    // Its fingerprint, so that a later run can go on with it.
    unfinished,
    // Only its blocks. The caller completes its record, after giving it its name.
    handed_over,
  };

  explicit Commit(Repo& repo)
      : repo_(&repo),
        unsynced_(repo.file_system(), repo.disk_pool()),
        small_files_(repo.file_system(), repo.disk_pool()) {}

  // The file stays valid until it is ended or untracked. A record without an ID gets a new one.
  TrackedFile& track(FileRecord record, File file);
  // Only right after apply().
  void untrack(FileId file) { files_.erase(file); }
  Result<void> write(TrackedFile& file, std::uint64_t offset, ByteView bytes,
                     const Origin& origin = {});
  void add_location(TrackedFile& file, const Cid& cid, std::uint64_t offset, std::size_t size);
  void add_member(const Cid& cid, ShareId share);
  void rely_on(FileId file) { changes_.relied_on.insert(file); }
  // A fingerprint that the record already has is kept.
  Result<void> end(TrackedFile& file, Ending ending);
  // In place of all the above, for a part of one block that is handed over. It is written in the
  // background, which is possible if may_write_later() has just said so.
  bool may_write_later(dev_t device) { return unsynced_.defer_on(device); }
  void write_later(FileRecord record, SmallFileWriter::NewFile file);
  // Waits for those parts. Nothing is recorded of the ones that it gives.
  std::vector<SmallFileWriter::NewFile> take_unwritten();
  void note_dropped_blocks() { has_dropped_blocks_ = true; }
  void note_changed(const std::string& path) { unsynced_.add(path); }

  // The block's latest location since the last commit, or null.
  [[nodiscard]] const Location* find(const Cid& cid) const;
  // Both are for a location that find() has given.
  [[nodiscard]] const FileRecord& record_of(const Location& at) const;
  Result<SharedBytes> read(const Location& at);

  [[nodiscard]] bool is_due() const;
  // If it fails, the locations that it could not write are dropped, and the rest can be committed.
  Result<void> flush();
  // Once it has failed, it always does.
  Result<void> sync();
  void take_over_sync_failure(const Commit& other) {
    if (!sync_failure_) sync_failure_ = other.sync_failure_;
  }
  Result<void> apply();
  // All that is pending lies in one file, and nothing was written.
  [[nodiscard]] bool only_has_locations() const;
  // If only_has_locations(). The index takes them on another thread, so they cannot be found until
  // the next sync(), which waits for it.
  Result<void> apply_in_background();
  [[nodiscard]] bool has_dropped_blocks() const { return has_dropped_blocks_; }

 private:
  struct KeyHash {
    std::size_t operator()(const ipld::SeenKey& key) const { return key.low; }
  };

  struct Ended {
    FileRecord record;
    Ending ending;
  };

  void await_small_files();
  Result<void> remember_failure(Result<void> synced);
  Result<void> await_background(std::size_t may_remain);
  Result<void> record_blocks();
  Result<void> record_fingerprints();

  Repo* repo_;
  // Of a file that has ended, only the record is kept, in `changes_`.
  std::map<FileId, TrackedFile> files_;
  BlockIndex::Changes changes_;
  boost::unordered_flat_map<ipld::SeenKey, Location, KeyHash> pending_;
  std::uint64_t written_bytes_ = 0;
  // Those whose fingerprints are taken once their data is durable.
  std::vector<Ended> ended_;
  std::deque<std::future<Result<void>>> background_;
  SyncSet unsynced_;
  SmallFileWriter small_files_;
  std::vector<SmallFileWriter::NewFile> unwritten_;
  // Linux reports a failed write-back once, and a later sync succeeds although pages are lost.
  std::optional<Error> sync_failure_;
  bool has_dropped_blocks_ = false;
};

}  // namespace dagferry::repo
