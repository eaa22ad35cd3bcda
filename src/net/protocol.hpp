#pragma once

#include "net/session.hpp"

namespace dagferry::net {

class Connection;

struct StreamRef {
  ConnectionId connection = 0;
  StreamId id = 0;

  auto operator<=>(const StreamRef&) const = default;
};

// Hears of a host's connections, under the same rules as a protocol.
class ConnectionObserver {
 public:
  virtual ~ConnectionObserver() = default;

  // A connection has been established. Its first streams may have come before.
  virtual void on_connected(ConnectionId /*connection*/, Instant /*now*/) {}
  // An established connection is ending, and no protocol has heard of that yet.
  virtual void on_closing(const Connection& /*connection*/) {}
  // Follows Protocol::on_failed() for each of the connection's streams.
  virtual void on_disconnected(ConnectionId /*connection*/, const Error& /*error*/,
                               Instant /*now*/) {}
};

// One protocol's view of the streams that speak it. The host calls these while it handles input
// or time, never from within a call that the protocol made, so they may use the host freely.
class Protocol : public ConnectionObserver {
 public:
  [[nodiscard]] virtual std::string_view name() const = 0;
  // Whether peers may open streams. A limited connection has only a few bytes to spend, and is for
  // finding a direct one.
  [[nodiscard]] virtual bool is_offered(bool is_limited) const { return !is_limited; }

  // The peer opened a stream.
  virtual void on_accepted(StreamRef stream, Instant now) = 0;
  // The peer may send more once the bytes are given to Host::release_credit().
  virtual void on_data(StreamRef stream, ByteView data, Instant now) = 0;
  // Where on_data() would copy the stream's next bytes to, so that they can be decrypted there.
  virtual MutableBytes room_for(StreamRef /*stream*/) { return {}; }
  // The peer will send no more. Our direction stays open until we close it.
  virtual void on_ended(StreamRef stream, Instant now) = 0;
  // The stream is gone: refused, reset by the peer, or lost with its connection.
  virtual void on_failed(StreamRef stream, const Error& error, Instant now) = 0;
  // This many more of the stream's bytes were written to the socket.
  virtual void on_sent(StreamRef /*stream*/, std::size_t /*bytes*/, Instant /*now*/) {}
};

}  // namespace dagferry::net
