#include "base/ignore_rules.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/text.hpp"

namespace dagferry {
namespace {

using ByteSet = std::bitset<256>;

unsigned char take_byte(std::string_view& text) {
  const char byte = text.front();
  text.remove_prefix(1);
  return static_cast<unsigned char>(byte);
}

void add_range(ByteSet& set, unsigned first, unsigned last) {
  for (unsigned byte = first; byte <= last; ++byte) set.set(byte);
}

// Each class is a list of ranges, so that no locale changes it.
bool add_class(ByteSet& set, std::string_view name) {
  static const std::map<std::string_view, std::string_view> classes{
      {"alnum", "09AZaz"}, {"alpha", "AZaz"},     {"blank", "  \t\t"},  {"cntrl", "\1\37\177\177"},
      {"digit", "09"},     {"graph", "!~"},       {"lower", "az"},      {"print", " ~"},
      {"upper", "AZ"},     {"punct", "!/:@[`{~"}, {"xdigit", "09AFaf"}, {"space", "  \t\n\r\r"}};
  const auto found = classes.find(name);
  if (found == classes.end()) return false;
  for (std::string_view ranges = found->second; !ranges.empty();) {
    const unsigned first = take_byte(ranges);
    add_range(set, first, take_byte(ranges));
  }
  return true;
}

std::optional<unsigned char> take_literal(std::string_view& text) {
  if (text.starts_with('\\')) text.remove_prefix(1);
  return text.empty() ? std::nullopt : std::optional(take_byte(text));
}

// `text` starts after the opening bracket.
std::optional<ByteSet> take_brackets(std::string_view& text) {
  const bool is_negated = text.starts_with('!') || text.starts_with('^');
  if (is_negated) text.remove_prefix(1);
  ByteSet set;
  // The byte with which a range may start, or zero.
  unsigned previous = 0;
  for (bool is_first = true; is_first || !text.starts_with(']'); is_first = false) {
    const std::size_t end = text.find(']');
    if (text.starts_with("[:") && end != std::string_view::npos && end > 2 &&
        text[end - 1] == ':') {
      if (!add_class(set, text.substr(2, end - 3))) return std::nullopt;
      text.remove_prefix(end + 1);
      previous = 0;
      continue;
    }
    const bool is_range = previous != 0 && text.starts_with('-') && !text.starts_with("-]");
    if (is_range) text.remove_prefix(1);
    const std::optional<unsigned char> byte = take_literal(text);
    if (!byte) return std::nullopt;
    add_range(set, is_range ? previous : *byte, *byte);
    previous = is_range ? 0U : *byte;
  }
  text.remove_prefix(1);
  return is_negated ? ~set : set;
}

// Up to the next slash. A star is an empty token. False if it is malformed.
bool take_segment(std::string_view& text, std::vector<std::optional<ByteSet>>& tokens) {
  while (!text.empty() && !text.starts_with('/') && !text.starts_with("\\/")) {
    if (!std::string_view("*?[").contains(text.front())) {
      const std::optional<unsigned char> byte = take_literal(text);
      if (!byte) return false;
      tokens.emplace_back(ByteSet().set(*byte));
    } else if (const unsigned char wildcard = take_byte(text); wildcard != '[') {
      tokens.push_back(wildcard == '*' ? std::nullopt : std::optional(~ByteSet()));
    } else if (!tokens.emplace_back(take_brackets(text))) {
      return false;
    }
  }
  return true;
}

std::string_view without_trailing_spaces(std::string_view line) {
  std::size_t end = 0;
  for (std::size_t at = 0; at < line.size(); ++at) {
    const bool is_escape = line[at] == '\\';
    if (is_escape || line[at] != ' ') end = (at += is_escape ? 1 : 0) + 1;
  }
  return line.substr(0, end);
}

// An empty part of the pattern stands for any number of items. Only the last of those needs to be
// tried again, so no pattern takes long.
bool matches_with_stars(const auto& pattern, const auto& items, const auto& matches) {
  std::size_t part = 0;
  std::optional<std::pair<std::size_t, std::size_t>> last_star;
  for (std::size_t item = 0; item < items.size();) {
    if (part < pattern.size() && !pattern[part]) {
      last_star = {++part, item};
    } else if (part < pattern.size() && matches(*pattern[part], items[item])) {
      ++part;
      ++item;
    } else if (last_star) {
      part = last_star->first;
      item = ++last_star->second;
    } else {
      return false;
    }
  }
  while (part < pattern.size() && !pattern[part]) ++part;
  return part == pattern.size();
}

}  // namespace

Result<IgnoreRules> IgnoreRules::of(const std::vector<std::string>& patterns) {
  IgnoreRules rules;
  for (const std::string& pattern : patterns) TRY(rules.add(pattern));
  return rules;
}

Result<void> IgnoreRules::add(std::string_view line) {
  const auto refuse = [line](std::string_view why) {
    return fail(ErrorCode::invalid_argument, "the pattern {} {}", quote(line), why);
  };
  if (line.starts_with('#')) return {};
  for (std::size_t at = line.find('\\'); at != std::string_view::npos;
       at = line.find('\\', at + 2)) {
    if (at + 1 == line.size() || !std::string_view("\\*?[]!#^- ").contains(line[at + 1]))
      return refuse("has a backslash; write / between folders");
  }
  if (line.starts_with("./") || line.starts_with("../"))
    return refuse("matches nothing; write /NAME for an entry at the top");
  if (!parse(line)) return refuse("has a malformed [...]; write \\[ for a bracket");
  return {};
}

void IgnoreRules::add_like_git(std::string_view line) {
  if (!line.starts_with('#')) parse(line);
}

bool IgnoreRules::parse(std::string_view line) {
  line = without_trailing_spaces(line);
  Pattern pattern{.is_negated = line.starts_with('!')};
  if (pattern.is_negated) line.remove_prefix(1);
  pattern.needs_folder = line.ends_with('/');
  if (pattern.needs_folder) line.remove_suffix(1);
  if (line.empty()) return true;
  if (!line.contains('/')) pattern.segments.emplace_back();
  if (line.starts_with('/')) line.remove_prefix(1);

  for (bool is_last = false; !is_last;) {
    std::vector<Token> tokens;
    if (!take_segment(line, tokens)) return false;
    is_last = line.empty();
    if (!is_last) take_literal(line);
    const bool spans_folders = tokens.size() > 1 && std::ranges::none_of(tokens, &Token::has_value);
    if (spans_folders) pattern.segments.emplace_back();
    // At the end, two stars need at least one name.
    if (!spans_folders || is_last) pattern.segments.emplace_back(std::move(tokens));
  }
  patterns_.push_back(std::move(pattern));
  return true;
}

std::optional<bool> IgnoreRules::excludes(std::string_view path, bool is_folder) const {
  if (patterns_.empty()) return std::nullopt;
  const auto matches_name = [](const std::vector<Token>& tokens, std::string_view name) {
    return matches_with_stars(tokens, name, [](const ByteSet& set, char byte) {
      return set[static_cast<unsigned char>(byte)];
    });
  };
  const std::vector<std::string_view> names = split(path, "/");
  for (const Pattern& pattern : std::views::reverse(patterns_)) {
    if ((is_folder || !pattern.needs_folder) &&
        matches_with_stars(pattern.segments, names, matches_name))
      return !pattern.is_negated;
  }
  return std::nullopt;
}

}  // namespace dagferry
