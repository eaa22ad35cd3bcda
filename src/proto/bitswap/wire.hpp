#pragma once

#include "dagferry/diagnostics.hpp"
#include "proto/bitswap/inbox.hpp"
#include "proto/bitswap/outbox.hpp"
#include "proto/graphsync/config.hpp"

namespace dagferry::bitswap {

// Carries whole Bitswap messages over a host's connections. Streams are one-way, so we write only
// to those that we opened: one for our wants, and one for our answers.
class Wire {
 public:
  static constexpr std::string_view protocol_1_2 = "/ipfs/bitswap/1.2.0";
  static constexpr std::string_view protocol_1_1 = "/ipfs/bitswap/1.1.0";

  enum class Role : std::uint8_t { client, server };

  // The client or the server. It is never called from within a call to the wire.
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void on_message(net::ConnectionId connection, const Message& message, Instant now) = 0;
    virtual void on_malformed(net::ConnectionId /*connection*/, const Error& /*error*/) {}
    // More of its bytes are in the socket.
    virtual void on_sent(net::ConnectionId /*connection*/) {}
    // Its stream is gone, and what was sent last may not have arrived. The code is `unsupported`
    // if the peer speaks no version that we do.
    virtual void on_send_failed(net::ConnectionId connection, const Error& error) = 0;
    // Comes after the last message that arrived on the connection.
    virtual void on_disconnected(net::ConnectionId connection, const Error& error) = 0;
  };

  // The references must outlive it. Answers are sent at the rates of `sending`.
  Wire(net::Host& host, const graphsync::Config& config, net::RateLimiter& sending);
  Wire(const Wire&) = delete;
  Wire& operator=(const Wire&) = delete;

  // Call it for both roles before any input.
  void set_listener(Role role, Listener& listener) { listeners_.at(index_of(role)) = &listener; }
  // The peer on the connection, or null if that is gone. Call it before any use of a connection.
  const net::PeerId* attach(net::ConnectionId connection);
  // While it is set, blocks are hashed, and the stream for our wants stays open.
  void set_expects_blocks(net::ConnectionId connection, bool expects);
  void send(net::ConnectionId connection, Role role, Frame frame, Reservation reservation,
            Instant now);
  void drop_answers(net::ConnectionId connection);

  // After any input: starts the jobs that decode.
  void dispatch();
  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const { return wake_at_; }

  // False once the peer has shown that it speaks only 1.1.0.
  [[nodiscard]] bool has_presences(net::ConnectionId connection) const;
  // See Inbox::pending_bytes().
  [[nodiscard]] std::size_t pending_bytes(net::ConnectionId connection) const;
  [[nodiscard]] std::size_t backlog_bytes(net::ConnectionId connection, Role role) const;
  [[nodiscard]] Traffic traffic(net::ConnectionId connection) const;
  [[nodiscard]] Traffic total_traffic() const;
  void add_peers(std::set<net::PeerId>& peers) const;
  // How long the backlog of answers has not moved.
  [[nodiscard]] Duration blocked_for(net::ConnectionId connection, Instant now) const;

 private:
  // The streams of one version.
  class Version final : public net::Protocol {
   public:
    Version(Wire& wire, std::string_view name) : wire_(&wire), name_(name) {}

    [[nodiscard]] std::string_view name() const override { return name_; }
    void on_accepted(net::StreamRef stream, Instant now) override;
    void on_data(net::StreamRef stream, ByteView data, Instant now) override;
    MutableBytes room_for(net::StreamRef stream) override;
    void on_ended(net::StreamRef stream, Instant now) override;
    void on_failed(net::StreamRef stream, const Error& error, Instant now) override;
    void on_sent(net::StreamRef stream, std::size_t bytes, Instant now) override;
    void on_disconnected(net::ConnectionId connection, const Error& error, Instant now) override;

   private:
    Wire* wire_;
    std::string_view name_;
  };

  struct Connection {
    net::PeerId peer;
    Inbox inbox;
    std::array<Outbox, 2> outboxes;
    Version* version;
    bool expects_blocks = false;
    Traffic traffic;
    // Set once the connection is gone, while its last messages are being decoded.
    std::optional<Error> closed;
  };

  static constexpr std::array roles{Role::client, Role::server};
  static std::size_t index_of(Role role) { return std::to_underlying(role); }

  Connection* find(net::ConnectionId connection);
  [[nodiscard]] const Connection* find(net::ConnectionId connection) const;
  Listener& listener(Role role) { return *listeners_.at(index_of(role)); }
  void deliver(net::ConnectionId connection, Instant now);
  [[nodiscard]] Instant deadline_of(const Connection& connection, Role role) const;
  void wake_for(const Connection& connection);

  net::Host* host_;
  const graphsync::Config* config_;
  net::RateLimiter* sending_;
  Version version_1_2_{*this, protocol_1_2};
  Version version_1_1_{*this, protocol_1_1};
  std::array<Listener*, 2> listeners_{};
  std::map<net::ConnectionId, Connection> connections_;
  // Connections with frames to decode.
  std::set<net::ConnectionId> pending_;
  Traffic total_;
  Instant wake_at_ = never;
};

}  // namespace dagferry::bitswap
