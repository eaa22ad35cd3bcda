#pragma once

#include <mutex>

#include "store/sqlite.hpp"

namespace dagferry::store {

// A transfer's record, and what it is looked up by.
struct JournalRow {
  std::string id;
  // Of a channel that a peer opened. Several rows can share one.
  std::string channel;
  // In milliseconds since 1970.
  std::optional<std::int64_t> finished;
  Bytes body;
};

// The transfers of a repo. Safe to use from several threads.
class Journal {
 public:
  using OnRow = std::function<void(JournalRow)>;

  static Result<std::unique_ptr<Journal>> open(const std::string& path);
  explicit Journal(Database database) : database_(std::move(database)) {}

  // All or none, and durable on return.
  Result<void> write(const std::vector<JournalRow>& rows);
  // Drops the rows that finished before this time, and all finished ones but the latest `keep`.
  Result<void> trim(std::int64_t finished_before, std::size_t keep);
  // Also gives their space back.
  Result<void> remove(const std::vector<std::string>& ids);

  // `on_row` must not use the journal.
  Result<void> for_each_unfinished(const OnRow& on_row);
  // The next rows whose IDs start like this, oldest first. Begin with a `position` of 0.
  Result<std::vector<JournalRow>> next_page(std::string_view id_prefix, std::int64_t& position);
  Result<std::optional<JournalRow>> latest_of(std::string_view channel);

 private:
  std::mutex mutex_;
  Database database_;
};

}  // namespace dagferry::store
