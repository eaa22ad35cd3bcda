// Faults of a disk that once gave a wrong result, at their real size.
#include "disk/source_node.hpp"
#include "disk/version.hpp"
#include "support/hooks.hpp"

namespace dagferry::test {
namespace {

FileTree small_files(int count, std::size_t bytes) {
  FileTree tree;
  for (int i = 0; i < count; ++i) tree[std::to_string(i)] = FileEntry::file(noise(i, bytes));
  return tree;
}

class FailingDisk : public testing::Test {
 protected:
  using Operation = MemoryFileSystem::Operation;

  Result<void> get(const Cid& root) {
    Node node = TRY(detail::Core::open_node(files, "/repo"));
    return source.get(node, root, {Destination::Kind::files, "/copy"});
  }

  void fail_once(Operation operation, int error_number) {
    files.fail_if(
        [operation](const MemoryFileSystem::Call& call) {
          return call.operation == operation && call.path.starts_with("/copy");
        },
        error_number);
  }

  MemoryFileSystem files;
  SourceNode source;
};

TEST_F(FailingDisk, BytesWhoseSyncFailedAreWrittenAgainThoughTheCacheStillHasThem) {
  const std::string bytes = noise(1, 100'000);
  const Cid root = source.dag->add_file(bytes, 10'000, 16).cid;
  fail_once(Operation::sync_file, EIO);
  EXPECT_THAT(error_of(get(root)), is_error(ErrorCode::io, "Input/output error"));
  must(get(root));
  files.evict_cache();
  EXPECT_TRUE(read_file(files, "/copy") == bytes);
}

TEST_F(FailingDisk, APushThatFilledTheDiskLeavesNothingOutOnceThereIsRoom) {
  const Cid root = source.add(small_files(600, 20'000));
  files.set_capacity(8 << 20);
  {
    Node node = must(detail::Core::open_node(files, "/repo", {.limits = {.free_space_floor = 0}}));
    EXPECT_FALSE(source.push(node, root));
    files.set_capacity(64 << 20);
    must(source.push(node, root));
  }
  files.reboot();
  EXPECT_TRUE(is_complete_in(*must(repo::Repo::open("/repo", {}, files)), root));
}

TEST_F(FailingDisk, FilesOutlastAPowerCutWhereTheWholeFileSystemCannotBeSynced) {
  files.set_traits({.like_fuse = true});
  const FileTree tree = small_files(50, 100);
  must(get(source.add(tree)));
  files.reboot();
  EXPECT_EQ(without_attributes(read_tree(files, "/copy")), tree);
}

TEST_F(FailingDisk, AWriteThatFailsOnlyWhenItsFileIsClosedFailsTheFetch) {
  files.set_traits({.like_fuse = true});
  const FileTree tree = small_files(50, 100);
  const Cid root = source.add(tree);
  for (const Operation operation : {Operation::write, Operation::close}) {
    fail_once(operation, ENOSPC);
    EXPECT_THAT(error_of(get(root)), is_error(ErrorCode::disk_full, "No space left"));
  }
  must(get(root));
  files.evict_cache();
  EXPECT_EQ(without_attributes(read_tree(files, "/copy")), tree);
}

// After the first few, small files are written in the background, so the walk hears of a fault
// late.
TEST_F(FailingDisk, ASmallFileThatFailsInTheBackgroundFailsTheFetchAndIsNeverInstalled) {
  const FileTree tree = small_files(700, 100);
  const Cid root = source.add(tree);
  for (const Operation operation :
       {Operation::create, Operation::write, Operation::set_mtime, Operation::close}) {
    for (const int error_number : {EIO, ENOSPC}) {
      MemoryFileSystem disk;
      disk.fail_if(
          [operation](const MemoryFileSystem::Call& call) {
            return call.operation == operation && call.path.starts_with("/copy/300.");
          },
          error_number);
      const auto fetch = [&]() -> Result<void> {
        Node node = TRY(detail::Core::open_node(disk, "/repo"));
        return source.get(node, root, {Destination::Kind::files, "/copy"});
      };
      EXPECT_THAT(error_of(fetch()).message, testing::HasSubstr(std::strerror(error_number)));
      EXPECT_FALSE(must(disk.status_of("/copy/300")));
      EXPECT_TRUE(must(disk.status_of("/copy/299")));
      must(fetch());
      disk.reboot();
      EXPECT_EQ(without_attributes(read_tree(disk, "/copy")), tree);
    }
  }
}

TEST_F(FailingDisk, ASmallFileThatTheDiskRefusesInTheBackgroundIsSkippedAndItsTwinArrives) {
  files.set_traits({.forbidden_characters = "?"});
  FileTree tree = small_files(700, 100);
  tree["300?"] = tree["301 twin"] = tree["twin"] = FileEntry::file("the same");
  for (auto& [name, entry] : tree) {
    entry.mode = name.ends_with('7') ? 0400 : 0755;
    entry.mtime_nanoseconds = 1;
  }
  const Outcome outcome = Version(tree).fetch(*must(repo::Repo::open("/repo", {}, files)),
                                              {Destination::Kind::files, "/copy"});
  ASSERT_EQ(outcome.skipped.count, 1U);
  EXPECT_EQ(outcome.skipped.entries.at(0).path, "300?");
  tree.erase("300?");
  files.reboot();
  EXPECT_EQ(read_tree(files, "/copy"), tree);
}

TEST_F(FailingDisk, AnUpdateLooksAtAnUnchangedFileOnceAndDoesNotOpenIt) {
  FileTree tree;
  for (int i = 0; i < 2000; ++i) {
    tree[fmt::format("{}", i / 100)] = FileEntry::folder();
    tree[fmt::format("{}/{}", i / 100, i)] = FileEntry::file(noise(i, 2000));
  }
  for (auto& [path, entry] : tree) entry.mtime_nanoseconds = 1;
  must(get(source.add(tree)));
  tree["0/0"].content = "new";
  std::atomic<int> calls = 0;
  files.observe([&](const auto& call) { calls += call.path == "/copy/9/950" ? 1 : 0; });
  Node node = must(detail::Core::open_node(files, "/repo"));
  must(source.get(node, source.add(tree),
                  {.kind = Destination::Kind::files, .path = "/copy", .update = true}));
  files.observe({});
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(without_attributes(read_tree(files, "/copy")), without_attributes(tree));
}

// With this many files to a commit, they are installed while the walk goes on. Later files repeat
// earlier ones, so the walk also reads from files that are being renamed.
TEST(InstallingBesideTheWalk, ReportsAFailureAndLeavesNoWrongFileAfterAPowerCut) {
  using enum MemoryFileSystem::Operation;
  FileTree tree;
  for (int i = 0; i < 400; ++i) {
    FileEntry& entry = tree[std::to_string(1000 + i)] =
        FileEntry::file(std::string(1, static_cast<char>(1 + i % 120)));
    entry.mode = 0644;
    entry.mtime_nanoseconds = 1;
  }
  Version version(tree);
  for (const auto& [operation, nth] : {std::pair(rename, 1),
                                       {rename, 200},
                                       {sync_folder, 1},
                                       {sync_folder, 2},
                                       {sync_file_system, 2},
                                       {write, 200}}) {
    SCOPED_TRACE(fmt::format("call {} of operation {}", nth, std::to_underlying(operation)));
    MemoryFileSystem disk;
    const auto fetch = [&] {
      int blocks = 0;
      return version.fetch(*must(repo::Repo::open("/repo", {}, disk)),
                           {Destination::Kind::files, "/copy"},
                           [&] { return ++blocks % 150 == 0; });
    };
    disk.fail_if(
        [operation, left = nth](const MemoryFileSystem::Call& call) mutable {
          return call.operation == operation && call.path.starts_with("/copy") && --left == 0;
        },
        EIO);
    EXPECT_THAT(fetch().error.value_or(Error()), is_error(ErrorCode::io, "Input/output error"));
    disk.reboot();
    for (const auto& [path, entry] : read_tree(disk, "/copy"))
      EXPECT_TRUE(path.ends_with(".part") || entry == tree.at(path)) << path;
    EXPECT_EQ(describe(fetch()), "completed");
    disk.reboot();
    EXPECT_EQ(read_tree(disk, "/copy"), tree);
  }
}

}  // namespace
}  // namespace dagferry::test
