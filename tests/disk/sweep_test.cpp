// Small runs of each command that writes, under every fault of the disk that can befall them.
#include "disk/sweep.hpp"

#include "dagferry/upkeep.hpp"
#include "disk/source_node.hpp"

namespace dagferry::test {
namespace {

using testing::IsEmpty;

void require(bool holds, std::string_view complaint) {
  if (!holds) throw std::runtime_error(std::string(complaint));
}

// Modes and times count where `wanted` has them.
void require_tree(const FileTree& found, const FileTree& wanted) {
  for (const auto& [name, entry] : wanted) {
    require(found.contains(name), name + " is missing");
    FileEntry there = found.at(name);
    if (!entry.mode) there.mode.reset();
    if (!entry.mtime_nanoseconds) there.mtime_nanoseconds.reset();
    if (there == entry) continue;
    require(false, fmt::format("{} is a {}, not a {}", name, testing::PrintToString(there),
                               testing::PrintToString(entry)));
  }
  for (const auto& [name, entry] : found) require(wanted.contains(name), name + " is left over");
}

// A file under its own name is whole, in one version or another.
void require_no_torn_file(const FileTree& found, const std::vector<FileTree>& versions) {
  for (const auto& [name, entry] : found) {
    bool is_known = false;
    bool is_whole = false;
    for (const FileTree& version : versions) {
      is_known = is_known || version.contains(name);
      is_whole = is_whole || (version.contains(name) && version.at(name).content == entry.content);
    }
    require(is_whole || !is_known, name + " has wrong bytes");
  }
}

void require_root(MemoryFileSystem& files, const Cid& root) {
  const auto repo = must(repo::Repo::open(swept_repo, {}, files));
  require(is_complete_in(*repo, root), "the repo lacks a block");
  const auto has_root = [&](const repo::ShareRecord& share) {
    return !share.roots.empty() && share.roots.front().cid == root && share.roots.front().complete;
  };
  require(
      std::ranges::any_of(must(repo->catalog().shares()), has_root) ||
          std::ranges::count(must(repo->catalog().outputs()), root, &repo::OutputRecord::root) > 0,
      "the repo does not list the root");
}

FileEntry dated(std::string bytes, mode_t mode = 0644) {
  return {
      .content = std::move(bytes), .mode = mode, .mtime_nanoseconds = 1'500'000'000'000'000'000};
}

const FileTree few_files{{"a", dated(noise(1, 9000), 0755)},
                         {"empty", FileEntry::folder()},
                         {"link", FileEntry::symlink("a")},
                         {"sub", FileEntry::folder()},
                         {"sub/b", dated("b", 0600)}};

// So many that a commit syncs their whole file system, where it can.
FileTree many_files() {
  FileTree tree{{"sub", FileEntry::folder()}};
  for (int i = 0; i < 10; ++i) tree[fmt::format("sub/{}", i)] = dated(noise(i, 100));
  return tree;
}

// The parameter is true for a file system like FUSE.
class Swept : public testing::TestWithParam<bool> {
 protected:
  Swept() {
    ::umask(022);
    must(before.make_folders("/home/data", 0777));
  }

  // Most runs find a repo that has been used.
  Node open() {
    Node node = must(detail::Core::open_node(before, swept_repo));
    must(node.peer_id());
    return node;
  }

  void commit_every(std::uint64_t bytes) {
    DiskTraits traits = before.traits();
    traits.commit_bytes = bytes;
    before.set_traits(traits);
  }

  void sweep(const SweptCommand& command) {
    before.sync_everything();
    EXPECT_THAT(sweep_failures(before, command), IsEmpty());
    EXPECT_THAT(sweep_crashes(before, command), IsEmpty());
  }

  SweptCommand add(const FileTree& tree, bool copy) {
    write_tree(before, "/home/data", tree);
    const Cid root = source.add(tree);
    const auto check_data = [tree](MemoryFileSystem& files) {
      require_tree(read_tree(files, "/home/data"), tree);
    };
    return {[=](Node& node) -> Result<void> {
              const Added added = TRY(node.add({.path = "/home/data", .options = {.copy = copy}}));
              if (added.missing.count + added.skipped.count > 0)
                return fail(ErrorCode::io, "something was left out");
              require(added.roots.at(0).cid == root, "the CID is wrong");
              return {};
            },
            [=](MemoryFileSystem& files) {
              check_data(files);
              if (copy) remove_tree(files, "/home/data");
              require_root(files, root);
            },
            check_data};
  }

  SweptCommand get(const Cid& root, const Destination& destination, const FileTree& wanted) {
    open();
    return {[=, this](Node& node) { return source.get(node, root, destination); },
            [=](MemoryFileSystem& files) {
              require_tree(read_tree(files, "/home/data"), wanted);
              require_root(files, root);
            },
            [=](MemoryFileSystem& files) {
              require_no_torn_file(read_tree(files, "/home/data"), {wanted});
            }};
  }

  SweptCommand get_tree(const FileTree& tree) {
    return get(source.add(tree), files_at("/home/data/copy"), under("copy", tree));
  }

  SweptCommand get_long_file() {
    commit_every(12'000);
    const std::string bytes = noise(2, 30'000);
    return get(source.dag->add_file(bytes, 5000, 3).cid, files_at("/home/data/file"),
               {{"file", FileEntry::file(bytes)}});
  }

  static Destination files_at(const char* path) { return {Destination::Kind::files, path}; }

  static FileTree under(const std::string& top, const FileTree& tree) {
    FileTree moved{{top, FileEntry::folder()}};
    for (const auto& [name, entry] : tree) moved[fmt::format("{}/{}", top, name)] = entry;
    return moved;
  }

  MemoryFileSystem before{{.plain_user = true, .like_fuse = GetParam()}};
  SourceNode source;
};

TEST_P(Swept, AddInPlaceToANewRepo) { sweep(add(few_files, false)); }

TEST_P(Swept, AddACopyInSeveralCommits) {
  open();
  commit_every(5000);
  sweep(add(few_files, true));
}

TEST_P(Swept, GetAFewFiles) { sweep(get_tree(few_files)); }

TEST_P(Swept, GetManyFiles) { sweep(get_tree(many_files())); }

TEST_P(Swept, GetAFileInSeveralCommits) { sweep(get_long_file()); }

TEST_P(Swept, GetBlocksInSeveralCommits) {
  commit_every(12'000);
  sweep(get(source.dag->add_tree(6, 5000, 3), {}, {}));
}

TEST_P(Swept, GetACarInSeveralCommits) {
  commit_every(12'000);
  const Cid root = source.dag->add_tree(6, 5000, 3);
  MemoryFileSystem sound;
  Node node = must(detail::Core::open_node(sound, "/repo"));
  must(source.get(node, root, {Destination::Kind::car, "/dag.car"}));
  const std::string car = read_file(sound, "/dag.car");
  ASSERT_EQ(must(read_car(as_bytes(car))).cids, walk(*source.dag, root).cids);
  sweep(get(root, {Destination::Kind::car, "/home/data/dag.car"},
            {{"dag.car", FileEntry::file(car)}}));
}

TEST_P(Swept, UpdateAndDelete) {
  const FileTree old_tree{{"same", dated("same")},       {"changed", dated("before")},
                          {"edited", dated("before 2")}, {"gone", FileEntry::folder()},
                          {"gone/a", dated("gone")},     {"kind", dated("a file")}};
  const FileTree new_tree{{"same", dated("same")},
                          {"changed", dated(noise(3, 5000))},
                          {"edited", dated("after 2")},
                          {"kind", FileEntry::folder()},
                          {"kind/a", dated("new")}};
  const FileTree users{{"edited", FileEntry::file("the user's edit")},
                       {"own", FileEntry::file("the user's own")}};
  {
    Node node = open();
    must(source.get(node, source.add(old_tree), files_at("/home/data")));
  }
  write_tree(before, "/home/data", users);
  const Cid root = source.add(new_tree);
  // Returns the rest. A conflict's name has the time in it.
  const auto take_users_files = [&](FileTree found) {
    for (const auto& [name, entry] : users) {
      const auto kept = std::erase_if(
          found, [&](const auto& other) { return other.second.content == entry.content; });
      require(kept == 1, entry.content + " is lost");
    }
    return found;
  };
  Destination destination = files_at("/home/data");
  destination.update = destination.delete_extra = true;
  sweep({[&](Node& node) { return source.get(node, root, destination); },
         [&](MemoryFileSystem& files) {
           require_tree(take_users_files(read_tree(files, "/home/data")), new_tree);
           require_root(files, root);
         },
         [&](MemoryFileSystem& files) {
           const FileTree found = take_users_files(read_tree(files, "/home/data"));
           require_no_torn_file(found, {old_tree, new_tree});
           require(found.contains("same") && found.contains("changed"), "a file is absent");
         }});
}

TEST_P(Swept, ReceiveAPushIntoTheRepo) {
  open();
  commit_every(5000);
  const Cid root = source.add(few_files);
  sweep({[&](Node& node) { return source.push(node, root); },
         [&](MemoryFileSystem& files) { require_root(files, root); },
         [](MemoryFileSystem& files) { must(repo::Repo::open(swept_repo, {}, files)); }});
}

TEST_P(Swept, ReceiveAPushIntoAnInbox) {
  open();
  const Cid root = source.add(few_files);
  FileTree wanted = under(SourceNode::pushed_name, without_attributes(few_files));
  wanted["own"] = FileEntry::file("the user's own");
  write_file(before, "/home/data/own", wanted["own"].content);
  sweep({[&](Node& node) { return source.push(node, root, "/home/data"); },
         [&](MemoryFileSystem& files) { require_tree(read_tree(files, "/home/data"), wanted); },
         [&](MemoryFileSystem& files) {
           const FileTree found = read_tree(files, "/home/data");
           require_no_torn_file(found, {wanted});
           require(found.contains("own"), "the user's file is lost");
         }});
}

TEST_P(Swept, RemoveAndCollect) {
  const FileTree data{{"kept", dated(noise(4, 6000))},
                      {"removed", dated(noise(5, 6000))},
                      {"in place", dated("in place")}};
  write_tree(before, "/home/data", data);
  std::map<std::string, Cid> roots;
  for (const auto& [name, entry] : data) {
    const AddRequest request{.path = "/home/data/" + name, .options = {.copy = name != "in place"}};
    roots[name] = must(open().add(request)).roots.at(0).cid;
  }
  const auto check_kept = [&](MemoryFileSystem& files) {
    require_tree(read_tree(files, "/home/data"), data);
    const auto repo = must(repo::Repo::open(swept_repo, {}, files));
    require(is_complete_in(*repo, roots["kept"]) && is_complete_in(*repo, roots["in place"]),
            "a root that is kept has lost a block");
    return is_complete_in(*repo, roots["removed"]);
  };
  sweep({[&](Node& node) -> Result<void> {
           const Result<void> removed = Upkeep(node).remove(roots["removed"]);
           if (!removed && removed.error().code != ErrorCode::not_found) return removed;
           if (TRY(Upkeep(node).collect()).skipped_packs == 0) return {};
           return fail(ErrorCode::disk_full, "a pack was left for later");
         },
         [&](MemoryFileSystem& files) { require(!check_kept(files), "the garbage is still held"); },
         check_kept});
}

// This shows both that each kind of sync is needed, and that the sweep can fail.
TEST_P(Swept, TheSweepCatchesEachKindOfSyncThatIsTakenOut) {
  using enum MemoryFileSystem::Operation;
  const auto misses = [this](const SweptCommand& command, MemoryFileSystem::Operation operation,
                             std::string_view path_part) {
    before.sync_everything();
    return sweep_crashes(before, command,
                         [=](const MemoryFileSystem::Call& call) {
                           return call.operation == operation && call.path.contains(path_part);
                         })
        .empty();
  };
  const SweptCommand file = get_long_file();
  EXPECT_FALSE(misses(file, sync_file, "/home/data/file"));
  EXPECT_FALSE(misses(file, sync_folder, "/home/data"));
  EXPECT_FALSE(misses(file, sync_file, "/packs/"));
  EXPECT_FALSE(misses(file, sync_folder, "/packs"));
  EXPECT_FALSE(misses(file, sync_file, "/index.db"));
  EXPECT_FALSE(misses(file, sync_file, "/repo.db"));
  EXPECT_FALSE(
      misses(get_tree(many_files()), GetParam() ? sync_file : sync_file_system, "/home/data"));
}

INSTANTIATE_TEST_SUITE_P(Disks, Swept, testing::Bool(),
                         [](const auto& is_fuse) { return is_fuse.param ? "fuse" : "local"; });

}  // namespace
}  // namespace dagferry::test
