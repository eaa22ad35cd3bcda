#pragma once

#include "base/timers.hpp"
#include "net/host.hpp"
#include "proto/graphsync/attribute_message.hpp"

namespace dagferry::graphsync {

class Requester;

// Carries requests for modes and dates, each on a stream of its own, and gives their answers to the
// requesters as events. The loss of a whole connection is left for the Client to report.
class AttributeClient final : public net::Protocol {
 public:
  struct Query {
    Requester* requester;
    fetch::RequestId request;
    net::ConnectionId connection;
    Bytes message;
    // Unset while it waits for its connection to have room for a stream.
    std::optional<net::StreamRef> stream;
    bool is_answered = false;
    // The bytes that the peer has no credit back for, and those that the fetch has yet to use.
    std::size_t credit_owed = 0;
    std::shared_ptr<Account> unused = std::make_shared<Account>();
  };

  explicit AttributeClient(net::Host& host) : host_(&host) {}

  // `owner` is the requester's number. It has one query at a time, and must close it before it
  // goes.
  void open(RequestId owner, Query query, Instant now) {
    start(queries_[owner] = std::move(query), now);
  }
  // Null if there is none. The next three then do nothing.
  Query* find(RequestId owner);
  void send_choices(RequestId owner, std::span<const LinkChoice> choices);
  void return_credit(RequestId owner, Instant now);
  void close(RequestId owner);

  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const {
    return has_new_room_ ? Instant::min() : deadlines_.next();
  }

  [[nodiscard]] std::string_view name() const override { return attribute_protocol_name; }
  void on_accepted(net::StreamRef stream, Instant /*now*/) override { host_->reset_stream(stream); }
  void on_data(net::StreamRef stream, ByteView data, Instant now) override;
  void on_ended(net::StreamRef stream, Instant now) override;
  void on_failed(net::StreamRef stream, const Error& error, Instant now) override;

 private:
  using Queries = std::map<RequestId, Query>;

  void start(Query& query, Instant now);
  Queries::iterator find(net::StreamRef stream);
  // `why` is `rejected` if the peer has refused, and `not_found` if it has none.
  void deny(Queries::iterator query, ErrorCode why);

  net::Host* host_;
  // No more than there are transfers that hold a slot.
  Queries queries_;
  std::map<net::ConnectionId, std::size_t> stream_counts_;
  Timers<net::StreamRef> deadlines_;
  bool has_new_room_ = false;
};

}  // namespace dagferry::graphsync
