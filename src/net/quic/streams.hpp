#pragma once

#include <deque>
#include <map>

#include "net/keepalive.hpp"
#include "net/quic/library.hpp"
#include "net/receive_window.hpp"
#include "net/session.hpp"

namespace dagferry::net::quic {

// The streams of one connection. It keeps what they send until that is acknowledged, hands on what
// they receive at once, and returns credit as the consumer releases it.
class Streams final : public Connection::Events {
 public:
  Streams(Side side, std::size_t inbound_max);
  // Before any other call. The connection's events must come here.
  void attach(std::unique_ptr<Connection> connection) { connection_ = std::move(connection); }
  [[nodiscard]] Connection& connection() const { return *connection_; }

  // An error from either ends the connection.
  Result<void> read(const Path& path, ByteView datagram, Instant now, Session::Listener& listener);
  // Returns the datagram's size, which is zero if nothing may be sent now. No stream sends while
  // `unacknowledged_max` bytes are on their way.
  Result<std::size_t> write_datagram(MutableBytes out, std::uint64_t unacknowledged_max,
                                     Instant now);
  // Lets the next stream have its turn.
  void end_burst(Instant now);
  // Whether report() has something to tell of the datagrams that were written.
  [[nodiscard]] bool has_report() const { return !unreported_.empty(); }
  void report(Session::Listener& listener);

  // See Session.
  StreamId open();
  void write(StreamId id, SharedBytes data);
  void close(StreamId id);
  void reset(StreamId id);
  void release_credit(StreamId id, std::size_t bytes, Instant now);
  void fix_window(StreamId id, std::uint32_t bytes);
  [[nodiscard]] std::size_t send_credit(StreamId id) const;
  void allow_extra(std::size_t count);
  [[nodiscard]] const LinkStats& stats() const { return stats_; }
  [[nodiscard]] Instant heard_at() const { return keepalive_.heard_at(); }
  Keepalive& keepalive() { return keepalive_; }

  // Whether the peer has all that it lets us send.
  [[nodiscard]] bool is_delivered() const;

 private:
  struct Stream {
    std::deque<SharedBytes> unsent;
    std::deque<SharedBytes> unacknowledged;
    // Of the first piece in `unsent`, which is the last in `unacknowledged` too unless this is
    // zero.
    std::size_t front_sent_bytes = 0;
    std::uint64_t sent_bytes = 0;
    std::uint64_t acknowledged_bytes = 0;
    std::uint64_t send_limit = 0;
    std::size_t unreported_bytes = 0;
    ReceiveWindow window;
    // Whether it is in `ready_`.
    bool is_ready = false;
    // Our direction is to end, and has ended.
    bool closing = false;
    bool closed = false;
    // The peer's direction.
    bool ended = false;
    // The peer does not read, and this much that was written since has been dropped.
    bool is_stopped = false;
    std::size_t dropped_bytes = 0;
    // The listener is done with it, and the library.
    bool is_reset = false;
    bool is_forgotten = false;
  };

  void on_opened(WireId id) override;
  void on_data(WireId id, ByteView data, bool is_last) override;
  void on_reset(WireId id, std::uint64_t code) override;
  void on_acknowledged(WireId id, std::size_t bytes) override;
  void on_credit(WireId id, std::uint64_t limit) override;
  void on_closed(WireId id, std::uint64_t code) override;

  void open_waiting();
  void begin(WireId id, Stream& stream);
  void make_ready(WireId id, Stream& stream);
  Stream* next_ready();
  void note_taken(WireId id, Stream& stream, std::size_t bytes);
  void note_sent(WireId id, Stream& stream, std::size_t bytes);
  void drop_unsent(WireId id, Stream& stream);
  void abandon(WireId id, Stream& stream, std::uint64_t code);
  void erase_if_done(WireId id);
  void grant_streams();
  Stream* find(WireId id);
  // Null also if it was reset.
  Stream* find_live(WireId id);
  [[nodiscard]] bool is_ours(WireId id) const { return id % 2 == next_id_ % 2; }
  [[nodiscard]] bool is_waiting(WireId id) const { return is_ours(id) && id >= next_to_open_; }

  std::map<WireId, Stream> streams_;
  // The streams that may have something to send, in the order of their turns.
  std::deque<WireId> ready_;
  std::vector<WireId> unreported_;
  WireId next_id_;
  // The streams from here to `next_id_` wait until the peer allows more.
  WireId next_to_open_;
  std::size_t reset_count_ = 0;

  std::size_t inbound_max_;
  std::size_t extra_ = 0;
  std::size_t inbound_count_ = 0;
  // How many the peer has open, or may still open.
  std::size_t inbound_granted_;

  LinkStats stats_;
  Keepalive keepalive_;
  Instant data_at_;
  // These two are for the duration of read().
  Session::Listener* listener_ = nullptr;
  Instant now_;
  // Last, because it points into the streams' bytes.
  std::unique_ptr<Connection> connection_;
};

}  // namespace dagferry::net::quic
