#pragma once

#include <deque>
#include <map>

#include "net/keepalive.hpp"
#include "net/receive_window.hpp"

namespace dagferry::net {

// Many streams over one byte stream, each with its own credit. Data is handed on as it arrives, and
// the consumer returns credit, so nothing is buffered here on the way in.
class Yamux {
 public:
  using Listener = Session::Listener;

  struct Sent {
    StreamId id;
    std::size_t bytes;
  };
  struct Output {
    std::vector<SharedBytes> pieces;
    std::vector<Sent> sent;
  };

  Yamux(Side side, std::size_t inbound_streams_max, Instant now);

  Result<void> handle_bytes(ByteView input, Instant now, Listener& listener);
  // The stream that the next input is for, and how many of its bytes.
  [[nodiscard]] std::pair<StreamId, std::size_t> payload_due() const {
    return {frame_.id, payload_left_};
  }
  // Any byte from the peer shows that it is alive, also half a record.
  void handle_sign_of_life(Instant now) { keepalive_.handle_sign_of_life(now); }
  Result<void> handle_timeout(Instant now);
  // Frames for about `bytes_max` of data. Pongs and credit go ahead of it.
  Output poll_transmit(std::size_t bytes_max);
  [[nodiscard]] Instant poll_timeout() const { return keepalive_.poll_timeout(); }
  // See Session::shorten_keepalive().
  void shorten_keepalive(Duration patience, Instant until) { keepalive_.shorten(patience, until); }
  void allow_extra_streams(std::size_t count) { extra_streams_ = count; }

  // All of these ignore a stream that is gone.
  StreamId open();
  // The caller bounds what it queues.
  void write(StreamId id, SharedBytes data);
  // Ends our direction, after what was written.
  void close(StreamId id);
  void reset(StreamId id);
  void release_credit(StreamId id, std::size_t bytes, Instant now);
  // See Session::fix_window().
  void fix_window(StreamId id, std::uint32_t bytes);
  // The bytes that the peer lets us send now.
  [[nodiscard]] std::size_t send_credit(StreamId id) const;

  // On all streams together, also on those that we have closed.
  [[nodiscard]] std::uint64_t credit_granted() const { return credit_granted_; }

  [[nodiscard]] Instant heard_at() const { return keepalive_.heard_at(); }
  void go_away();

 private:
  enum Type : std::uint8_t { type_data, type_window, type_ping, type_go_away };
  enum Flag : std::uint8_t {
    flag_none = 0,
    flag_syn = 1,
    flag_ack = 2,
    flag_fin = 4,
    flag_rst = 8
  };

  struct Header {
    std::uint8_t type = 0;
    std::uint16_t flags = 0;
    StreamId id = 0;
    std::uint32_t length = 0;

    [[nodiscard]] bool has(Flag flag) const { return (flags & flag) != 0; }
    void append_to(Bytes& out) const;
  };

  struct Stream {
    std::deque<SharedBytes> queue;
    std::uint64_t send_credit = stream_window_bytes_initial;
    bool closing = false;
    bool closed = false;

    ReceiveWindow window;
    std::uint64_t receive_credit = stream_window_bytes_initial;
    bool ended = false;
  };
  using Streams = std::map<StreamId, Stream>;

  Result<void> begin_frame(Instant now, Listener& listener);
  Result<void> accept_stream(Instant now, Listener& listener);
  void handle_ping(Instant now);
  void end_frame(Listener& listener);
  void send_ping(Instant now);
  static std::size_t transmit_frame(StreamId id, Stream& stream, Output& out);
  [[nodiscard]] bool is_ours(StreamId id) const { return id % 2 == next_id_ % 2; }

  Streams streams_;
  std::size_t inbound_streams_max_;
  std::size_t extra_streams_ = 0;
  StreamId next_id_;
  StreamId last_served_ = 0;
  Bytes control_;
  std::uint64_t credit_granted_ = 0;

  Bytes header_bytes_;
  Header frame_;
  std::uint32_t payload_left_ = 0;

  Keepalive keepalive_;
  std::uint32_t ping_id_ = 0;
  std::uint32_t pongs_ = 0;
  Instant pinged_at_;
  Duration round_trip_{};
};

}  // namespace dagferry::net
