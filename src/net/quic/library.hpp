// What the transport needs of a QUIC library: packets, TLS, recovery from loss, and congestion
// control. ngtcp2.cpp implements it.
#pragma once

#include <ctime>

#include "base/time.hpp"
#include "net/keys.hpp"
#include "net/quic/path.hpp"

namespace dagferry::net::quic {

// A stream's number on the wire.
using WireId = std::int64_t;
// The caller's name for a connection.
using Tag = std::uint64_t;

inline constexpr std::size_t datagram_bytes_max = 1452;
// The credit that a stream has before its receiver knows of it. The library returns credit in steps
// of half this, so it is small enough for a slow reader to show that it reads.
inline constexpr std::uint32_t opening_credit_bytes = 32 << 10;

class Connection {
 public:
  // Called only within read(). It may call the functions for streams.
  class Events {
   public:
    virtual ~Events() = default;
    virtual void on_opened(WireId id) = 0;
    virtual void on_data(WireId id, ByteView data, bool is_last) = 0;
    virtual void on_reset(WireId id, std::uint64_t code) = 0;
    // The next bytes of the stream need not be kept any longer.
    virtual void on_acknowledged(WireId id, std::size_t bytes) = 0;
    // We may send up to this offset.
    virtual void on_credit(WireId id, std::uint64_t limit) = 0;
    // The library has forgotten the stream, and none of its bytes need be kept.
    virtual void on_closed(WireId id, std::uint64_t code) = 0;
  };

  // Bytes to send, which must stay in place until they are acknowledged.
  struct Offer {
    WireId id = -1;
    ByteView data;
    bool is_last = false;
  };
  struct Written {
    enum class Outcome : std::uint8_t {
      // The datagram is complete, or there is none if its size is zero.
      done,
      // After these three, only write() may be called, with the same buffer and time.
      has_room,
      lacks_credit,
      // The peer does not read the stream any more.
      stopped
    };
    Outcome outcome = Outcome::done;
    std::size_t datagram_bytes = 0;
    // How much of the offer went in, if any part did, which may be just its end.
    std::optional<std::size_t> taken;
  };

  virtual ~Connection() = default;

  // An error from these three ends the connection. read() says whether the peer sent the datagram.
  virtual Result<bool> read(const Path& path, ByteView datagram, Instant now) = 0;
  virtual Result<Written> write(const Offer& offer, MutableBytes out, Instant now) = 0;
  virtual Result<void> handle_timeout(Instant now) = 0;
  [[nodiscard]] virtual Instant poll_timeout() const = 0;
  // Writes the datagram that tells the peer of the end, and returns its size, which may be zero.
  virtual std::size_t write_close(bool is_refusal, MutableBytes out, Instant now) = 0;
  // Of the datagram that was written last.
  [[nodiscard]] virtual Path written_path() const = 0;
  // What may be written in one burst. end_burst() starts the pause that follows it.
  [[nodiscard]] virtual std::size_t burst_bytes() const = 0;
  virtual void end_burst(Instant now) = 0;

  // Null until the handshake has ended.
  [[nodiscard]] virtual const PeerId* peer() const = 0;
  [[nodiscard]] virtual Endpoint remote() const = 0;
  // Whether these are the first bytes of a datagram that we sent.
  [[nodiscard]] virtual bool has_sent(ByteView start) const = 0;
  [[nodiscard]] virtual Duration round_trip() const = 0;
  // Whether an acknowledgement is overdue.
  [[nodiscard]] virtual bool is_unanswered() const = 0;
  // What the library has allocated for it, mostly for bytes that wait behind a lost packet.
  [[nodiscard]] virtual std::size_t held_bytes() const = 0;
  // Pings whenever nothing was sent or received for this long. Zero stops that.
  virtual void set_ping_interval(Duration interval) = 0;

  // Opens the stream with the next number, unless the peer allows no more yet.
  virtual bool open_stream() = 0;
  virtual void reset_stream(WireId id, std::uint64_t code) = 0;
  virtual void grant_credit(WireId id, std::size_t bytes) = 0;
  virtual void grant_streams(std::size_t count) = 0;
  [[nodiscard]] virtual std::uint64_t send_credit(WireId id) const = 0;
};

// What all connections of one identity share, and keep alive.
class Library {
 public:
  struct Setup {
    Tag tag = 0;
    Path path;
    Connection::Events* events = nullptr;
    std::size_t inbound_streams_max = 0;
    // Only to check the dates of certificates.
    std::time_t calendar_time = 0;
  };
  // What to do about a datagram with a long header that belongs to no connection.
  struct Admission {
    // If there is one, it has yet to read the datagram.
    std::unique_ptr<Connection> connection;
    // Whether the peer has shown that it receives at its address.
    bool is_validated = false;
    Bytes reply;
  };

  virtual ~Library() = default;

  virtual std::unique_ptr<Connection> connect(const Setup& setup, const PeerId& expected) = 0;
  virtual Admission admit(const Setup& setup, ByteView datagram, bool must_validate,
                          Instant now) = 0;
  // The connection that the datagram is addressed to.
  [[nodiscard]] virtual std::optional<Tag> route(ByteView datagram) const = 0;
  // The answer to a datagram with a short header that belongs to no connection, or nothing. The
  // peer believes it if the connection was this identity's, also in an earlier process.
  [[nodiscard]] virtual Bytes stateless_reset(ByteView datagram) const = 0;
};

// Fails with the advice if this build has no QUIC.
Result<void> check_built_in();
// Only if it has.
std::shared_ptr<Library> make_library(const PrivateKey& identity);

}  // namespace dagferry::net::quic
