#pragma once

#include <string>

#include "base/bytes.hpp"
#include "base/result.hpp"

namespace dagferry::net {

// The multihash of a peer's public key.
class PeerId {
 public:
  PeerId() = default;

  static PeerId of_key(ByteView encoded_public_key);
  static Result<PeerId> from_multihash(ByteView multihash);
  // Reads base58, or a CID with the libp2p-key codec.
  static Result<PeerId> parse(std::string_view text);

  [[nodiscard]] std::string to_string() const;
  [[nodiscard]] const std::string& multihash() const { return multihash_; }
  bool operator==(const PeerId&) const = default;
  auto operator<=>(const PeerId&) const = default;

 private:
  explicit PeerId(ByteView multihash) : multihash_(as_text(multihash)) {}

  std::string multihash_;
};

}  // namespace dagferry::net
