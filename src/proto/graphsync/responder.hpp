#pragma once

#include "base/timers.hpp"
#include "proto/graphsync/notices.hpp"
#include "proto/graphsync/response_queue.hpp"
#include "proto/graphsync/throttle.hpp"
#include "proto/graphsync/upload.hpp"

namespace dagferry::graphsync {

// The life of each incoming request, from its admission to its one ending. The layer above, the
// "owner", may claim a request, and then admits it and sets its deadlines.
class Responder {
 public:
  using RequestTest = std::function<Result<void>(const RequestInfo&, const std::string& proof)>;

  // How the owner wants a claimed request served.
  struct Terms {
    // Sent with the first response.
    Extensions extensions;
    // If set, it replaces the policy's store and what the node shares.
    std::unique_ptr<storage::BlockSource> source;
    // The peer's proof of a token, which decides what the node shares with it.
    std::string proof;
    bool root_only = true;
    bool paused = false;
    std::uint64_t allowance = UINT64_MAX;
    // If null, the response gets a group of its own.
    std::shared_ptr<RateGroup> rate_group;
  };

  Responder(Wire& wire, const Config& config, Notices& notices)
      : wire_(&wire),
        config_(&config),
        notices_(&notices),
        self_(wire.host().key().public_key().peer_id().to_string()),
        scheduler_(config.limits, config.uploads_at_once,
                   [&wire](const net::PeerId& peer) { return wire.send_rate(peer); }) {}

  // From the wire. `id` is given to the request if it is new.
  void handle_request(RequestId id, net::ConnectionId connection, const net::PeerId& peer,
                      Request request, Instant now);
  void handle_sent(OutgoingMessage message);
  void handle_send_failed(net::ConnectionId connection, const net::PeerId& peer,
                          std::vector<OutgoingMessage> unsent, const Error& error, Instant now);

  // From the application. Both ignore a request that is gone.
  void decide(RequestId id, Admission admission, Instant now);
  // A pause at once holds the messages that have not started.
  void steer(RequestId id, Verdict verdict, Instant now);

  // From the owner, for the requests that it has claimed. All ignore one that is gone.
  void admit(RequestId id, Terms terms, Instant now);
  // Ends the request at once, and takes back what it has queued.
  std::optional<RequestStatus> dismiss(RequestId id, Status status, const Reason& reason,
                                       Extensions extensions, Instant now);
  // The walk stops when it has queued this many bytes of blocks, until the number is raised.
  void allow(RequestId id, std::uint64_t payload_bytes, Instant now);
  // Limits what a group's responses load from now on, in bytes a second. Zero is no limit.
  void limit_rate(RateGroup& group, std::uint64_t rate, Instant now);
  [[nodiscard]] std::optional<RequestStatus> status(RequestId id) const;

  // Ends the unclaimed requests of the peers that fail the test.
  void revoke(const RequestTest& test, Instant now);

  // Whether the policy has lately let the peer have this from what the node shares.
  bool was_admitted(const net::PeerId& peer, const Cid& root, const DagCbor& selector);

  // After any input: starts the jobs that load blocks.
  void dispatch(Instant now) { scheduler_.dispatch(now); }
  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const {
    return std::min(deadlines_.next(), wakeups_.next());
  }

  [[nodiscard]] std::size_t size() const { return responses_.size(); }
  [[nodiscard]] const proto::SendScheduler& scheduler() const { return scheduler_; }
  proto::SendScheduler& scheduler() { return scheduler_; }
  [[nodiscard]] std::vector<RequestStats> stats(const net::PeerId& peer, Instant now) const;
  void check(std::vector<std::string>& faults) const;
  // Appends the requests that the owner has been asked about, and that have not ended.
  void list_owned(std::vector<RequestId>& ids) const;

 private:
  static constexpr std::size_t admissions_remembered = 3 << 12;

  struct Response {
    net::PeerId peer;
    std::shared_ptr<const RequestInfo> info;
    Extensions own_extensions;
    Subrequest subrequest;
    Instant created;
    ResponseQueue queue;
    Throttle throttle;

    // The owner has it, or will once the policy has accepted it.
    bool claimed = false;
    // The policy's answer, while the owner's is awaited.
    std::optional<Admission> admission;
    std::uint64_t allowance = UINT64_MAX;
    // Null until the request is accepted, and once its walk has ended.
    std::shared_ptr<Upload> upload;
    // As the peer last told it, if it takes compressed messages.
    std::optional<std::uint64_t> link_rate;
    bool started = false;
    bool is_throttled = false;

    bool paused_by_us = false;
    // Our pause also holds queued blocks. A pause from a block's callback lets them go, as in Go,
    // since the peer may have to see them before it sends what the application waits for.
    bool held_by_us = false;
    bool paused_by_peer = false;
    bool owes_pause_answer = false;

    // One job at a time has the request, which stays until then. Verdicts and updates wait for it,
    // so that a resume cannot overtake the pause that the job is about to report.
    bool in_job = false;
    std::size_t job_bytes = 0;
    std::vector<Verdict> verdicts;
    std::deque<Extensions> updates;
    std::size_t update_bytes = 0;

    // From the last batch.
    std::size_t wanted_bytes = 0;
    std::uint64_t loads = 0;
    std::size_t walk_bytes = 0;
    std::string path;
    Missing changed;

    // Published once no job and no message is left.
    std::optional<Event> ending;
    std::optional<Reason> reason;
    // The ending is the walk's own, so a pause can still hold its messages.
    bool is_draining = false;

    [[nodiscard]] RequestId id() const { return info->id; }
    [[nodiscard]] bool is_paused() const {
      return paused_by_us || paused_by_peer || queue.counters().payload_bytes >= allowance;
    }
    // It is accepted, and its final status is not in the outbox.
    [[nodiscard]] bool is_active() const { return upload || queue.has_held(); }
    // It has ended without a final status of its own in the queue.
    [[nodiscard]] bool is_abandoned() const {
      return ending && ending->kind != Event::Kind::response_completed;
    }
  };

  struct Peer {
    // The requests that the peer can still update or cancel.
    std::map<WireId, RequestId> live;
    std::set<RequestId> all;
    std::set<RequestId> paused;
    std::size_t walk_bytes = 0;
  };

  Response* find(RequestId id);
  Response* find(const net::PeerId& peer, const WireId& id);

  void open(RequestId id, net::ConnectionId connection, const net::PeerId& peer, Request request,
            Instant now);
  void ask_policy_about_request(Response& response, Instant now);
  void accept(Response& response, Admission admission, Instant now);
  void begin(Response& response, Admission admission, Terms terms, Instant now);
  void handle_update(Response& response, Extensions extensions, Instant now);
  void ask_policy_about_update(Response& response);

  void start_batch(proto::SendScheduler::Grant grant, Instant now);
  void finish_batch(Response& response, Upload::Batch batch, Instant started_at, Instant now);
  // False if the walk has grown so large that it must fail.
  bool charge_walk(Response& response, std::size_t bytes);
  // False if a rate limit delays the next batch. The response is then woken when it may load.
  bool pass_throttle(Response& response, Instant now);
  void leave_throttle(Response& response);
  void wake(Response& response, Instant now);

  // Brings the request in line with all that has happened to it. It may be gone afterwards.
  void reconcile(Response& response, Instant now);
  static void reconcile_hold(Response& response, Instant now);
  void reconcile_pause(Response& response, Instant now);
  void apply(Response& response, Verdict verdict, Instant now);
  void send_refusal(net::ConnectionId connection, const WireId& id, Status status,
                    const Reason& reason, Instant now, Extensions extensions = {});

  // Ways to end. Each stops the walk; remove_if_done() then frees the request.
  void complete(Response& response, Status status);
  void fail_with(Response& response, Status status, const Reason& reason, Instant now,
                 Extensions extensions = {});
  void abandon(Response& response, Event::Kind kind, const Error& error);
  void stop(Response& response, Event ending);
  void remove_if_done(Response& response);
  // Abandons the request for `error`, and tells the peer. It may be gone afterwards.
  RequestStatus abort(Response& response, const Error& error, Status status, const Reason& reason,
                      Instant now, Extensions extensions = {});

  [[nodiscard]] std::pair<RequestState, WaitingOn> state_of(const Response& response) const;
  [[nodiscard]] RequestStatus status_of(const Response& response) const;

  Wire* wire_;
  const Config* config_;
  Notices* notices_;
  std::string self_;
  proto::SendScheduler scheduler_;
  std::map<RequestId, Response> responses_;
  std::map<net::PeerId, Peer> peers_;
  // Of undecided and paused requests.
  Timers<RequestId> deadlines_;
  // Of throttled requests.
  Timers<RequestId> wakeups_;
  ipld::SeenCache admitted_{admissions_remembered};
  std::size_t walk_bytes_ = 0;
};

}  // namespace dagferry::graphsync
