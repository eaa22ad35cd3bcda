#include "car/decoder.hpp"

#include <bit>

#include "base/limits.hpp"
#include "base/numbers.hpp"
#include "ipld/dag_cbor.hpp"

namespace dagferry::car {
namespace {

constexpr std::size_t read_ahead_bytes = 256 << 10;
constexpr std::size_t v2_header_bytes = 40;

std::unexpected<Error> corrupt(std::string_view why) { return fail(ErrorCode::corrupt, "{}", why); }

std::uint64_t read_little_endian(ByteView bytes) { return std::byteswap(read_big_endian(bytes)); }

}  // namespace

MutableBytes Decoder::space(std::size_t available) {
  if (buffered_.size() + space_.size() >= needed_) return space_;
  // Blocks share the buffer that they were read into, so a full one is replaced.
  Buffer buffer(std::max(needed_ + varint_bytes_max, std::min(available, read_ahead_bytes)));
  copy_bytes(buffered_.view(), buffer.span());
  space_ = buffer.span().subspan(buffered_.size());
  const SharedBytes whole = std::move(buffer).freeze();
  buffered_ = whole.share(whole.view().first(buffered_.size()));
  return space_;
}

void Decoder::commit(std::size_t count) {
  input_ended_ = count == 0;
  buffered_ = buffered_.share({buffered_.view().data(), buffered_.size() + count});
  space_ = space_.subspan(count);
}

Result<std::optional<Section>> Decoder::step() {
  auto section = read_field();
  if (section) return section;
  return fail(fmt::format("cannot read the CAR at offset {}", section_offset_), section.error());
}

Result<std::optional<Section>> Decoder::read_field() {
  switch (field_) {
    case Field::header_length:
      TRY(read_header_length());
      break;
    case Field::header:
      TRY(read_header());
      break;
    case Field::v2_header:
      TRY(read_v2_header());
      break;
    case Field::v2_padding:
      TRY(read_exactly(needed_));
      expect_v2_data();
      break;
    case Field::section_length:
      TRY(read_section_length());
      break;
    case Field::section:
      return TRY(read_section());
    case Field::end:
      break;
  }
  return std::nullopt;
}

Result<void> Decoder::read_header_length() {
  const auto length = TRY(read_length());
  if (!length) return corrupt("it is truncated before its header");
  if (*length > limits::car_header_bytes) return corrupt("the header is too large for a CAR");
  expect(Field::header, *length);
  return {};
}

Result<void> Decoder::read_header() {
  const auto header = ipld::dag_cbor::decode(TRY(read_exactly(needed_)).view());
  if (!header) return fail("the header is corrupt", header.error());

  const ipld::Value* version_field = header->find("version");
  const auto version = version_field != nullptr ? version_field->as_int64() : std::nullopt;
  if (!version) return corrupt("the header has no version");
  // Some tools write null for no roots.
  if (const ipld::Value* roots = header->find("roots"); roots != nullptr && !roots->is_null()) {
    if (roots->as<ipld::List>() == nullptr) return corrupt("the header's roots are not a list");
    for (const ipld::Value& root : *roots->as<ipld::List>()) {
      if (root.as<Cid>() == nullptr) return corrupt("a root in the header is not a CID");
      roots_.push_back(*root.as<Cid>());
    }
  }

  if (*version == 1) {
    expect_section();
    return {};
  }
  if (version_ == 2) return corrupt("a CARv2 must wrap a CARv1");
  if (*version != 2) return fail(ErrorCode::unsupported, "unsupported CAR version {}", *version);
  version_ = 2;
  expect(Field::v2_header, v2_header_bytes);
  return {};
}

Result<void> Decoder::read_v2_header() {
  section_offset_ = offset_;
  const SharedBytes header = TRY(read_exactly(v2_header_bytes));
  data_start_ = read_little_endian(header.view().subspan(16, 8));
  if (data_start_ < offset_) return corrupt("the CARv2 data starts inside its header");
  data_end_ = saturating_add(data_start_, read_little_endian(header.view().subspan(24, 8)));
  expect_v2_data();
  return {};
}

Result<void> Decoder::read_section_length() {
  const auto length = TRY(read_length());
  if (!length && data_end_) return corrupt("it is truncated before the end of its CARv2 data");
  if (!length || *length == 0) {
    expect(Field::end, 0);
    return {};
  }
  if (*length > limits::block_bytes + limits::cid_bytes) {
    return fail(ErrorCode::limit, "a section claims {} bytes, and a block may have {}", *length,
                limits::block_bytes);
  }
  if (data_end_ && offset_ + *length > *data_end_) {
    return corrupt("a section runs past the end of the CARv2 data");
  }
  expect(Field::section, *length);
  return {};
}

Result<Section> Decoder::read_section() {
  const SharedBytes section = TRY(read_exactly(needed_));
  ByteView data = section.view();
  const Cid cid = TRY(ipld::read_cid(data));
  ipld::Block block = TRY(ipld::Block::verify(cid, section.share(data)));
  expect_section();
  return Section{std::move(block), offset_ - data.size()};
}

Result<std::optional<std::uint64_t>> Decoder::read_length() {
  section_offset_ = offset_;
  ByteView rest = buffered_.view();
  if (rest.empty()) return std::nullopt;
  const auto length = read_varint(rest);
  if (!length) return corrupt("a section's length is truncated or malformed");
  offset_ += buffered_.size() - rest.size();
  buffered_.remove_prefix(buffered_.size() - rest.size());
  return length;
}

Result<SharedBytes> Decoder::read_exactly(std::size_t size) {
  if (buffered_.size() < size) {
    return fail(ErrorCode::corrupt, "it is truncated: the section needs {} more bytes",
                size - buffered_.size());
  }
  SharedBytes bytes = buffered_.share(buffered_.view().first(size));
  buffered_.remove_prefix(size);
  offset_ += size;
  return bytes;
}

void Decoder::expect(Field field, std::size_t size) {
  field_ = field;
  needed_ = size;
}

void Decoder::expect_v2_data() {
  if (offset_ == data_start_) return expect(Field::header_length, varint_bytes_max);
  expect(Field::v2_padding, std::min<std::uint64_t>(data_start_ - offset_, read_ahead_bytes));
}

void Decoder::expect_section() {
  if (data_end_ && offset_ >= *data_end_) return expect(Field::end, 0);
  expect(Field::section_length, varint_bytes_max);
}

}  // namespace dagferry::car
