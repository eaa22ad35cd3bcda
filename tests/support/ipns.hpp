#pragma once

#include "base/protobuf.hpp"
#include "ipld/dag_cbor.hpp"
#include "net/keys.hpp"

namespace dagferry::test {

// An IPNS record with only the signed data, to which more fields can be appended.
inline Bytes sign_ipns_record(const net::PrivateKey& key, std::string_view value,
                              std::int64_t sequence = 0,
                              std::string_view expiry = "2100-01-01T00:00:00Z") {
  using ipld::Value;
  const Bytes data =
      ipld::dag_cbor::encode(Value(ipld::Map{{"TTL", Value::integer(0)},
                                             {"Value", Value(to_bytes(as_bytes(value)))},
                                             {"Sequence", Value::integer(sequence)},
                                             {"Validity", Value(to_bytes(as_bytes(expiry)))},
                                             {"ValidityType", Value::integer(0)}}));
  Bytes message = to_bytes(as_bytes("ipns-signature:"));
  append(message, data);
  protobuf::Writer fields;
  fields.add_bytes(8, key.sign(message));
  fields.add_bytes(9, data);
  return fields.finish();
}

}  // namespace dagferry::test
