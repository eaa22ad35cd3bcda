#include "proto/graphsync/attribute_message.hpp"

#include "base/varint.hpp"
#include "ipld/dag_cbor.hpp"
#include "ipld/fields.hpp"

namespace dagferry::graphsync {
namespace {

// The request follows our proposal of the protocol at once. It is cut into lines that multistream
// takes for further proposals, so that a peer without the protocol declines it and does not reset
// the stream, which would look like a broken link.
constexpr std::size_t request_line_bytes = 1024;
constexpr std::size_t request_piece_bytes = request_line_bytes - 1;
// Has room for any path that a file system allows.
constexpr std::size_t attribute_request_bytes_max = 16 << 10;

// Names are bytes, since they need not be UTF-8.
struct RequestFields {
  Cid root;
  std::vector<Bytes> path;
  std::string proof;
  std::optional<std::uint64_t> channel;
  std::vector<LinkChoice> choices;
};

void list_fields(RequestFields& request, auto&& field) {
  field("root", request.root);
  field("path", request.path);
  field("proof", request.proof);
  field("channel", request.channel);
  field("choices", request.choices);
}

}  // namespace

Bytes AttributeRequest::encode() const {
  RequestFields fields{root, {}, proof, channel, choices};
  for (const std::string& name : path) fields.path.push_back(to_bytes(as_bytes(name)));
  const Bytes content = ipld::dag_cbor::encode(ipld::to_value(fields));
  Bytes lines;
  ByteView rest = content;
  for (bool is_last = false; !is_last;) {
    const ByteView piece = take(rest, request_piece_bytes);
    append_varint(lines, piece.size() + 1);
    append(lines, piece);
    lines.push_back('\n');
    is_last = piece.size() < request_piece_bytes;
  }
  return lines;
}

AttributeRequestReader::AttributeRequestReader() : lines_(request_line_bytes) {}

Result<std::optional<AttributeRequest>> AttributeRequestReader::read(ByteView& input) {
  const auto malformed = [] {
    return fail(ErrorCode::protocol, "the request for modes and dates is malformed");
  };
  for (bool is_last = false; !is_last;) {
    const auto line = TRY(lines_.read(input));
    if (!line) return std::nullopt;
    if (!as_text(line->view()).ends_with('\n')) return malformed();
    append(content_, line->view().first(line->size() - 1));
    if (content_.size() > attribute_request_bytes_max) return malformed();
    is_last = line->size() < request_line_bytes;
  }
  RequestFields fields;
  if (!ipld::from_value(TRY(ipld::dag_cbor::decode(std::exchange(content_, {}))), fields) ||
      fields.root.empty())
    return malformed();
  AttributeRequest request{fields.root, {}, fields.proof, fields.channel, fields.choices};
  for (const Bytes& name : fields.path) request.path.emplace_back(as_text(name));
  return request;
}

}  // namespace dagferry::graphsync
