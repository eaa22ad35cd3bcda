#include "car/writer.hpp"

#include "base/varint.hpp"
#include "ipld/dag_cbor.hpp"

namespace dagferry::car {

Bytes encode_header(std::span<const Cid> roots) {
  ipld::List links;
  for (const Cid& root : roots) links.emplace_back(root);
  const ipld::Map fields{{"roots", ipld::Value(links)}, {"version", ipld::Value::integer(1)}};
  const Bytes header = ipld::dag_cbor::encode(ipld::Value(fields));
  Bytes out;
  append_varint(out, header.size());
  append(out, header);
  return out;
}

Bytes encode_section_head(const Cid& cid, std::size_t block_size) {
  Bytes out;
  out.reserve(varint_bytes_max + cid.bytes().size());
  append_varint(out, cid.bytes().size() + block_size);
  append(out, cid.bytes());
  return out;
}

}  // namespace dagferry::car
