#pragma once

#include "ipld/value.hpp"

namespace dagferry::ipld {

// Raw, plain CBOR and plain JSON cannot hold links, so a walk treats such blocks as bytes.
bool is_leaf_codec(std::uint64_t code);

// Fails with `unsupported` on a codec that we do not have.
Result<Value> decode(std::uint64_t code, ByteView bytes);

}  // namespace dagferry::ipld
