#pragma once

#include "postgres/segment_table.hpp"

namespace dagferry::postgres {

// A fleet's index. Objects are there for every node, and a file on a disk only for its own.
class Index final : public storage::BlockIndex {
 public:
  using FileId = storage::FileId;
  using FileRecord = storage::FileRecord;
  using ShareId = storage::ShareId;
  using Shares = storage::Shares;
  using Files = Result<std::vector<FileRecord>>;

  // `fleet` must outlive it.
  static Result<std::unique_ptr<Index>> open(Fleet& fleet);
  explicit Index(Fleet& fleet) : fleet_(&fleet), segments_(fleet) {}

  FileId new_file_id() override { return ++last_id_; }
  void skip_file_ids(FileId up_to) override { last_id_ = std::max(last_id_.load(), up_to); }
  [[nodiscard]] FileId last_file_id() const override { return last_id_; }
  Result<void> apply(const Changes& changes) override;

  Result<Places> find(ByteView multihash, FileId before, const Shares& shares) override;
  std::optional<storage::Location> find_nearby(ByteView multihash, const Shares* shares) override;
  Result<bool> is_shared(ByteView multihash, const Shares& shares) override;
  Result<void> for_each_location(
      const std::function<Result<void>(std::vector<Placed>)>& visit) override;
  Result<void> remove_location(ByteView multihash, FileId file) override;
  Result<void> drop_dangling_locations(const std::map<FileId, std::uint64_t>& ends,
                                       const std::stop_token& stop) override;

  Result<Shares> shares_with_members() override;
  Result<void> for_each_member(ShareId share,
                               const std::function<Result<void>(ByteView)>& visit) override;
  Result<void> restrict_share(ShareId share, ShareId other) override;
  Result<void> remove_shares(const Shares& shares) override;

  Files files_from(FileId first, std::size_t count) override;
  Files files_at(std::string_view path) override;
  Files files_in(const std::string& folder, std::size_t count) override;
  Files packs_smaller_than(std::uint64_t bytes) override;
  Result<void> set_fingerprint(FileId file, const storage::Fingerprint& fingerprint) override;
  Result<void> remove_files(const std::vector<FileId>& files) override;
  void forget(FileId /*file*/) override {}
  Result<void> begin_collecting() override;
  Result<bool> remove_unused_files(const std::vector<FileId>& files) override;

  Files files_under(const std::string& path) override;
  Result<bool> has_files_under(const std::string& path) override;
  Result<void> remove_files_under(const std::vector<std::string>& paths) override;
  Result<void> move_files_under(const std::string& from, const std::string& to) override;

 private:
  Result<void> reserve_file_ids();
  Result<void> write_files(Connection& connection, const std::vector<FileRecord>& files,
                           std::int64_t collection, bool are_settled);
  Files select_files(std::string_view rest, Parameters parameters);

  Fleet* fleet_;
  SegmentTable segments_;
  std::atomic<FileId> last_id_ = 0;
  // The number of the collection that this node began last.
  std::atomic<std::int64_t> collection_ = 0;
  std::mutex mutex_;
  // Objects whose records are final, as of `cached_revision_`.
  std::map<FileId, FileRecord> cached_files_;
  std::int64_t cached_revision_ = 0;
};

}  // namespace dagferry::postgres
