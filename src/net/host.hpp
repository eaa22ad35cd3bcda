#pragma once

#include <set>

#include "base/alarm.hpp"
#include "net/address_book.hpp"
#include "net/connection.hpp"
#include "net/dialer.hpp"
#include "net/inbound_limiter.hpp"
#include "net/keys.hpp"
#include "net/transport.hpp"

namespace dagferry::net {

// All of one identity's connections: transports below make them, and protocols above use their
// streams. It owns no socket and reads no clock.
class Host {
 public:
  explicit Host(PrivateKey key) : key_(std::move(key)) {}
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;

  // What is given to these four must outlive all input.
  void add_transport(Transport& transport) { transports_.push_back(&transport); }
  void add_protocol(Protocol& protocol) {
    protocols_.push_back(&protocol);
    add_observer(protocol);
  }
  void add_observer(ConnectionObserver& observer) { observers_.push_back(&observer); }
  void set_resolver(Resolver& resolver) { dialer_.set_resolver(resolver); }
  // For the connections and dials that come from now on.
  void set_limits(const Limits& limits) { limits_ = limits; }

  [[nodiscard]] const PrivateKey& key() const { return key_; }
  [[nodiscard]] const Limits& limits() const { return limits_; }
  [[nodiscard]] const std::vector<Protocol*>& protocols() const { return protocols_; }
  [[nodiscard]] const AddressBook& address_book() const { return address_book_; }
  AddressBook& address_book() { return address_book_; }
  // For protocols that wait. They ring in handle_timeout().
  Alarm::Queue& alarms() { return alarms_; }

  // Without the attempts of dials.
  [[nodiscard]] std::size_t connection_count() const;
  // The connections that were refused or closed to keep within the limits.
  [[nodiscard]] std::uint64_t rejected_count() const { return rejected_count_; }
  [[nodiscard]] std::set<PeerId> peers() const;
  [[nodiscard]] std::vector<const Connection*> connections_of(const PeerId& peer) const;

  // Takes an IP address, and returns it with the real port.
  Result<Multiaddr> listen(const Multiaddr& address);
  void stop_listening();
  // Dials leave from the listening port, if there is one.
  [[nodiscard]] bool was_made_while_listening(ConnectionId id) const {
    return id >= listening_from_;
  }
  // Gives a connection that is there, or makes one. Each address needs a peer ID. Calls back once,
  // and never at once. If too many dials are under way it waits.
  void dial(std::vector<Multiaddr> addresses, DialOptions options, DialCallback callback) {
    dialer_.dial(std::move(addresses), options, std::move(callback));
  }
  void dial(std::vector<Multiaddr> addresses, bool urgent, DialCallback callback) {
    dial(std::move(addresses), DialOptions{.urgent = urgent}, std::move(callback));
  }
  // One attempt of a dial: starts a new connection to an address that is not a name.
  Result<ConnectionId> connect(const Multiaddr& address, Instant now);
  // See Transport::punch(). It ignores an address that no transport takes.
  void punch(const Multiaddr& address, Instant now);
  // A dial has ended with this connection.
  void handle_dialled(ConnectionId id, bool is_background, bool is_new, Instant now);

  void handle_timeout(Instant now);
  // May be early, never late.
  [[nodiscard]] Instant poll_timeout() const {
    return std::min({wake_at_, sweep_at_, dialer_.poll_timeout(), alarms_.poll_timeout()});
  }

  // For transports.

  using MakeSession = std::function<std::unique_ptr<Session>(ConnectionId)>;
  using Input = std::function<Result<void>(Session::Listener&)>;

  // A peer has connected. Gives nothing, and makes no session, if the limits leave no room.
  std::optional<ConnectionId> accept(const Multiaddr& remote, Instant now, const MakeSession& make);
  // Runs `input`, which feeds the connection's session. An error from it ends the connection.
  void handle_input(ConnectionId id, Instant now, const Input& input);
  void handle_closed(ConnectionId id, const Error& error, Instant now);
  // Before the handshake. See Connection::is_limited().
  void mark_limited(ConnectionId id) { connections_.at(id)->mark_limited(); }

  // For protocols. All of these ignore a connection or a stream that is gone.

  // Null unless the connection is established.
  [[nodiscard]] const Connection* connection(ConnectionId id) const { return established(id); }
  // The newest established connection to the peer that is not limited.
  [[nodiscard]] std::optional<ConnectionId> find_connection(const PeerId& peer) const;
  // Fills in the first group of fields.
  [[nodiscard]] LinkStats link_stats(ConnectionId id) const;
  // The stream can be written at once. A refusal arrives as Protocol::on_failed().
  std::optional<StreamRef> open_stream(ConnectionId id, Protocol& protocol);
  void write(StreamRef stream, SharedBytes data);
  void close_stream(StreamRef stream);
  void reset_stream(StreamRef stream);
  void release_credit(StreamRef stream, std::size_t bytes, Instant now);
  void fix_window(StreamRef stream, std::uint32_t bytes);
  [[nodiscard]] std::size_t send_credit(StreamRef stream) const;
  // Until `until`, a peer that is silent for `patience` is given up, with a ping half-way.
  void shorten_keepalive(ConnectionId id, Duration patience, Instant until);
  // Keeps the connection of a background dial, although it is idle.
  void keep_open(ConnectionId id, Instant until);
  // Until unpin() has been called as often, the connection does not count as idle.
  void pin(ConnectionId id) { pinned_.insert(id); }
  void unpin(ConnectionId id) { pinned_.extract(id); }
  // See Session::allow_extra_streams().
  void allow_extra_streams(ConnectionId id, std::size_t count);
  // Says goodbye, and closes at the next handle_timeout().
  void disconnect(ConnectionId id, Error why);

 private:
  [[nodiscard]] Result<Transport*> transport_for(const Multiaddr& address) const;
  [[nodiscard]] Connection* established(ConnectionId id) const;
  void add(ConnectionId id, const Multiaddr& remote, std::unique_ptr<Session> session, Instant now);
  void handle_established(ConnectionId id, const PeerId& peer, Instant now);
  void wake_for(const Connection& connection);
  void sweep(Instant now);
  void reject(const InboundLimiter::Eviction& eviction);
  void forget(ConnectionId id, const Connection& connection);

  PrivateKey key_;
  Limits limits_;
  std::vector<Transport*> transports_;
  std::vector<Protocol*> protocols_;
  std::vector<ConnectionObserver*> observers_;
  Alarm::Queue alarms_;
  Dialer dialer_{*this};
  AddressBook address_book_;

  std::map<ConnectionId, std::unique_ptr<Connection>> connections_;
  ConnectionId last_id_ = 0;
  ConnectionId listening_from_ = std::numeric_limits<ConnectionId>::max();
  std::multiset<ConnectionId> pinned_;
  std::map<ConnectionId, Error> closing_;
  Instant wake_at_ = never;
  // The connections that only background dials have used, and until when each is kept.
  std::map<ConnectionId, Instant> background_;
  Instant sweep_at_ = never;

  // Neither of these has a connection that is closing.
  std::map<PeerId, std::set<ConnectionId>> by_peer_;
  InboundLimiter inbound_{limits_};
  std::uint64_t rejected_count_ = 0;
};

}  // namespace dagferry::net
