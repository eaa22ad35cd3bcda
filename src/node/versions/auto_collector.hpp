#pragma once

#include "node/core.hpp"

namespace dagferry::detail {

// Each version leaves the blocks of the last in the packs, so whoever makes or takes versions
// without end must collect them. Unlike the user's `gc`, this discards no unfinished push.
class AutoCollector {
 public:
  explicit AutoCollector(Core& core) : core_(&core) {}

  // Collects if the packs have grown by half since the first call or the last collection, and by at
  // least `growth_bytes_min`. Trouble goes to `watch.on_notice`.
  void collect_if_due(const Watch& watch);

  std::uint64_t growth_bytes_min = 256 << 20;

 private:
  Core* core_;
  std::optional<std::uint64_t> pack_bytes_;
};

}  // namespace dagferry::detail
