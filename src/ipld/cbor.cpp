#include "ipld/cbor.hpp"

#include <bit>
#include <cmath>

namespace dagferry::ipld::cbor {
namespace {

enum Major : std::uint8_t {
  major_unsigned,
  major_negative,
  major_bytes,
  major_text,
  major_list,
  major_map,
  major_tag,
  major_simple,
};

enum Simple : std::uint8_t {
  simple_false = 20,
  simple_true = 21,
  simple_null = 22,
  simple_undefined = 23,
  simple_half = 25,
  simple_single = 26,
  simple_double = 27,
};

constexpr std::uint8_t minor_one_byte = 24;
constexpr std::uint64_t link_tag = 42;

std::size_t argument_width(std::uint64_t argument) {
  if (argument < minor_one_byte) return 0;
  return std::bit_ceil((static_cast<std::size_t>(std::bit_width(argument)) + 7) / 8);
}

void write_initial(Bytes& out, unsigned major, unsigned minor) {
  out.push_back(static_cast<std::uint8_t>(major << 5U | minor));
}

void write_head(Bytes& out, Major major, std::uint64_t argument) {
  const std::size_t width = argument_width(argument);
  write_initial(out, major,
                width == 0 ? static_cast<unsigned>(argument)
                           : minor_one_byte + static_cast<unsigned>(std::countr_zero(width)));
  append_big_endian(out, argument, width);
}

double from_half(std::uint64_t bits) {
  const auto exponent = static_cast<int>(bits >> 10U & 0x1FU);
  const auto fraction = static_cast<double>(bits & 0x3FFU);
  if (exponent == 31) return NAN;
  const double size =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  return (bits & 0x8000U) != 0 ? -size : size;
}

Result<Item> simple(std::uint8_t minor, std::uint64_t argument) {
  double real = 0;
  switch (minor) {
    case simple_false:
    case simple_true:
      return Item{.kind = Kind::boolean, .number = minor == simple_true ? 1U : 0U};
    case simple_null:
    case simple_undefined:
      return Item{};
    case simple_half:
      real = from_half(argument);
      break;
    case simple_single:
      real = std::bit_cast<float>(static_cast<std::uint32_t>(argument));
      break;
    case simple_double:
      real = std::bit_cast<double>(argument);
      break;
    default:
      return fail(ErrorCode::corrupt, "CBOR has an unknown simple value");
  }
  if (!std::isfinite(real)) return fail(ErrorCode::corrupt, "CBOR has NaN or infinity");
  return Item{.kind = Kind::real, .real = real};
}

std::unexpected<Error> cut_short() { return fail(ErrorCode::corrupt, "CBOR is cut short"); }

}  // namespace

Result<Reader::Head> Reader::head() {
  if (input_.empty()) return cut_short();
  const std::uint8_t initial = take(input_, 1).front();
  Head head{static_cast<std::uint8_t>(initial >> 5U), static_cast<std::uint8_t>(initial & 31U),
            initial & 31U};
  if (head.minor < minor_one_byte) return head;
  if (head.minor > minor_one_byte + 3) {
    return fail(ErrorCode::corrupt, "CBOR has an indefinite or reserved length");
  }
  const std::size_t width = std::size_t{1} << (head.minor - minor_one_byte);
  if (input_.size() < width) return cut_short();
  head.argument = read_big_endian(take(input_, width));
  if (head.major != major_simple && argument_width(head.argument) != width) {
    return fail(ErrorCode::corrupt, "CBOR has a number that is not in its shortest form");
  }
  return head;
}

Result<Item> Reader::sized(Kind kind, std::uint64_t size) {
  // Each element takes a byte at least, so a length can be trusted to reserve memory.
  if (size > input_.size()) return cut_short();
  if (kind == Kind::list || kind == Kind::map) return Item{.kind = kind, .number = size};
  return Item{.kind = kind, .payload = take(input_, size)};
}

Result<Item> Reader::tagged(std::uint64_t tag) {
  if (tag != link_tag) return fail(ErrorCode::corrupt, "CBOR has tag {}; only 42 is allowed", tag);
  const Head content = TRY(head());
  if (content.major != major_bytes) return fail(ErrorCode::corrupt, "a CBOR link is not bytes");
  Item item = TRY(sized(Kind::link, content.argument));
  if (item.payload.empty() || take(item.payload, 1).front() != 0) {
    return fail(ErrorCode::corrupt, "a CBOR link lacks its leading zero");
  }
  return item;
}

Result<Item> Reader::next() {
  const Head head = TRY(this->head());
  switch (head.major) {
    case major_unsigned:
    case major_negative:
      return Item{
          .kind = Kind::integer, .number = head.argument, .negative = head.major == major_negative};
    case major_bytes:
      return sized(Kind::bytes, head.argument);
    case major_text:
      return sized(Kind::text, head.argument);
    case major_list:
      return sized(Kind::list, head.argument);
    case major_map:
      return sized(Kind::map, head.argument);
    case major_tag:
      return tagged(head.argument);
    default:
      return simple(head.minor, head.argument);
  }
}

Result<Item> Reader::expect(Kind kind) {
  const Item item = TRY(next());
  if (item.kind == kind) return item;
  static constexpr std::array names{"null",  "a boolean", "an integer", "a float", "a string",
                                    "bytes", "a link",    "a list",     "a map"};
  return fail(ErrorCode::corrupt, "CBOR has {} where {} belongs",
              names.at(std::to_underlying(item.kind)), names.at(std::to_underlying(kind)));
}

Result<std::string_view> Reader::text() { return as_text(TRY(expect(Kind::text)).payload); }

Result<Cid> Reader::link() { return Cid::from_bytes(TRY(expect(Kind::link)).payload); }

Result<std::int64_t> Reader::integer() {
  const Item item = TRY(expect(Kind::integer));
  const auto value = Integer{item.negative, item.number}.to_int64();
  if (!value) return fail(ErrorCode::corrupt, "CBOR has an integer that is out of range");
  return *value;
}

Result<void> Reader::finish() const {
  if (!input_.empty()) return fail(ErrorCode::corrupt, "bytes follow the CBOR value");
  return {};
}

bool key_less(std::string_view a, std::string_view b) {
  return a.size() != b.size() ? a.size() < b.size() : a < b;
}

void write_null(Bytes& out) { write_initial(out, major_simple, simple_null); }

void write_boolean(Bytes& out, bool value) {
  write_initial(out, major_simple, value ? simple_true : simple_false);
}

void write_integer(Bytes& out, Integer value) {
  write_head(out, value.negative ? major_negative : major_unsigned, value.argument);
}

void write_real(Bytes& out, double value) {
  write_initial(out, major_simple, simple_double);
  append_big_endian(out, std::bit_cast<std::uint64_t>(value), 8);
}

void write_text(Bytes& out, std::string_view text) {
  write_head(out, major_text, text.size());
  append(out, as_bytes(text));
}

void write_bytes(Bytes& out, ByteView bytes) {
  begin_bytes(out, bytes.size());
  append(out, bytes);
}

void write_link(Bytes& out, const Cid& cid) {
  write_head(out, major_tag, link_tag);
  begin_bytes(out, cid.bytes().size() + 1);
  out.push_back(0);
  append(out, cid.bytes());
}

void begin_bytes(Bytes& out, std::size_t size) { write_head(out, major_bytes, size); }
void begin_list(Bytes& out, std::size_t size) { write_head(out, major_list, size); }
void begin_map(Bytes& out, std::size_t size) { write_head(out, major_map, size); }

}  // namespace dagferry::ipld::cbor
