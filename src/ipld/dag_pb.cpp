#include "ipld/dag_pb.hpp"

#include "base/protobuf.hpp"

namespace dagferry::ipld::dag_pb {
namespace {

enum NodeField : std::uint8_t { node_data = 1, node_link = 2 };
enum LinkField : std::uint8_t { link_hash = 1, link_name = 2, link_size = 3 };

std::unexpected<Error> invalid(std::string_view why) {
  return fail(ErrorCode::corrupt, "invalid DAG-PB: {}", why);
}

Result<Link> decode_link(ByteView bytes) {
  Link link;
  std::uint32_t last_tag = 0;
  TRY(protobuf::for_each_field(bytes, [&](protobuf::Reader& field) -> Result<void> {
    if (field.tag() <= last_tag || field.tag() > link_size) {
      return invalid("a link has an unknown, repeated or misplaced field");
    }
    last_tag = field.tag();
    if (last_tag == link_hash) {
      link.cid = TRY(Cid::from_bytes(protobuf::get_bytes(field)));
    } else if (last_tag == link_name) {
      link.name = as_text(protobuf::get_bytes(field));
    } else {
      link.total_size = protobuf::get_varint(field);
    }
    return {};
  }));
  if (link.cid.empty()) return invalid("a link has no hash");
  return link;
}

}  // namespace

Result<Node> decode(ByteView bytes) {
  Node node;
  bool links_ended = false;
  TRY(protobuf::for_each_field(bytes, [&](protobuf::Reader& field) -> Result<void> {
    if (field.tag() == node_data && !node.data) {
      node.data = protobuf::get_bytes(field);
      links_ended = !node.links.empty();
    } else if (field.tag() == node_link && !links_ended) {
      node.links.push_back(TRY(decode_link(protobuf::get_bytes(field))));
    } else {
      return invalid("a node has an unknown, repeated or misplaced field");
    }
    return {};
  }));
  return node;
}

Bytes encode(const Node& node) {
  protobuf::Writer out;
  for (const Link& link : node.links) {
    protobuf::Writer fields;
    fields.add_bytes(link_hash, link.cid.bytes());
    if (link.name) fields.add_bytes(link_name, as_bytes(*link.name));
    if (link.total_size) fields.add_varint(link_size, *link.total_size);
    out.add_bytes(node_link, fields.finish());
  }
  if (node.data) out.add_bytes(node_data, *node.data);
  return out.finish();
}

Value to_value(const Node& node) {
  List links;
  for (const Link& link : node.links) {
    Map fields{{"Hash", Value(link.cid)}};
    if (link.name) fields.push_back({"Name", Value(std::string(*link.name))});
    if (link.total_size) fields.push_back({"Tsize", Value(Integer{false, *link.total_size})});
    links.emplace_back(std::move(fields));
  }
  Map fields;
  fields.push_back({"Links", Value(std::move(links))});
  if (node.data) fields.push_back({"Data", Value(to_bytes(*node.data))});
  return Value(std::move(fields));
}

}  // namespace dagferry::ipld::dag_pb
