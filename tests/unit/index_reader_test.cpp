// Look-ups in the SQLite index, beside its commits.
#include <thread>

#include "ipld/block.hpp"
#include "repo/index/sqlite_index.hpp"
#include "support/check.hpp"
#include "support/memory_file_system.hpp"

namespace dagferry::test {
namespace {

Cid numbered_cid(std::size_t number) {
  return must(ipld::Block::hash({}, Buffer::copy_of(big_endian_word(number)))).cid();
}

// One file, with the blocks from `first` on.
void add_numbered(repo::SqliteIndex& index, std::size_t first, std::size_t count) {
  const storage::FileId id = index.new_file_id();
  storage::BlockIndex::Changes changes{.files = {{.id = id, .path = fmt::format("/{}", first)}}};
  for (std::size_t number = first; number < first + count; ++number)
    changes.locations.emplace_back(numbered_cid(number), storage::Location{id, number, 1});
  must(index.apply(changes));
}

bool has_numbered(repo::SqliteIndex& index, std::size_t number) {
  const auto places = must(index.find(numbered_cid(number).multihash(), INT64_MAX, {}));
  return places.locations.size() == 1 && places.locations.front().offset == number;
}

TEST(IndexReader, AnswersWhileACommitWaitsForTheDiskAndSeesItOnlyOnceItIsDurable) {
  MemoryFileSystem files;
  const auto index = must(repo::SqliteIndex::open(files, "/index.db"));
  add_numbered(*index, 0, 1000);
  int syncs = 0;
  files.observe([&](const MemoryFileSystem::Call& call) {
    if (call.operation != MemoryFileSystem::Operation::sync_file) return;
    ++syncs;
    EXPECT_TRUE(has_numbered(*index, 7));
    EXPECT_EQ(must(index->files_at("/0")).size(), 1U);
    EXPECT_FALSE(has_numbered(*index, 1007));
    EXPECT_THAT(must(index->files_at("/1000")), testing::IsEmpty());
  });
  add_numbered(*index, 1000, 1000);
  files.observe({});
  EXPECT_EQ(syncs, 1);
  EXPECT_TRUE(has_numbered(*index, 1007));
  EXPECT_EQ(must(index->files_at("/1000")).size(), 1U);
}

TEST(IndexReader, MissesNothingWhileRunsAreMergedAndTheLogIsEmptied) {
  constexpr std::size_t per_commit = 500;
  const TempFolder folder;
  const auto index = must(repo::SqliteIndex::open(posix_file_system(), folder / "index.db"));
  add_numbered(*index, 0, per_commit);
  std::atomic<std::size_t> committed = per_commit;
  std::atomic<std::size_t> misses = 0;
  {
    const std::jthread looking([&](const std::stop_token& stop) {
      for (std::size_t turn = 0; !stop.stop_requested(); ++turn)
        misses += has_numbered(*index, turn * 7919 % committed) ? 0 : 1;
    });
    for (int commit = 1; commit < 120; ++commit) {
      add_numbered(*index, committed, per_commit);
      committed += per_commit;
      if (commit % 25 == 0) must(index->database().checkpoint());
    }
  }
  EXPECT_EQ(misses, 0U);
}

TEST(IndexReader, NoticesDamageInTheLog) {
  const TempFolder folder;
  const auto index = must(repo::SqliteIndex::open(posix_file_system(), folder / "index.db"));
  add_numbered(*index, 0, 10);
  std::string log = read_file(folder / "index.db-wal");
  log.replace(log.rfind("/0"), 2, "??");
  write_file(folder / "index.db-wal", log);
  EXPECT_THAT(error_of(index->files_at("/0")), is_error(ErrorCode::corrupt, "damaged"));
}

}  // namespace
}  // namespace dagferry::test
