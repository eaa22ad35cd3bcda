#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "dagferry/cid.hpp"

namespace dagferry {

// An application's own storage, to serve from or to fetch into. Both functions may block, and are
// called from several threads at once. They must not throw; an error ends the request.
class BlockStore {
 public:
  virtual ~BlockStore() = default;

  // Nothing if the block is absent, which is no error. The bytes are not hashed again.
  virtual Result<std::optional<std::vector<std::uint8_t>>> get(const Cid& cid) = 0;
  // `data` was checked against `cid`, and is valid only during the call.
  virtual Result<void> put(const Cid& cid, std::span<const std::uint8_t> data) = 0;
};

}  // namespace dagferry
