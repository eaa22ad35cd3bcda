// The double must behave like the real thing, and be no kinder.
#include "support/memory_file_system.hpp"

#include "support/check.hpp"
#include "support/file_tree.hpp"
#include "support/rounds.hpp"

namespace dagferry::test {
namespace {

template <typename T>
int errno_of(const FileResult<T>& result) {
  return result ? 0 : result.error().number;
}

// Returns all that the caller learns from it.
std::string make_random_call(FileSystem& files, const std::string& top, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const std::array names{"a", "b", "c", "a/a", "a/b", "b/a", "c/a", "a/a/a", "a/../b"};
  const std::string name = names.at(random() % names.size());
  const std::string path = top + "/" + name;
  const std::string other = top + "/" + names.at(random() % names.size());
  const auto tell = [&](const char* call, const auto& result) {
    return fmt::format("{} {}: {}", call, name, errno_of(result));
  };
  switch (random() % 10) {
    case 0:
      return tell("make_folder", files.make_folder(path, 0755));
    case 1:
      return tell("make_symlink", files.make_symlink(path, names.at(random() % 5)));
    case 2:
      return tell("remove", files.remove(path));
    case 3:
      return tell("remove_empty_folder", files.remove_empty_folder(path));
    case 4:
      return tell("rename", files.rename(path, other, random() % 2 == 0));
    case 5:
      return tell("resolve", files.resolve(path)) +
             files.resolve(path).value_or(top).substr(top.size());
    case 6:
      return tell("status_of", files.status_of(path)) + tell("list", files.list(path)) +
             tell("read_symlink", files.read_symlink(path));
    default:
      break;
  }
  const std::array flags{0, O_CREAT, O_CREAT | O_EXCL, O_CREAT | O_TRUNC, O_CREAT | O_NOFOLLOW};
  const auto file = files.open(path, O_RDWR | flags.at(random() % flags.size()), 0640);
  if (file) must(file->write_at(random() % 9000, Bytes(random() % 9000 + 1, seed)));
  if (file && random() % 2 == 0) must(file->truncate(random() % 20'000));
  return tell("open", file);
}

TEST(MemoryFileSystem, AnswersRandomCallsAsTheRealOneDoes) {
  for (std::uint64_t seed = 0; seed < rounds(20); ++seed) {
    const TempFolder folder;
    FileSystem& real = posix_file_system();
    const std::string top = must(real.resolve(folder / ""));
    MemoryFileSystem memory;
    must(memory.make_folders(top, 0777));
    for (std::uint64_t step = seed * 100; step < (seed + 1) * 100; ++step)
      ASSERT_EQ(make_random_call(memory, top, step), make_random_call(real, top, step)) << step;
    ASSERT_EQ(without_attributes(read_tree(memory, top)), without_attributes(read_tree(real, top)));
  }
}

TEST(MemoryFileSystem, LocksAndKeepsOpenFilesAsTheRealOneDoes) {
  const TempFolder folder;
  MemoryFileSystem memory;
  must(memory.make_folders(folder / "", 0777));
  for (FileSystem* files : {&posix_file_system(), static_cast<FileSystem*>(&memory)}) {
    write_file(*files, folder / "f", "text");
    File first = must(files->open(folder / "f", O_RDWR));
    const File second = must(files->open(folder / "f", O_RDWR));
    must(files->remove(folder / "f"));
    EXPECT_EQ(as_text(must(second.read_at(0, 9)).view()), "text");
    EXPECT_TRUE(must(first.try_lock()));
    must(first.lock_shared(5));
    EXPECT_FALSE(must(second.try_lock()));
    EXPECT_TRUE(must(second.is_locked_by_another(4, 2)));
    EXPECT_FALSE(must(second.is_locked_by_another(3, 2)));
    EXPECT_FALSE(must(first.is_locked_by_another(4, 2)));
    must(first.close());
    EXPECT_TRUE(must(second.try_lock()));
  }
}

FileTree after_power_cut(MemoryFileSystem files, std::optional<std::uint64_t> seed = {}) {
  files.reboot(seed);
  return without_attributes(read_tree(files, "/"));
}

TEST(MemoryFileSystem, KeepsBytesAndNamesOnlyIfEachWasSynced) {
  MemoryFileSystem files;
  write_file(files, "/synced", "one");
  write_file(files, "/unsynced", "two");
  must(must(files.open("/synced", O_RDONLY)).sync());
  EXPECT_EQ(after_power_cut(files), FileTree());
  must(files.sync_folder("/"));
  EXPECT_EQ(after_power_cut(files),
            (FileTree{{"synced", FileEntry::file("one")}, {"unsynced", FileEntry::file("")}}));
}

TEST(MemoryFileSystem, KeepsARenameWhollyOrNotAtAll) {
  MemoryFileSystem files;
  write_file(files, "/old", "text");
  files.sync_everything();
  must(files.make_folder("/folder", 0777));
  must(files.rename("/old", "/folder/new", false));
  std::set<std::string> seen;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    FileTree tree = after_power_cut(files, seed);
    tree.erase("folder");
    ASSERT_EQ(tree.size(), 1);
    seen.insert(tree.begin()->first);
  }
  EXPECT_THAT(seen, testing::ElementsAre("folder/new", "old"));
}

TEST(MemoryFileSystem, ReportsAFailedSyncOnceAndLosesItsPagesLater) {
  MemoryFileSystem files;
  const File file = must(files.open("/f", O_RDWR | O_CREAT));
  must(file.write_at(0, as_bytes("text")));
  files.fail_call(1, EIO);
  EXPECT_FALSE(file.sync());
  EXPECT_TRUE(file.sync());
  EXPECT_EQ(read_file(files, "/f"), "text");
  files.evict_cache();
  EXPECT_EQ(read_file(files, "/f"), std::string(4, '\0'));
}

TEST(MemoryFileSystem, FillsUpButNotWithHoles) {
  MemoryFileSystem files({.capacity_bytes = 3 * disk_page_bytes});
  const File file = must(files.open("/f", O_RDWR | O_CREAT));
  must(file.write_at(1 << 30, Bytes(disk_page_bytes)));
  EXPECT_EQ(error_of(file.write_at(0, Bytes(2 * disk_page_bytes))).code, ErrorCode::disk_full);
  EXPECT_EQ(must(files.space_at("/")).free_bytes, 0);
}

TEST(MemoryFileSystem, LikeFuseReportsAFailedWriteLateAndCannotSyncAll) {
  MemoryFileSystem files({.like_fuse = true});
  File file = must(files.open("/f", O_RDWR | O_CREAT));
  files.fail_call(1, ENOSPC);
  must(file.write_at(0, as_bytes("text")));
  EXPECT_FALSE(file.can_sync_file_system());
  must(file.sync_file_system());
  EXPECT_EQ(error_of(file.close()).code, ErrorCode::disk_full);
  EXPECT_EQ(after_power_cut(files), FileTree());
}

TEST(MemoryFileSystem, CanBeAsLimitedAsExFat) {
  MemoryFileSystem files({.ignores_case = true,
                          .has_symlinks = false,
                          .has_modes = false,
                          .forbidden_characters = ":"});
  write_file(files, "/Name", "one");
  write_file(files, "/NAME", "two");
  EXPECT_EQ(without_attributes(read_tree(files, "/")),
            (FileTree{{"Name", FileEntry::file("two")}}));
  EXPECT_EQ(errno_of(files.make_symlink("/link", "Name")), EPERM);
  EXPECT_EQ(errno_of(files.set_mode("/name", 0600)), EPERM);
  EXPECT_EQ(errno_of(files.make_folder("/a:b", 0777)), EINVAL);
}

TEST(MemoryFileSystem, HoldsAPlainUserToTheModes) {
  MemoryFileSystem files({.plain_user = true});
  write_tree(files, "/", {{"d", {FileEntry::Kind::folder, "", 0555}}, {"d/f", {.mode = 0444}}});
  EXPECT_EQ(errno_of(files.open("/d/f", O_WRONLY)), EACCES);
  EXPECT_EQ(errno_of(files.remove("/d/f")), EACCES);
  must(files.set_mode("/d", 0755));
  must(files.remove("/d/f"));
}

}  // namespace
}  // namespace dagferry::test
