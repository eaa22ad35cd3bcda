#include "proto/bitswap/message.hpp"

#include "base/protobuf.hpp"
#include "base/varint.hpp"

namespace dagferry::bitswap {
namespace {

enum MessageField : std::uint8_t { message_wantlist = 1, message_block = 3, message_presence = 4 };
enum WantlistField : std::uint8_t { wantlist_entry = 1, wantlist_full };
enum EntryField : std::uint8_t {
  entry_cid = 1,
  entry_priority,
  entry_cancel,
  entry_type,
  entry_send_dont_have,
};
enum BlockField : std::uint8_t { block_prefix = 1, block_data };
enum PresenceField : std::uint8_t { presence_cid = 1, presence_type };

// Copying a block of this size costs less than another piece does.
constexpr std::size_t copied_block_bytes_max = 4 << 10;

Result<Want> decode_want(ByteView bytes) {
  Want want;
  ByteView cid;
  TRY(protobuf::for_each_field(bytes, [&](protobuf::Reader& field) -> Result<void> {
    if (field.tag() == entry_cid) {
      cid = protobuf::get_bytes(field);
    } else if (field.tag() == entry_priority) {
      want.priority = static_cast<std::int32_t>(protobuf::get_varint(field));
    } else if (field.tag() == entry_cancel) {
      want.is_cancel = protobuf::get_varint(field) != 0;
    } else if (field.tag() == entry_type) {
      want.is_have = protobuf::get_varint(field) != 0;
    } else if (field.tag() == entry_send_dont_have) {
      want.send_dont_have = protobuf::get_varint(field) != 0;
    } else {
      field.skip();
    }
    return {};
  }));
  want.cid = TRY(Cid::from_bytes(cid));
  return want;
}

Result<void> decode_wantlist(ByteView bytes, Message& into) {
  return protobuf::for_each_field(bytes, [&](protobuf::Reader& field) -> Result<void> {
    if (field.tag() == wantlist_entry && into.wants.size() < Message::items_max) {
      into.wants.push_back(TRY(decode_want(protobuf::get_bytes(field))));
    } else if (field.tag() == wantlist_full) {
      into.is_full = protobuf::get_varint(field) != 0;
    } else {
      field.skip();
    }
    return {};
  });
}

Result<ipld::Block::Unhashed> decode_block(const SharedBytes& bytes) {
  ByteView prefix;
  ByteView data;
  TRY(protobuf::for_each_field(bytes.view(), [&](protobuf::Reader& field) -> Result<void> {
    if (field.tag() == block_prefix) {
      prefix = protobuf::get_bytes(field);
    } else if (field.tag() == block_data) {
      data = protobuf::get_bytes(field);
    } else {
      field.skip();
    }
    return {};
  }));
  return ipld::Block::Unhashed{TRY(ipld::Prefix::decode(prefix)), bytes.share(data)};
}

Result<Presence> decode_presence(ByteView bytes) {
  Presence presence;
  ByteView cid;
  TRY(protobuf::for_each_field(bytes, [&](protobuf::Reader& field) -> Result<void> {
    if (field.tag() == presence_cid) {
      cid = protobuf::get_bytes(field);
    } else if (field.tag() == presence_type) {
      presence.has_block = protobuf::get_varint(field) == 0;
    } else {
      field.skip();
    }
    return {};
  }));
  presence.cid = TRY(Cid::from_bytes(cid));
  return presence;
}

// protozero cannot write a field's head apart from its bytes, which a block that is not copied
// needs.
void append_head(Bytes& out, std::uint8_t field, std::size_t size) {
  constexpr auto wire_type = std::to_underlying(protozero::pbf_wire_type::length_delimited);
  append_varint(out, (std::uint32_t{field} << 3U) | wire_type);
  append_varint(out, size);
}

void append_field(Bytes& out, std::uint8_t field, ByteView bytes) {
  append_head(out, field, bytes.size());
  append(out, bytes);
}

Frame with_length(Frame body) {
  Bytes length;
  append_varint(length, body.size);
  body.size += length.size();
  body.pieces.emplace(body.pieces.begin(), std::move(length));
  return body;
}

}  // namespace

Result<Message> decode_message(const SharedBytes& frame, bool with_blocks) {
  Message message{.wire_bytes = frame.size()};
  std::size_t blocks_left = with_blocks ? Message::items_max : 0;
  std::vector<ipld::Block::Unhashed> unhashed;
  const auto read_field = [&](protobuf::Reader& field) -> Result<void> {
    if (field.tag() == message_wantlist)
      return decode_wantlist(protobuf::get_bytes(field), message);
    if (field.tag() == message_block && blocks_left > 0) {
      --blocks_left;
      unhashed.push_back(TRY(decode_block(frame.share(protobuf::get_bytes(field)))));
    } else if (field.tag() == message_presence && message.presences.size() < Message::items_max) {
      message.presences.push_back(TRY(decode_presence(protobuf::get_bytes(field))));
    } else {
      field.skip();
    }
    return {};
  };
  if (const auto read = protobuf::for_each_field(frame.view(), read_field); !read)
    return fail(ErrorCode::protocol, "a Bitswap message is malformed: {}", read.error().message);
  for (Result<ipld::Block>& block : ipld::Block::hash_each(std::move(unhashed))) {
    if (block) message.blocks.push_back(*std::move(block));
  }
  return message;
}

Frame encode_wants(std::span<const Want> wants) {
  protobuf::Writer wantlist;
  for (const Want& want : wants) {
    protobuf::Writer entry;
    entry.add_bytes(entry_cid, want.cid.bytes());
    if (want.priority != 0)
      entry.add_varint(entry_priority, static_cast<std::uint64_t>(std::int64_t{want.priority}));
    if (want.is_cancel) entry.add_varint(entry_cancel, 1);
    if (want.is_have) entry.add_varint(entry_type, 1);
    if (want.send_dont_have) entry.add_varint(entry_send_dont_have, 1);
    wantlist.add_bytes(wantlist_entry, entry.finish());
  }
  Bytes body;
  append_field(body, message_wantlist, wantlist.finish());
  const std::size_t size = body.size();
  return with_length({{SharedBytes(std::move(body))}, size});
}

void AnswerWriter::add_block(const Cid& cid, SharedBytes data) {
  Bytes heads;
  append_field(heads, block_prefix, ipld::Prefix::of(cid).encode());
  append_head(heads, block_data, data.size());
  append_head(tail_, message_block, heads.size() + data.size());
  append(tail_, heads);
  if (data.size() <= copied_block_bytes_max) return append(tail_, data.view());
  add_piece(SharedBytes(std::exchange(tail_, {})));
  add_piece(std::move(data));
}

void AnswerWriter::add_presence(const Presence& presence) {
  protobuf::Writer fields;
  fields.add_bytes(presence_cid, presence.cid.bytes());
  if (!presence.has_block) fields.add_varint(presence_type, 1);
  append_field(tail_, message_presence, fields.finish());
}

void AnswerWriter::add_piece(SharedBytes piece) {
  body_.size += piece.size();
  body_.pieces.push_back(std::move(piece));
}

Frame AnswerWriter::finish() {
  if (!tail_.empty()) add_piece(SharedBytes(std::exchange(tail_, {})));
  return with_length(std::exchange(body_, {}));
}

}  // namespace dagferry::bitswap
