#pragma once

#include "postgres/fleet.hpp"
#include "storage/journal.hpp"

namespace dagferry::postgres {

// A fleet's journal. Each row is of the node that wrote it first, and only that node runs its
// transfer. So for_each_unfinished() and latest_of() give only this node's rows.
class Journal final : public storage::Journal {
 public:
  using JournalRow = storage::JournalRow;

  // `fleet` must outlive it.
  explicit Journal(Fleet& fleet) : fleet_(&fleet) {}

  Result<void> write(const std::vector<JournalRow>& rows) override;
  Result<void> trim(std::int64_t finished_before, std::size_t keep) override;
  Result<void> remove(const std::vector<std::string>& ids) override;
  Result<void> for_each_unfinished(const OnRow& on_row) override;
  Result<std::vector<std::string>> select(const storage::JournalFilter& filter) override;
  Result<std::set<std::string>> peers() override;
  Result<std::optional<JournalRow>> find(std::string_view id) override;
  Result<std::optional<JournalRow>> latest_of(std::string_view channel) override;

 private:
  Result<std::optional<JournalRow>> select_one(const char* sql, Parameters parameters);

  Fleet* fleet_;
};

// From the columns id, channel, finished and body.
storage::JournalRow journal_row_in(const Row& row);

}  // namespace dagferry::postgres
