#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "repo/reader.hpp"
#include "repo/space_guard.hpp"
#include "repo/sync_set.hpp"
#include "repo/tracked_file.hpp"

namespace dagferry::repo {

// One transfer's or import's writes to a repo. It sees its own blocks at once; others see them
// after commit(), which syncs the data in one batch and only then records it.
class WriteBatch final : public storage::BlockKeeper {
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

  // For a push that we receive. A block that is not shared must not count as held, or the peer
  // could have us serve it without having it.
  struct Sharing {
    // Each block that is found or written joins it.
    ShareId share = 0;
    // Includes `share`.
    std::shared_ptr<const Shares> visible;
  };

  // The collector needs a little space in order to give more back.
  enum class Floor : std::uint8_t { kept, ignored };

  explicit WriteBatch(Repo& repo, std::optional<Sharing> sharing = std::nullopt,
                      Floor floor = Floor::kept)
      : repo_(&repo),
        share_(sharing ? sharing->share : 0),
        reader_(repo, {.only = sharing ? sharing->visible : nullptr}),
        pack_space_(repo.file_system(), repo.free_space_floor()),
        output_space_(repo.file_system(), repo.free_space_floor()),
        unsynced_(repo.file_system()) {
    if (floor == Floor::ignored) set_floor(0);
  }

  // In place of the repo's floor of free space, if it has a value.
  void set_floor(std::optional<std::uint64_t> bytes) {
    pack_space_.override_floor(bytes);
    output_space_.override_floor(bytes);
  }
  SpaceGuard& output_space() { return output_space_; }

  // In between, the collector leaves alone what a download of this root relies on.
  void take_lease(const Cid& root) {
    lease_ = std::make_unique<Leases::Lease>(repo_->leases(), root);
  }
  void end_lease() { lease_ = nullptr; }

  // Into a pack.
  Result<bool> keep(const ipld::Block& block) override;
  // The same, even if a user's file has the block.
  Result<void> pack(const ipld::Block& block);
  // The same, even if another pack has it.
  Result<void> append_to_pack(const ipld::Block& block);
  void close_files() override { reader_.close_files(); }

  // The file stays valid until it is ended. A record without an ID gets a new one.
  TrackedFile& track(FileRecord record, File file);
  Result<void> write(TrackedFile& file, std::uint64_t offset, ByteView bytes);
  void record(TrackedFile& file, const Cid& cid, std::uint64_t offset, std::size_t size);
  // A fingerprint that the record already has is kept.
  Result<void> end(TrackedFile& file, Ending ending);
  // The next commit also makes this folder's names durable, or this entry's attributes.
  void note_changed(const std::string& path) { unsynced_.add(path); }
  void add_member(const Cid& cid, ShareId share);

  [[nodiscard]] bool commit_is_due() const;
  // Records as much as it can, also when it fails. Once a sync has failed, nothing more is
  // recorded.
  Result<void> commit();
  // Makes all that was written durable, and records nothing.
  Result<void> sync();
  // Some block that was taken could not be written, so no checkpoint may pass it.
  [[nodiscard]] bool has_dropped_blocks() const { return has_dropped_blocks_; }

  [[nodiscard]] const Reader& reader() const { return reader_; }
  Repo& repo() { return *repo_; }

 private:
  struct KeyHash {
    std::size_t operator()(const ipld::SeenKey& key) const { return key.low; }
  };

  struct Ended {
    FileRecord record;
    Ending ending;
  };

  Result<std::optional<storage::Found>> find_stored(const Cid& cid,
                                                    std::size_t read_up_to) override;
  Result<bool> is_packed(const Cid& cid);
  Result<void> open_pack();
  Result<void> flush_all();
  Result<void> remember_failure(Result<void> synced);
  Result<void> record_all();
  Result<void> record_fingerprints();

  Repo* repo_;
  ShareId share_;
  Reader reader_;
  std::unique_ptr<Leases::Lease> lease_;
  // The two may be on different disks.
  SpaceGuard pack_space_;
  SpaceGuard output_space_;
  std::map<FileId, TrackedFile> files_;
  TrackedFile* pack_ = nullptr;
  std::unique_ptr<Repo::Claim> pack_claim_;
  std::uint64_t pack_end_ = 0;

  // Since the last commit. A multihash's last location is the one that we read.
  Index::Changes changes_;
  boost::unordered_flat_map<ipld::SeenKey, Location, KeyHash> pending_;
  std::uint64_t written_bytes_ = 0;
  std::size_t ended_files_ = 0;
  std::vector<Ended> ended_;
  SyncSet unsynced_;
  // Linux reports a failed write-back once, and a later sync succeeds although pages are lost.
  std::optional<Error> sync_failure_;
  bool has_dropped_blocks_ = false;
};

}  // namespace dagferry::repo
