#pragma once

#include "repo/db/database.hpp"
#include "repo/storage_types.hpp"

namespace dagferry::repo {

class SqliteCatalog final : public Catalog {
 public:
  static Result<std::unique_ptr<SqliteCatalog>> open(FileSystem& file_system,
                                                     const std::string& path,
                                                     const Notify& notify = {});
  explicit SqliteCatalog(Database database) : database_(std::move(database)) {}

  // It also has the tables of the Manifest and the DeliveryTable.
  SharedDatabase& database() { return database_; }
  // After a salvage: gives the roots whose share was lost a new one, which is not on offer.
  Result<void> adopt_orphaned_roots();

  Result<std::optional<std::int64_t>> setting(std::string_view name) override;
  Result<void> set_setting(std::string_view name, std::int64_t value) override;
  Result<ShareId> begin_share() override;
  Result<void> skip_share_ids(ShareId up_to) override;
  Result<void> save_share(ShareRecord& share) override;
  Result<void> make_private(ShareId id) override;
  Result<void> remove_share(ShareId id) override;
  Result<bool> remove_unless_added(ShareId id) override;
  Result<std::optional<ShareRecord>> find_share(const ShareKey& key) override;
  Result<std::vector<ShareRecord>> shares() override;
  Result<std::vector<ShareRecord>> named_shares() override;
  Result<Shares> published_shares() override;
  Result<Shares> private_shares() override;
  Result<Shares> shares_pushed_by(std::string_view peer) override;
  Result<std::vector<AttributedTree>> attributed_shares() override;
  Result<std::vector<AttributedTree>> former_versions(const Cid& root) override;
  Result<void> set_members(ShareId id, Members members) override;
  Result<Shares> abandoned_shares() override;
  Result<Shares> outdated_shares(std::string_view path,
                                 const std::multiset<ShareKey>& in_use) override;
  Result<std::uint64_t> sequence(std::string_view name, std::string_view path) override;
  Result<void> set_sequence(std::string_view name, std::string_view path,
                            std::uint64_t sequence) override;
  Result<bool> forget_copies(std::string_view name) override;

  Result<std::vector<GrantRecord>> grants() override;
  Result<void> add_grant(const GrantRecord& grant) override;
  Result<void> remove_grant(std::string_view label) override;

  Result<void> save_output(const OutputRecord& output) override;
  Result<void> remove_output(const OutputRecord& output) override;
  Result<std::optional<OutputRecord>> output(std::string_view path,
                                             std::string_view request) override;
  Result<std::vector<OutputRecord>> outputs() override;
  Result<std::vector<OutputRecord>> outputs_at(std::string_view path) override;

 private:
  Result<Shares> select_ids(const char* sql, Database::Parameters parameters);
  Result<std::vector<ShareRecord>> select_shares(const char* sql, Database::Parameters parameters);
  Result<std::vector<OutputRecord>> select_outputs(const char* sql,
                                                   Database::Parameters parameters);

  SharedDatabase database_;
};

}  // namespace dagferry::repo
