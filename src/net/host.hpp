#pragma once

#include <set>

#include "dagferry/limits.hpp"
#include "net/connection.hpp"

namespace dagferry::net {

// All of one identity's connections. It owns no socket: a driver gives it bytes and the time, and
// after every input sends what it has for each connection in take_active(), and closes the socket
// of each that poll_event() reports as closed.
class Host {
 public:
  struct Event {
    ConnectionId connection;
    // Set if the connection has closed; otherwise it has just been established.
    std::optional<Error> closed;
  };

  explicit Host(Credentials credentials) : credentials_(std::move(credentials)) {}
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;

  // `protocol` must outlive all input.
  void add_protocol(Protocol& protocol) { protocols_.push_back(&protocol); }
  [[nodiscard]] const std::vector<Protocol*>& protocols() const { return protocols_; }
  [[nodiscard]] const PrivateKey& key() const { return credentials_.key; }

  // For the connections that come from now on.
  void set_limits(const Limits& limits) { limits_ = limits; }

  [[nodiscard]] std::size_t connection_count() const { return connections_.size(); }
  [[nodiscard]] std::uint64_t turned_away() const { return turned_away_; }
  [[nodiscard]] std::set<PeerId> peers() const;
  [[nodiscard]] std::vector<const Connection*> connections_of(const PeerId& peer) const;

  // For the driver.

  // We dialled if `remote` has a peer ID, and accepted if it has none.
  ConnectionId add_connection(Multiaddr remote, std::time_t calendar_time, Instant now);
  void handle_bytes(ConnectionId id, ByteView input, Instant now);
  void handle_closed(ConnectionId id, const Error& error, Instant now);
  void handle_timeout(Instant now);
  // Appends the next bytes for the socket; none if there is nothing to send.
  void poll_transmit(ConnectionId id, Bytes& out, Instant now);
  // All that poll_transmit() gave so far is in the socket.
  void handle_transmitted(ConnectionId id, Instant now);
  // The connections that may have something to send.
  std::set<ConnectionId> take_active();
  std::optional<Event> poll_event();
  // May be early, never late.
  [[nodiscard]] Instant poll_timeout() const { return wake_at_; }

  // For protocols. All of these ignore a connection or a stream that is gone.

  // Null unless the connection is established.
  [[nodiscard]] const Connection* connection(ConnectionId id) const;
  // The newest established connection to the peer.
  [[nodiscard]] std::optional<ConnectionId> find_connection(const PeerId& peer) const;
  // The stream can be written at once. A refusal arrives as Protocol::on_failed().
  std::optional<StreamRef> open_stream(ConnectionId id, Protocol& protocol);
  void write(StreamRef stream, SharedBytes data);
  void close_stream(StreamRef stream);
  void reset_stream(StreamRef stream);
  void release_credit(StreamRef stream, std::size_t bytes, Instant now);
  [[nodiscard]] std::size_t send_credit(StreamRef stream) const;
  // See Yamux::hurry().
  void hurry(ConnectionId id, Duration patience, Instant until);
  // Says goodbye and closes, at the next handle_timeout().
  void disconnect(ConnectionId id, Error why);

 private:
  using Origins = std::map<ConnectionId, std::string>;

  Connection* activate(ConnectionId id);

  // For a connection that a peer opens.
  bool admit(ConnectionId id, const Multiaddr& remote);
  bool make_room_for(const std::string& origin);
  static std::vector<ConnectionId> largest_crowd(const Origins& origins);
  void note_established(ConnectionId id, const PeerId& peer);
  void turn_away(ConnectionId id, std::string_view why);
  void forget(ConnectionId id, const Connection& connection);

  Credentials credentials_;
  std::vector<Protocol*> protocols_;
  std::map<ConnectionId, std::unique_ptr<Connection>> connections_;
  ConnectionId last_id_ = 0;
  std::set<ConnectionId> active_;
  std::map<ConnectionId, Error> leaving_;
  std::deque<Event> events_;
  Instant wake_at_ = never;

  // None of these has a connection that is leaving.
  std::map<PeerId, std::set<ConnectionId>> by_peer_;
  Origins inbound_;
  Origins handshakes_;
  Limits limits_;
  std::uint64_t turned_away_ = 0;
};

}  // namespace dagferry::net
