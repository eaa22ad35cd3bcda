#pragma once

#include "base/frame_reader.hpp"
#include "base/timers.hpp"
#include "net/host.hpp"

namespace dagferry::net {

// A protocol whose streams begin with a few short messages, each behind its length. A stream on
// which something arrives that nobody waits for is reset.
class MessageProtocol final : public Protocol {
 public:
  static constexpr std::size_t message_bytes_max = 4096;
  static constexpr Duration timeout = std::chrono::seconds(10);

  using Reader = std::move_only_function<void(Result<ByteView>, Instant now)>;

  // Takes the bytes that follow the messages. Its functions are those of Protocol.
  class Successor {
   public:
    virtual ~Successor() = default;
    virtual void on_data(StreamRef stream, ByteView data, Instant now) = 0;
    virtual void on_ended(StreamRef stream, Instant now) = 0;
    virtual void on_failed(StreamRef stream, const Error& error, Instant now) = 0;
    virtual void on_sent(StreamRef stream, std::size_t bytes, Instant now) = 0;
  };

  // Only for one that is added to the host. Each is as in Protocol.
  struct Handlers {
    std::function<bool(bool is_limited)> is_offered;
    std::function<void(StreamRef, Instant)> on_accepted;
  };

  MessageProtocol(Host& host, std::string_view name) : host_(&host), name_(name) {}
  // Adds itself to the host.
  MessageProtocol(Host& host, std::string_view name, Handlers handlers);

  // Nothing if the connection is gone.
  std::optional<StreamRef> open(ConnectionId connection, const Bytes& message);
  void send(StreamRef stream, const Bytes& message);
  // Calls back once and never at once, unless the stream is closed, reset or handed over first.
  // After an error the stream is gone.
  void read(StreamRef stream, Instant now, Reader reader);
  void hand_over(StreamRef stream, Successor& successor);
  // After either, nobody hears of the stream again.
  void close(StreamRef stream);
  void reset(StreamRef stream);

 private:
  struct Stream {
    FrameReader frames{message_bytes_max};
    Reader reader;
    Successor* successor = nullptr;
    // Of our messages, which are ahead of the successor's bytes.
    std::size_t unsent = 0;
  };

  [[nodiscard]] std::string_view name() const override { return name_; }
  [[nodiscard]] bool is_offered(bool is_limited) const override {
    return handlers_.is_offered(is_limited);
  }
  void on_accepted(StreamRef stream, Instant now) override { handlers_.on_accepted(stream, now); }
  void on_data(StreamRef stream, ByteView data, Instant now) override;
  void on_ended(StreamRef stream, Instant now) override;
  void on_failed(StreamRef stream, const Error& error, Instant now) override;
  void on_sent(StreamRef stream, std::size_t bytes, Instant now) override;
  void expire(Instant now);

  Host* host_;
  std::string_view name_;
  Handlers handlers_;
  std::map<StreamRef, Stream> streams_;
  Timers<StreamRef> deadlines_;
  Alarm alarm_{host_->alarms(), std::bind_front(&MessageProtocol::expire, this)};
};

}  // namespace dagferry::net
