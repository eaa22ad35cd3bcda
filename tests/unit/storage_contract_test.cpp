// What every implementation of the interfaces in storage/ must do. To test another, add its
// StorageBackend to the list at the end.
#include "ipld/block.hpp"
#include "postgres/catalog.hpp"
#include "postgres/index.hpp"
#include "postgres/journal.hpp"
#include "repo/db/sqlite_catalog.hpp"
#include "repo/db/sqlite_journal.hpp"
#include "repo/index/sqlite_index.hpp"
#include "support/check.hpp"

namespace dagferry::test::contract {
namespace {

using storage::BlockIndex;
using storage::FileId;
using storage::FileRecord;
using storage::Location;
using storage::OutputRecord;
using storage::ShareId;
using storage::ShareKey;
using storage::ShareRecord;
using storage::Shares;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

struct OpenStorage {
  std::unique_ptr<BlockIndex> index;
  std::unique_ptr<storage::Catalog> catalog;
  std::unique_ptr<storage::Journal> journal;
  // What the three refer to.
  std::vector<std::shared_ptr<void>> shared;
};

struct StorageBackend {
  const char* name;
  // Given the same folder again, it opens the same store.
  OpenStorage (*open)(const TempFolder& folder);
};

Cid cid_for(std::string_view text) {
  return must(ipld::Block::hash({}, SharedBytes(to_bytes(as_bytes(text))))).cid();
}

template <typename Record, typename Field>
std::vector<Field> column(const std::vector<Record>& records, Field Record::* field) {
  std::vector<Field> values;
  values.reserve(records.size());
  for (const Record& record : records) values.push_back(record.*field);
  return values;
}

std::vector<FileId> ids_of(Result<std::vector<FileRecord>> files) {
  return column(must(std::move(files)), &FileRecord::id);
}

class StorageContract : public testing::TestWithParam<StorageBackend> {
 protected:
  void reopen() {
    store = {};
    store = GetParam().open(folder);
  }
  [[nodiscard]] BlockIndex& index() const { return *store.index; }
  [[nodiscard]] storage::Catalog& catalog() const { return *store.catalog; }
  [[nodiscard]] storage::Journal& journal() const { return *store.journal; }

  // With the IDs 1, 2 and so on.
  void add_files(const std::vector<std::string>& paths) const {
    BlockIndex::Changes changes;
    for (const std::string& path : paths)
      changes.files.push_back({.id = index().new_file_id(), .path = path});
    must(index().apply(changes));
  }

  [[nodiscard]] std::vector<FileId> files_with(const Cid& cid) const {
    std::vector<FileId> files;
    for (FileId before = BlockIndex::any_file; before != 0;) {
      const BlockIndex::Places places = must(index().find(cid.multihash(), before, {}));
      for (const Location& at : places.locations) files.push_back(at.file);
      before = places.more_before;
    }
    return files;
  }

  [[nodiscard]] ShareId save(ShareRecord share) const {
    must(catalog().save_share(share));
    return share.id;
  }

  TempFolder folder;
  OpenStorage store = GetParam().open(folder);
  Cid a = cid_for("a");
  Cid b = cid_for("b");
};

TEST_P(StorageContract, AFileRecordComesBackWholeAfterReopening) {
  const FileRecord file{index().new_file_id(),
                        std::string("/not\xffutf8"),
                        "/part",
                        true,
                        {"v1", true},
                        1ULL << 40,
                        "method",
                        a,
                        7,
                        3};
  must(index().apply({.files = {file}}));
  reopen();
  const auto fields = [](const FileRecord& one) {
    return std::tie(one.id, one.path, one.staging, one.is_pack, one.fingerprint, one.extent,
                    one.import_method, one.content, one.content_total_size, one.whole_share);
  };
  EXPECT_TRUE(fields(must(index().file(file.id)).value()) == fields(file));
  must(index().set_fingerprint(file.id, {"v2"}));
  EXPECT_TRUE(must(index().file(file.id)).value().fingerprint.vouches_for("v2"));
  EXPECT_THAT(ids_of(index().packs_smaller_than(file.extent)), IsEmpty());
  EXPECT_THAT(ids_of(index().packs_smaller_than(file.extent + 1)), ElementsAre(file.id));
}

TEST_P(StorageContract, AFileIdIsNeverReused) {
  add_files({"/a", "/b", "/c"});
  must(index().remove_files({1, 3}));
  reopen();
  EXPECT_FALSE(must(index().file(1)));
  EXPECT_THAT(ids_of(index().files_from(1, 10)), ElementsAre(2));
  EXPECT_GT(index().new_file_id(), 3);
  index().skip_file_ids(50);
  EXPECT_GT(index().new_file_id(), 50);
}

TEST_P(StorageContract, PathsMatchByWholeNames) {
  add_files(
      {"/d", "/d/x", "/d/x.txt", "/d/x/deep", "/d/x/deep/er", "/d/x0", "/d0", "/d.txt", "/d/x"});
  EXPECT_THAT(ids_of(index().files_at("/d/x")), ElementsAre(9, 2));
  EXPECT_THAT(ids_of(index().files_in("/d", 10)), ElementsAre(2, 9, 3, 6));
  EXPECT_THAT(ids_of(index().files_in("/d", 3)), ElementsAre(2, 9, 3));
  EXPECT_THAT(ids_of(index().files_under("/d/x")), UnorderedElementsAre(2, 4, 5, 9));
  must(index().move_files_under("/d/x", "/e"));
  EXPECT_THAT(ids_of(index().files_at("/e/deep/er")), ElementsAre(5));
  must(index().remove_files_under({"/d"}));
  EXPECT_FALSE(must(index().has_files_under("/d")));
  EXPECT_TRUE(must(index().has_files_under("/e")));
  EXPECT_THAT(ids_of(index().files_from(0, 10)), ElementsAre(2, 4, 5, 7, 8, 9));
}

TEST_P(StorageContract, ASettledFileReplacesOlderRecordsButNotAnotherKindOfImport) {
  must(index().apply(
      {.files = {{.id = 1, .path = "/f", .fingerprint = {"old"}, .import_method = "x"},
                 {.id = 2, .path = "/f", .fingerprint = {"old"}, .import_method = "y"},
                 {.id = 3, .path = "/f", .fingerprint = {"old"}}}}));
  must(index().apply(
      {.settled_files = {{.id = 4, .path = "/f", .fingerprint = {"new"}, .import_method = "x"}}}));
  EXPECT_THAT(ids_of(index().files_at("/f")), ElementsAre(4, 2));
}

TEST_P(StorageContract, LocationsComeFromTheNewestFileOnAndCanBeDropped) {
  add_files({"/1", "/2", "/3", "/4", "/5", "/6"});
  BlockIndex::Changes changes{.locations = {{b, {2, 0, 10}}}};
  for (const FileId file : {3, 1, 6, 2, 5, 4})
    changes.locations.emplace_back(a, Location{file, 10, 5});
  must(index().apply(changes));
  reopen();
  EXPECT_THAT(files_with(a), ElementsAre(6, 5, 4, 3, 2, 1));

  must(index().remove_location(a.multihash(), 6));
  must(index().remove_files({4}));
  must(index().drop_dangling_locations({{2, 14}, {3, 15}}, {}));
  EXPECT_THAT(files_with(a), ElementsAre(5, 3, 1));
  std::vector<FileId> listed;
  must(index().for_each_location([&](const std::vector<BlockIndex::Placed>& page) {
    for (const auto& [multihash, at] : page) listed.push_back(at.file);
    return Result<void>();
  }));
  EXPECT_THAT(listed, UnorderedElementsAre(5, 3, 1, 2));
}

TEST_P(StorageContract, ABlockIsSharedOnlyThroughItsOwnShares) {
  for (const ShareId share : {1, 2, 3}) EXPECT_EQ(must(catalog().begin_share()), share);
  must(index().apply({.files = {{.id = 1, .path = "/car", .whole_share = 1}},
                      .members = {{a, 1}, {b, 1}, {a, 2}, {b, 3}}}));
  EXPECT_TRUE(must(index().is_shared(b.multihash(), {1, 2})));
  EXPECT_FALSE(must(index().is_shared(b.multihash(), {2})));
  must(index().restrict_share(1, 2));
  must(index().remove_shares({3}));
  reopen();
  EXPECT_FALSE(must(index().is_shared(b.multihash(), {1, 2, 3})));
  EXPECT_EQ(must(index().file(1)).value().whole_share, 0);
  EXPECT_THAT(must(index().shares_with_members()), ElementsAre(1, 2));
  std::vector<Bytes> members;
  must(index().for_each_member(1, [&](ByteView multihash) {
    members.push_back(to_bytes(multihash));
    return Result<void>();
  }));
  EXPECT_THAT(members, ElementsAre(to_bytes(a.multihash())));
}

TEST_P(StorageContract, AShareIsListedOnlyOnceItIsSaved) {
  ShareRecord share{must(catalog().begin_share()),
                    ShareKey::tree(a, "/p"),
                    "/p",
                    true,
                    {{a, 5, true}, {b, 6, false}},
                    b};
  EXPECT_THAT(must(catalog().shares()), IsEmpty());
  EXPECT_THAT(must(catalog().abandoned_shares()), ElementsAre(share.id));
  must(catalog().save_share(share));
  share.added = false;
  must(catalog().save_share(share));
  reopen();
  const ShareRecord found = must(catalog().find_share(share.key)).value();
  EXPECT_TRUE(found.added);
  EXPECT_EQ(found.attributes, b);
  EXPECT_THAT(column(found.roots, &storage::RootRecord::bytes), ElementsAre(5, 6));
  EXPECT_THAT(must(catalog().abandoned_shares()), IsEmpty());

  must(catalog().remove_share(share.id));
  EXPECT_FALSE(must(catalog().find_share(share.key)));
  EXPECT_GT(must(catalog().begin_share()), share.id);
  must(catalog().skip_share_ids(40));
  EXPECT_GT(must(catalog().begin_share()), 40);
}

TEST_P(StorageContract, SharesAreChosenByTheirOrigin) {
  const ShareId added = save({0, ShareKey::tree(a, "/p"), "/p", true, {{a}}, b});
  const ShareId served = save({0, ShareKey::tree(b, "/p"), "/p"});
  const ShareId pushed = save({0, ShareKey::push("peer", "1"), "", true, {{b}}, a});
  const ShareId in_inbox = save({0, ShareKey::push("peer", "2"), "/inbox/x", true});
  const ShareId unfinished = save({0, ShareKey::push("peer2", "1")});
  EXPECT_THAT(must(catalog().published_shares()), ElementsAre(added, pushed));
  EXPECT_THAT(must(catalog().shares_pushed_by("peer")), ElementsAre(pushed, in_inbox));
  EXPECT_THAT(must(catalog().shares_pushed_by("peer2")), ElementsAre(unfinished));
  EXPECT_THAT(must(catalog().outdated_shares("/p", {})), ElementsAre(served));
  EXPECT_THAT(must(catalog().outdated_shares("/p", {ShareKey::tree(b, "/p")})), IsEmpty());
  EXPECT_THAT(column(must(catalog().attributed_shares()), &storage::AttributedTree::share),
              ElementsAre(pushed, added));
}

TEST_P(StorageContract, ANewOutputMakesTheOthersAtItsPathUnfinished) {
  const std::string push = OutputRecord::request_of_push("scope");
  must(catalog().save_output({"/other", "one", a, {1}, 0, "", true}));
  must(catalog().save_output({"/p", "one", a, {1}, 0, "", true}));
  must(catalog().save_output({"/p", push, a}));
  must(catalog().save_output({"/p", "two", b, {2}, 9, "v1", true}));
  reopen();
  const std::vector<OutputRecord> outputs = must(catalog().outputs_at("/p"));
  EXPECT_THAT(column(outputs, &OutputRecord::request), ElementsAre("one", "two"));
  EXPECT_THAT(column(outputs, &OutputRecord::walked_to_end), ElementsAre(false, true));
  EXPECT_THAT(column(outputs, &OutputRecord::checkpoint), ElementsAre(Bytes(), Bytes{2}));
  EXPECT_TRUE(must(catalog().output("/other", "one")).value().walked_to_end);
  must(catalog().remove_output(outputs.at(0)));
  EXPECT_THAT(column(must(catalog().outputs()), &OutputRecord::path), ElementsAre("/other", "/p"));
}

TEST_P(StorageContract, GrantsAreKeptByTheirLabels) {
  must(catalog().add_grant({.label = "one", .root = a, .peer = "peer"}));
  must(catalog().add_grant({.label = "two", .root = b}));
  reopen();
  must(catalog().remove_grant("two"));
  const std::vector<storage::GrantRecord> grants = must(catalog().grants());
  EXPECT_THAT(column(grants, &storage::GrantRecord::root), ElementsAre(a));
  EXPECT_THAT(column(grants, &storage::GrantRecord::peer), ElementsAre("peer"));
}

TEST_P(StorageContract, ASettingKeepsItsLastValue) {
  EXPECT_FALSE(must(catalog().setting("port")));
  must(catalog().set_setting("port", 1));
  must(catalog().set_setting("port", -2));
  reopen();
  EXPECT_EQ(must(catalog().setting("port")), -2);
}

TEST_P(StorageContract, JournalRowsAreFoundFilteredAndTrimmed) {
  must(journal().write({{"a1", "channel", {}, {1}, "p", 1, 10},
                        {"a2", "channel", 30, {2}, "q", 2, 11},
                        {"b1", "", 40, {3}, "p", 2, 12},
                        {"b2", "", {}, {4}, "p", 1, 13}}));
  must(journal().write({{"b2", "", 50, {5}, "p", 2, 13}}));
  reopen();
  EXPECT_EQ(must(journal().find("b2")).value().body, Bytes{5});
  EXPECT_EQ(must(journal().latest_of("channel")).value().id, "a2");
  EXPECT_THAT(must(journal().peers()), ElementsAre("p", "q"));
  EXPECT_THAT(must(journal().select({.id_prefix = "b"})), ElementsAre("b1", "b2"));
  EXPECT_THAT(must(journal().select({.peer = "p", .statuses = 1U << 2, .until = 45})),
              ElementsAre("b1"));
  std::vector<std::string> unfinished;
  must(journal().for_each_unfinished(
      [&](const storage::JournalRow& row) { unfinished.push_back(row.id); }));
  EXPECT_THAT(unfinished, ElementsAre("a1"));

  must(journal().trim(35, 10));
  EXPECT_THAT(must(journal().select({})), ElementsAre("a1", "b1", "b2"));
  must(journal().trim(0, 1));
  must(journal().remove({"a1"}));
  EXPECT_THAT(must(journal().select({})), ElementsAre("b2"));
}

OpenStorage open_sqlite(const TempFolder& folder) {
  return {must(repo::SqliteIndex::open(posix_file_system(), folder / "index.db")),
          must(repo::SqliteCatalog::open(posix_file_system(), folder / "repo.db")),
          must(repo::SqliteJournal::open(posix_file_system(), folder / "journal.db"))};
}

// test_fleet.py starts the server, and names it here.
const char* postgres_url() { return ::secure_getenv("DAGFERRY_TEST_CATALOG"); }

OpenStorage open_postgres(const TempFolder& folder) {
  if (!std::filesystem::exists(folder / "repo.db")) {
    must(must(postgres::Connection::open(postgres_url(), "test"))
             .run_script("DROP SCHEMA IF EXISTS dagferry CASCADE"));
  }
  const std::shared_ptr fleet = must(postgres::Fleet::join(postgres_url(), 1, "s3://packs"));
  const std::shared_ptr local =
      must(repo::SqliteCatalog::open(posix_file_system(), folder / "repo.db"));
  return {must(postgres::Index::open(*fleet)),
          std::make_unique<postgres::Catalog>(*fleet, *local),
          std::make_unique<postgres::Journal>(*fleet),
          {fleet, local}};
}

std::vector<StorageBackend> backends() {
  std::vector<StorageBackend> all{{"SQLite", open_sqlite}};
  if (postgres_url() != nullptr) all.push_back({"PostgreSQL", open_postgres});
  return all;
}

INSTANTIATE_TEST_SUITE_P(Backends, StorageContract, testing::ValuesIn(backends()),
                         [](const auto& one) { return one.param.name; });

TEST(StoredForms, OfShareKeysAndFingerprintsAreThoseOfEarlierRepos) {
  using Kind = ShareKey::Kind;
  const Cid root = cid_for("a");
  const std::vector<std::tuple<ShareKey, std::string, Kind>> cases{
      {ShareKey::tree(root, "/a b"), "tree " + root.to_string() + " /a b", Kind::tree},
      {ShareKey::car(false, "1 2 3.4 5.6", "/c"), "car 1 2 3.4 5.6 /c", Kind::car},
      {ShareKey::car(true, "1 2 3.4 5.6", "/c"), "car copy 1 2 3.4 5.6 /c", Kind::copied_car},
      {ShareKey::stream(7), "stream 7", Kind::stream},
      {ShareKey::remainder(7), "rest 7", Kind::remainder},
      {ShareKey::push("peer", "scope"), "push peer scope", Kind::push},
      {ShareKey::push_without_peer("scope"), "push scope", Kind::push},
      {ShareKey::decode("pushed"), "pushed", Kind::unknown}};
  for (const auto& [key, stored, kind] : cases) {
    EXPECT_EQ(key.encode(), stored);
    EXPECT_EQ(ShareKey::decode(stored).kind(), kind) << stored;
    EXPECT_EQ(key.root_of_tree(), kind == Kind::tree ? std::optional(root) : std::nullopt);
  }
  const auto damaged = storage::Fingerprint::decode("damaged 1 2");
  EXPECT_EQ(damaged.version, "1 2");
  EXPECT_EQ(damaged.encode(), "damaged 1 2");
  EXPECT_FALSE(damaged.vouches_for("1 2"));
}

}  // namespace
}  // namespace dagferry::test::contract
