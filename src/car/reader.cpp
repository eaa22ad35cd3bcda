#include "car/reader.hpp"

#include <bit>

#include "base/limits.hpp"
#include "base/numbers.hpp"
#include "base/varint.hpp"
#include "ipld/dag_cbor.hpp"

namespace dagferry::car {
namespace {

constexpr std::size_t read_ahead_bytes = 256 << 10;
constexpr std::size_t v2_header_bytes = 40;

std::unexpected<Error> corrupt(std::string_view why) { return fail(ErrorCode::corrupt, "{}", why); }

std::uint64_t read_little_endian(ByteView bytes) { return std::byteswap(read_big_endian(bytes)); }

}  // namespace

bool looks_like_car(ByteView start) {
  if (!read_varint(start) || start.empty()) return false;
  const std::uint8_t map_head = take(start, 1).front();
  const std::string_view first_key = as_text(start);
  return (map_head == 0xA1 || map_head == 0xA2) &&
         (first_key.starts_with("eroots") || first_key.starts_with("gversion"));
}

Result<Reader> Reader::open(ReadFunction read) {
  Reader reader(std::move(read));
  if (auto opened = reader.read_headers(); !opened) return reader.at_section(opened.error());
  return reader;
}

Result<std::optional<Section>> Reader::next() {
  auto section = read_section();
  if (!section) return at_section(section.error());
  return section;
}

std::unexpected<Error> Reader::at_section(const Error& cause) const {
  return fail(fmt::format("cannot read the CAR at offset {}", section_offset_), cause);
}

Result<void> Reader::read_headers() {
  const std::int64_t version = TRY(read_header());
  if (version == 1) return {};
  if (version != 2) return fail(ErrorCode::unsupported, "unsupported CAR version {}", version);
  version_ = 2;
  TRY(enter_v2_data());
  if (TRY(read_header()) != 1) return corrupt("a CARv2 must wrap a CARv1");
  return {};
}

Result<std::int64_t> Reader::read_header() {
  const auto length = TRY(read_length());
  if (!length) return corrupt("it is truncated before its header");
  if (*length > limits::car_header_bytes) return corrupt("the header is too large for a CAR");
  const auto header = ipld::dag_cbor::decode(TRY(read_exactly(*length)).view());
  if (!header) return fail("the header is corrupt", header.error());

  const ipld::Value* version_field = header->find("version");
  const auto version = version_field != nullptr ? version_field->as_int64() : std::nullopt;
  if (!version) return corrupt("the header has no version");
  // Some tools write null for no roots.
  const ipld::Value* roots = header->find("roots");
  if (roots == nullptr || roots->is_null()) return *version;
  if (roots->as<ipld::List>() == nullptr) return corrupt("the header's roots are not a list");
  for (const ipld::Value& root : *roots->as<ipld::List>()) {
    if (root.as<Cid>() == nullptr) return corrupt("a root in the header is not a CID");
    roots_.push_back(*root.as<Cid>());
  }
  return *version;
}

Result<void> Reader::enter_v2_data() {
  section_offset_ = offset_;
  const SharedBytes header = TRY(read_exactly(v2_header_bytes));
  const std::uint64_t data_offset = read_little_endian(header.view().subspan(16, 8));
  const std::uint64_t data_size = read_little_endian(header.view().subspan(24, 8));
  if (data_offset < offset_) return corrupt("the CARv2 data starts inside its header");
  while (offset_ < data_offset) {
    TRY(read_exactly(std::min<std::uint64_t>(data_offset - offset_, read_ahead_bytes)));
  }
  data_end_ = saturating_add(data_offset, data_size);
  return {};
}

Result<std::optional<Section>> Reader::read_section() {
  if (data_end_ && offset_ >= *data_end_) return std::nullopt;
  const auto length = TRY(read_length());
  if (!length && data_end_) return corrupt("it is truncated before the end of its CARv2 data");
  if (!length || *length == 0) return std::nullopt;
  if (*length > limits::block_bytes + limits::cid_bytes) {
    return fail(ErrorCode::limit, "a section claims {} bytes, and a block may have {}", *length,
                limits::block_bytes);
  }
  if (data_end_ && offset_ + *length > *data_end_) {
    return corrupt("a section runs past the end of the CARv2 data");
  }
  const SharedBytes section = TRY(read_exactly(*length));
  ByteView data = section.view();
  const Cid cid = TRY(ipld::read_cid(data));
  return Section{TRY(ipld::Block::verify(cid, section.share(data))), offset_ - data.size()};
}

Result<std::optional<std::uint64_t>> Reader::read_length() {
  section_offset_ = offset_;
  const ByteView available = TRY(fill(varint_bytes_max));
  if (available.empty()) return std::nullopt;
  ByteView rest = available;
  const auto length = read_varint(rest);
  if (!length) return corrupt("a section's length is truncated or malformed");
  TRY(read_exactly(available.size() - rest.size()));
  return length;
}

Result<SharedBytes> Reader::read_exactly(std::size_t size) {
  const ByteView available = TRY(fill(size));
  if (available.size() < size) {
    return fail(ErrorCode::corrupt, "it is truncated: the section needs {} more bytes",
                size - available.size());
  }
  SharedBytes bytes = buffered_.share(available.first(size));
  buffered_.remove_prefix(size);
  offset_ += size;
  return bytes;
}

Result<ByteView> Reader::fill(std::size_t size) {
  if (buffered_.size() >= size || input_ended_) return buffered_.view();
  // Blocks share the buffer that they were read into, so each refill takes a new one.
  Buffer buffer(std::max(size + varint_bytes_max, read_ahead_bytes));
  copy_bytes(buffered_.view(), buffer.span());
  std::size_t filled = buffered_.size();
  while (filled < size && !input_ended_) {
    const std::size_t count = TRY(read_(buffer.span().subspan(filled)));
    input_ended_ = count == 0;
    filled += count;
  }
  const SharedBytes whole = std::move(buffer).freeze();
  buffered_ = whole.share(whole.view().first(filled));
  return buffered_.view();
}

}  // namespace dagferry::car
