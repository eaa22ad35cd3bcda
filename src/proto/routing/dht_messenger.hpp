#pragma once

#include "base/alarm.hpp"
#include "net/host.hpp"
#include "proto/routing/dht_message.hpp"

namespace dagferry::routing {

// Sends requests to DHT peers, each on a stream of its own. We are only a client, so this is not
// among the host's protocols: it is neither listed nor accepted.
class DhtMessenger final : private net::Protocol {
 public:
  // Further ones wait. A cancelled one counts until its dial or its stream has ended.
  static constexpr std::size_t exchanges_max = 128;
  static constexpr Duration reply_timeout = std::chrono::seconds(10);
  // The rest of a reply is not read. Only a list of very many providers is longer.
  static constexpr std::size_t reply_bytes_max = 128 << 10;

  // Destroying it cancels it.
  struct Exchange {
    Provider peer;
    DhtMessage request;
    // Called when one of the next two changes. It must not call the messenger.
    std::function<void()> wake;
    Instant started_at = never;
    // An empty message stands for the peer's having read a request that has no reply.
    std::optional<Result<DhtMessage>> reply;
  };

  DhtMessenger(net::Host& host, Alarm::Queue& alarms, std::string_view protocol)
      : host_(&host),
        protocol_(protocol),
        alarm_(alarms, std::bind_front(&DhtMessenger::advance, this)) {}

  std::shared_ptr<Exchange> send(Provider peer, DhtMessage request, std::function<void()> wake);

 private:
  struct Stream {
    std::weak_ptr<Exchange> exchange;
    Instant deadline;
    Bytes received;
  };

  [[nodiscard]] std::string_view name() const override { return protocol_; }
  void on_accepted(net::StreamRef stream, Instant /*now*/) override { host_->reset_stream(stream); }
  void on_data(net::StreamRef stream, ByteView data, Instant now) override;
  void on_ended(net::StreamRef stream, Instant now) override;
  void on_failed(net::StreamRef stream, const Error& error, Instant now) override;

  void advance(Instant now);
  void dial(const std::shared_ptr<Exchange>& exchange);
  Result<void> open(const std::shared_ptr<Exchange>& exchange, net::ConnectionId connection,
                    Instant now);
  void finish(net::StreamRef stream, Result<DhtMessage> reply);

  net::Host* host_;
  std::string_view protocol_;
  std::deque<std::weak_ptr<Exchange>> waiting_;
  std::size_t dial_count_ = 0;
  std::map<net::StreamRef, Stream> streams_;
  Alarm alarm_;
};

}  // namespace dagferry::routing
