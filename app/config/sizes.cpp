#include "config/sizes.hpp"

#include <boost/algorithm/string/predicate.hpp>
#include <charconv>
#include <cmath>
#include <optional>

#include "dagferry/text.hpp"
#include "support/result.hpp"
#include "support/strings.hpp"

namespace dagferry::app {
namespace {

// "KiB" and "K" count in 1,024s, and "KB" in 1,000s.
std::optional<double> bytes_in(std::string_view unit) {
  if (unit.empty() || boost::iequals(unit, "B")) return 1;
  const std::size_t power = std::string_view("KMGTP").find(
      static_cast<char>(std::toupper(static_cast<unsigned char>(unit.front()))));
  const std::string_view rest = unit.substr(1);
  const bool is_binary = rest.empty() || boost::iequals(rest, "iB") || boost::iequals(rest, "i");
  if (power == std::string_view::npos || (!is_binary && !boost::iequals(rest, "B")))
    return std::nullopt;
  return std::pow(is_binary ? 1024.0 : 1000.0, static_cast<double>(power + 1));
}

}  // namespace

Result<std::uint64_t> parse_size(std::string_view text) {
  const std::string_view trimmed = trim(text);
  double amount = 0;
  const auto [end, error] =
      std::from_chars(trimmed.begin(), trimmed.end(), amount, std::chars_format::fixed);
  const std::optional<double> unit = bytes_in(trim({end, trimmed.end()}));
  if (error != std::errc() || !unit || amount < 0 || !std::isfinite(amount) ||
      amount * *unit >= static_cast<double>(INT64_MAX)) {
    return fail(ErrorCode::invalid_argument,
                "{} is not a size; write it like 512, 1KiB, 10MiB or 1.5GB", quote(text));
  }
  return static_cast<std::uint64_t>(std::llround(amount * *unit));
}

Result<std::uint64_t> parse_rate(std::string_view text) {
  std::string_view size = trim(text);
  if (boost::iequals(size, "none")) return 0;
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

}  // namespace dagferry::app
