#include "repo/index/run_table.hpp"

#include <random>

#include "support/check.hpp"

namespace dagferry::test {
namespace {

using repo::Database;
using repo::Record;
using repo::Records;
using repo::RunTable;

// Runs of 16 records make the tree deep after a few thousand.
class RunTables : public testing::Test {
 protected:
  using Model = std::map<std::pair<std::uint64_t, std::string>, std::string>;

  // One in ten shares its hash, like the locations of a block that is in many files.
  Records make_batch(Model& into) {
    Records records;
    for (std::size_t count = random() % 40; count > 0; --count) {
      const std::uint64_t hash = hashes[random() % 10 == 0 ? 0 : random() % hashes.size()];
      const std::string key = std::to_string(random() % (hash == hashes[0] ? 500 : 2));
      const std::string value(random() % 200, static_cast<char>(random()));
      records.add({hash, as_bytes(key), as_bytes(value)});
      into[{hash, key}] = value;
    }
    return records;
  }

  Model read_all() {
    Model all;
    for (RunTable::Range range = must(table.range_from(0));;
         range = must(table.range_from(range.last + 1))) {
      const Records records = must(table.read(range));
      for (std::size_t at = 0; at < records.size(); ++at) {
        const Record one = records[at];
        EXPECT_TRUE(all.emplace(std::pair(one.hash, as_text(one.key)), as_text(one.value)).second);
      }
      if (range.last == UINT64_MAX) return all;
    }
  }

  Model find_all() {
    Model all;
    for (const std::uint64_t hash : hashes) {
      must(table.find(hash, [&all](const Record& one) {
        all.emplace(std::pair(one.hash, as_text(one.key)), as_text(one.value));
        return true;
      }));
    }
    return all;
  }

  std::int64_t select(const char* sql) {
    std::int64_t value = 0;
    must(database.query(sql, {}, [&value](const repo::Row& row) { value = row.integer(0); }));
    return value;
  }

  std::mt19937_64 random{1};
  std::vector<std::uint64_t> hashes = [this] {
    std::vector<std::uint64_t> made{random(), 0, UINT64_MAX};
    while (made.size() < 5000) made.push_back(random());
    return made;
  }();
  TempFolder folder;
  Database database =
      must(Database::open(posix_file_system(), folder / "table.db", {RunTable::schema}));
  RunTable table{database, 16};
  Model model;
};

TEST_F(RunTables, AnExceptionUndoesATransactionAndLeavesTheTableUsable) {
  const auto add = [this](Model& into) -> Result<void> {
    for (int batch = 0; batch < 5; ++batch) TRY(table.add(make_batch(into)));
    return {};
  };
  must(table.transaction([&] { return add(model); }));
  const auto run_out_of_memory = [&]() -> Result<void> {
    Model undone;
    TRY(add(undone));
    TRY(table.erase_if({0, UINT64_MAX / 2}, [](const Record&) { return true; }));
    return table.erase_if({0, UINT64_MAX}, [](const Record&) -> bool { throw std::bad_alloc(); });
  };
  EXPECT_THROW(std::ignore = table.transaction(run_out_of_memory), std::bad_alloc);
  must(table.transaction([&] { return add(model); }));
  EXPECT_TRUE(read_all() == model);
}

TEST_F(RunTables, AgreeWithAMapThroughMergesErasuresAndRollbacks) {
  for (int step = 1; step <= 800; ++step) {
    const bool fails = random() % 10 == 0;
    Model changed = model;
    const Result<void> result = table.transaction([&]() -> Result<void> {
      TRY(table.add(make_batch(changed)));
      if (step % 7 == 0) {
        const std::uint64_t first = random() / 2;
        const RunTable::Range range{first, first + random() / 8};
        TRY(table.erase_if(range, [](const Record& one) { return one.key.back() == '1'; }));
        std::erase_if(changed, [range](const auto& one) {
          const auto& [hash, key] = one.first;
          return hash >= range.first && hash <= range.last && key.ends_with('1');
        });
      }
      return fails ? fail(ErrorCode::disk_full, "full") : Result<void>();
    });
    ASSERT_EQ(result.has_value(), !fails);
    if (!fails) model = std::move(changed);
    must(table.tidy());
    if (step % 200 != 0) continue;
    ASSERT_TRUE(find_all() == model) << step;
    table = RunTable(database, 16);
    ASSERT_TRUE(read_all() == model) << step;
  }
  EXPECT_GE(select("SELECT max(node) FROM runs"), 1 << 18) << "the shared hash sank all the way";
  EXPECT_LE(select("SELECT max(n) FROM (SELECT count(*) AS n FROM runs GROUP BY node)"), 10);

  must(table.transaction(
      [&] { return table.erase_if({0, UINT64_MAX}, [](const Record&) { return true; }); }));
  EXPECT_EQ(select("SELECT (SELECT count(*) FROM runs) + (SELECT count(*) FROM pages)"), 0);
}

TEST_F(RunTables, ForgetErasedRecordsOfRunsThatWereCopiedToMemory) {
  for (int batch = 0; batch < 20; ++batch)
    must(table.transaction([&] { return table.add(make_batch(model)); }));
  ASSERT_TRUE(find_all() == model);
  const auto is_odd = [](const Record& one) { return one.hash % 2 == 1; };
  const auto erase = [&] { return table.erase_if({0, UINT64_MAX}, is_odd); };
  ASSERT_FALSE(table.transaction([&]() -> Result<void> {
    TRY(erase());
    return fail(ErrorCode::disk_full, "full");
  }));
  ASSERT_TRUE(find_all() == model);
  must(table.transaction(erase));
  ASSERT_GT(std::erase_if(model, [](const auto& one) { return one.first.first % 2 == 1; }), 0U);
  EXPECT_TRUE(find_all() == model);
}

TEST_F(RunTables, ReportAPageThatIsCutShort) {
  must(table.transaction([&] { return table.add(make_batch(model)); }));
  must(database.execute("UPDATE pages SET records = substr(records, 1, 9)"));
  EXPECT_THAT(error_of(table.read({0, UINT64_MAX})), is_error(ErrorCode::corrupt, "table.db"));
}

TEST_F(RunTables, FiltersPassFewAbsentHashes) {
  repo::HashFilter filter = repo::HashFilter::sized_for(hashes.size());
  for (const std::uint64_t hash : hashes) filter.insert(hash);
  EXPECT_TRUE(std::ranges::all_of(hashes, [&](auto hash) { return filter.may_have(hash); }));
  int passed = 0;
  for (int count = 0; count < 100'000; ++count) passed += filter.may_have(random()) ? 1 : 0;
  EXPECT_LT(passed, 600);
}

}  // namespace
}  // namespace dagferry::test
