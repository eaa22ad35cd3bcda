#pragma once

#include "repo/db/database.hpp"
#include "repo/index/records.hpp"

namespace dagferry::repo {

// Records under random hashes, in a database, at a cost that hardly grows with their number. A
// plain table would rewrite a page for nearly every record once it outgrew its cache.
//
// Each batch is written once, in order, as a run. Runs lie in the nodes of a tree whose branches
// are three bits of the hash. A node that has too many merges them, and if the result is large,
// deals it out to its children. So no merge is large, and a look-up asks only the filters of the
// runs on one path. The idea is Wu, Xu, Shao and Jiang's LSM-trie (USENIX ATC 2015).
//
// For one thread at a time.
class RunTable {
 public:
  static constexpr const char* schema = R"(
    CREATE TABLE runs (
      id INTEGER PRIMARY KEY, node INTEGER NOT NULL, records INTEGER NOT NULL,
      filter BLOB NOT NULL);
    CREATE TABLE pages (id INTEGER PRIMARY KEY, records BLOB NOT NULL);
  )";
  static constexpr std::size_t run_records_default = 1 << 15;

  // Hashes, both ends included.
  struct Range {
    std::uint64_t first = 0;
    std::uint64_t last = 0;
  };
  // Returns false to pass over the rest of that run.
  using Visit = std::function<bool(const Record&)>;

  // `database` must outlive the table.
  explicit RunTable(Database& database, std::size_t run_records = run_records_default)
      : database_(&database), run_records_(run_records) {}

  // Both changes must be made within this, which may change other tables too.
  Result<void> transaction(const std::function<Result<void>()>& work);
  Result<void> add(Records records);
  Result<void> erase_if(Range range, const std::function<bool(const Record&)>& is_unwanted);
  // Makes the merges that are due, as many as the additions have paid for.
  Result<void> tidy();

  // For a table that another connection has changed. What is known of unchanged runs stays.
  Result<void> reload();
  // Newer runs come first, and may outdate a record of an older one.
  Result<void> find(std::uint64_t hash, const Visit& visit);
  // In order, and with none that is outdated.
  Result<Records> read(Range range);
  // Has about half a run's worth of records.
  Result<Range> range_from(std::uint64_t first);

 private:
  // The root is 1, and the children of n are 8n to 8n + 7.
  using NodeId = std::uint64_t;

  struct Run {
    std::uint64_t id = 0;
    NodeId node = 0;
    std::uint64_t records = 0;
    // Read at the first look-up.
    HashFilter filter;
    bool has_filter = false;
    // Look-ups that have passed the filter. After enough of them, `copy` has all the records.
    std::uint64_t searches = 0;
    Records copy;
  };
  // The newest is last.
  using Runs = std::vector<Run>;
  using VisitPage = std::function<Result<bool>(std::uint64_t id, ByteView page)>;

  Result<void> load();
  Result<void> read_filter(Run& run);
  Result<void> search(Run& run, std::uint64_t hash, const Visit& visit);
  [[nodiscard]] std::vector<Run*> runs_in(Range range);
  Result<void> for_each_page(const Run& run, Range range, const VisitPage& visit);
  Result<void> for_each_record(const Run& run, Range range, const Visit& visit);
  Result<void> append_records(const Run& run, Range range, Records& records);
  Result<void> erase_from(Run& run, Range range,
                          const std::function<bool(const Record&)>& is_unwanted);

  Result<void> write_run(NodeId node, const Records& records, std::size_t begin, std::size_t end);
  Result<void> drop_run(const Run& run);
  [[nodiscard]] bool is_crowded(NodeId node, const Runs& runs) const;
  Result<void> merge(NodeId node);

  Database* database_;
  std::size_t run_records_;
  // Empty until it is loaded, after which it has the root at least.
  std::map<NodeId, Runs> nodes_;
  std::uint64_t last_run_ = 0;
  std::uint64_t records_ = 0;
  std::size_t filter_bytes_ = 0;
  std::size_t copied_records_ = 0;
  std::size_t merges_paid_ = 0;
  // Kept only for its memory.
  std::vector<Run*> on_path_;
};

}  // namespace dagferry::repo
