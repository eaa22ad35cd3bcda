#pragma once

#include "net/multiaddr.hpp"
#include "net/session.hpp"

namespace dagferry::net {

inline constexpr Duration punch_time = std::chrono::seconds(5);

// One way to reach peers. It offers the sessions that peers open to Host::accept(), and reports the
// end of any session to Host::handle_closed(), but never from within a call that the host made.
class Transport {
 public:
  virtual ~Transport() = default;

  // Fails with the reason if the address is not of this transport's kind.
  [[nodiscard]] virtual Result<void> check(const Multiaddr& address) const = 0;

  // These get an address that passed check(), and that is not a name.

  // The session must not become established with any other peer than that of the address.
  virtual std::unique_ptr<Session> dial(ConnectionId id, const Multiaddr& address) = 0;
  // The peer is dialling us from this address, through NATs. For `punch_time`, sends to it from the
  // listening port, so that our NAT lets it in. Its connection comes as any other that is accepted.
  virtual void punch(const Multiaddr& /*address*/, Instant /*now*/) {}
  // Returns the address with its real port.
  virtual Result<Multiaddr> listen(const Multiaddr& address) = 0;
  virtual void stop_listening() = 0;
};

}  // namespace dagferry::net
