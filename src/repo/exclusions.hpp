#pragma once

#include "base/ignore_rules.hpp"
#include "base/os/file_system.hpp"

namespace dagferry::repo {

inline constexpr std::string_view ignore_file_name = ".dagferryignore";
inline constexpr std::string_view git_ignore_file_name = ".gitignore";

// The lines of an ignore file, which are none if there is no such file. They are checked unless it
// is git's.
Result<std::vector<std::string>> read_ignore_file(FileSystem& file_system, const std::string& path);

// Says what a folder on disk leaves out: by the user's patterns, and then by the ignore files in
// it, of which the deepest decides. It is quickest if it is asked depth first.
class Exclusions {
 public:
  Exclusions(FileSystem& file_system, std::string top, IgnoreRules patterns, bool obeys_git)
      : file_system_(&file_system),
        top_(std::move(top)),
        patterns_(std::move(patterns)),
        obeys_git_(obeys_git) {}

  // `path` is relative to the top. All under an excluded folder is excluded too.
  Result<bool> excludes(std::string_view path, bool is_folder);

 private:
  struct Folder {
    // Empty, or ending in a slash.
    std::string prefix;
    bool is_excluded = false;
    IgnoreRules rules;
  };

  Result<void> enter(std::string_view prefix);
  // Of an entry in the last of `folders_`.
  [[nodiscard]] bool decide(std::string_view path, bool is_folder) const;

  FileSystem* file_system_;
  std::string top_;
  IgnoreRules patterns_;
  bool obeys_git_;
  // From the top down to the folder that was asked about last.
  std::vector<Folder> folders_;
};

}  // namespace dagferry::repo
