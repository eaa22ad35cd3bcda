#pragma once

#include "dagferry/channel.hpp"

namespace dagferry {

// What a peer's name stood for from some time on.
struct NameVersion {
  // Without the '@'.
  std::string name;
  // From 1. A later version has a higher one.
  std::uint64_t sequence = 0;
  Cid root;
  // By the publisher's clock.
  Time created;
  // Of its blocks, as the peer claims.
  std::uint64_t bytes = 0;
  // How its files became blocks, like "sync". Safe to print.
  std::string profile;
  // Modes and dates travel beside it.
  bool has_attributes = false;
  // It leaves out entries that could not be read, so nothing is deleted for being absent from it.
  bool has_omissions = false;
  // It is served only under a grant.
  bool is_private = false;

  bool operator==(const NameVersion&) const = default;
};

// A name has 1 to 64 ASCII letters, digits and "._-", and starts with a letter or a digit. An '@'
// in front is dropped. Fails with `invalid_argument`.
Result<std::string> parse_peer_name(std::string_view text);

}  // namespace dagferry
