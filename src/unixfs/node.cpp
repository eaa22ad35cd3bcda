#include "unixfs/node.hpp"

#include "base/protobuf.hpp"

namespace dagferry::unixfs {
namespace {

enum Field : std::uint8_t {
  field_type = 1,
  field_content,
  field_file_size,
  field_block_size,
  field_hash_type,
  field_fanout,
  field_mode,
  field_mtime,
};
enum TimeField : std::uint8_t { field_seconds = 1, field_nanoseconds };

Result<Timestamp> decode_timestamp(ByteView bytes) {
  Timestamp time;
  TRY(protobuf::for_each_field(bytes, [&](protobuf::Reader& field) -> Result<void> {
    if (field.tag() == field_seconds) {
      time.seconds = static_cast<std::int64_t>(protobuf::get_varint(field));
    } else if (field.tag() == field_nanoseconds &&
               field.wire_type() == protozero::pbf_wire_type::fixed32) {
      time.nanoseconds = field.get_fixed32();
    } else {
      field.skip();
    }
    return {};
  }));
  if (time.nanoseconds > 999'999'999) return fail(ErrorCode::corrupt, "the mtime is invalid");
  return time;
}

void read_block_sizes(protobuf::Reader& field, std::vector<std::uint64_t>& sizes) {
  if (!protobuf::is_bytes(field)) return sizes.push_back(protobuf::get_varint(field));
  for (const std::uint64_t size : field.get_packed_uint64()) sizes.push_back(size);
}

}  // namespace

Result<Data> decode(const ipld::dag_pb::Node& node) {
  Data data;
  std::optional<std::uint64_t> type;
  const auto read_field = [&](protobuf::Reader& field) -> Result<void> {
    switch (field.tag()) {
      case field_type:
        type = protobuf::get_varint(field);
        break;
      case field_content:
        data.content = protobuf::get_bytes(field);
        break;
      case field_file_size:
        data.file_size = protobuf::get_varint(field);
        break;
      case field_block_size:
        read_block_sizes(field, data.block_sizes);
        break;
      case field_hash_type:
        data.hash_type = protobuf::get_varint(field);
        break;
      case field_fanout:
        data.fanout = protobuf::get_varint(field);
        break;
      case field_mode:
        data.attributes.mode = static_cast<std::uint32_t>(protobuf::get_varint(field) & 07777U);
        break;
      case field_mtime:
        data.attributes.mtime = TRY(decode_timestamp(protobuf::get_bytes(field)));
        break;
      default:
        field.skip();
    }
    return {};
  };
  TRY(protobuf::for_each_field(node.data.value_or(ByteView()), read_field));
  if (!type) return fail(ErrorCode::corrupt, "the node has no UnixFS data");
  if (*type > std::to_underlying(Type::shard)) {
    return fail(ErrorCode::unsupported, "unsupported UnixFS type {}", *type);
  }
  data.type = static_cast<Type>(*type);
  return data;
}

Bytes encode(const Data& data) {
  protobuf::Writer out;
  out.add_varint(field_type, std::to_underlying(data.type));
  if (data.content) out.add_bytes(field_content, *data.content);
  if (data.file_size) out.add_varint(field_file_size, *data.file_size);
  for (const std::uint64_t size : data.block_sizes) out.add_varint(field_block_size, size);
  if (data.hash_type) out.add_varint(field_hash_type, *data.hash_type);
  if (data.fanout) out.add_varint(field_fanout, *data.fanout);
  if (data.attributes.mode) out.add_varint(field_mode, *data.attributes.mode);
  if (const auto& mtime = data.attributes.mtime) {
    protobuf::Writer time;
    time.add_varint(field_seconds, static_cast<std::uint64_t>(mtime->seconds));
    if (mtime->nanoseconds != 0) time.add_fixed32(field_nanoseconds, mtime->nanoseconds);
    out.add_bytes(field_mtime, time.finish());
  }
  return out.finish();
}

}  // namespace dagferry::unixfs
