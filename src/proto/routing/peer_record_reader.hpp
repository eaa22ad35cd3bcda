#pragma once

#include "proto/routing/provider_finder.hpp"

namespace dagferry::routing {

// Reads the peers in a delegated router's answer as it arrives, and holds one record at a time.
class PeerRecordReader {
 public:
  // Longer ones are skipped.
  static constexpr std::size_t record_bytes_max = 32 << 10;

  // The records are either the lines of ndjson, or a list within one JSON object.
  explicit PeerRecordReader(bool is_ndjson) : record_depth_(is_ndjson ? 0 : 2) {}

  // Skips a record that is malformed, has an unknown schema, or names only protocols that we lack.
  // The addresses are as the router gave them.
  std::vector<Provider> read(ByteView input);

 private:
  // True if the character ends a record.
  bool scan(char c);

  std::size_t record_depth_;
  std::size_t depth_ = 0;
  bool is_in_string_ = false;
  bool is_escaped_ = false;
  std::string record_;
};

}  // namespace dagferry::routing
