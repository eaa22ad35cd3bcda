#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "store/reader.hpp"
#include "store/space_guard.hpp"
#include "store/tracked_file.hpp"
#include "unixfs/node.hpp"

namespace dagferry::store {

// One transfer's or import's writes to a repo. It sees its own blocks at once; others see them
// after commit(), which syncs the data in one batch and only then records it.
class Session final : public ipld::BlockKeeper {
 public:
  // What happens to a file once its data is durable.
  struct Ending {
    // It takes its final name, and older records of that name are dropped. If not, it is only
    // sealed as it stands.
    bool whole = true;
    bool replace = false;
    unixfs::Attributes attributes;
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

  explicit Session(Repo& repo, std::optional<Sharing> sharing = std::nullopt,
                   Floor floor = Floor::kept)
      : repo_(&repo),
        share_(sharing ? sharing->share : 0),
        reader_(repo, {.only = sharing ? sharing->visible : nullptr}),
        floor_(floor),
        pack_space_(repo.file_system(), repo.free_space_floor()),
        output_space_(repo.file_system(), repo.free_space_floor()) {}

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
  void rest() override { reader_.rest(); }

  // The file stays valid until it is ended. A record without an ID gets a new one.
  TrackedFile& track(FileRecord record, File file);
  Result<void> write(TrackedFile& file, std::uint64_t offset, ByteView bytes);
  void record(TrackedFile& file, const Cid& cid, std::uint64_t offset, std::size_t size);
  // A fingerprint that the record already has is kept.
  Result<void> end(TrackedFile& file, const Ending& ending);
  // Comes before a file, a folder or a symlink is made, for the floor of free space.
  Result<void> make_room_for(const std::string& path) {
    return output_space_.spend(path, SpaceGuard::entry_bytes);
  }
  // Gives a symlink a record, by which it is known for ours later.
  void record_symlink(std::string path);
  // Applied after the files that were ended before.
  void set_attributes_later(std::string path, const unixfs::Attributes& attributes);
  void add_member(const Cid& cid, ShareId share);

  [[nodiscard]] bool commit_is_due() const;
  // Records as much as it can, also when it fails.
  Result<void> commit();

  [[nodiscard]] const Reader& reader() const { return reader_; }
  Repo& repo() { return *repo_; }

 private:
  struct KeyHash {
    std::size_t operator()(const ipld::SeenKey& key) const { return key.low; }
  };

  struct Ended {
    FileRecord record;
    Ending ending;
    bool is_settled = false;
  };

  Result<std::optional<ipld::Found>> find_stored(const Cid& cid, std::size_t read_up_to) override;
  Result<bool> is_packed(const Cid& cid);
  Result<void> open_pack();
  void start_write_back(File on_the_disk);
  Result<void> flush_all();
  Result<void> sync_all();
  Result<void> record_all();
  Result<void> settle(Ended& ended);
  void settle_files_side_by_side();
  Result<void> settle_ended();

  Repo* repo_;
  ShareId share_;
  Reader reader_;
  std::unique_ptr<Leases::Lease> lease_;
  Floor floor_;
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
  std::vector<Ended> ended_;
  // Written files that were ended. If there are many, their whole file system is synced instead.
  std::vector<File> closed_unsynced_;
  bool many_unsynced_ = false;
  std::future<void> write_back_;
};

// Sets a mode and an mtime, without following a symlink. Set-ID bits are never applied.
Result<void> apply_attributes(FileSystem& file_system, const std::string& path,
                              const unixfs::Attributes& attributes);

}  // namespace dagferry::store
