#pragma once

#include "net/link.hpp"
#include "net/multiaddr.hpp"
#include "net/protocol.hpp"
#include "net/yamux.hpp"

namespace dagferry::net {

// A link, its yamux session, and the protocol that each stream speaks.
class Connection final : private Yamux::Listener {
 public:
  static constexpr Duration handshake_timeout = std::chrono::seconds(15);
  static constexpr Duration negotiation_timeout = std::chrono::seconds(10);
  // For a stream of which only one direction has ended, with nothing left to send.
  static constexpr Duration closing_timeout = std::chrono::seconds(30);

  // `protocols` must outlive the connection.
  Connection(ConnectionId id, Multiaddr remote, Link link, const std::vector<Protocol*>& protocols,
             std::size_t inbound_streams_max, Instant now);

  // An error ends the connection.
  Result<void> handle_bytes(ByteView input, Instant now);
  Result<void> handle_timeout(Instant now);
  Result<void> poll_transmit(Bytes& out);
  // All that poll_transmit() gave so far is in the socket.
  void handle_transmitted(Instant now);
  [[nodiscard]] Instant poll_timeout() const;
  // Tells each stream's protocol.
  void fail_streams(const Error& error, Instant now);

  [[nodiscard]] bool established() const { return session_ != nullptr; }
  [[nodiscard]] const Multiaddr& remote() const { return remote_; }

  // Established, and with no stream.
  [[nodiscard]] bool is_idle() const { return session_ && streams_.empty(); }

  // The rest only once established.
  [[nodiscard]] Instant heard_at() const { return session_->heard_at(); }
  [[nodiscard]] const PeerId& peer() const { return link_.peer(); }
  Yamux::StreamId open_stream(Protocol& protocol);
  void write(Yamux::StreamId id, SharedBytes data);
  void close_stream(Yamux::StreamId id);
  void reset_stream(Yamux::StreamId id);
  Yamux& session() { return *session_; }
  [[nodiscard]] std::uint64_t credit_granted() const { return session_->credit_granted(); }
  // About how much has arrived of a record that cannot be decrypted yet.
  [[nodiscard]] std::size_t unopened_bytes() const { return unopened_bytes_; }

 private:
  struct Stream {
    // Null until an inbound stream has chosen.
    Protocol* protocol = nullptr;
    std::optional<Multistream> negotiation;
    Instant deadline = never;
    // Negotiation bytes, which go out ahead of the protocol's own.
    std::size_t overhead_unsent = 0;
    std::size_t unsent = 0;
    bool closed = false;
    bool ended = false;
  };

  void on_stream_opened(Yamux::StreamId id) override;
  void on_stream_data(Yamux::StreamId id, ByteView data) override;
  void on_stream_ended(Yamux::StreamId id) override;
  void on_stream_reset(Yamux::StreamId id, std::uint32_t code) override;

  MutableBytes room_for_payload();
  Result<void> negotiate(Yamux::StreamId id, Stream& stream, ByteView& data);
  void send_negotiation(Yamux::StreamId id, Stream& stream, Multistream& negotiation);
  void fail_stream(Yamux::StreamId id, const Error& error);
  void settle(Yamux::StreamId id);
  Stream* find(Yamux::StreamId id);

  ConnectionId id_;
  Multiaddr remote_;
  Link link_;
  const std::vector<Protocol*>* protocols_;
  std::size_t inbound_streams_max_;
  Instant handshake_deadline_;
  std::unique_ptr<Yamux> session_;
  std::map<Yamux::StreamId, Stream> streams_;
  std::vector<Yamux::Sent> in_socket_buffer_;
  std::size_t unopened_bytes_ = 0;
  // The time of the latest input.
  Instant now_;
};

}  // namespace dagferry::net
