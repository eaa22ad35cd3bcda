#pragma once

#include "base/time.hpp"
#include "dagferry/diagnostics.hpp"

namespace dagferry::graphsync {

// Leaves out the extensions' values, which can be large or secret.
inline RequestStats begin_stats(const RequestInfo& info, Duration age) {
  RequestStats stats{.request = {info.id, info.peer, info.root, info.selector, info.priority},
                     .age = std::chrono::duration_cast<std::chrono::milliseconds>(age)};
  for (const auto& extension : info.extensions) stats.request.extensions[extension.first] = {};
  return stats;
}

}  // namespace dagferry::graphsync
