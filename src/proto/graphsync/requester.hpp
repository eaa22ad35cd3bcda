#pragma once

#include "fetch/source.hpp"
#include "proto/graphsync/client.hpp"
#include "proto/graphsync/receive_buffer.hpp"
#include "proto/graphsync/refusal.hpp"

namespace dagferry::graphsync {

// A peer as the source of one fetch: the fetch's requests as GraphSync messages, and the responses
// as its events. A subclass finds the connection, and adds what lets each request in.
class Requester : public fetch::Source {
 public:
  explicit Requester(Client& client) : client_(&client) {}
  Requester(const Requester&) = delete;
  Requester& operator=(const Requester&) = delete;
  // Requests are still open only if the whole node goes, so no timeout reads the time.
  ~Requester() override { detach({}); }

  [[nodiscard]] fetch::Capabilities capabilities() const override { return capabilities_; }
  [[nodiscard]] fetch::Activity activity() const override;
  [[nodiscard]] std::optional<WaitingOn> waiting_on() const override;
  [[nodiscard]] Traffic traffic() const override { return traffic_; }
  void cancel(RequestId request, Instant now) override;
  void finish(RequestId request, Instant now) override;
  bool set_paused(RequestId request, bool paused, Instant now) override;
  void choose_links(RequestId request, std::span<const LinkChoice> choices) override;
  Result<void> send_extensions(const Extensions& extensions, Instant now) override;
  void set_pace(std::uint64_t rate, bool has_reader, Instant now) override;
  std::optional<fetch::Event> poll(Instant now) override;
  [[nodiscard]] Instant poll_timeout() const override { return check_at_; }

  // From the client.
  void emit(fetch::Event event);
  void handle_response(RequestId request, Response response, Reservation held, Instant now);
  void handle_sent(std::size_t bytes) { traffic_.sent_bytes += bytes; }
  void handle_send_failed(const Error& error, Instant now);
  virtual void handle_failure(const Error& error, Instant now) = 0;
  [[nodiscard]] bool has_requests() const { return !open_.empty(); }

 protected:
  struct Open {
    RequestId id = 0;
    bool is_stream = false;
    bool is_one_block = false;
    bool is_probe = false;
    // It walks a whole DAG, to any depth.
    bool is_unlimited = false;
    WireId wire_id{};
    // While we hold it back.
    std::optional<Request> unsent;

    // Unset until the peer has answered.
    std::optional<Status> status;
    bool has_entries = false;
    bool began_at_start = false;
    bool can_pause = false;
    bool can_limit_rate = false;
    bool can_compress = false;
    bool is_paused_by_fetch = false;
    // What the peer was last told, and whether it has yet to answer that pause.
    bool told_paused = false;
    bool awaits_pause = false;
    std::uint64_t told_rate = 0;
    std::uint64_t told_link_rate = 0;
  };

  // Each may end the request. The first comes before the response's entries are passed on.
  virtual void on_response(const Open& request, const Response& response, Instant now) = 0;
  // The peer's walk has reached its end.
  virtual void on_walk_finished(RequestId request) = 0;
  // Unless the source then fails, the fetch hears that the request was dropped.
  virtual void on_refused(const Open& request, const Refusal& refusal, Instant now) = 0;

  // False if the connection is gone. Otherwise the fetch hears that we are connected.
  bool attach(net::ConnectionId connection, Instant now);
  // Cancels all requests, without a word to the fetch.
  void detach(Instant now);
  [[nodiscard]] bool is_attached() const { return member_ != 0; }
  [[nodiscard]] ipld::Query query_of(const fetch::Request& request) const;
  // `pass` lets in a request that has no channel of its own.
  void send(const fetch::Request& request, Extensions extensions, const Subrequest& pass,
            Instant now);
  // Cancels the requests for blocks, and tells the fetch that they have ended so.
  void end_requests(fetch::Ended::How how, const std::optional<Error>& why, Instant now);
  void clear_events() { events_.clear(); }
  [[nodiscard]] bool is_paused_by_peer() const;
  // A message that has begun must go on, whichever request it is for.
  [[nodiscard]] bool is_mid_message() const {
    return !open_.empty() && client_->wire().status(attached_to_).in_message;
  }

  fetch::Capabilities capabilities_{.subtrees = true,
                                    .streams = true,
                                    .cursors = true,
                                    // Half of what a dagferry responder lets one peer have waiting.
                                    .in_flight_max = 512,
                                    .attributes = true};

 private:
  void emit_blocks(const Open& open, Response& response, Reservation memory);
  void handle_end(const Open& open, const Response& response, Instant now);
  void write(const Request& request, Instant now);
  void update(const Open& open, Extensions extensions, Instant now);
  // Tells the peer of the pause and the rates that the request should now have.
  void steer(Open& open, Instant now);
  void close(RequestId request, bool cancels, Instant now);
  void make_way_for_others(Instant now);

  Client* client_;
  // Zero while it is not attached.
  RequestId member_ = 0;
  net::ConnectionId attached_to_ = 0;
  std::map<RequestId, Open> open_;
  std::list<fetch::Event> events_;
  // The application's, for the next stream.
  Extensions next_extensions_;
  // Since the last stream was requested, and not counting probes.
  bool has_entries_ = false;
  Traffic traffic_;

  ReceiveBuffer buffer_;
  std::uint64_t rate_ = 0;
  bool has_reader_ = false;
  // The fetch is far behind, so its requests are paused, or dropped and not sent again yet.
  bool is_suspended_ = false;
  Instant check_at_ = never;
};

}  // namespace dagferry::graphsync
