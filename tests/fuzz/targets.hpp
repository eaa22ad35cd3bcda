#pragma once

#include <string_view>
#include <vector>

#include "base/bytes.hpp"

namespace dagferry::fuzz {

struct Target {
  std::string_view name;
  // Aborts on a finding.
  void (*run)(ByteView input);
  // Valid inputs to start from, beside the conformance data.
  std::vector<Bytes> seeds;
};

std::vector<Target> data_targets();
std::vector<Target> quic_targets();
std::vector<Target> routing_targets();
std::vector<Target> wire_targets();

inline Bytes seed(std::string_view text) { return to_bytes(as_bytes(text)); }

}  // namespace dagferry::fuzz
