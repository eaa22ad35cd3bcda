#include "cli/values.hpp"

#include <array>
#include <cmath>

#include "base/numbers.hpp"
#include "base/result.hpp"
#include "base/text.hpp"

namespace dagferry::cli {
namespace {

struct Unit {
  std::string_view name;
  double milliseconds;
};

constexpr std::array time_units{Unit{"ms", 1},      Unit{"s", 1e3},    Unit{"sec", 1e3},
                                Unit{"m", 60e3},    Unit{"min", 60e3}, Unit{"h", 3600e3},
                                Unit{"d", 86'400e3}};
constexpr double milliseconds_max = 1e15;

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

std::string shell_word(std::string_view word) {
  constexpr std::string_view plain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:=@%";
  if (!word.empty() && word.find_first_not_of(plain) == std::string_view::npos) {
    return std::string(word);
  }
  // $'...' turns escapes back into bytes.
  const std::string escaped = escape(word);
  const bool has_escapes = escaped != word;
  std::string quoted = has_escapes ? "$'" : "'";
  for (const char c : escaped) {
    if (c != '\'') {
      quoted += c;
    } else {
      quoted += has_escapes ? "\\'" : "'\\''";
    }
  }
  return quoted + "'";
}

}  // namespace dagferry::cli
