#pragma once

#include "ipld/value.hpp"

namespace dagferry::ipld::dag_pb {

struct Link {
  Cid cid;
  std::optional<std::string_view> name;
  // The claimed size of all the blocks under the link.
  std::optional<std::uint64_t> total_size;
};

// Names and data point into the bytes that the node was read from.
struct Node {
  std::vector<Link> links;
  std::optional<ByteView> data;
};

Result<Node> decode(ByteView bytes);
// Writes the links in the order given.
Bytes encode(const Node& node);

Value to_value(const Node& node);

}  // namespace dagferry::ipld::dag_pb
