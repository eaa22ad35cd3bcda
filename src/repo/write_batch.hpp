#pragma once

#include "repo/commit.hpp"
#include "repo/pack_writer.hpp"
#include "repo/reader.hpp"

namespace dagferry::repo {

// One transfer's or import's writes to a repo. It sees its own blocks at once; others see them
// after commit(), which syncs the data all at once and only then records it.
class WriteBatch final : public storage::BlockKeeper {
 public:
  using Ending = Commit::Ending;

  // For a push that we receive, and a fetch that we share. A block that is not shared must not
  // count as held, or the peer could have us serve it without having it.
  struct Sharing {
    // Each block that is found or written joins it.
    ShareId share = 0;
    // Includes `share`.
    std::shared_ptr<const Shares> visible;
    // Only for a fetch. The files at its destination, if it has one, are visible too.
    std::optional<std::string> destination;
  };

  // The collector needs a little space in order to give more back.
  enum class Floor : std::uint8_t { kept, ignored };

  explicit WriteBatch(Repo& repo, std::optional<Sharing> sharing = std::nullopt,
                      Floor floor = Floor::kept)
      : repo_(&repo),
        share_(sharing ? sharing->share : 0),
        has_many_members_(sharing && sharing->destination),
        reader_(repo, {.only = sharing ? sharing->visible : nullptr,
                       .also_under = sharing ? sharing->destination.value_or("") : ""}),

        output_space_(repo.file_system(), repo.free_space_floor()),
        commit_(repo),
        packs_(repo, commit_) {
    if (floor == Floor::ignored) set_floor(0);
  }

  // A value overrides the repo's floor of free space.
  void set_floor(std::optional<std::uint64_t> bytes) {
    packs_.space().override_floor(bytes);
    output_space_.override_floor(bytes);
  }
  SpaceGuard& output_space() { return output_space_; }

  // While the batch has a lease, the collector leaves alone what a download of this root relies on.
  void take_lease(const Cid& root) {
    lease_ = std::make_unique<Leases::Lease>(repo_->leases(), root);
  }
  // Leases do not reach other nodes. So in a fleet, each commit names the files in which blocks
  // were found, and fails if a collector has been quicker.
  void rely_on_found_blocks() { relies_on_found_ = repo_->fleet() != nullptr; }
  void end_lease() { lease_ = nullptr; }

  // Puts the block into a pack, unless it is held.
  Result<bool> keep(const ipld::Block& block) override;
  // The same, even if a user's file has the block.
  Result<void> pack(const ipld::Block& block);
  // The same, even if another pack has it.
  Result<void> append_to_pack(const ipld::Block& block);
  void close_files() override { reader_.close_files(); }

  // The file stays valid until it is ended. A record without an ID gets a new one.
  TrackedFile& track(FileRecord record, File file) {
    return commit_.track(std::move(record), std::move(file));
  }
  Result<void> write(TrackedFile& file, std::uint64_t offset, ByteView bytes,
                     const Origin& origin = {});
  void record(TrackedFile& file, const Cid& cid, std::uint64_t offset, std::size_t size);
  // A fingerprint that the record already has is kept.
  Result<void> end(TrackedFile& file, Ending ending) { return commit_.end(file, ending); }
  // These are as in Commit. The caller must take the unwritten parts before each commit().
  bool may_write_later(dev_t device) { return commit_.may_write_later(device); }
  Result<void> write_later(FileRecord record, SmallFileWriter::NewFile file);
  std::vector<SmallFileWriter::NewFile> take_unwritten() { return commit_.take_unwritten(); }
  void note_dropped_blocks() { commit_.note_dropped_blocks(); }
  // The next commit also makes this folder's names durable, or this entry's attributes.
  void note_changed(const std::string& path) { commit_.note_changed(path); }
  void add_member(const Cid& cid, ShareId share) { commit_.add_member(cid, share); }

  [[nodiscard]] bool commit_is_due() const { return commit_.is_due(); }
  // Records as much as it can, also when it fails. Once a sync has failed, nothing more is
  // recorded.
  Result<void> commit();
  // For a caller who looks up no block before its next commit(). In a fleet, it may return before
  // the index has the blocks.
  Result<void> begin_commit() {
    return repo_->fleet() != nullptr && commit_.only_has_locations() ? commit_.apply_in_background()
                                                                     : commit();
  }
  // Makes all that was written durable, and records nothing.
  Result<void> sync() { return commit_.sync(); }
  // For a batch that has synced the same disk meanwhile, and so may have taken our error.
  void take_over_sync_failure(const WriteBatch& other) {
    commit_.take_over_sync_failure(other.commit_);
  }
  // Some block that was taken could not be written, so no checkpoint may pass it.
  [[nodiscard]] bool has_dropped_blocks() const { return commit_.has_dropped_blocks(); }

  [[nodiscard]] const Reader& reader() const { return reader_; }
  Repo& repo() { return *repo_; }

 private:
  Result<std::optional<storage::Found>> find_stored(const Cid& cid,
                                                    std::size_t read_up_to) override;
  Result<bool> is_packed(const Cid& cid);

  Repo* repo_;
  ShareId share_;
  // Most blocks that are found have joined the share with an earlier version.
  bool has_many_members_;
  bool relies_on_found_ = false;
  Reader reader_;
  std::unique_ptr<Leases::Lease> lease_;
  // The output may be on another disk than the packs.
  SpaceGuard output_space_;
  Commit commit_;
  PackWriter packs_;
};

}  // namespace dagferry::repo
