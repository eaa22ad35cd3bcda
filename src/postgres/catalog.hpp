#pragma once

#include "postgres/fleet.hpp"
#include "storage/catalog.hpp"

namespace dagferry::postgres {

// A fleet's catalog. What concerns one machine alone, which is its settings and the outputs and
// copies at its paths, stays in `local`. The references must outlive it.
class Catalog final : public storage::Catalog {
 public:
  using ShareId = storage::ShareId;
  using ShareRecord = storage::ShareRecord;
  using Shares = storage::Shares;
  using OutputRecord = storage::OutputRecord;

  Catalog(Fleet& fleet, storage::Catalog& local) : fleet_(&fleet), local_(&local) {}

  Result<std::optional<std::int64_t>> setting(std::string_view name) override {
    return local_->setting(name);
  }
  Result<void> set_setting(std::string_view name, std::int64_t value) override {
    return local_->set_setting(name, value);
  }
  Result<ShareId> begin_share() override;
  Result<void> skip_share_ids(ShareId up_to) override;
  Result<void> save_share(ShareRecord& share) override;
  Result<void> make_private(ShareId id) override;
  Result<void> remove_share(ShareId id) override;
  Result<bool> remove_unless_added(ShareId id) override;
  Result<std::optional<ShareRecord>> find_share(const storage::ShareKey& key) override;
  Result<std::vector<ShareRecord>> shares() override;
  Result<std::vector<ShareRecord>> named_shares() override;
  Result<Shares> published_shares() override;
  Result<Shares> private_shares() override;
  Result<Shares> shares_pushed_by(std::string_view peer) override;
  Result<std::vector<storage::AttributedTree>> attributed_shares() override;
  Result<std::vector<storage::AttributedTree>> former_versions(const Cid& root) override;
  Result<void> set_members(ShareId id, storage::Members members) override;
  Result<Shares> abandoned_shares() override;
  Result<Shares> outdated_shares(std::string_view path,
                                 const std::multiset<storage::ShareKey>& in_use) override;
  Result<std::uint64_t> sequence(std::string_view name, std::string_view path) override;
  Result<void> set_sequence(std::string_view name, std::string_view path,
                            std::uint64_t sequence) override;
  Result<bool> forget_copies(std::string_view name) override { return local_->forget_copies(name); }

  Result<std::vector<storage::GrantRecord>> grants() override;
  Result<void> add_grant(const storage::GrantRecord& grant) override;
  Result<void> remove_grant(std::string_view label) override;

  Result<void> save_output(const OutputRecord& output) override;
  Result<void> remove_output(const OutputRecord& output) override;
  Result<std::optional<OutputRecord>> output(std::string_view path,
                                             std::string_view request) override;
  Result<std::vector<OutputRecord>> outputs() override;
  Result<std::vector<OutputRecord>> outputs_at(std::string_view path) override;

 private:
  Result<Shares> select_ids(const char* sql, Parameters parameters = {});
  Result<std::vector<ShareRecord>> select_shares(std::string_view condition, Parameters parameters);

  Fleet* fleet_;
  storage::Catalog* local_;
};

}  // namespace dagferry::postgres
