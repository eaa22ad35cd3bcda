#pragma once

#include "base/time.hpp"
#include "net/link_stats.hpp"
#include "net/peer_id.hpp"

namespace dagferry::net {

// Never reused within a host.
using ConnectionId = std::uint64_t;
// Never reused within a connection.
using StreamId = std::uint32_t;

enum class Side : std::uint8_t { dialer, listener };

// How much a peer may send on a stream beyond what was released, at first and at most.
inline constexpr std::uint32_t stream_window_bytes_initial = 256 << 10;
inline constexpr std::uint32_t stream_window_bytes_max = 16 << 20;
// A session pings a peer that is silent for this long, and gives it up after twice as long.
inline constexpr Duration keepalive_interval = std::chrono::seconds(15);

// An authenticated, encrypted connection that carries streams, each with its own flow control. A
// transport makes it, and gives it input through Host::handle_input().
class Session {
 public:
  // Called only within Host::handle_input(). It may call any function of the session.
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void on_stream_opened(StreamId id) = 0;
    virtual void on_stream_data(StreamId id, ByteView data) = 0;
    // The peer will send no more.
    virtual void on_stream_ended(StreamId id) = 0;
    virtual void on_stream_reset(StreamId id, std::uint32_t code) = 0;
    // This many more of the stream's bytes have left the session's buffers.
    virtual void on_stream_sent(StreamId /*id*/, std::size_t /*bytes*/) {}
    // Where on_stream_data() would copy the next bytes to, so that they can be decrypted there.
    virtual MutableBytes room_for(StreamId /*id*/) { return {}; }
  };

  virtual ~Session() = default;

  // Whether the handshake has ended.
  [[nodiscard]] virtual bool established() const = 0;
  // Frees what the transport holds for the session, which gets no further call.
  virtual void close() = 0;

  // The rest only once established.

  [[nodiscard]] virtual const PeerId& peer() const = 0;
  // The protocol that encrypts it, such as "/tls/1.0.0".
  [[nodiscard]] virtual std::string_view security() const = 0;
  // Fills in the first group of fields.
  [[nodiscard]] virtual LinkStats stats() const = 0;
  // When the last byte arrived.
  [[nodiscard]] virtual Instant heard_at() const = 0;

  // An error ends the session.
  virtual Result<void> handle_timeout(Instant now) = 0;
  [[nodiscard]] virtual Instant poll_timeout() const = 0;
  // Until `until`, a peer that is silent for `patience` is given up, with a ping half-way.
  virtual void shorten_keepalive(Duration patience, Instant until) = 0;
  // The peer may have this many streams open beyond Limits::streams.
  virtual void allow_extra_streams(std::size_t count) = 0;
  // Tells the peer that close() will follow.
  virtual void go_away() = 0;

  // These ignore a stream that is gone.

  virtual StreamId open_stream() = 0;
  // The caller bounds what it queues.
  virtual void write(StreamId id, SharedBytes data) = 0;
  // Ends our direction, after what was written.
  virtual void close_stream(StreamId id) = 0;
  virtual void reset_stream(StreamId id) = 0;
  virtual void release_credit(StreamId id, std::size_t bytes, Instant now) = 0;
  // The stream's window no longer grows by itself, and has this size from the next release on. That
  // release must be at least as large as the window has shrunk.
  virtual void fix_window(StreamId /*id*/, std::uint32_t /*bytes*/) {}
  // The bytes that the peer lets us send now.
  [[nodiscard]] virtual std::size_t send_credit(StreamId id) const = 0;
};

}  // namespace dagferry::net
