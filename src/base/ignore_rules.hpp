#pragma once

#include <bitset>
#include <optional>
#include <vector>

#include "base/result.hpp"

namespace dagferry {

// A list of patterns in gitignore's syntax. Paths are relative to the list's folder.
class IgnoreRules {
 public:
  // Each is as one line of a file. Fails where add() does.
  static Result<IgnoreRules> of(const std::vector<std::string>& patterns);

  // Fails on a pattern that matches nothing or is written with Windows's backslashes, because the
  // files that it was to hide would be published.
  Result<void> add(std::string_view line);
  // Takes any line as git does.
  void add_like_git(std::string_view line);

  // The verdict of the last pattern that matches. The folders above the path are not looked at.
  [[nodiscard]] std::optional<bool> excludes(std::string_view path, bool is_folder) const;
  [[nodiscard]] bool empty() const { return patterns_.empty(); }

 private:
  // The bytes that one place takes, or nothing for a star.
  using Token = std::optional<std::bitset<256>>;
  // The pattern of one name, or nothing for any number of names.
  using Segment = std::optional<std::vector<Token>>;

  struct Pattern {
    std::vector<Segment> segments;
    bool is_negated = false;
    bool needs_folder = false;
  };

  // False if it is malformed.
  bool parse(std::string_view line);

  std::vector<Pattern> patterns_;
};

}  // namespace dagferry
