#pragma once

#include "dagferry/diagnostics.hpp"
#include "proto/graphsync/config.hpp"
#include "proto/graphsync/inbox.hpp"
#include "proto/graphsync/outbox.hpp"

namespace dagferry::graphsync {

// Carries whole GraphSync messages over a host's connections. Streams are one-way: we write only
// to those that we opened.
class Wire final : public net::Protocol {
 public:
  // Never called from within send() or withdraw().
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void on_request(net::ConnectionId connection, const net::PeerId& peer, Request request,
                            Instant now) = 0;
    // The response counts against the connection's credit until `held` is destroyed. A listener
    // with a slow consumer can replace it by a reservation in a bounded account of its own.
    virtual void on_response(const net::PeerId& peer, Response response, Reservation held,
                             Instant now) = 0;
    virtual void on_sent(OutgoingMessage message) = 0;
    // Our stream or the connection is gone. What was sent last may not have arrived either.
    virtual void on_send_failed(net::ConnectionId connection, const net::PeerId& peer,
                                std::vector<OutgoingMessage> unsent, const Error& error,
                                Instant now) = 0;
    virtual void on_receive_failed(const net::PeerId& peer, const Error& error, Instant now) = 0;
    // Comes after the last message that arrived on the connection.
    virtual void on_disconnected(net::ConnectionId connection, const Error& error, Instant now) = 0;
    [[nodiscard]] virtual bool expects_responses(const net::PeerId& peer) const = 0;
  };

  // Wire runs the timers that the limiters keep for connections.
  Wire(net::Host& host, const Config& config, net::RateLimiter& sending,
       net::RateLimiter& receiving, Listener& listener)
      : host_(&host),
        config_(&config),
        listener_(&listener),
        sending_(&sending),
        receiving_(&receiving) {}

  [[nodiscard]] const net::Host& host() const { return *host_; }
  // The peer on the connection, or null if it can no longer be used. Call it before send().
  const net::PeerId* attach(net::ConnectionId connection);
  void send(net::ConnectionId connection, OutgoingMessage message, bool urgent, Instant now);
  // Null if the connection is gone.
  Outbox* outbox(net::ConnectionId connection);

  // After any input: starts decoding, returns credit, and uses the credit that has come.
  void dispatch(Instant now);
  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const {
    return std::min({wake_at_, sending_->poll_timeout(), receiving_->poll_timeout()});
  }

  // Holds what arrives on an attached connection to a rate. Zero is no limit.
  void cap_receiving(net::ConnectionId connection, std::uint64_t rate, Instant now) {
    receiving_->set_cap(connection, rate, now);
  }
  // The most that may be sent to the peer in a second, or zero.
  [[nodiscard]] std::uint64_t send_rate(const net::PeerId& peer) const;

  // One connection's totals and state.
  struct ConnectionStatus {
    Traffic traffic;
    // We hold back the peer's credit, because we have yet to use what it sent.
    bool is_withholding_credit = false;
    // Part of a message has arrived.
    bool in_message = false;
    // Whole messages have arrived, and have not reached their requests yet.
    bool is_decoding = false;
    // A rate limit of ours is what holds up the next bytes.
    bool is_receive_limited = false;
    // The bytes a second at which the link brings them. Zero until that is measured.
    std::uint64_t link_rate = 0;
  };
  [[nodiscard]] ConnectionStatus status(net::ConnectionId connection) const;
  [[nodiscard]] bool is_send_limited(net::ConnectionId connection) const {
    return sending_->is_waiting(connection);
  }
  // How long the peer's backlog has not moved.
  [[nodiscard]] Duration blocked_for(const net::PeerId& peer, Instant now) const;
  [[nodiscard]] Traffic total_traffic() const;
  [[nodiscard]] std::size_t peer_count() const { return connections_of_.size(); }
  [[nodiscard]] bool knows(const net::PeerId& peer) const { return connections_of_.contains(peer); }
  [[nodiscard]] std::size_t count_reserved_bytes(const net::PeerId& peer) const;

  [[nodiscard]] std::string_view name() const override { return protocol_name; }
  void on_accepted(net::StreamRef stream, Instant now) override;
  void on_data(net::StreamRef stream, ByteView data, Instant now) override;
  MutableBytes room_for(net::StreamRef stream) override;
  void on_ended(net::StreamRef stream, Instant now) override;
  void on_failed(net::StreamRef stream, const Error& error, Instant now) override;
  void on_sent(net::StreamRef stream, std::size_t bytes, Instant now) override;
  void on_disconnected(net::ConnectionId connection, const Error& error, Instant now) override;

 private:
  struct ConnectionState {
    net::PeerId peer;
    Inbox inbox;
    Outbox outbox;
    Traffic traffic;
    // Set once the connection is gone, while its last messages are being decoded.
    std::optional<Error> closed;
  };

  ConnectionState* find(net::ConnectionId connection);
  void deliver(net::ConnectionId connection, Instant now);
  void deliver(net::ConnectionId connection, ConnectionState& state, Message message, Instant now);
  void fail_sending(net::ConnectionId connection, ConnectionState& state, const Error& error,
                    Instant now);
  [[nodiscard]] Instant deadline_of(const ConnectionState& state) const;
  [[nodiscard]] std::vector<const ConnectionState*> states_of(const net::PeerId& peer) const;

  net::Host* host_;
  const Config* config_;
  Listener* listener_;
  net::RateLimiter* sending_;
  net::RateLimiter* receiving_;
  std::map<net::ConnectionId, ConnectionState> connections_;
  std::map<net::PeerId, std::set<net::ConnectionId>> connections_of_;
  // Connections with frames to decode, credit to return, or a message that waits for credit.
  std::set<net::ConnectionId> pending_;
  Traffic total_;
  Instant wake_at_ = never;
};

}  // namespace dagferry::graphsync
