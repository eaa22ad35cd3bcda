#include "car/reader.hpp"

#include "base/varint.hpp"

namespace dagferry::car {

bool looks_like_car(ByteView start) {
  if (!read_varint(start) || start.empty()) return false;
  const std::uint8_t map_head = take(start, 1).front();
  const std::string_view first_key = as_text(start);
  return (map_head == 0xA1 || map_head == 0xA2) &&
         (first_key.starts_with("eroots") || first_key.starts_with("gversion"));
}

Result<Reader> Reader::open(ReadFunction read) {
  Reader reader(std::move(read));
  while (!reader.decoder_.has_headers()) TRY(reader.step());
  return reader;
}

Result<std::optional<Section>> Reader::next() {
  while (!decoder_.has_ended()) {
    if (auto section = TRY(step())) return section;
  }
  return std::nullopt;
}

Result<std::optional<Section>> Reader::step() {
  while (decoder_.needs_input()) {
    const Result<std::size_t> count = read_(decoder_.space());
    if (!count) {
      return fail(fmt::format("cannot read the CAR at offset {}", decoder_.section_offset()),
                  count.error());
    }
    decoder_.commit(*count);
  }
  return decoder_.step();
}

}  // namespace dagferry::car
