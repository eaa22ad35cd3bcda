// Random trees, upstream changes, local edits and interruptions. Each update is checked against a
// plain model of docs/how-to/update-a-folder.md. `scripts/soak` runs many seeds.
#include <random>

#include "base/text.hpp"
#include "disk/version.hpp"
#include "support/check.hpp"
#include "support/hooks.hpp"
#include "support/memory_file_system.hpp"
#include "support/rounds.hpp"

namespace dagferry::test {
namespace {

using Kind = FileEntry::Kind;

constexpr int updates_per_seed = 5;
// The model keeps no history. It knows what the user wrote by this mark, and the modes that the
// user set by their being none of the source's.
constexpr std::string_view users_mark = "the user's ";
constexpr std::array<mode_t, 4> source_file_modes{0644, 0600, 0755, 0444};
constexpr std::array<mode_t, 3> source_folder_modes{0755, 0700, 0555};

bool is_users(const FileEntry& entry) { return entry.content.contains(users_mark); }

bool has_users_mode(const FileEntry& entry) {
  return entry.mode && std::ranges::count(source_file_modes, *entry.mode) +
                               std::ranges::count(source_folder_modes, *entry.mode) ==
                           0;
}

bool is_in_part(const std::string& path) { return path.contains(".part"); }
bool is_in_conflict(const std::string& path) { return path.contains(".conflict-"); }
bool is_under(const std::string& path, const std::string& top) {
  return path.starts_with(top + "/");
}

std::string without_conflict_marks(std::string path) {
  for (std::size_t at = 0; (at = path.find(".conflict-")) != std::string::npos;)
    path.erase(at, path.find_first_of("./", at + 1) - at);
  return path;
}

void erase_subtree(FileTree& tree, const std::string& top) {
  std::erase_if(tree,
                [top](const auto& one) { return one.first == top || is_under(one.first, top); });
}

std::string outline(const FileTree& tree) {
  std::string text;
  for (const auto& [path, entry] : tree) {
    text += fmt::format("{}{}{}:{:o} ", path,
                        std::array{"", "/", "@"}.at(std::to_underlying(entry.kind)),
                        is_users(entry) ? "*" : "", entry.mode.value_or(0));
  }
  return text + "\n";
}

std::string differences(const FileTree& found, const FileTree& wanted) {
  std::ostringstream text;
  for (const auto& [path, entry] : found) {
    if (!wanted.contains(path) || wanted.at(path) != entry)
      text << "found " << path << ": " << entry << "; ";
  }
  for (const auto& [path, entry] : wanted) {
    if (!found.contains(path) || found.at(path) != entry)
      text << "wanted " << path << ": " << entry << "; ";
  }
  return text.str();
}

// What an update must make of the tree that it finds.
struct ExpectedUpdate {
  // All but the user's files. A folder that only holds those is left out too.
  FileTree tree;
  // By their content, at their paths without conflict marks.
  std::map<std::string, std::string> users_files;
  std::uint64_t skipped = 0;

  // The paths of both trees are in one case if the disk ignores case.
  ExpectedUpdate(const FileTree& before, FileTree version, const Destination& flags) {
    for (const auto& [path, old] : before) {
      const auto wanted = version.find(path);
      if (wanted == version.end()) continue;
      const auto next = before.lower_bound(path + "/");
      const bool has_entries = next != before.end() && is_under(next->first, path);
      if (has_entries && wanted->second.kind != Kind::folder && !flags.delete_extra) {
        version.erase(wanted);
        ++skipped;
      } else if (wanted->second.kind == old.kind && has_users_mode(old)) {
        FileEntry& entry = wanted->second;
        entry.mode = is_users(old) ? *entry.mode & (*old.mode | S_IRWXU) : *old.mode;
      }
    }
    for (const auto& [path, old] : before) {
      const bool is_replaced = version.contains(path);
      if (is_users(old) && !(flags.overwrite && (is_replaced || flags.delete_extra)))
        users_files[old.content] = without_conflict_marks(path);
      if (!is_users(old) && !is_replaced && !flags.delete_extra) tree[path] = old;
    }
    tree.merge(version);
  }
};

class UpdateScenario {
 public:
  explicit UpdateScenario(std::uint64_t seed)
      : random_(seed),
        files_({.ignores_case = seed % 3 == 0, .like_fuse = seed % 5 == 0}),
        is_plain_user_(seed % 2 == 0) {
    reopen();
    for (int count = 0; count < 12; ++count) add_upstream();
    files_.sync_everything();
  }

  void run() {
    for (int count = 0; count < updates_per_seed && !testing::Test::HasFailure(); ++count) {
      const Destination flags{.kind = Destination::Kind::files,
                              .path = "/copy",
                              .overwrite = pick(6) == 0,
                              .update = true,
                              .delete_extra = pick(3) != 0};
      while (pick(3) == 0) {
        interrupt(flags);
        if (pick(2) == 0) change_upstream();
        if (pick(4) == 0) edit_locally();
      }
      update(flags);
      for (std::size_t changes = pick(6); changes > 0; --changes) change_upstream();
      for (std::size_t edits = pick(4); edits > 0; --edits) edit_locally();
    }
    if (testing::Test::HasFailure()) std::cerr << history_;
  }

 private:
  std::size_t pick(std::size_t count) { return random_() % count; }

  void reopen() { repo_ = must(repo::Repo::open("/repo", {}, files_)); }

  [[nodiscard]] std::string fold(const std::string& path) const {
    return files_.traits().ignores_case ? lower_case(path) : path;
  }

  // Without parts, unless they are asked for.
  FileTree read_copy(bool with_parts = false) {
    FileTree tree = read_tree(files_, "/copy");
    if (!with_parts) std::erase_if(tree, [](const auto& one) { return is_in_part(one.first); });
    return tree;
  }

  [[nodiscard]] FileTree folded(const FileTree& tree) const {
    FileTree all;
    for (const auto& [path, entry] : tree) all[fold(path)] = entry;
    return all;
  }

  // Files share chunks, and some are zeros.
  std::string random_bytes() {
    std::string bytes;
    for (std::size_t chunks = pick(8); chunks > 0; --chunks)
      bytes += std::string(16, static_cast<char>(pick(6)));
    return bytes + std::string(pick(3), 'x');
  }

  FileEntry random_entry(Kind kind) {
    FileEntry entry{kind, {}, {}, static_cast<std::int64_t>(random_() >> 5U)};
    if (kind == Kind::symlink)
      entry.content = std::array{"/repo", "..", "a", "nowhere"}.at(pick(4));
    if (kind == Kind::folder) entry.mode = source_folder_modes.at(pick(source_folder_modes.size()));
    if (kind != Kind::file) return entry;
    entry.content = random_bytes();
    entry.mode = source_file_modes.at(pick(source_file_modes.size()));
    return entry;
  }

  Kind random_kind() {
    return std::array{Kind::file, Kind::file, Kind::file, Kind::folder, Kind::folder, Kind::symlink}
        .at(pick(6));
  }

  // In one of the tree's folders. It may be taken.
  std::string random_path(const FileTree& tree) {
    std::vector<std::string> prefixes{""};
    for (const auto& [path, entry] : tree) {
      if (entry.kind == Kind::folder) prefixes.push_back(path + "/");
    }
    return prefixes[pick(prefixes.size())] +
           std::array{"a", "b", "c.txt", "d.txt", "e"}.at(pick(5));
  }

  std::string random_entry_of(const FileTree& tree) {
    return std::next(tree.begin(), static_cast<std::ptrdiff_t>(pick(tree.size())))->first;
  }

  [[nodiscard]] bool has_in_any_case(const FileTree& tree, const std::string& path) const {
    return std::ranges::any_of(tree,
                               [&](const auto& one) { return fold(one.first) == fold(path); });
  }

  void add_upstream() {
    const std::string path = random_path(upstream_);
    if (!has_in_any_case(upstream_, path)) upstream_[path] = random_entry(random_kind());
  }

  void move_upstream(const std::string& from, const std::string& to) {
    if (upstream_.contains(to) || is_under(to, from)) return;
    for (const auto& [path, entry] : FileTree(upstream_)) {
      if (path == from || is_under(path, from)) upstream_[to + path.substr(from.size())] = entry;
    }
    erase_subtree(upstream_, from);
  }

  void change_upstream() {
    const std::size_t choice = pick(8);
    if (choice < 2 || upstream_.empty()) return add_upstream();
    const std::string path = random_entry_of(upstream_);
    const FileEntry old = upstream_.at(path);
    const FileEntry fresh = random_entry(choice == 3 ? random_kind() : old.kind);
    if (choice == 2 || (choice == 3 && fresh.kind != Kind::folder)) erase_subtree(upstream_, path);
    if (choice == 3 || choice == 4) upstream_[path] = fresh;
    if (choice == 5) upstream_.at(path).mode = fresh.mode;
    if (choice == 6) {
      std::string other_case = path;
      other_case[path.rfind('/') + 1] ^= 'a' ^ 'A';
      move_upstream(path, other_case);
    }
    const std::string to = random_path(upstream_);
    if (choice == 7 && !has_in_any_case(upstream_, to)) move_upstream(path, to);
  }

  void edit_locally() {
    if (!must(files_.status_of("/copy"))) return;
    FileTree copy = read_copy();
    std::erase_if(copy, [](const auto& one) { return is_in_conflict(one.first); });
    const std::size_t choice = pick(7);
    const std::string path =
        choice == 0 || copy.empty() ? random_path(copy) : random_entry_of(copy);
    const std::string place = "/copy/" + path;
    const auto status = must(files_.status_of(place));
    const std::string own = fmt::format("{}{};", users_mark, ++edits_);
    if (choice == 1 && status && !S_ISLNK(status->st_mode)) {
      must(files_.set_mode(place, S_ISDIR(status->st_mode) ? 0750 : 0640));
    } else if (choice == 2 && status) {
      must(files_.set_mtime(place, {1, 1}));
    } else if (choice == 3 && status && S_ISREG(status->st_mode)) {
      // An edit that keeps the size and the date.
      std::string bytes = read_file(files_, place);
      write_file(files_, place, bytes.replace(0, own.size(), own));
      must(files_.set_mtime(place, status->st_mtim));
    } else {
      if (status) remove_tree(files_, place);
      if (choice == 4)
        write_tree(
            files_, "/copy",
            {{path, {.kind = Kind::folder, .mode = 0750}}, {path + "/a", FileEntry::file(own)}});
      if (choice == 5) must(files_.make_symlink(place, own));
      if (choice < 4) write_file(files_, place, own);
    }
    files_.sync_everything();
  }

  FileTree look_before_update() {
    history_ += "source: " + outline(upstream_) + "copy: " + outline(read_copy(true));
    return folded(read_copy());
  }

  Outcome fetch(const Destination& flags, const std::function<Result<bool>()>& on_block) {
    DiskTraits traits = files_.traits();
    traits.plain_user = is_plain_user_;
    files_.set_traits(traits);
    Outcome outcome = Version(upstream_).fetch(*repo_, flags, on_block);
    traits.plain_user = false;
    files_.set_traits(traits);
    history_ += fmt::format("{}{}{}: {}\n", flags.dry_run ? "dry run" : "update",
                            flags.delete_extra ? " --delete" : "",
                            flags.overwrite ? " --force" : "", describe(outcome));
    for (const SkippedEntry& entry : outcome.skipped.entries)
      history_ += fmt::format("  skipped {}: {}\n", entry.path, entry.reason);
    return outcome;
  }

  // By a signal, an error of the disk or a power cut.
  void interrupt(const Destination& flags) {
    const FileTree before = look_before_update();
    const std::size_t choice = pick(3);
    if (choice == 1) files_.fail_call(1 + pick(400), pick(2) == 0 ? EIO : ENOSPC);
    if (choice == 2) files_.cut_power_after(pick(400));
    const Outcome outcome = fetch(flags, [&, left = pick(60)]() mutable -> Result<bool> {
      if (choice == 0 && left-- == 0) return fail(ErrorCode::interrupted, "interrupted");
      return pick(8) == 0;
    });
    if (choice != 0) {
      has_crashed_ = true;
      repo_ = nullptr;
      files_.clear_faults();
      if (choice == 2) files_.reboot(random_());
      files_.evict_cache();
      // Linux tells the next sync of a whole file system of any earlier failure, once.
      std::ignore = must(files_.open("/", O_RDONLY)).sync_file_system();
      reopen();
    }
    history_ += "left: " + outline(read_copy(true));
    const FileTree after = folded(read_copy());
    const FileTree version = folded(upstream_);
    for (const auto& [path, entry] : after) {
      if (is_in_conflict(path) || entry.kind == Kind::folder) continue;
      const auto has_it = [&](const FileTree& tree) {
        return tree.contains(path) && tree.at(path).content == entry.content;
      };
      const bool is_undone = choice == 2 && std::ranges::any_of(before_failures_, has_it);
      EXPECT_TRUE(has_it(before) || has_it(version) || is_undone)
          << path << " is neither old nor new";
    }
    for (const auto& [path, entry] : before) {
      const auto is_it = [&entry](const auto& one) { return one.second.content == entry.content; };
      EXPECT_TRUE(flags.overwrite || !is_users(entry) || std::ranges::any_of(after, is_it))
          << "the user's " << path << " is lost";
      EXPECT_TRUE(choice != 0 || !outcome.error || after.contains(path))
          << path << " was removed before all had arrived";
    }
    if (choice == 2 || !outcome.error) before_failures_.clear();
    if (choice == 1 && outcome.error) before_failures_.push_back(before);
  }

  void update(const Destination& flags) {
    before_failures_.clear();
    const FileTree with_parts = read_copy(true);
    const FileTree before = look_before_update();
    std::map<std::string, ino_t> right_files;
    for (const auto& [path, entry] : folded(upstream_)) {
      if (entry.kind != Kind::folder && before.contains(path) &&
          before.at(path).kind == entry.kind && before.at(path).content == entry.content)
        right_files[path] = must(must(files_.status_of("/copy/" + path))).st_ino;
    }
    Destination dry = flags;
    dry.dry_run = true;
    const Outcome plan = fetch(dry, {});
    ASSERT_EQ(differences(read_copy(true), with_parts), "") << "a dry run has changed something";

    const Outcome outcome = fetch(flags, [this] { return pick(16) == 0; });
    const ExpectedUpdate expected(before, folded(upstream_), flags);
    ASSERT_EQ(describe(outcome), expected.skipped > 0 ? "partial" : "completed");
    EXPECT_EQ(outcome.skipped.count, expected.skipped);
    const bool had_parts = with_parts.size() > before.size();
    if (!had_parts) {
      EXPECT_EQ(list_changes(plan), list_changes(outcome));
    }
    if (pick(4) == 0) {
      repo_ = nullptr;
      files_.reboot();
      reopen();
    }
    check(expected, flags);
    for (const auto& [path, inode] : right_files)
      EXPECT_EQ(must(must(files_.status_of("/copy/" + path))).st_ino, inode)
          << path << " was rewritten";
  }

  // A continued update can change an entry in one walk, and its name's case in the next.
  static std::map<std::string, std::string_view> list_changes(const Outcome& outcome) {
    std::map<std::string, std::string_view> kinds;
    for (const Change& change : outcome.changes.list)
      kinds.emplace(change.path, to_string(change.kind));
    return kinds;
  }

  void forget_unspecified_dates(FileTree& tree, const FileTree& version) const {
    for (auto& [path, entry] : tree) {
      // Removing a part from a folder that the version lacks changes its date.
      if (entry.kind == Kind::folder &&
          (!version.contains(path) || version.at(path).kind != Kind::folder))
        entry.mtime_nanoseconds.reset();
      // Only a sync of a whole file system reaches a symlink.
      if (entry.kind == Kind::symlink && files_.traits().like_fuse) entry.mtime_nanoseconds.reset();
    }
  }

  static void allow_modes_after_crash(FileTree& wanted, const FileTree& found,
                                      const FileTree& version) {
    for (auto& [path, entry] : wanted) {
      if (entry.kind != Kind::folder || !found.contains(path)) continue;
      const std::optional<mode_t> mode = found.at(path).mode;
      // A private folder that has no record yet counts as the user's choice.
      if (mode == 0700U) entry.mode = mode;
      // One that was left writable gets its mode back, also if the version does not put a folder
      // there.
      const bool is_extra = !version.contains(path) || version.at(path).kind != Kind::folder;
      if (is_extra && entry.mode == 0755U && mode == 0555U) entry.mode = mode;
    }
  }

  void check(const ExpectedUpdate& expected, const Destination& flags) {
    const FileTree spelled = read_copy(true);
    FileTree found = folded(spelled);
    FileTree wanted = expected.tree;
    std::map<std::string, std::string> users_files;
    for (const auto& [path, entry] : found) {
      if (is_users(entry)) users_files[entry.content] = without_conflict_marks(path);
    }
    EXPECT_EQ(users_files, expected.users_files);

    const FileTree version = folded(upstream_);
    const auto is_beside_the_point = [&](const auto& one) {
      const auto& [path, entry] = one;
      if (is_users(entry) || (is_in_conflict(path) && entry.kind == Kind::folder)) return true;
      // A crash in the middle of a change of case leaves the entry under a conflict's name.
      if (is_in_conflict(path)) return has_crashed_ && files_.traits().ignores_case;
      if (version.contains(path) || entry.kind != Kind::folder || !flags.delete_extra) return false;
      // A crash can come between the making of a folder and its record.
      return has_crashed_ || std::ranges::any_of(spelled, [&](const auto& inner) {
               return is_under(fold(inner.first) + "/", path) &&
                      (is_users(inner.second) || has_users_mode(inner.second));
             });
    };
    std::erase_if(found, is_beside_the_point);
    std::erase_if(wanted, is_beside_the_point);
    forget_unspecified_dates(found, version);
    forget_unspecified_dates(wanted, version);
    if (has_crashed_) allow_modes_after_crash(wanted, found, version);
    EXPECT_EQ(differences(found, wanted), "");
    for (const auto& [path, entry] : upstream_)
      EXPECT_TRUE(spelled.contains(path) || expected.skipped > 0) << path << " has another case";
  }

  std::mt19937_64 random_;
  MemoryFileSystem files_;
  bool is_plain_user_;
  std::unique_ptr<repo::Repo> repo_;
  FileTree upstream_;
  // An update that the disk failed may have left renames unsynced, which a power cut can undo.
  std::vector<FileTree> before_failures_;
  // Shown after a failure.
  std::string history_;
  int edits_ = 0;
  bool has_crashed_ = false;
};

// An update is interrupted before it replaces a file, and the next version lacks that file.
TEST(UpdateScenarios, AFileThatWasNeverReplacedIsStillOurs) {
  for (const std::uint64_t seed : {4243U, 4810U}) UpdateScenario(seed).run();
}

// An update is interrupted before it changes a folder's mode. The next version lacks that folder,
// and a later one makes it private.
TEST(UpdateScenarios, AModeThatWasNeverChangedIsStillOurs) { UpdateScenario(55393).run(); }

TEST(UpdateScenarios, APartThatWasLeftUnderAnotherSpellingIsUsed) { UpdateScenario(8202).run(); }

TEST(UpdateModel, EveryUpdateGivesWhatThePlainModelSays) {
  for (const std::uint64_t seed : soak_seeds()) {
    if (HasFailure()) break;
    SCOPED_TRACE(fmt::format("To replay: scripts/soak --only updates 1 {}", seed));
    UpdateScenario(seed).run();
  }
}

}  // namespace
}  // namespace dagferry::test
