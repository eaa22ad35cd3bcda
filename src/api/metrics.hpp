#pragma once

#include <string>

#include "dagferry/diagnostics.hpp"
#include "dagferry/upkeep.hpp"

namespace dagferry::api {

// In Prometheus's text format. No label takes its value from a peer, a root or a transfer, so the
// series are always the same.
std::string format_metrics(const NodeStats& stats, const DiskUsage& usage, Time started);

}  // namespace dagferry::api
