#pragma once

#include <atomic>

#include "repo/index/file_table.hpp"
#include "repo/index/run_table.hpp"

namespace dagferry::repo {

// Keeps BlockFacts in a RunTable, beside a FileTable. Look-ups have a connection of their own, and
// never wait for a commit. Work on a whole table takes the writer's lock for one range of hashes at
// a time, so that transfers go on meanwhile.
class SqliteIndex final : public BlockIndex {
 public:
  static Result<std::unique_ptr<SqliteIndex>> open(FileSystem& file_system, const std::string& path,
                                                   const Notify& notify = {});
  SqliteIndex(Database writer, Database reader)
      : database_(std::move(writer)), reader_(std::move(reader)) {}

  SharedDatabase& database() { return database_; }

  FileId new_file_id() override { return ++last_id_; }
  void skip_file_ids(FileId up_to) override { last_id_ = std::max<FileId>(last_id_, up_to); }
  [[nodiscard]] FileId last_file_id() const override { return last_id_; }
  Result<void> apply(const Changes& changes) override;
  Result<Places> find(ByteView multihash, FileId before, const Shares& shares) override;
  Result<void> for_each_location(
      const std::function<Result<void>(std::vector<Placed>)>& visit) override;
  Result<void> remove_location(ByteView multihash, FileId file) override;
  Result<void> drop_dangling_locations(const std::map<FileId, std::uint64_t>& ends,
                                       const std::stop_token& stop) override;
  // The highest ID of a share that has ever had a member.
  ShareId last_share();
  Result<Shares> shares_with_members() override;
  Result<void> for_each_member(ShareId share,
                               const std::function<Result<void>(ByteView)>& visit) override;
  Result<void> restrict_share(ShareId share, ShareId other) override;
  Result<void> remove_shares(const Shares& shares) override;
  Result<std::vector<FileRecord>> files_from(FileId first, std::size_t count) override;
  Result<std::vector<FileRecord>> files_at(std::string_view path) override;
  Result<std::vector<FileRecord>> files_in(const std::string& folder, std::size_t count) override;
  Result<std::vector<FileRecord>> packs_smaller_than(std::uint64_t bytes) override;
  Result<void> set_fingerprint(FileId file, const Fingerprint& fingerprint) override;
  Result<void> remove_files(const std::vector<FileId>& files) override;
  void forget(FileId file) override;
  Result<std::vector<FileRecord>> files_under(const std::string& path) override;
  Result<bool> has_files_under(const std::string& path) override;
  Result<void> remove_files_under(const std::vector<std::string>& paths) override;
  Result<void> move_files_under(const std::string& from, const std::string& to) override;

 private:
  Result<void> load_last_share();
  [[nodiscard]] std::uint64_t hash_of(ByteView multihash) const;
  // `visit` is called without the lock.
  Result<void> for_each_range(const std::function<Result<void>(RunTable::Range)>& visit);
  // Changes the blocks in a transaction, with the lock held.
  Result<void> change_blocks(const std::function<Result<void>()>& change);
  // With the reader's lock held.
  Result<Places> search(ByteView multihash, FileId before, const Shares& shares);
  Result<Records> read_range(RunTable::Range range);
  // `change` is called with the lock, in a transaction.
  Result<void> change_each_range(const std::function<Result<void>(RunTable::Range)>& change);

  SharedDatabase database_;
  // Its lock is taken after that of `database_`.
  SharedDatabase reader_;
  // Keys the hashes, so that no peer can choose blocks that crowd one part of the table.
  std::array<std::uint8_t, 16> secret_{};
  std::atomic<FileId> last_id_ = 0;

  std::atomic<bool> has_new_runs_ = true;
  // Shares that were removed, and whose members are still recorded. Changed under both locks.
  Shares withdrawn_;

  // The reader's lock guards these.
  FileTable files_to_read_{*reader_.lock(), withdrawn_};
  RunTable blocks_to_read_{*reader_.lock()};
  // The reader's version when it loaded the runs.
  unsigned version_of_runs_ = 0;

  // The lock of `database_` guards these.
  FileTable files_{*database_.lock(), withdrawn_};
  RunTable blocks_{*database_.lock()};
  ShareId last_share_ = 0;
  bool is_last_share_recorded_ = false;
};

}  // namespace dagferry::repo
