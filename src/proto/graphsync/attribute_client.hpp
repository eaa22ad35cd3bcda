#pragma once

#include "net/host.hpp"
#include "proto/graphsync/attribute_message.hpp"
#include "proto/graphsync/errand.hpp"

namespace dagferry::graphsync {

// Asks each download's sources for modes and dates. All are asked at once, and the first that has
// them gives them. Only an answer counts as having none: a stream that breaks is a failure.
class AttributeClient final : public net::Protocol {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void on_attribute_input(RequestId id, std::size_t wire_bytes, Instant now) = 0;
    // The source is asked again once it is offered again.
    virtual void on_attribute_failure(RequestId id, SourceId source, Error error, Instant now) = 0;
  };

  AttributeClient(net::Host& host, Listener& listener) : host_(&host), listener_(&listener) {}

  void begin(RequestId id, AttributeRequest request, std::size_t source_count);
  // The rest ignore a download that has not begun, or has ended.
  void end(RequestId id);
  void offer(RequestId id, SourceId source, net::ConnectionId connection, Subrequest pass,
             Instant now);
  void withdraw(RequestId id, SourceId source, Instant now);
  // For a gateway, or a source that is gone for good.
  void rule_out(RequestId id, SourceId source, Instant now);
  // From now on there is one source, which may be another peer than before.
  void keep_one_source(RequestId id);
  // A peer whose application decides on requests refuses until it has accepted one for the root.
  // So a refusal is final only if we asked after this.
  void note_root_is_here(RequestId id, Instant now);

  [[nodiscard]] bool has_input(RequestId id) const;
  AttributeInput take_input(RequestId id, Instant now);
  // Both answer the input that was taken last.
  void send_choices(RequestId id, std::span<const LinkChoice> choices);
  // Returns the source that gave it, unless that has failed meanwhile.
  std::optional<SourceId> reject_input(RequestId id, Instant now);

  [[nodiscard]] bool is_open(RequestId id) const { return queries_.contains(id); }
  // Some source has said that it has them.
  [[nodiscard]] bool were_found(RequestId id) const {
    return is_open(id) && queries_.at(id).was_found;
  }
  [[nodiscard]] bool is_offered(RequestId id, SourceId source) const;
  [[nodiscard]] bool is_asking(RequestId id, SourceId source) const;
  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const {
    return streams_.empty() && waiting_.empty() ? never : check_at_;
  }

  [[nodiscard]] std::string_view name() const override { return attribute_protocol_name; }
  void on_accepted(net::StreamRef ref, Instant /*now*/) override { host_->reset_stream(ref); }
  void on_data(net::StreamRef ref, ByteView data, Instant now) override;
  void on_ended(net::StreamRef ref, Instant now) override;
  void on_failed(net::StreamRef ref, const Error& error, Instant now) override;

 private:
  enum class Answer : std::uint8_t { unknown, refused_so_far, none };

  struct Source {
    Answer answer = Answer::unknown;
    std::optional<net::ConnectionId> connection;
    Subrequest pass;
    std::optional<net::StreamRef> stream;
  };

  struct Query {
    AttributeRequest request;
    std::vector<Source> sources;
    bool root_is_here = false;
    bool was_found = false;
    // The source whose blocks are coming.
    std::optional<SourceId> giver;
    AttributeInput input;
  };

  struct Stream {
    RequestId id;
    SourceId source;
    Instant deadline;
    bool refusal_is_final;
    std::vector<LinkChoice> choices;
  };

  Query* find(RequestId id);
  static std::optional<net::StreamRef> stream_of_giver(const Query& query);
  void reconcile(RequestId id, Query& query, Instant now);
  void ask(RequestId id, Query& query, SourceId source, Instant now);
  void close_stream(Query& query, SourceId source);
  void handle_status(const Stream& stream, AttributeStatus status, Instant now);
  void fail_stream(net::StreamRef ref, const Error& error, Instant now);

  net::Host* host_;
  Listener* listener_;
  std::map<RequestId, Query> queries_;
  std::map<net::StreamRef, Stream> streams_;
  // For their connection to have room for a stream.
  std::set<RequestId> waiting_;
  // No stream's deadline is earlier.
  Instant check_at_ = never;
};

}  // namespace dagferry::graphsync
