// Imports of a folder that changes while it is being read.
#include "repo/import/import.hpp"

#include <fstream>

#include "support/check.hpp"

namespace dagferry::test {
namespace {

class ChangingImport : public testing::Test {
 protected:
  ChangingImport() {
    std::filesystem::create_directory(folder / "data");
    for (const char* name : {"data/a", "data/b", "data/c"}) write_file(folder / name, name);
  }

  // Calls `change` after each file's bytes have been read, with the number of such readings.
  repo::Import import_while(const std::function<void(int)>& change) {
    int readings = 0;
    return must(repo::import(*repo, {.path = folder / "data"},
                             {[&](const Progress&) { change(++readings); },
                              [this](std::string_view notice) { notices.emplace_back(notice); }}));
  }

  // Of the folder as it is now.
  Cid present_root() {
    const auto other = must(repo::Repo::open(folder / "other repo"));
    return must(repo::import(*other, {.path = folder / "data"}, {})).share.roots.at(0).cid;
  }

  void expect_whole_root_of_present_folder(const repo::Import& imported) {
    EXPECT_TRUE(imported.share.roots.at(0).complete);
    EXPECT_EQ(imported.share.roots.at(0).cid, present_root());
    EXPECT_EQ(must(repo->catalog().shares()).size(), 1U);
  }

  static auto is_one_with(const std::string& part) {
    return testing::ElementsAre(testing::HasSubstr(part));
  }

  TempFolder folder;
  std::unique_ptr<repo::Repo> repo = must(repo::Repo::open(folder / "repo"));
  std::vector<std::string> notices;
};

// With this many files, other threads list the folders and read the files ahead.
class ChangingLargeImport : public ChangingImport {
 protected:
  ChangingLargeImport() {
    for (int number = 0; number < 6000; ++number) {
      if (number % 100 == 0) std::filesystem::create_directory(folder_of(number));
      write_file(path_of(number), fmt::format("file {}", number));
    }
  }

  std::string folder_of(int number) { return folder / fmt::format("data/d{:02}", number / 100); }
  std::string path_of(int number) { return fmt::format("{}/{:04}", folder_of(number), number); }
};

TEST_F(ChangingLargeImport, FilesThatChangeBeforeOrAfterTheyAreReadLeaveAWholeRoot) {
  const auto imported = import_while([this](int reading) {
    if (reading != 10) return;
    for (const int number : {0, 200, 5990}) {
      write_file(path_of(number), fmt::format("FILE {}", number));
      std::filesystem::remove(path_of(number + 1));
    }
  });
  expect_whole_root_of_present_folder(imported);
  EXPECT_EQ(imported.skipped.count, 0U);
}

TEST_F(ChangingLargeImport, TheNextImportReadsOnlyWhatHasChangedAndSeesAChangeOnItsWay) {
  import_while([](int) {});
  write_file(path_of(5000), "new");
  int readings = 0;
  const auto imported = import_while([&](int reading) {
    readings = reading;
    if (reading == 1) write_file(path_of(0), "FILE 0");
  });
  EXPECT_EQ(readings, 2);
  EXPECT_TRUE(imported.share.roots.at(0).complete);
  EXPECT_EQ(imported.share.roots.at(0).cid, present_root());
}

TEST_F(ChangingImport, AFileHasTheSameCidAloneAndAmongFilesThatAreReadAhead) {
  for (int number = 0; number < 40; ++number)
    write_file(folder / fmt::format("data/{}", number), std::to_string(number));
  std::vector<std::string> names;
  for (const std::size_t size :
       {0, 1, 256 << 10, (256 << 10) + 1, 1 << 20, (2 << 20) + 1, 4 << 20}) {
    std::string content(size, '\0');
    for (std::size_t at = 0; at < size; at += 7) content[at] = static_cast<char>(at * at >> 9U);
    write_file(folder / names.emplace_back(fmt::format("data/size {}", size)), content);
  }
  for (const auto& profile : {unixfs::profile_v1, unixfs::profile_v0, unixfs::profile_sync}) {
    for (const bool preserve : {false, true}) {
      const repo::ImportSettings settings{.profile = profile, .preserve = preserve};
      const auto among =
          must(repo::import(*repo, {.path = folder / "data", .settings = settings}, {}));
      const auto other = must(repo::Repo::open(folder / "other repo"));
      for (const std::string& name : names) {
        const auto alone =
            must(repo::import(*other, {.path = folder / name, .settings = settings}, {}));
        EXPECT_TRUE(must(
            repo->index().is_shared(alone.share.roots.at(0).cid.multihash(), {among.share.id})))
            << name << ", " << profile.name << ", " << preserve;
      }
    }
  }
}

TEST_F(ChangingImport, AFileThatVanishesBeforeItIsReadIsLeftOutWithANotice) {
  const auto imported = import_while([this](int) { std::filesystem::remove(folder / "data/c"); });
  expect_whole_root_of_present_folder(imported);
  EXPECT_EQ(imported.skipped.count, 0U);
  EXPECT_THAT(notices, is_one_with("data/c': it vanished"));
}

TEST_F(ChangingImport, FilesThatKeepVanishingAfterTheyWereReadLeaveAWholeRoot) {
  // Each round reads a new first file, which is gone when the last one has been read.
  int made = 0;
  const auto imported = import_while([&](int reading) {
    if (reading != 3 && (reading < 4 || reading % 2 == 0)) return;
    std::filesystem::remove(folder / (made == 0 ? "data/a" : fmt::format("data/a{}", made)));
    ++made;
    for (const char* letter : {"a", "z"})
      write_file(folder / fmt::format("data/{}{}", letter, made),
                 fmt::format("{}{}", letter, made));
  });
  EXPECT_EQ(made, 2);
  EXPECT_TRUE(imported.share.roots.at(0).complete);
  EXPECT_EQ(must(repo->catalog().shares()).size(), 1U);
  EXPECT_THAT(notices, is_one_with("data/a' was moved or removed"));
}

TEST_F(ChangingImport, AFileThatOutlivesTheFirstRoundAndThenVanishesLeavesAWholeRoot) {
  // The fourth reading is of the new file, in the second round, which takes the others as read.
  const auto imported = import_while([this](int reading) {
    if (reading == 3) std::filesystem::rename(folder / "data/a", folder / "data/z");
    if (reading == 4) std::filesystem::remove(folder / "data/b");
    if (reading == 6) std::filesystem::remove(folder / "data/c");
  });
  EXPECT_FALSE(std::filesystem::exists(folder / "data/c"));
  EXPECT_TRUE(imported.share.roots.at(0).complete);
  EXPECT_THAT(notices, testing::SizeIs(2));
}

TEST_F(ChangingImport, AFileThatKeepsGrowingIsTakenAtTheLengthThatItHad) {
  const Cid before = present_root();
  const auto imported = import_while(
      [this](int) { std::ofstream(folder / "data/a", std::ios::app) << "another line\n"; });
  EXPECT_EQ(imported.share.roots.at(0).cid, before);
  EXPECT_TRUE(imported.share.roots.at(0).complete);
  EXPECT_EQ(imported.skipped.count, 0U);
  EXPECT_THAT(notices, is_one_with("data/a' grew while it was being read; took its first 6 bytes"));
  EXPECT_EQ(import_while([](int) {}).share.roots.at(0).cid, present_root());
}

TEST_F(ChangingImport, AFileThatIsRewrittenLongerIsReadAgain) {
  const auto imported = import_while([this](int reading) {
    if (reading == 1) write_file(folder / "data/a", "other and longer");
  });
  expect_whole_root_of_present_folder(imported);
  EXPECT_THAT(notices, testing::IsEmpty());
}

TEST_F(ChangingImport, AFileThatKeepsChangingAndOneOfAnotherKindAreSkipped) {
  const auto imported = import_while([this](int reading) {
    write_file(folder / "data/a", fmt::format("{:6}", reading));
    if (reading > 1) return;
    std::filesystem::remove(folder / "data/b");
    std::filesystem::create_symlink("c", folder / "data/b");
  });
  ASSERT_EQ(imported.skipped.count, 2U);
  EXPECT_EQ(imported.skipped.entries[0].path, "a");
  EXPECT_THAT(imported.skipped.entries[0].reason, testing::HasSubstr("keeps changing"));
  EXPECT_EQ(imported.skipped.entries[1].path, "b");
  EXPECT_THAT(imported.skipped.entries[1].reason, testing::HasSubstr("no longer a file"));
  for (const char* name : {"data/a", "data/b"}) std::filesystem::remove(folder / name);
  expect_whole_root_of_present_folder(imported);
}

}  // namespace
}  // namespace dagferry::test
