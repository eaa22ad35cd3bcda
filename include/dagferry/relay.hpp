// A circuit relay v2 server, through which peers reach those behind a NAT.
#pragma once

#include "dagferry/node.hpp"

namespace dagferry {

struct RelayOptions {
  // The IDs of the peers that may be reached through it, or "any". Anyone may dial those.
  std::vector<std::string> allow;
  // As in ServeOptions, and by default for both TCP and QUIC.
  std::vector<std::string> listen;
  // In bytes a second, both ways together: in all, and for each peer that is reached through it.
  // Zero is no limit, here and below.
  std::uint64_t rate = 0;
  std::uint64_t rate_per_peer = 0;
  // A circuit ends after this many bytes in one direction, or after this long. With either, peers
  // use the relay only to meet, and fail if they cannot then connect directly.
  std::uint64_t circuit_bytes = 0;
  std::chrono::milliseconds circuit_time{};
};

namespace detail {
struct RelayState;
}

// Relays until this is destroyed. It must not outlive its Node.
class Relay {
 public:
  // Fails with `busy` if the node is a relay already.
  static Result<Relay> start(Node& node, const RelayOptions& options, const Watch& watch = {});

  // Both as in Serving. The addresses are for ServeOptions::relays and SendOptions::relays.
  [[nodiscard]] const std::vector<std::string>& addresses() const;
  [[nodiscard]] const std::vector<std::string>& listening() const;

 private:
  explicit Relay(std::shared_ptr<const detail::RelayState> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::RelayState> state_;
};

}  // namespace dagferry
