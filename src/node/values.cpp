#include "node/values.hpp"

#include <array>
#include <cmath>

#include "base/numbers.hpp"
#include "base/result.hpp"
#include "base/text.hpp"

namespace dagferry {
namespace {

struct Unit {
  std::string_view name;
  double milliseconds;
};

constexpr std::array time_units{Unit{"ms", 1},      Unit{"s", 1e3},    Unit{"sec", 1e3},
                                Unit{"m", 60e3},    Unit{"min", 60e3}, Unit{"h", 3600e3},
                                Unit{"d", 86'400e3}};
constexpr double milliseconds_max = 1e15;

bool equal_in_any_case(std::string_view a, std::string_view b) {
  return lower_case(a) == lower_case(b);
}

// "KiB" and "K" count in 1,024s, and "KB" in 1,000s.
std::optional<double> bytes_in(std::string_view unit) {
  if (unit.empty() || equal_in_any_case(unit, "B")) return 1;
  const std::size_t power = std::string_view("KMGTP").find(
      static_cast<char>(std::toupper(static_cast<unsigned char>(unit.front()))));
  const std::string_view rest = unit.substr(1);
  const bool is_binary =
      rest.empty() || equal_in_any_case(rest, "iB") || equal_in_any_case(rest, "i");
  if (power == std::string_view::npos || (!is_binary && !equal_in_any_case(rest, "B")))
    return std::nullopt;
  return std::pow(is_binary ? 1024.0 : 1000.0, static_cast<double>(power + 1));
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

Result<std::uint64_t> parse_size(std::string_view text) {
  const std::string_view trimmed = trim(text);
  double amount = 0;
  const auto [end, error] =
      std::from_chars(trimmed.begin(), trimmed.end(), amount, std::chars_format::fixed);
  const std::optional<double> unit = bytes_in(trim({end, trimmed.end()}));
  if (error != std::errc() || !unit || amount < 0 || !std::isfinite(amount) ||
      amount * *unit >= static_cast<double>(count_max)) {
    return fail(ErrorCode::invalid_argument,
                "{} is not a size; write it like 512, 1KiB, 10MiB or 1.5GB", quote(text));
  }
  return static_cast<std::uint64_t>(std::llround(amount * *unit));
}

Result<std::uint64_t> parse_rate(std::string_view text) {
  std::string_view size = trim(text);
  if (equal_in_any_case(size, "none")) return 0;
  if (size.ends_with("/s")) size.remove_suffix(2);
  // "10Mb/s" is as likely to mean bits.
  const bool may_be_bits = size.ends_with('b') && std::ranges::any_of(size, [](unsigned char c) {
                             return std::isupper(c) != 0;
                           });
  const Result<std::uint64_t> rate = parse_size(size);
  if (rate && !may_be_bits &&
      (*rate > 0 || size.find_first_of("123456789") == std::string_view::npos))
    return rate;
  return fail(
      ErrorCode::invalid_argument,
      "{} is not a rate; write it in bytes a second, like 500KiB or 10MB/s, or 0 for no limit",
      quote(text));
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
    if (equal_in_any_case(name, trim(text))) return std::string(name);
    if (!all.empty()) all += name == names.back() ? " or " : ", ";
    all += name;
  }
  return fail(ErrorCode::invalid_argument, "there is no {} {}; use {}", what, quote(text), all);
}

Result<Protocol> parse_protocol(std::string_view text) {
  using enum Protocol;
  return parse_named(text, "protocol", std::array{automatic, graphsync, data_transfer, filecoin});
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

}  // namespace dagferry
