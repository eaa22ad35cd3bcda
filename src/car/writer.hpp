// The framing of a CARv1: a header, then each block after its section's head.
#pragma once

#include "ipld/cid.hpp"

namespace dagferry::car {

Bytes encode_header(std::span<const Cid> roots);
Bytes encode_section_head(const Cid& cid, std::size_t block_size);

}  // namespace dagferry::car
