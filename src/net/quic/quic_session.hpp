#pragma once

#include "net/quic/streams.hpp"

namespace dagferry::net {

// The host's hold on a QUIC connection. The transport owns that, and keeps it a little longer.
class QuicSession final : public Session {
 public:
  // It must not call the session from these.
  class Carrier {
   public:
    virtual ~Carrier() = default;
    // The connection may have something to send.
    virtual void on_output(quic::Tag tag) = 0;
    virtual void on_go_away(quic::Tag tag) = 0;
    virtual void on_close(quic::Tag tag) = 0;
  };

  QuicSession(quic::Tag tag, Carrier& carrier, std::shared_ptr<quic::Streams> streams)
      : tag_(tag), carrier_(&carrier), streams_(std::move(streams)) {}

  [[nodiscard]] bool established() const override { return connection().peer() != nullptr; }
  void close() override { carrier_->on_close(tag_); }
  [[nodiscard]] const PeerId& peer() const override { return *connection().peer(); }
  [[nodiscard]] std::string_view security() const override;
  [[nodiscard]] LinkStats stats() const override { return streams_->stats(); }
  [[nodiscard]] Instant heard_at() const override { return streams_->heard_at(); }

  Result<void> handle_timeout(Instant now) override;
  [[nodiscard]] Instant poll_timeout() const override {
    return streams_->keepalive().poll_timeout();
  }
  void shorten_keepalive(Duration patience, Instant until) override {
    streams_->keepalive().shorten(patience, until);
  }
  void allow_extra_streams(std::size_t count) override { sending().allow_extra(count); }
  void go_away() override { carrier_->on_go_away(tag_); }

  StreamId open_stream() override { return sending().open(); }
  void write(StreamId id, SharedBytes data) override { sending().write(id, std::move(data)); }
  void close_stream(StreamId id) override { sending().close(id); }
  void reset_stream(StreamId id) override { sending().reset(id); }
  void release_credit(StreamId id, std::size_t bytes, Instant now) override {
    sending().release_credit(id, bytes, now);
  }
  void fix_window(StreamId id, std::uint32_t bytes) override { streams_->fix_window(id, bytes); }
  [[nodiscard]] std::size_t send_credit(StreamId id) const override {
    return streams_->send_credit(id);
  }

 private:
  [[nodiscard]] const quic::Connection& connection() const { return streams_->connection(); }
  // The streams, for a call that may give them something to send.
  quic::Streams& sending();

  quic::Tag tag_;
  Carrier* carrier_;
  std::shared_ptr<quic::Streams> streams_;
};

}  // namespace dagferry::net
