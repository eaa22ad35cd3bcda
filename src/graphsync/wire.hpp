#pragma once

#include "dagferry/diagnostics.hpp"
#include "graphsync/config.hpp"
#include "graphsync/inbox.hpp"
#include "graphsync/outbox.hpp"

namespace dagferry::graphsync {

// Carries whole GraphSync messages over a host's connections. Streams are one-way: we write only
// to those that we opened.
class Wire final : public p2p::Protocol {
 public:
  // Never called from within send() or withdraw().
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void on_request(p2p::ConnectionId connection, const p2p::PeerId& peer, Request request,
                            Instant now) = 0;
    // The peer gets no credit for the response until `held` is destroyed.
    virtual void on_response(const p2p::PeerId& peer, Response response, Reservation held,
                             Instant now) = 0;
    virtual void on_sent(Parcel parcel, Instant now) = 0;
    // Our stream or the connection is gone. What was sent last may not have arrived either.
    virtual void on_send_failed(p2p::ConnectionId connection, const p2p::PeerId& peer,
                                std::vector<Parcel> unsent, const Error& error, Instant now) = 0;
    virtual void on_receive_failed(const p2p::PeerId& peer, const Error& error, Instant now) = 0;
    // Comes after the last message that arrived on the connection.
    virtual void on_disconnected(p2p::ConnectionId connection, const p2p::PeerId& peer,
                                 const Error& error, Instant now) = 0;
    [[nodiscard]] virtual bool expects_responses(const p2p::PeerId& peer) const = 0;
  };

  Wire(p2p::Host& host, const Config& config, Listener& listener)
      : host_(&host), config_(&config), listener_(&listener) {
    apply_rates({});
  }

  [[nodiscard]] const p2p::Host& host() const { return *host_; }
  // The peer on the connection, or null if it can no longer be used. Comes before send().
  const p2p::PeerId* attach(p2p::ConnectionId connection);
  void send(p2p::ConnectionId connection, Parcel parcel, bool urgent, Instant now);
  // Null if the connection is gone.
  Outbox* outbox(p2p::ConnectionId connection);
  [[nodiscard]] const Outbox* outbox(p2p::ConnectionId connection) const;

  // After any input: starts decoding, and returns credit.
  void settle(Instant now);
  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const {
    return std::min({wake_at_, sending_.poll_timeout(), receiving_.poll_timeout()});
  }

  // After the configuration's limits have changed.
  void apply_rates(Instant now);
  // Holds one direction of a connection to a rate, until the same owner gives zero.
  void cap_rate(p2p::ConnectionId connection, bool receiving, const std::string& owner,
                std::uint64_t rate, Instant now);
  Pacer& sending_pacer() { return sending_; }
  // The most that may be sent to the peer in a second, or zero.
  [[nodiscard]] std::uint64_t send_rate(const p2p::PeerId& peer) const;

  // One connection's totals and state.
  struct Gauge {
    Traffic traffic;
    // We hold back the peer's credit, because we have yet to use what it sent.
    bool withholding = false;
    // Part of a message has arrived.
    bool in_message = false;
    // Whole messages have arrived, and have not reached their requests yet.
    bool is_decoding = false;
    // A rate limit of ours is what holds up the next bytes.
    bool sending_paced = false;
    bool receiving_paced = false;
  };
  [[nodiscard]] Gauge gauge(p2p::ConnectionId connection) const;
  [[nodiscard]] Traffic traffic(const p2p::PeerId& peer) const;
  // How long the peer's backlog has not moved.
  [[nodiscard]] Duration blocked_for(const p2p::PeerId& peer, Instant now) const;
  [[nodiscard]] Traffic total_traffic() const;
  [[nodiscard]] std::size_t peer_count() const { return connections_of_.size(); }
  [[nodiscard]] std::size_t count_reserved_bytes(const p2p::PeerId& peer) const;

  [[nodiscard]] std::string_view name() const override { return protocol_name; }
  void on_accepted(p2p::StreamRef stream, Instant now) override;
  void on_data(p2p::StreamRef stream, ByteView data, Instant now) override;
  MutableBytes room_for(p2p::StreamRef stream) override;
  void on_ended(p2p::StreamRef stream, Instant now) override;
  void on_failed(p2p::StreamRef stream, const Error& error, Instant now) override;
  void on_sent(p2p::StreamRef stream, std::size_t bytes, Instant now) override;
  void on_disconnected(p2p::ConnectionId connection, const Error& error, Instant now) override;

 private:
  struct Channel {
    p2p::PeerId peer;
    Inbox inbox;
    Outbox outbox;
    Traffic traffic;
    // Set once the connection is gone, while its last messages are being decoded.
    std::optional<Error> closed;
  };

  Channel* find(p2p::ConnectionId connection);
  void deliver(p2p::ConnectionId connection, Instant now);
  void deliver(p2p::ConnectionId connection, Channel& channel, Message message, Instant now);
  void fail_sending(p2p::ConnectionId connection, Channel& channel, const Error& error,
                    Instant now);
  [[nodiscard]] Instant deadline_of(const Channel& channel) const;
  [[nodiscard]] std::vector<const Channel*> channels_of(const p2p::PeerId& peer) const;

  p2p::Host* host_;
  const Config* config_;
  Listener* listener_;
  Pacer sending_;
  Pacer receiving_;
  std::map<p2p::ConnectionId, Channel> channels_;
  std::map<p2p::PeerId, std::set<p2p::ConnectionId>> connections_of_;
  // Those with frames to decode or credit to return.
  std::set<p2p::ConnectionId> unsettled_;
  Traffic total_;
  Instant wake_at_ = never;
};

}  // namespace dagferry::graphsync
