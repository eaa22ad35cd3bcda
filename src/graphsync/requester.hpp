#pragma once

#include "graphsync/download.hpp"
#include "graphsync/wire.hpp"

namespace dagferry::graphsync {

// The life of each of our own requests: its legs on the wire, pauses and its one ending. Its owner
// gives it a connection for each leg, and decides how long to wait and whether to try again.
class Requester {
 public:
  struct Setup {
    // Without its ID and peer.
    RequestInfo info;
    p2p::PeerId peer;
    Download::Setup download;
    // Takes this request's jobs in place of the usual queue, if set.
    JobQueue run;
  };
  // Runs inside a state change, so it must only pass its news on.
  using PauseCallback = std::function<void(Result<void>)>;

  static constexpr Duration pause_timeout_default = std::chrono::seconds(10);

  Requester(Wire& wire, const Config& config, Notices& notices)
      : wire_(&wire), config_(&config), notices_(&notices) {}

  // From the application and the owner. All ignore a request that is gone.
  RequestId start(Setup setup, std::uint64_t allowance, Instant now);
  void steer(RequestId id, Verdict verdict, Instant now);
  // Calls back once nothing more can arrive and all is saved, or the request has ended. The error
  // is `timeout` if the peer did not answer, in which case the leg was cancelled instead.
  void pause(RequestId id, Duration timeout, PauseCallback callback, Instant now);
  // The request rests once its payload has reached this, until it is raised.
  void allow(RequestId id, std::uint64_t payload_bytes, Instant now);
  [[nodiscard]] std::optional<Standing> standing(RequestId id) const;

  // Only while the request's standing wants a leg. False if the connection is gone.
  [[nodiscard]] const Request& wanted_leg(RequestId id) const { return *transfers_.at(id).unsent; }
  bool open_leg(RequestId id, p2p::ConnectionId connection, Extensions extensions, Instant now);
  // Cancels the open leg. What has arrived for it is still used.
  void drop_leg(RequestId id, Instant now);
  // Has the peer walk to the end without sending a block, and ignores its responses. Go's sender
  // counts a transfer as finished only after such a walk.
  void send_parting(p2p::ConnectionId connection, Request request, Instant now);

  // From the wire.
  void handle_response(const p2p::PeerId& peer, Response response, Reservation held, Instant now);
  void handle_sent(const Parcel& parcel);
  void handle_send_failed(p2p::ConnectionId connection, const p2p::PeerId& peer, const Error& error,
                          Instant now);
  void handle_receive_failed(const p2p::PeerId& peer, const Error& error, Instant now);
  void handle_disconnected(p2p::ConnectionId connection, const p2p::PeerId& peer,
                           const Error& error, Instant now);

  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const;

  [[nodiscard]] std::size_t size() const { return transfers_.size(); }
  [[nodiscard]] bool has_requests_to(const p2p::PeerId& peer) const {
    return by_peer_.contains(peer);
  }
  [[nodiscard]] std::vector<RequestStats> stats(const p2p::PeerId& peer, Instant now) const;
  void check(std::vector<std::string>& faults) const;
  void list_owned(std::vector<RequestId>& ids) const;

 private:
  enum class Pause : std::uint8_t {
    none,
    // We await the peer's answer.
    asked,
    // The peer holds the leg for us.
    held,
    // There is no leg.
    local,
  };

  // A request that is on the wire.
  struct OpenLeg {
    WireId id;
    bool answered = false;
    bool acknowledged = false;
    bool can_pause = false;
    bool paused_by_peer = false;
    bool pause_answered = false;
  };

  struct Transfer {
    Setup setup;
    std::shared_ptr<const RequestInfo> info;
    std::shared_ptr<Download> download;
    bool has_peer = true;
    Instant created;

    std::optional<p2p::ConnectionId> connection;
    std::optional<Request> unsent;
    std::optional<OpenLeg> leg;
    // Of the latest leg, also once it has ended.
    bool has_entries = false;
    bool leg_finished = false;
    Extensions next_extensions;

    // For the next job, and the credit that responses hold until the download has used them.
    Download::Input input;
    std::deque<Reservation> held;
    bool runnable = true;
    // Verdicts wait for the job, so that a resume cannot overtake the pause that it reports.
    Instant busy_since = never;
    std::vector<Verdict> verdicts;

    bool wants_pause = false;
    Pause pause = Pause::none;
    Duration pause_timeout = pause_timeout_default;
    std::optional<Error> pause_error;
    std::vector<PauseCallback> pause_callbacks;

    Instant save_at = never;
    Duration save_interval = std::chrono::milliseconds(250);
    Instant pause_due_at = never;
    // The earliest of those, as filed in `deadlines_`.
    Instant deadline = never;

    bool announced = false;
    bool started = false;
    Progress progress;
    std::uint64_t advances = 0;
    std::uint64_t payload_bytes = 0;
    std::uint64_t allowance = no_allowance_limit;
    std::uint64_t loads = 0;
    std::string path;
    std::uint64_t queued_bytes = 0;
    std::uint64_t sent_bytes = 0;
    std::uint64_t received_bytes = 0;

    [[nodiscard]] RequestId id() const { return info->id; }
    [[nodiscard]] bool in_job() const { return busy_since != never; }
  };

  struct Parting {
    Instant cancel_at;
    p2p::ConnectionId connection;
    WireId id;
  };

  Transfer* find(RequestId id);
  std::vector<Transfer*> transfers_to(const p2p::PeerId& peer);
  void set_peer(Transfer& transfer, const p2p::PeerId& peer);
  void forget_peer(const Transfer& transfer);

  // Brings the request in line with all that has happened to it.
  void reconcile(Transfer& transfer, Instant now);
  void apply(Transfer& transfer, Verdict verdict, Instant now);
  void enforce_pause_deadline(Transfer& transfer, Instant now);
  void reconcile_pause(Transfer& transfer, Instant now);
  void rest(Transfer& transfer);
  void set_deadline(Transfer& transfer, Instant deadline);

  void start_job(Transfer& transfer, Instant now);
  void finish_job(Transfer& transfer, Download::Report report, Duration took, Instant now);
  void finish(Transfer& transfer, Outcome outcome);

  void send(Transfer& transfer, const Request& request, Instant now);
  void send_update(Transfer& transfer, Extensions extensions, Instant now);
  void forget_leg(Transfer& transfer, bool cancel, Instant now);
  // Tells the download that no more will come.
  void close_leg(Transfer& transfer, std::optional<Error> lost, Instant now);

  void publish(const Transfer& transfer, Event::Kind kind, Event event = {}) const;
  [[nodiscard]] static Progress progress_of(const Transfer& transfer);
  [[nodiscard]] static Standing standing_of(const Transfer& transfer);

  Wire* wire_;
  const Config* config_;
  Notices* notices_;
  RequestId next_id_ = 1;
  std::map<RequestId, Transfer> transfers_;
  std::deque<Parting> partings_;
  std::map<WireId, RequestId> legs_;
  std::map<p2p::PeerId, std::set<RequestId>> by_peer_;
  std::set<std::pair<Instant, RequestId>> deadlines_;
};

}  // namespace dagferry::graphsync
