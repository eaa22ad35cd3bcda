#include "base/text.hpp"

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <bit>
#include <clocale>
#include <cwctype>
#include <memory>
#include <optional>
#include <utility>

#include "base/numbers.hpp"

namespace dagferry {
namespace {

struct CodePoint {
  std::uint32_t value;
  std::size_t length;
};

std::optional<CodePoint> first_code_point(ByteView text) {
  const auto length = static_cast<std::size_t>(std::countl_one(text[0]));
  if (length == 0) return CodePoint{text[0], 1};
  if (length == 1 || length > 4 || length > text.size()) return std::nullopt;

  std::uint32_t value = text[0] & (0x7FU >> length);
  for (const std::uint8_t byte : text.subspan(1, length - 1)) {
    if ((byte & 0xC0U) != 0x80) return std::nullopt;
    value = value << 6U | (byte & 0x3FU);
  }
  constexpr std::array<std::uint32_t, 5> smallest{0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = value >= 0xD800 && value <= 0xDFFF;
  if (value < smallest.at(length) || value > 0x10FFFF || surrogate) return std::nullopt;
  return CodePoint{value, length};
}

// Control characters, and those that draw nothing or reorder their neighbours.
bool is_invisible(std::uint32_t value) {
  constexpr std::array<std::pair<std::uint32_t, std::uint32_t>, 17> ranges{{{0, 0x1F},
                                                                            {0x7F, 0x9F},
                                                                            {0xAD, 0xAD},
                                                                            {0x34F, 0x34F},
                                                                            {0x61C, 0x61C},
                                                                            {0x115F, 0x1160},
                                                                            {0x17B4, 0x17B5},
                                                                            {0x180B, 0x180F},
                                                                            {0x200B, 0x200F},
                                                                            {0x2028, 0x202E},
                                                                            {0x2060, 0x206F},
                                                                            {0x3164, 0x3164},
                                                                            {0xFE00, 0xFE0F},
                                                                            {0xFEFF, 0xFEFF},
                                                                            {0xFFA0, 0xFFA0},
                                                                            {0xFFF0, 0xFFFB},
                                                                            {0xE0000, 0xE0FFF}}};
  return std::ranges::any_of(
      ranges, [value](const auto& range) { return value >= range.first && value <= range.second; });
}

// Persian, the Indic scripts and emoji need the joiners and the variation selectors.
bool shapes_previous(std::uint32_t value) {
  return value == 0x200C || value == 0x200D || (value >= 0xFE00 && value <= 0xFE0F);
}

bool is_combining(std::uint32_t value) {
  static auto* const unicode = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  return unicode != nullptr && ::iswctype_l(value, ::wctype_l("combining", unicode), unicode) != 0;
}

// Decides for each character of a text in turn whether it can be shown as it is.
class Legibility {
 public:
  bool admits(std::uint32_t value) {
    // No script stacks more, and a taller stack covers the lines around it.
    constexpr int marks_max = 4;
    const bool is_ascii = value < 0x80;
    const bool is_mark = !is_ascii && (shapes_previous(value) || is_combining(value));
    marks_ = is_mark ? std::min(marks_, marks_max) + 1 : 0;
    const bool is_legible =
        marks_ <= marks_max && (shapes_previous(value) ? can_be_shaped_ : !is_invisible(value));
    can_be_shaped_ = is_legible && !is_ascii;
    return is_legible;
  }

 private:
  int marks_ = 0;
  bool can_be_shaped_ = false;
};

}  // namespace

std::string escape(std::string_view text) {
  std::string out;
  Legibility legibility;
  for (ByteView rest = as_bytes(text); !rest.empty();) {
    const auto point = first_code_point(rest);
    const ByteView bytes = take(rest, point ? point->length : 1);
    const bool is_legible = legibility.admits(point ? point->value : 0);
    if (bytes[0] == '\\') {
      out += "\\\\";
    } else if (bytes[0] == '\n') {
      out += "\\n";
    } else if (is_legible) {
      out += as_text(bytes);
    } else {
      for (const std::uint8_t byte : bytes) out += fmt::format("\\x{:02x}", byte);
    }
  }
  return out;
}

std::string quote(std::string_view text) { return fmt::format("'{}'", escape(text)); }

std::string_view trim(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
  return text.substr(0, text.find_last_not_of(spaces) + 1);
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, text.find_first_of(separators));
    if (!piece.empty()) pieces.push_back(piece);
    text.remove_prefix(std::min(piece.size() + 1, text.size()));
  }
  return pieces;
}

std::string to_utf8(std::string_view file) {
  if (file.starts_with("\xEF\xBB\xBF")) return std::string(file.substr(3));
  if (!file.starts_with("\xFF\xFE") && !file.starts_with("\xFE\xFF")) return std::string(file);
  std::string input(file);
  std::string text(2 * file.size(), '\0');
  char* from = input.data();
  char* to = text.data();
  std::size_t unread = input.size();
  std::size_t room = text.size();
  const std::unique_ptr<void, int (*)(iconv_t)> converter(::iconv_open("UTF-8", "UTF-16"),
                                                          ::iconv_close);
  ::iconv(converter.get(), &from, &unread, &to, &room);
  return unread == 0 ? text.substr(0, text.size() - room) : input;
}

bool is_file_name(std::string_view name) {
  return !name.empty() && name != "." && name != ".." && !name.contains('/') &&
         !name.contains('\0');
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string percent_encode(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<std::uint8_t>(c);
    const bool is_kept = (byte < 0x80 && std::isalnum(byte) != 0) || kept.contains(c);
    encoded += is_kept ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

std::string percent_decode(std::string_view text) {
  std::string decoded;
  while (!text.empty()) {
    const bool escaped = text.size() >= 3 && text.front() == '%';
    const auto byte = escaped ? parse_number<std::uint8_t>(text.substr(1, 2), 16) : std::nullopt;
    decoded += byte ? static_cast<char>(*byte) : text.front();
    text.remove_prefix(byte ? 3 : 1);
  }
  return decoded;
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

std::string count_of(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool is_utf8(std::string_view text) {
  for (ByteView rest = as_bytes(text); !rest.empty();) {
    const auto point = first_code_point(rest);
    if (!point) return false;
    take(rest, point->length);
  }
  return true;
}

std::string to_hex(ByteView bytes) {
  std::string out;
  for (const std::uint8_t byte : bytes) out += fmt::format("{:02x}", byte);
  return out;
}

std::string format_size(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  const auto power = static_cast<std::size_t>(std::bit_width(bytes) - 1) / 10;
  const double scaled = static_cast<double>(bytes) / static_cast<double>(1ULL << (10 * power));
  return fmt::format("{:.1f} {}iB", scaled, std::string_view("KMGTPE").at(power - 1));
}

std::string format_duration(Duration duration) {
  const auto millis = std::chrono::duration_cast<std::chrono::milliseconds>(duration).count();
  if (millis < 1000) return fmt::format("{} ms", millis);
  const auto seconds = (millis + 500) / 1000;
  if (seconds < 60) return fmt::format("{} s", seconds);

  const bool hours = seconds >= 3600;
  const auto small = hours ? seconds / 60 : seconds;
  std::string out = fmt::format("{} {}", small / 60, hours ? "h" : "min");
  if (small % 60 != 0) out += fmt::format(" {} {}", small % 60, hours ? "min" : "s");
  return out;
}

}  // namespace dagferry
