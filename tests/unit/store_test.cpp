#include <sys/resource.h>

#include <csignal>
#include <random>

#include "car/writer.hpp"
#include "repo/import/import.hpp"
#include "repo/spilling_set.hpp"
#include "repo/write_batch.hpp"
#include "support/check.hpp"
#include "support/dag.hpp"
#include "support/memory_file_system.hpp"

namespace dagferry::test {
namespace {

using namespace repo;

ipld::Block block_of(std::string_view text) {
  return must(ipld::Block::hash({}, SharedBytes(to_bytes(as_bytes(text)))));
}

class Store : public testing::Test {
 protected:
  // Drops what was not committed, as a crash does.
  void reopen() {
    batch = nullptr;
    repo = nullptr;
    repo = must(Repo::open(folder / "repo"));
    batch = std::make_unique<WriteBatch>(*repo);
  }

  void record_file(const std::string& name, const std::string& content) {
    write_file(folder / name, content);
    TrackedFile& file = batch->track({.path = folder / name},
                                     must(posix_file_system().open(folder / name, O_RDONLY)));
    batch->record(file, block_of(content).cid(), 0, content.size());
    must(batch->end(file, {}));
    must(batch->commit());
  }

  TempFolder folder;
  std::unique_ptr<Repo> repo = must(Repo::open(folder / "repo"));
  std::unique_ptr<WriteBatch> batch = std::make_unique<WriteBatch>(*repo);
};

// In the build folder, because the temporary one may be on a file system without direct writes.
class LongWrite : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path); }

  Result<void> write(std::size_t offset, std::size_t size) {
    const Bytes bytes(size, static_cast<std::uint8_t>(++writes));
    model.resize(std::max(model.size(), offset + size));
    copy_bytes(bytes, MutableBytes(model).subspan(offset));
    return file.write(offset, bytes);
  }
  bool holds(const Location& at) {
    return equal(must(file.file().read_at(at.offset, at.size)).view(),
                 ByteView(model).subspan(at.offset, at.size));
  }

  std::string path = fmt::format("long-write-{}", ::getpid());
  DiskPool pool;
  TrackedFile file{
      pool, {.path = path}, must(posix_file_system().open(path, O_RDWR | O_CREAT | O_TRUNC))};
  Bytes model;
  unsigned writes = 0;
};

TEST_F(LongWrite, AgreesWithAStringAcrossReadsFlushesAndJumps) {
  std::mt19937 random(1);
  for (int step = 1; step <= 600; ++step) {
    const std::size_t size = std::array<std::size_t, 3>{39, 1 << 20, 300'001}.at(random() % 3);
    must(write(model.size(), size));
    const Location last{0, model.size() - size, size};
    if (step % 37 == 0) {
      ASSERT_TRUE(equal(must(file.read(last)).view(), ByteView(model).last(size)));
    }
    if (step % 250 == 0) must(write(model.size() - 100'000, 70'000));
  }
  must(file.flush());
  EXPECT_TRUE(holds({0, 0, model.size()}));
  EXPECT_EQ(must(file.file().status()).st_size, model.size());
}

TEST_F(LongWrite, KnowsWhatAFailureLeftOut) {
  constexpr std::size_t piece = 1'000'003;
  rlimit before{};
  ::getrlimit(RLIMIT_FSIZE, &before);
  const rlimit low{(30 * piece) + 7, before.rlim_max};
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &low);
  std::size_t accepted = 0;
  while (accepted < 60 && write(accepted * piece, piece)) ++accepted;
  std::ignore = file.flush();
  ::setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_THAT(accepted, testing::AllOf(testing::Ge(30), testing::Lt(60)));
  for (std::size_t at = 0; at < accepted; ++at) {
    const Location range{0, at * piece, piece};
    EXPECT_TRUE(file.lacks(range) ? at >= 29 : holds(range)) << at;
  }
  must(file.flush());
  EXPECT_TRUE(holds({0, 0, accepted * piece}));
}

TEST_F(Store, AgreesWithAMapAcrossCommitsAndCrashes) {
  std::mt19937 random(1);
  std::set<std::string> durable;
  std::set<std::string> model;
  for (int step = 0; step < 3000; ++step) {
    const std::string text((random() % 400) * 150, 'x');
    const unsigned choice = random() % 100;
    if (choice < 30) {
      ASSERT_EQ(must(batch->keep(block_of(text))), model.insert(text).second);
    } else if (choice < 33) {
      must(batch->commit());
      durable = model;
    } else if (choice < 35) {
      reopen();
      model = durable;
    } else {
      const auto found = must(batch->find(block_of(text).cid(), storage::read_always));
      ASSERT_EQ(found.has_value(), model.contains(text));
      ASSERT_TRUE(!found || as_text(found->view()) == text);
    }
  }
  must(batch->keep(block_of("last")));
  must(batch->commit());
  std::size_t packed = 0;
  for (const auto& pack : std::filesystem::directory_iterator(folder / "repo/packs")) {
    packed += must(read_car(as_bytes(read_file(pack)))).cids.size();
  }
  EXPECT_EQ(packed, model.size() + 1) << "packs are CARs, with torn tails cut off";
}

TEST_F(Store, NoticesAChangeThatKeepsSizeAndMtimeAndTriesOtherLocations) {
  record_file("a", "same");
  record_file("b", "same");
  const auto mtime = std::filesystem::last_write_time(folder / "b");
  std::filesystem::remove(folder / "b");
  write_file(folder / "b", "sane");
  std::filesystem::last_write_time(folder / "b", mtime);
  const Reader::Options trusting{.always_verify = false};
  EXPECT_EQ(as_text(must(Reader(*repo, trusting).load(block_of("same").cid())).view()), "same");

  write_file(folder / "a", "tame!");
  EXPECT_THAT(error_of(Reader(*repo, trusting).find(block_of("same").cid(), storage::read_never)),
              is_error(ErrorCode::source_changed, "/a' was changed"));
}

TEST_F(Store, AFileThatCanNoLongerBeOpenedCountsAsChanged) {
  record_file("a", "same");
  std::filesystem::remove(folder / "a");
  std::filesystem::create_symlink("a", folder / "a");
  EXPECT_THAT(error_of(batch->load(block_of("same").cid())),
              is_error(ErrorCode::source_changed, "symbolic links"));
  EXPECT_TRUE(must(batch->keep(block_of("same"))));
}

TEST(PendingBlock, IsReadFromAPartWhoseModeShutsOutItsOwner) {
  MemoryFileSystem disk(DiskTraits{.plain_user = true});
  const auto repo = must(Repo::open("/repo", {}, disk));
  WriteBatch batch(*repo);
  const ipld::Block block = block_of("secret");
  TrackedFile& part = batch.track({.path = "/shadow", .staging = "/shadow.part"},
                                  must(disk.open("/shadow.part", O_RDWR | O_CREAT, 0600)));
  must(batch.write(part, 0, block.data().view()));
  batch.record(part, block.cid(), 0, block.data().size());
  must(part.file().set_mode(0));
  must(batch.end(part, WriteBatch::Ending::handed_over));

  EXPECT_EQ(as_text(must(batch.load(block.cid())).view()), "secret");
  EXPECT_EQ(must(must(disk.status_of("/shadow.part"))).st_mode & mode_mask, 0U);
}

TEST_F(Store, StillReadsAFileThatWasOnlyTouched) {
  record_file("a", "same");
  std::filesystem::last_write_time(folder / "a", std::filesystem::file_time_type());
  EXPECT_EQ(as_text(must(batch->load(block_of("same").cid())).view()), "same");
}

TEST_F(Store, GivesEachLocationOfABlockOnceFromTheNewestFileOn) {
  const Cid cid = block_of("same").cid();
  constexpr FileId files = 10'000;
  for (FileId round = 0; round < 11; ++round) {
    BlockIndex::Changes changes{.members = {{cid, round + 1}}};
    for (FileId file = round % 10 + 1; file <= files; file += 10)
      changes.locations.emplace_back(cid, Location{file, static_cast<std::uint64_t>(round), 4});
    must(repo->index().apply(changes));
  }
  FileId expected = files;
  for (FileId before = BlockIndex::any_file; before != 0;) {
    const BlockIndex::Places places = must(repo->index().find(cid.multihash(), before, {3}));
    EXPECT_TRUE(places.is_shared);
    for (const Location& at : places.locations) {
      ASSERT_EQ(at.file, expected--);
      ASSERT_EQ(at.offset, at.file % 10 == 1 ? 10 : (at.file - 1) % 10);
    }
    before = places.more_before;
  }
  EXPECT_EQ(expected, 0);
  must(repo->index().remove_shares({3, 4}));
  EXPECT_FALSE(must(repo->index().is_shared(cid.multihash(), {3, 4, 12})));
  EXPECT_TRUE(must(repo->index().is_shared(cid.multihash(), {5})));
}

TEST_F(Store, SettledFilesReplaceOnlyTheOlderRecordsOfTheirPaths) {
  BlockIndex& index = repo->index();
  const auto path_of = [](FileId number) { return fmt::format("/{:03}", number); };
  // The first batch is alone among its paths. The others meet one record at an end, or inside.
  const std::map<FileId, FileId> cases{{100, 170}, {200, 200}, {300, 369}, {400, 435}};
  for (const auto& [start, older] : cases) {
    BlockIndex::Changes staged{.files = {{.id = older + 1000, .path = path_of(older)}}};
    BlockIndex::Changes settled;
    for (FileId id = start + 69; id >= start; --id) {
      staged.files.push_back({.id = id, .path = path_of(id), .staging = "part"});
      settled.settled_files.push_back(
          {.id = id, .path = path_of(id), .fingerprint = {path_of(id)}});
    }
    must(index.apply(staged));
    must(index.apply(settled));
    for (FileId id = start; id < start + 70; ++id) {
      const auto records = must(index.files_at(path_of(id)));
      ASSERT_EQ(records.size(), 1) << id;
      EXPECT_EQ(records[0].id, id);
      EXPECT_EQ(records[0].fingerprint.version, path_of(id));
      EXPECT_EQ(records[0].staging, "");
    }
  }
  EXPECT_EQ(must(index.files_at(path_of(170))).size(), 1);
}

TEST_F(Store, ReadsOnInACarOnlyWhatIsShared) {
  const ipld::Block common = block_of("common");
  const ipld::Block secret = block_of("secret");
  const auto add_car = [&](const std::string& name, std::initializer_list<ipld::Block> blocks) {
    Bytes car = car::encode_header({});
    for (const ipld::Block& block : blocks) {
      append(car, car::encode_section_head(block.cid(), block.data().size()));
      append(car, block.data().view());
    }
    write_file(folder / name, as_text(car));
    return must(import(*repo, {.path = folder / name}, {})).share.id;
  };
  const auto finds_secret = [&](ShareId share) {
    Reader reader(*repo, {.only = std::make_shared<const Shares>(Shares{share})});
    must(reader.load(common.cid()));
    const auto found = must(reader.find(secret.cid(), storage::read_always));
    return found && as_text(found->view()) == "secret";
  };
  const ShareId small = add_car("small.car", {common});
  const ShareId large = add_car("large.car", {common, secret});
  EXPECT_TRUE(finds_secret(large));
  EXPECT_FALSE(finds_secret(small));
  must(repo->index().restrict_share(large, small));
  EXPECT_FALSE(finds_secret(large));
}

TEST_F(Store, HasOneOwnerAndRefusesANewerFormatUntouched) {
  EXPECT_EQ(error_of(Repo::open(folder / "repo")).code, ErrorCode::repo_in_use);
  std::filesystem::create_directory(folder / "newer");
  must(Database::open(posix_file_system(), folder / "newer/repo.db",
                      {"", "", "", "CREATE TABLE future (x);"}));
  const std::string before = read_file(folder / "newer/repo.db");
  EXPECT_THAT(error_of(Repo::open(folder / "newer")),
              is_error(ErrorCode::unsupported, "has format 4"));
  EXPECT_EQ(read_file(folder / "newer/repo.db"), before);
}

TEST_F(Store, ASpillingSetForgetsNothing) {
  SpillingSet set(*repo, 100);
  const auto key = [](std::uint64_t number) { return ipld::SeenKey::of(number, {}); };
  for (std::uint64_t number = 0; number < 2000; number += 2)
    must(set.insert(key(number), {number, 7}));
  for (std::uint64_t number = 0; number < 2000; ++number) {
    ASSERT_EQ(must(set.find(key(number))),
              number % 2 == 0 ? std::optional(ipld::Extent{number, 7}) : std::nullopt);
  }
}

}  // namespace
}  // namespace dagferry::test
