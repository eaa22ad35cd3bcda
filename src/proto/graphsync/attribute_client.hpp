#pragma once

#include <list>

#include "net/host.hpp"
#include "proto/graphsync/attribute_message.hpp"

namespace dagferry::graphsync {

// Carries requests for modes and dates, each on a stream of its own.
class AttributeClient final : public net::Protocol {
 public:
  // After any call but the first, the request has ended.
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void on_attribute_bytes(ByteView bytes) = 0;
    // `none` or `refused`. A peer without the protocol has none.
    virtual void on_attribute_denial(AttributeStatus status) = 0;
    virtual void on_attribute_failure(const Error& error, Instant now) = 0;
  };

  explicit AttributeClient(net::Host& host) : host_(&host) {}
  AttributeClient(const AttributeClient&) = delete;
  AttributeClient& operator=(const AttributeClient&) = delete;

  // A listener has one request at a time, and must close it before it goes. The loss of the whole
  // connection is not reported.
  void open(Listener& listener, net::ConnectionId connection, const AttributeRequest& request,
            Instant now);
  void send_choices(const Listener& listener, std::span<const LinkChoice> choices);
  void release_credit(const Listener& listener, std::size_t bytes, Instant now);
  void close(const Listener& listener);

  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const { return queries_.empty() ? never : check_at_; }

  [[nodiscard]] std::string_view name() const override { return attribute_protocol_name; }
  void on_accepted(net::StreamRef stream, Instant /*now*/) override { host_->reset_stream(stream); }
  void on_data(net::StreamRef stream, ByteView data, Instant now) override;
  void on_ended(net::StreamRef stream, Instant now) override;
  void on_failed(net::StreamRef stream, const Error& error, Instant now) override;

 private:
  struct Query {
    Listener* listener;
    net::ConnectionId connection;
    Bytes request;
    // Unset while it waits for its connection to have room for a stream.
    std::optional<net::StreamRef> stream;
    Instant deadline = never;
    bool is_answered = false;
  };

  void start(Query& query, Instant now);
  // Null if there is none.
  Query* find(net::StreamRef stream);
  [[nodiscard]] std::optional<net::StreamRef> stream_of(const Listener& listener) const;

  net::Host* host_;
  // No more than there are transfers that hold a slot.
  std::list<Query> queries_;
  std::map<net::ConnectionId, std::size_t> stream_counts_;
  Instant check_at_ = never;
};

}  // namespace dagferry::graphsync
