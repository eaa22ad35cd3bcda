// The durable record of a node's transfers.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "base/result.hpp"

namespace dagferry::storage {

// A transfer's record, and the keys that it is looked up by. Times are in milliseconds since 1970.
struct JournalRow {
  std::string id;
  // The key of a channel that a peer opened. Several rows can share one.
  std::string channel;
  std::optional<std::int64_t> finished;
  Bytes body;

  // Copies of fields in the body, to choose rows by. They are not read back.
  std::string peer;
  std::int64_t status = 0;
  std::int64_t created = 0;
  std::optional<std::int64_t> deadline;

  // An earlier body held a secret, of which the journal's files must keep no copy. Not stored.
  bool drops_secret = false;
};

// A field that is left empty matches every row.
struct JournalFilter {
  std::string id_prefix;
  std::string peer;
  // A bit for each status.
  std::uint64_t statuses = 0;
  // The latest time at which the transfer finished or, if it has not, was created.
  std::optional<std::int64_t> until;
};

// Safe to use from several threads. Every call may block.
class Journal {
 public:
  using OnRow = std::function<void(JournalRow)>;

  virtual ~Journal() = default;

  // Adds or replaces rows, durably. A call that fails has written at most the rows that finish
  // transfers which the journal already had.
  virtual Result<void> write(const std::vector<JournalRow>& rows) = 0;
  // Drops the rows that finished before this time, and all finished ones but the latest `keep`.
  virtual Result<void> trim(std::int64_t finished_before, std::size_t keep) = 0;
  // Drops these rows, and frees their space.
  virtual Result<void> remove(const std::vector<std::string>& ids) = 0;

  // `on_row` must not use the journal.
  virtual Result<void> for_each_unfinished(const OnRow& on_row) = 0;
  // The IDs of the matching rows, oldest first.
  virtual Result<std::vector<std::string>> select(const JournalFilter& filter) = 0;
  virtual Result<std::set<std::string>> peers() = 0;
  virtual Result<std::optional<JournalRow>> find(std::string_view id) = 0;
  virtual Result<std::optional<JournalRow>> latest_of(std::string_view channel) = 0;
};

}  // namespace dagferry::storage
