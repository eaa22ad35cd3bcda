#pragma once

#include "ipld/cbor.hpp"

namespace dagferry::ipld::dag_cbor {

Result<Value> decode(ByteView bytes);
// Reads one value from within a larger message. Each item uses up one of `items_left`.
Result<Value> read(cbor::Reader& reader, std::size_t& items_left);

// Canonical: map keys are sorted.
Bytes encode(const Value& value);
void write(Bytes& out, const Value& value);

}  // namespace dagferry::ipld::dag_cbor
