#include "ipld/multibase.hpp"

#include <array>
#include <bit>

#include "base/text.hpp"

namespace dagferry::multibase {
namespace {

enum class Form : std::uint8_t { bits, padded_bits, number };

struct Base {
  char prefix;
  std::string_view alphabet;
  Form form;
};

constexpr std::string_view lower32 = "abcdefghijklmnopqrstuvwxyz234567";
constexpr std::string_view upper32 = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
constexpr std::string_view lower36 = "0123456789abcdefghijklmnopqrstuvwxyz";
constexpr std::string_view upper36 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
constexpr std::string_view plain64 =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr std::string_view url64 =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

constexpr std::array bases{
    Base{'b', lower32, Form::bits},
    Base{'B', upper32, Form::bits},
    Base{'c', lower32, Form::padded_bits},
    Base{'C', upper32, Form::padded_bits},
    Base{'0', lower36.substr(0, 2), Form::bits},
    Base{'7', lower36.substr(0, 8), Form::bits},
    Base{'9', lower36.substr(0, 10), Form::number},
    Base{'f', lower36.substr(0, 16), Form::bits},
    Base{'F', upper36.substr(0, 16), Form::bits},
    Base{'v', lower36.substr(0, 32), Form::bits},
    Base{'V', upper36.substr(0, 32), Form::bits},
    Base{'t', lower36.substr(0, 32), Form::padded_bits},
    Base{'T', upper36.substr(0, 32), Form::padded_bits},
    Base{'h', "ybndrfg8ejkmcpqxot1uwisza345h769", Form::bits},
    Base{'k', lower36, Form::number},
    Base{'K', upper36, Form::number},
    Base{'z', "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz", Form::number},
    Base{'Z', "123456789abcdefghijkmnopqrstuvwxyzABCDEFGHJKLMNPQRSTUVWXYZ", Form::number},
    Base{'m', plain64, Form::bits},
    Base{'M', plain64, Form::padded_bits},
    Base{'u', url64, Form::bits},
    Base{'U', url64, Form::padded_bits},
};

// Converting a number takes quadratic time, and only CIDs and peer IDs are written that way.
constexpr std::size_t number_digits_max = 8192;

const Base* find_base(char prefix) {
  const auto* found = std::ranges::find(bases, prefix, &Base::prefix);
  return found == bases.end() ? nullptr : found;
}

unsigned bits_per_digit(const Base& base) {
  return static_cast<unsigned>(std::countr_zero(base.alphabet.size()));
}

// Rewrites a big-endian number in another radix, keeping its leading zeros one for one.
// A DAG-JSON block can hold a thousand long numbers, so each pass takes as many digits as fit in a
// word, and `to` may be a constant, which spares the division.
Bytes convert_radix(ByteView digits, std::uint64_t from, auto to) {
  Bytes reversed;
  for (ByteView rest = digits; !rest.empty();) {
    std::uint64_t carry = 0;
    std::uint64_t scale = 1;
    for (; !rest.empty() && scale <= UINT64_MAX / 256 / from; scale *= from)
      carry = carry * from + take(rest, 1).front();
    for (std::uint8_t& digit : reversed) {
      carry += digit * scale;
      digit = static_cast<std::uint8_t>(carry % to);
      carry /= to;
    }
    for (; carry != 0; carry /= to) reversed.push_back(static_cast<std::uint8_t>(carry % to));
  }
  for (std::size_t i = 0; i < digits.size() && digits[i] == 0; ++i) reversed.push_back(0);
  std::ranges::reverse(reversed);
  return reversed;
}

struct Regrouped {
  Bytes groups;
  unsigned spare_bits = 0;
  unsigned spare = 0;
};

Regrouped regroup_bits(ByteView groups, unsigned from, unsigned to) {
  Regrouped out;
  for (const std::uint8_t group : groups) {
    out.spare = out.spare << from | group;
    for (out.spare_bits += from; out.spare_bits >= to;) {
      out.spare_bits -= to;
      out.groups.push_back(static_cast<std::uint8_t>(out.spare >> out.spare_bits));
      out.spare &= (1U << out.spare_bits) - 1;
    }
  }
  return out;
}

Result<Bytes> to_digits(const Base& base, std::string_view text) {
  constexpr std::uint8_t invalid = 0xFF;
  std::array<std::uint8_t, 256> values{};
  values.fill(invalid);
  const bool either_case = base.alphabet.size() <= 36;
  std::uint8_t value = 0;
  for (const std::uint8_t symbol : as_bytes(base.alphabet)) {
    values.at(symbol) = value;
    if (either_case && symbol >= 'A') values.at(symbol ^ 0x20U) = value;
    ++value;
  }
  Bytes digits;
  digits.reserve(text.size());
  for (const std::uint8_t& symbol : as_bytes(text)) {
    if (values.at(symbol) == invalid) {
      return fail(ErrorCode::corrupt, "{} is not a base{} character", quote(as_text({&symbol, 1})),
                  base.alphabet.size());
    }
    digits.push_back(values.at(symbol));
  }
  return digits;
}

}  // namespace

std::string encode_bare(char base, ByteView bytes) {
  const Base* found = find_base(base);
  ensure(found != nullptr, "we encode only in known bases");
  Bytes digits;
  const unsigned width = bits_per_digit(*found);
  if (found->form == Form::number) {
    digits = convert_radix(bytes, 256, found->alphabet.size());
  } else {
    Regrouped bits = regroup_bits(bytes, 8, width);
    digits = std::move(bits.groups);
    if (bits.spare_bits > 0) {
      digits.push_back(static_cast<std::uint8_t>(bits.spare << (width - bits.spare_bits)));
    }
  }
  std::string text;
  for (const std::uint8_t digit : digits) text += found->alphabet[digit];
  while (found->form == Form::padded_bits && text.size() * width % 8 != 0) text += '=';
  return text;
}

std::string encode(char base, ByteView bytes) { return base + encode_bare(base, bytes); }

Result<Bytes> decode_bare(char base, std::string_view text) {
  const Base* found = find_base(base);
  if (found == nullptr) {
    return fail(ErrorCode::corrupt, "no multibase starts with {}", quote({&base, 1}));
  }
  while (found->form == Form::padded_bits && text.ends_with('=')) text.remove_suffix(1);
  const Bytes digits = TRY(to_digits(*found, text));
  if (found->form == Form::number) {
    if (digits.size() > number_digits_max) return fail(ErrorCode::corrupt, "it is too long");
    return convert_radix(digits, found->alphabet.size(),
                         std::integral_constant<std::uint64_t, 256>());
  }
  Regrouped bits = regroup_bits(digits, bits_per_digit(*found), 8);
  if (bits.spare_bits >= bits_per_digit(*found) || bits.spare != 0) {
    return fail(ErrorCode::corrupt, "a character is missing, extra or wrong at its end");
  }
  return std::move(bits.groups);
}

Result<Bytes> decode(std::string_view text) {
  if (text.empty()) return fail(ErrorCode::corrupt, "it is empty");
  return decode_bare(text.front(), text.substr(1));
}

}  // namespace dagferry::multibase
