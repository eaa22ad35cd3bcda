#pragma once

#include "graphsync/download.hpp"
#include "graphsync/wire.hpp"

namespace dagferry::graphsync {

// The life of each of our own requests: its connection, its legs on the wire, pauses, deadlines
// and its one ending.
class Requester {
 public:
  // The callbacks run inside a state change, so they must only pass their news on.
  struct Setup {
    RequestInfo info;
    p2p::PeerId peer;
    Download::Setup download;
    // How long the peer may bring nothing verified while we wait for it.
    Duration idle_timeout{};
    // Takes this request's jobs in place of the usual queue, if set.
    JobQueue run;
    // Asks for handle_connected(), which must come by a deadline of the driver's.
    std::function<void()> connect;
    std::function<void(const Progress&)> on_progress;
    std::function<void(Outcome)> on_done;
  };
  using PauseCallback = std::function<void(Result<void>)>;

  static constexpr Duration pause_timeout_default = std::chrono::seconds(10);

  Requester(Wire& wire, const Config& config) : wire_(&wire), config_(&config) {}

  // From the application and the driver. All ignore a request that is gone.
  void start(Setup setup, Instant now);
  void handle_connected(RequestId id, Result<p2p::ConnectionId> connection, Instant now);
  void steer(RequestId id, Verdict verdict, Instant now);
  // Calls back once nothing more can arrive and all is saved, or the request has ended. The error
  // is `timeout` if the peer did not answer, in which case the leg was cancelled instead.
  void pause(RequestId id, Duration timeout, PauseCallback callback, Instant now);
  void interrupt_all(Instant now);

  // From the wire.
  void handle_response(const p2p::PeerId& peer, Response response, Reservation held, Instant now);
  void handle_sent(const Parcel& parcel);
  void handle_send_failed(p2p::ConnectionId connection, const p2p::PeerId& peer, const Error& error,
                          Instant now);
  void handle_receive_failed(const p2p::PeerId& peer, const Error& error, Instant now);
  void handle_disconnected(p2p::ConnectionId connection, const p2p::PeerId& peer,
                           const Error& error, Instant now);

  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const {
    return deadlines_.empty() ? never : deadlines_.begin()->first;
  }

  [[nodiscard]] std::size_t size() const { return transfers_.size(); }
  [[nodiscard]] bool has_requests_to(const p2p::PeerId& peer) const {
    return by_peer_.contains(peer);
  }
  [[nodiscard]] std::vector<RequestStats> stats(const p2p::PeerId& peer, Instant now) const;
  void check(std::vector<std::string>& faults) const;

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
    bool has_entries = false;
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
    bool connecting = false;
    std::optional<Request> unsent;
    std::optional<OpenLeg> leg;
    Extensions next_extensions;

    // For the next job, and the credit that responses hold until the download has used them.
    Download::Input input;
    std::deque<Reservation> held;
    bool runnable = true;
    // Verdicts wait for the job, so that a resume cannot overtake the pause that it reports.
    bool in_job = false;
    std::vector<Verdict> verdicts;

    bool wants_pause = false;
    Pause pause = Pause::none;
    Duration pause_timeout = pause_timeout_default;
    std::optional<Error> pause_error;
    std::vector<PauseCallback> pause_callbacks;

    Instant idle_at = never;
    Instant save_at = never;
    Duration save_interval = std::chrono::milliseconds(250);
    Instant pause_due_at = never;
    // The earliest of those, as filed in `deadlines_`.
    Instant deadline = never;

    bool announced = false;
    bool started = false;
    Progress progress;
    std::uint64_t loads = 0;
    std::string path;
    std::uint64_t queued_bytes = 0;
    std::uint64_t sent_bytes = 0;
    std::uint64_t received_bytes = 0;

    [[nodiscard]] RequestId id() const { return info->id; }
  };

  Transfer* find(RequestId id);
  std::vector<Transfer*> transfers_to(const p2p::PeerId& peer);
  void set_peer(Transfer& transfer, const p2p::PeerId& peer);
  void forget_peer(const Transfer& transfer);

  // Brings the request in line with all that has happened to it.
  void reconcile(Transfer& transfer, Instant now);
  void apply(Transfer& transfer, Verdict verdict, Instant now);
  void enforce_deadlines(Transfer& transfer, Instant now);
  void reconcile_pause(Transfer& transfer, Instant now);
  void rest(Transfer& transfer);
  void set_deadline(Transfer& transfer, Instant deadline);

  void start_job(Transfer& transfer, Instant now);
  void finish_job(Transfer& transfer, Download::Report report, Duration took, Instant now);
  void finish(Transfer& transfer, Outcome outcome);

  void send_unsent(Transfer& transfer, Instant now);
  void send(Transfer& transfer, const Request& request, Instant now);
  void send_update(Transfer& transfer, Extensions extensions, Instant now);
  void forget_leg(Transfer& transfer, bool cancel, Instant now);
  // Tells the download that no more will come.
  void close_leg(Transfer& transfer, std::optional<Error> lost, Instant now);

  void publish(const Transfer& transfer, Event::Kind kind, Event event = {}) const;
  [[nodiscard]] static Progress progress_of(const Transfer& transfer);

  Wire* wire_;
  const Config* config_;
  std::map<RequestId, Transfer> transfers_;
  std::map<WireId, RequestId> legs_;
  std::map<p2p::PeerId, std::set<RequestId>> by_peer_;
  std::set<std::pair<Instant, RequestId>> deadlines_;
};

}  // namespace dagferry::graphsync
