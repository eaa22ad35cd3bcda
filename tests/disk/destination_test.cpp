// Destinations on disks that differ from the sender's, and users who are not root.
#include "disk/version.hpp"
#include "repo/output/folder_listing.hpp"
#include "support/check.hpp"
#include "support/hooks.hpp"
#include "support/memory_file_system.hpp"

namespace dagferry::test {
namespace {

using testing::ElementsAre;
using testing::Field;

class FetchingFiles : public testing::Test {
 protected:
  void use_disk(DiskTraits traits) {
    files.set_traits(std::move(traits));
    repo = must(repo::Repo::open("/repo", {}, files));
  }

  // Entries without a mode get the usual one.
  Outcome fetch(FileTree tree, Destination flags = {}) {
    for (auto& [path, entry] : tree) {
      entry.mtime_nanoseconds = 1;
      if (!entry.mode && entry.kind != FileEntry::Kind::symlink)
        entry.mode = entry.kind == FileEntry::Kind::folder ? 0755 : 0644;
    }
    flags.kind = Destination::Kind::files;
    flags.path = "/copy";
    return Version(tree).fetch(*repo, flags, [this] {
      if (meanwhile) meanwhile();
      return false;
    });
  }

  FileTree copy() { return without_attributes(read_tree(files, "/copy")); }
  static auto skips(const auto&... paths) {
    return ElementsAre(Field(&SkippedEntry::path, paths)...);
  }

  const Destination mirror{.update = true, .delete_extra = true};
  MemoryFileSystem files;
  std::unique_ptr<repo::Repo> repo;
  // Runs before each block.
  std::function<void()> meanwhile;
};

TEST_F(FetchingFiles, AFolderWhoseCaseChangesUpstreamStaysOnADiskThatIgnoresCase) {
  use_disk({.ignores_case = true});
  fetch({{"Photos", FileEntry::folder()}, {"Photos/cat", FileEntry::file("cat")}});
  const FileTree renamed{{"photos", FileEntry::folder()}, {"photos/cat", FileEntry::file("cat")}};
  const Outcome outcome = fetch(renamed, mirror);
  EXPECT_EQ(describe(outcome), "completed");
  EXPECT_EQ(outcome.changes.removed, 0U);
  EXPECT_EQ(copy(), renamed);
}

TEST(FolderListing, FindsANameInAnotherCaseBeyondAsciiAndWithoutItsInode) {
  repo::FolderListing listing(std::vector<std::string>{"Ecole", "École"});
  listing.set_inodes({{"Ecole", {.st_ino = 1}}, {"École", {.st_ino = 2}}});
  EXPECT_THAT(listing.listed_name_of("école", {.st_ino = 3}),
              testing::Pointee(std::string("École")));
  EXPECT_EQ(listing.listed_name_of("ècole", {.st_ino = 3}), nullptr);
}

TEST_F(FetchingFiles, OfTwoNamesThatCollideTheSameOneIsSkippedOnEveryRun) {
  use_disk({.ignores_case = true});
  const FileTree tree{{"README", FileEntry::file("upper")},
                      {"readme", FileEntry::file("lower")},
                      {"z", FileEntry::file("z")}};
  for (const Destination& flags : {Destination(), Destination(), mirror}) {
    const Outcome outcome = fetch(tree, flags);
    EXPECT_EQ(describe(outcome), "partial");
    EXPECT_THAT(outcome.skipped.entries, skips("readme"));
    EXPECT_EQ(copy(),
              (FileTree{{"README", FileEntry::file("upper")}, {"z", FileEntry::file("z")}}));
  }
}

TEST_F(FetchingFiles, ASymlinkInAnotherCaseIsNeverWrittenThrough) {
  use_disk({.ignores_case = true});
  const FileTree tree{{"A", FileEntry::symlink("/repo")},
                      {"a", FileEntry::folder()},
                      {"a/planted", FileEntry::file("x")}};
  fetch({{"A", FileEntry::symlink("/repo")}});
  EXPECT_THAT(fetch(tree, mirror).skipped.entries, skips("a"));
  EXPECT_FALSE(must(files.status_of("/repo/planted")));
}

TEST_F(FetchingFiles, EntriesThatTheDiskRefusesAreNamedAndTheRestArrives) {
  use_disk({.has_symlinks = false, .has_modes = false, .forbidden_characters = ":"});
  const std::string too_long(300, 'n');
  const FileTree tree{{"a:b", FileEntry::folder()},
                      {"a:b/inner", FileEntry::file("inner")},
                      {"c:d", FileEntry::file("colon")},
                      {"link", FileEntry::symlink("z")},
                      {"private", {.kind = FileEntry::Kind::folder, .mode = 0700}},
                      {too_long, FileEntry::file("long")},
                      {"z", {.content = "z", .mode = 0600}}};
  for (const Destination& flags : {Destination(), mirror}) {
    const Outcome outcome = fetch(tree, flags);
    EXPECT_EQ(describe(outcome), "partial");
    EXPECT_THAT(outcome.skipped.entries, skips("a:b", "c:d", "link", too_long));
    EXPECT_EQ(outcome.changes.changed, 0U);
    EXPECT_EQ(copy(), (FileTree{{"private", FileEntry::folder()}, {"z", FileEntry::file("z")}}));
  }
}

TEST_F(FetchingFiles, APlainUserUpdatesAReadOnlyFolderAndItsModeIsPutBack) {
  use_disk({.plain_user = true});
  const FileEntry read_only{.kind = FileEntry::Kind::folder, .mode = 0555};
  fetch({{"a", read_only},
         {"a/changed", {.content = "old", .mode = 0444}},
         {"a/gone", read_only},
         {"a/gone/inner", FileEntry::file("inner")}});
  const FileTree next{{"a", read_only},
                      {"a/changed", {.content = "new", .mode = 0444}},
                      {"a/new", FileEntry::file("new")}};
  EXPECT_EQ(describe(fetch(next, mirror)), "completed");
  EXPECT_EQ(copy(), without_attributes(next));
  EXPECT_EQ(read_tree(files, "/copy").at("a").mode, 0555U);
}

TEST_F(FetchingFiles, AnEditWhileTheUpdateRunsIsKeptAsAConflict) {
  use_disk({});
  fetch({{"gone", FileEntry::file("old")}, {"note", FileEntry::file("old")}});
  bool has_edited = false;
  files.observe([&](const MemoryFileSystem::Call& call) {
    // The plan is made, and its first part is being synced.
    if (!call.is_sync() || !call.path.ends_with(".part") || std::exchange(has_edited, true)) return;
    write_file(files, "/copy/note", "mine");
    write_file(files, "/copy/gone", "mine too");
  });
  const Outcome outcome = fetch({{"note", FileEntry::file("newer")}}, mirror);
  ASSERT_EQ(outcome.changes.conflicts, 2U);
  EXPECT_EQ(copy(), (FileTree{{"note", FileEntry::file("newer")},
                              {outcome.changes.list.at(0).kept_as, FileEntry::file("mine")},
                              {outcome.changes.list.at(1).kept_as, FileEntry::file("mine too")}}));
}

TEST_F(FetchingFiles, APartIsNeverMoreReadableThanItsSource) {
  use_disk({});
  int parts_seen = 0;
  meanwhile = [&] {
    for (const auto& [path, entry] : read_tree(files, "/copy")) {
      parts_seen += path.ends_with(".part") ? 1 : 0;
      EXPECT_EQ(*entry.mode & 077, 0U) << path;
    }
  };
  fetch({{"a", {.kind = FileEntry::Kind::folder, .mode = 0700}},
         {"a/key", {.content = std::string(100, 'k'), .mode = 0600}}});
  EXPECT_GT(parts_seen, 0);
}

}  // namespace
}  // namespace dagferry::test
