#pragma once

#include "proto/graphsync/notices.hpp"
#include "proto/graphsync/scheduler.hpp"
#include "proto/graphsync/upload.hpp"
#include "proto/graphsync/wire.hpp"

namespace dagferry::graphsync {

// The life of each incoming request, from its admission to its one ending.
class Responder {
 public:
  // On which the owner admits a request that it has claimed.
  struct Terms {
    // Sent with the first response.
    Extensions extensions;
    // In place of the policy's store, and of what the node shares, if set.
    std::unique_ptr<storage::BlockSource> source;
    // The peer's, if it is served from what the node shares.
    std::string proof;
    bool root_only = true;
    bool paused = false;
    std::uint64_t allowance = no_allowance_limit;
  };

  Responder(Wire& wire, const Config& config, Notices& notices)
      : wire_(&wire),
        config_(&config),
        notices_(&notices),
        self_(wire.host().key().public_key().peer_id().to_string()),
        scheduler_(config.limits,
                   [&wire](const net::PeerId& peer) { return wire.send_rate(peer); }) {}

  // From the wire. `id` is the name that the request gets if it is new.
  void handle_request(RequestId id, net::ConnectionId connection, const net::PeerId& peer,
                      Request request, Instant now);
  void handle_sent(OutgoingMessage parcel);
  void handle_send_failed(net::ConnectionId connection, const net::PeerId& peer,
                          std::vector<OutgoingMessage> unsent, const Error& error, Instant now);

  // From the application. Both ignore a request that is gone.
  void decide(RequestId id, Admission admission, Instant now);
  void steer(RequestId id, Verdict verdict, Instant now);

  // From the owner, for the requests that it has claimed. All ignore one that is gone.
  void admit(RequestId id, Terms terms, Instant now);
  // Ends it at once, and takes back what it has queued.
  std::optional<RequestStatus> dismiss(RequestId id, Status status, const Reason& reason,
                                       Extensions extensions, Instant now);
  // The request rests once its payload has reached this, until it is raised.
  void allow(RequestId id, std::uint64_t payload_bytes, Instant now);
  [[nodiscard]] std::optional<RequestStatus> status(RequestId id) const;

  // Ends the unclaimed requests of the peers that fail the test.
  void revoke(const Gate& test, Instant now);

  // Whether the policy has lately let the peer have this from what the node shares.
  bool was_admitted(const net::PeerId& peer, const Cid& root, const DagCbor& selector);

  // After any input: hands out turns.
  void dispatch(Instant now);
  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const {
    return deadlines_.empty() ? never : deadlines_.begin()->first;
  }

  [[nodiscard]] std::size_t size() const { return responses_.size(); }
  [[nodiscard]] const Scheduler& scheduler() const { return scheduler_; }
  [[nodiscard]] std::vector<RequestStats> stats(const net::PeerId& peer, Instant now) const;
  void check(std::vector<std::string>& faults) const;
  // Those that the owner has been asked about, and that have not ended.
  void list_owned(std::vector<RequestId>& ids) const;

 private:
  static constexpr std::size_t admissions_remembered = 3 << 12;

  struct Response {
    WireId wire_id;
    net::ConnectionId connection;
    net::PeerId peer;
    std::shared_ptr<const RequestInfo> info;
    Extensions own_extensions;
    Instant created;
    Subrequest subrequest;

    // The owner has it, or will once the policy has accepted it.
    bool claimed = false;
    // The policy's answer, while the owner's is awaited.
    std::optional<Admission> admission;
    std::uint64_t allowance = no_allowance_limit;
    // Null until the request is accepted, and once it has ended.
    std::shared_ptr<Upload> upload;
    bool started = false;
    bool paused_by_us = false;
    bool paused_by_peer = false;
    // The last status that we sent was "paused".
    bool said_paused = false;
    // The peer has asked for a pause, and is owed an answer.
    bool owes_pause_answer = false;
    Instant deadline = never;

    // One job at a time has the request. What comes meanwhile waits, so that a resume cannot
    // overtake the pause that the job is about to report.
    bool in_job = false;
    std::size_t turn_bytes = 0;
    std::vector<Verdict> verdicts;
    std::deque<Extensions> updates;
    std::size_t update_bytes = 0;

    // Published once no job and no parcel is left.
    std::optional<Event> ending;
    std::optional<Reason> reason;
    Missing changed;
    std::size_t parcels = 0;
    std::size_t wanted_bytes = 0;
    std::uint64_t loads = 0;
    std::size_t walk_bytes = 0;
    std::string path;
    std::uint64_t queued_bytes = 0;
    std::uint64_t sent_bytes = 0;
    std::uint64_t payload_bytes = 0;
    // By what is in the socket.
    ipld::Extent covered;

    [[nodiscard]] RequestId id() const { return info->id; }
    [[nodiscard]] bool is_paused() const {
      return paused_by_us || paused_by_peer || payload_bytes >= allowance;
    }
  };

  struct Peer {
    // Requests that have not ended, and all of them.
    std::map<WireId, RequestId> live;
    std::set<RequestId> all;
    std::set<RequestId> paused;
    std::size_t walk_bytes = 0;
  };

  Response* find(RequestId id);
  Response* find(const net::PeerId& peer, const WireId& id);

  void open(RequestId id, net::ConnectionId connection, const net::PeerId& peer, Request request,
            Instant now);
  void accept(Response& response, Admission admission, Instant now);
  void begin(Response& response, Admission admission, Terms terms, Instant now);
  void handle_update(Response& response, Extensions extensions, Instant now);
  void ask_policy_about_update(Response& response);
  void start_turn(Response& response, Scheduler::Turn turn);
  void finish_turn(Response& response, Upload::Batch batch, Instant now);
  // False if the walk has grown to where it must give way.
  bool charge_walk(Response& response, std::size_t bytes);

  // Brings the request in line with all that has happened to it. It may be gone afterwards.
  void reconcile(Response& response, Instant now);
  void apply(Response& response, Verdict verdict, Instant now);
  void reconcile_pause(Response& response, Instant now);
  void set_deadline(Response& response, Instant deadline);

  void send(Response& response, OutgoingMessage parcel, bool urgent, Instant now);
  void send_status(Response& response, Status status, const Extensions& extensions, Instant now);
  void send_refusal(net::ConnectionId connection, const WireId& id, Status status,
                    const Reason& reason, Instant now, Extensions extensions = {});
  void settle_parcel(OutgoingMessage parcel, const Error* error);

  // Ways to end. Each stops the walk; remove_if_done() then frees the request.
  void complete(Response& response, Status status);
  void fail_with(Response& response, Status status, const Reason& reason, Instant now,
                 Extensions extensions = {});
  void abandon(Response& response, Event::Kind kind, const Error& error);
  void stop(Response& response, Event ending);
  void remove_if_done(Response& response);

  [[nodiscard]] static Event event_for(const Response& response, Event::Kind kind);
  [[nodiscard]] RequestStats stats_of(const Response& response, Instant now) const;
  [[nodiscard]] std::pair<RequestState, WaitingOn> state_of(const Response& response) const;
  [[nodiscard]] RequestStatus standing_of(const Response& response) const;

  Wire* wire_;
  const Config* config_;
  Notices* notices_;
  std::string self_;
  Scheduler scheduler_;
  std::map<RequestId, Response> responses_;
  std::map<net::PeerId, Peer> peers_;
  std::set<std::pair<Instant, RequestId>> deadlines_;
  ipld::SeenCache admitted_{admissions_remembered};
  std::size_t turns_under_way_ = 0;
  std::size_t walk_bytes_ = 0;
};

}  // namespace dagferry::graphsync
