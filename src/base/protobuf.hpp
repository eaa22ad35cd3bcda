// A thin layer over protozero that speaks in ByteView and Result instead of exceptions.
#pragma once

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <string>

#include "base/bytes.hpp"
#include "base/result.hpp"

namespace dagferry::protobuf {

using Reader = protozero::pbf_reader;

inline bool is_bytes(const Reader& field) {
  return field.wire_type() == protozero::pbf_wire_type::length_delimited;
}
inline bool is_varint(const Reader& field) {
  return field.wire_type() == protozero::pbf_wire_type::varint;
}

// Both throw on a field of another wire type; for_each_field turns that into an error.
inline ByteView get_bytes(Reader& field) {
  if (!is_bytes(field)) throw protozero::unknown_pbf_wire_type_exception();
  const protozero::data_view view = field.get_view();
  return as_bytes({view.data(), view.size()});
}
inline std::uint64_t get_varint(Reader& field) {
  if (!is_varint(field)) throw protozero::unknown_pbf_wire_type_exception();
  return field.get_uint64();
}

// Calls `Result<void> visit(Reader&)` for each field. It must read or skip the field.
template <typename Visit>
Result<void> for_each_field(ByteView message, Visit visit) {
  try {
    const std::string_view text = as_text(message);
    Reader field(text.data(), text.size());
    while (field.next()) TRY(visit(field));
    return {};
  } catch (const protozero::exception& error) {
    return fail(ErrorCode::corrupt, "malformed protobuf ({})", error.what());
  }
}

// Writes every field that it is given, also zeros: peer IDs and CIDs depend on that.
class Writer {
 public:
  void add_varint(std::uint32_t tag, std::uint64_t value) { fields().add_uint64(tag, value); }
  void add_fixed32(std::uint32_t tag, std::uint32_t value) { fields().add_fixed32(tag, value); }
  void add_bytes(std::uint32_t tag, ByteView value) {
    const std::string_view text = as_text(value);
    fields().add_bytes(tag, text.data(), text.size());
  }
  [[nodiscard]] Bytes finish() const { return to_bytes(as_bytes(out_)); }

 private:
  protozero::pbf_writer fields() { return protozero::pbf_writer(out_); }

  std::string out_;
};

}  // namespace dagferry::protobuf
