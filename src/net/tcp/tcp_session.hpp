#pragma once

#include "net/tcp/upgrader.hpp"
#include "net/yamux/yamux.hpp"

namespace dagferry::net {

// A session over a reliable byte stream: a security handshake, and then yamux in encrypted records.
class TcpSession final : public Session {
 public:
  // Whoever moves the bytes. It must not call the session from these.
  class Carrier {
   public:
    virtual ~Carrier() = default;
    // poll_transmit() may have something.
    virtual void on_output(ConnectionId id) = 0;
    virtual void on_close(ConnectionId id) = 0;
    // Fills in the acknowledged and the unacknowledged bytes.
    [[nodiscard]] virtual LinkStats acknowledgements(ConnectionId id) const = 0;
  };

  TcpSession(ConnectionId id, Carrier& carrier, Upgrader upgrader, std::size_t inbound_streams_max)
      : id_(id),
        carrier_(&carrier),
        upgrader_(std::move(upgrader)),
        inbound_streams_max_(inbound_streams_max) {}

  // An error from either ends the session.
  Result<void> handle_bytes(ByteView input, Instant now, Listener& listener);
  Result<void> poll_transmit(Bytes& out);
  // All that poll_transmit() gave so far is in the socket.
  void handle_transmitted(Listener& listener);

  [[nodiscard]] bool established() const override { return yamux_ != nullptr; }
  void close() override { carrier_->on_close(id_); }
  [[nodiscard]] const PeerId& peer() const override { return upgrader_.peer(); }
  [[nodiscard]] std::string_view security() const override { return upgrader_.security(); }
  [[nodiscard]] LinkStats stats() const override;
  [[nodiscard]] Instant heard_at() const override { return yamux_->heard_at(); }

  Result<void> handle_timeout(Instant now) override { return sending().handle_timeout(now); }
  [[nodiscard]] Instant poll_timeout() const override { return yamux_->poll_timeout(); }
  void shorten_keepalive(Duration patience, Instant until) override {
    yamux_->shorten_keepalive(patience, until);
  }
  void allow_extra_streams(std::size_t count) override { yamux_->allow_extra_streams(count); }
  void go_away() override { sending().go_away(); }

  StreamId open_stream() override { return sending().open(); }
  void write(StreamId id, SharedBytes data) override { sending().write(id, std::move(data)); }
  void close_stream(StreamId id) override { sending().close(id); }
  void reset_stream(StreamId id) override { sending().reset(id); }
  void release_credit(StreamId id, std::size_t bytes, Instant now) override {
    sending().release_credit(id, bytes, now);
  }
  void fix_window(StreamId id, std::uint32_t bytes) override { yamux_->fix_window(id, bytes); }
  [[nodiscard]] std::size_t send_credit(StreamId id) const override {
    return yamux_->send_credit(id);
  }

 private:
  // The muxer, for a call that may give it something to send.
  Yamux& sending();
  MutableBytes room_for_payload(Listener& listener) const;

  ConnectionId id_;
  Carrier* carrier_;
  Upgrader upgrader_;
  std::size_t inbound_streams_max_;
  std::unique_ptr<Yamux> yamux_;
  // What poll_transmit() gave, until handle_transmitted().
  std::vector<Yamux::Sent> in_transmission_;
  std::size_t undecrypted_bytes_ = 0;
};

}  // namespace dagferry::net
