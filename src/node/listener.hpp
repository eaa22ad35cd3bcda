#pragma once

#include "node/core.hpp"

namespace dagferry::detail {

// Keeps a node listening. All its listeners share the same ports, and the last to go closes them.
class Listener {
 public:
  // Fails with `invalid_argument` unless each is an IP address that can be listened on.
  static Result<std::vector<net::Multiaddr>> parse(const std::vector<std::string>& texts);
  // Without `wanted`, it takes every interface and the repo's own port, for TCP and `with_quic`.
  static Result<std::unique_ptr<Listener>> start(Core& core,
                                                 const std::vector<net::Multiaddr>& wanted,
                                                 bool with_quic, const Watch& watch);

  // The caller holds Core::listening_mutex.
  explicit Listener(Core& core);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  // With the real ports.
  [[nodiscard]] const std::vector<std::string>& bound() const { return bound_; }
  // One for each interface. Public ones come first, and loopback last.
  [[nodiscard]] const std::vector<net::Multiaddr>& dialable() const { return dialable_; }

 private:
  Core* core_;
  std::vector<std::string> bound_;
  std::vector<net::Multiaddr> dialable_;
};

// Listens on a free port of every interface, and gives what peers can dial. On the loop's thread.
std::vector<net::Multiaddr> listen_on_any_port(net::Host& host);
// Where peers can reach the node now, with the likeliest first: public addresses, circuits, and
// then the rest.
std::vector<net::Multiaddr> current_addresses(Core& core);
// The same, or else where they can once it serves on its default port.
Result<std::vector<net::Multiaddr>> own_addresses(Core& core);
std::vector<std::string> with_peer_id(const std::vector<net::Multiaddr>& addresses,
                                      const net::PeerId& peer);

}  // namespace dagferry::detail
