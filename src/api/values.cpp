#include "api/values.hpp"

#include <array>
#include <cmath>
#include <numeric>

#include "base/numbers.hpp"
#include "base/result.hpp"
#include "base/text.hpp"

namespace dagferry::api {
namespace {

struct Unit {
  std::string_view name;
  double milliseconds;
};

constexpr std::array time_units{Unit{"ms", 1},      Unit{"s", 1e3},    Unit{"sec", 1e3},
                                Unit{"m", 60e3},    Unit{"min", 60e3}, Unit{"h", 3600e3},
                                Unit{"d", 86'400e3}};
constexpr double milliseconds_max = 1e15;

// Levenshtein distance.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 1; at < row.size(); ++at) {
      const std::size_t replaced = diagonal + (c == b[at - 1] ? 0 : 1);
      diagonal = std::exchange(row[at], std::min({replaced, row[at] + 1, row[at - 1] + 1}));
    }
  }
  return row.back();
}

template <typename Enum, std::size_t count>
Result<Enum> parse_named(std::string_view text, std::string_view what,
                         const std::array<Enum, count>& values) {
  std::vector<std::string_view> names;
  names.reserve(count);
  for (const Enum value : values) names.push_back(to_string(value));
  const std::string name = TRY(parse_choice(text, what, names));
  return *std::ranges::find(values, name, [](Enum value) { return to_string(value); });
}

}  // namespace

Result<std::chrono::milliseconds> parse_duration(std::string_view text) {
  double total = 0;
  std::string_view rest = trim(text);
  do {
    double amount = 0;
    const auto [end, error] =
        std::from_chars(rest.begin(), rest.end(), amount, std::chars_format::fixed);
    rest = trim({end, rest.end()});
    const std::string_view name = rest.substr(0, rest.find_first_of("0123456789. "));
    rest = trim(rest.substr(name.size()));
    const auto* unit = std::ranges::find(time_units, name, &Unit::name);
    if (error != std::errc() || unit == time_units.end() || amount < 0 || !std::isfinite(amount)) {
      return fail(ErrorCode::invalid_argument,
                  "{} is not a time; write it with a unit, like 200ms, 30s, 10m or 24h",
                  quote(text));
    }
    total += amount * unit->milliseconds;
  } while (!rest.empty());
  return std::chrono::milliseconds(std::llround(std::min(total, milliseconds_max)));
}

Result<std::uint32_t> parse_count(std::string_view text) {
  if (const auto count = parse_number<std::uint32_t>(trim(text))) return *count;
  return fail(ErrorCode::invalid_argument, "{} is not a whole number from 0 to {}", quote(text),
              UINT32_MAX);
}

Result<std::string> parse_choice(std::string_view text, std::string_view what,
                                 const std::vector<std::string_view>& names) {
  std::string all;
  for (const std::string_view name : names) {
    if (lower_case(name) == lower_case(trim(text))) return std::string(name);
    if (!all.empty()) all += name == names.back() ? " or " : ", ";
    all += name;
  }
  return fail(ErrorCode::invalid_argument, "there is no {} {}; use {}", what, quote(text), all);
}

Result<Protocol> parse_protocol(std::string_view text) {
  using enum Protocol;
  return parse_named(text, "protocol",
                     std::array{automatic, graphsync, data_transfer, filecoin, bitswap});
}

Result<Scope> parse_scope(std::string_view text) {
  const std::string name = TRY(parse_choice(text, "scope", {"all", "entity", "block"}));
  if (name == "all") return Scope::all;
  return name == "entity" ? Scope::entity : Scope::block;
}

Result<TransferStatus> parse_status(std::string_view text) {
  return parse_named(text, "status", all_statuses);
}

Result<Condition> parse_condition(std::string_view text) {
  return parse_named(text, "condition", all_conditions);
}

Result<ByteRange> parse_byte_range(std::string_view text) {
  const std::size_t colon = text.find(':');
  if (colon != std::string_view::npos) {
    const std::string_view first = trim(text.substr(0, colon));
    const std::string_view last = trim(text.substr(colon + 1));
    const auto from = first.empty() ? 0 : parse_number<std::int64_t>(first);
    const auto to = last.empty() || last == "*" ? -1 : parse_number<std::int64_t>(last);
    if (from && to) return ByteRange{*from, *to};
  }
  return fail(ErrorCode::invalid_argument,
              "{} is not a range of bytes; write FROM:TO, like 0:1023, 4096:* or -100:*",
              quote(text));
}

std::string suggest(std::string_view word, const std::vector<std::string_view>& names) {
  constexpr std::size_t compared_max = 64;
  const std::string typed = lower_case(word.substr(0, compared_max));
  // A name that holds the word, or is held by it, is as close as a small slip.
  const auto distance_to = [&typed](std::string_view name) {
    const bool overlaps = typed.size() >= 3 && (name.contains(typed) || typed.contains(name));
    return std::min<std::size_t>(edit_distance(typed, name), overlaps ? 2 : SIZE_MAX);
  };
  const auto closest = std::ranges::min_element(names, {}, distance_to);
  if (closest == names.end() || distance_to(*closest) > std::max<std::size_t>(2, typed.size() / 3))
    return "";
  return fmt::format("; did you mean '{}'?", *closest);
}

}  // namespace dagferry::api
