#include "ipld/codecs.hpp"

#include "ipld/dag_cbor.hpp"
#include "ipld/dag_json.hpp"
#include "ipld/dag_pb.hpp"

namespace dagferry::ipld {

bool is_leaf_codec(std::uint64_t code) {
  return code == codec::raw || code == codec::cbor || code == codec::json;
}

Result<Value> decode(std::uint64_t code, ByteView bytes) {
  if (is_leaf_codec(code)) return Value(to_bytes(bytes));
  if (code == codec::dag_cbor) return dag_cbor::decode(bytes);
  if (code == codec::dag_json) return dag_json::decode(as_text(bytes));
  if (code == codec::dag_pb) return dag_pb::to_value(TRY(dag_pb::decode(bytes)));
  return fail(ErrorCode::unsupported,
              "unsupported codec {:#x} (dagferry has raw, DAG-PB, DAG-CBOR and DAG-JSON)", code);
}

}  // namespace dagferry::ipld
