#pragma once

#include <map>

#include "net/address.hpp"
#include "net/multistream.hpp"
#include "net/protocol.hpp"

namespace dagferry::net {

// A session of any transport, and the protocol that each of its streams speaks.
class Connection final : private Session::Listener {
 public:
  static constexpr Duration handshake_timeout = std::chrono::seconds(15);
  static constexpr Duration negotiation_timeout = std::chrono::seconds(10);
  // For a stream of which only one direction has ended, with nothing left to send.
  static constexpr Duration closing_timeout = std::chrono::seconds(30);

  // `protocols` must outlive the connection.
  Connection(ConnectionId id, Multiaddr remote, std::unique_ptr<Session> session,
             const std::vector<Protocol*>& protocols, Instant now);

  // For the session's events at this time.
  Session::Listener& listener_at(Instant now);
  // An error ends the connection.
  Result<void> handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const;
  // Closes the session, and tells each stream's protocol.
  void close(const Error& error, Instant now);

  [[nodiscard]] ConnectionId id() const { return id_; }
  [[nodiscard]] bool established() const { return session_->established(); }
  // It has a peer ID if we dialled.
  [[nodiscard]] const Multiaddr& remote() const { return remote_; }
  [[nodiscard]] bool is_relayed() const { return is_circuit(remote_); }
  // Its relay allows too little for a transfer.
  [[nodiscard]] bool is_limited() const { return is_limited_; }
  void mark_limited() { is_limited_ = true; }
  // Established, and with no stream.
  [[nodiscard]] bool is_idle() const { return established() && streams_.empty(); }

  // The rest only once established.

  [[nodiscard]] const PeerId& peer() const { return session_->peer(); }
  [[nodiscard]] std::string_view security() const { return session_->security(); }
  [[nodiscard]] Instant heard_at() const { return session_->heard_at(); }
  Session& session() { return *session_; }
  StreamId open_stream(Protocol& protocol);
  void write(StreamId id, SharedBytes data);
  void close_stream(StreamId id);
  void reset_stream(StreamId id);

 private:
  struct Stream {
    // Null until an inbound stream has chosen.
    Protocol* protocol = nullptr;
    std::optional<Multistream> negotiation;
    Instant deadline = never;
    // Negotiation bytes, which go out ahead of the protocol's own.
    std::size_t overhead_unsent = 0;
    std::size_t unsent = 0;
    // The peer sent its data behind a proposal that we refused. A reset would overtake the refusal,
    // so the stream is left to the peer, or to its deadline.
    bool is_refused = false;
    // Our direction, and the peer's.
    bool closed = false;
    bool ended = false;
  };

  void on_stream_opened(StreamId id) override;
  void on_stream_data(StreamId id, ByteView data) override;
  void on_stream_ended(StreamId id) override;
  void on_stream_reset(StreamId id, std::uint32_t code) override;
  void on_stream_sent(StreamId id, std::size_t bytes) override;
  MutableBytes room_for(StreamId id) override;

  Result<void> negotiate(StreamId id, Stream& stream, ByteView& data);
  void send_negotiation(StreamId id, Stream& stream, Multistream& negotiation);
  void fail_stream(StreamId id, const Error& error);
  void release_if_closed(StreamId id);
  Stream* find(StreamId id);

  ConnectionId id_;
  Multiaddr remote_;
  std::unique_ptr<Session> session_;
  const std::vector<Protocol*>* protocols_;
  Instant handshake_deadline_;
  bool is_limited_ = false;
  std::map<StreamId, Stream> streams_;
  // The time of the latest input.
  Instant now_;
};

}  // namespace dagferry::net
