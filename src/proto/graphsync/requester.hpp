#pragma once

#include "proto/graphsync/attribute_client.hpp"
#include "proto/graphsync/download.hpp"
#include "proto/graphsync/wire.hpp"

namespace dagferry::graphsync {

struct SourceStanding {
  bool has_errands = false;
  // It has begun on one of them.
  bool is_sending = false;
  bool has_paused = false;
  // Without its name.
  SourceShare share;
  bool owes_attributes = false;
};

// The life of each of our own requests: its legs and errands on the wire, pauses and its one
// ending. Its owner gives it a connection for each leg and source, and decides how long to wait and
// whether to try again.
class Requester final : private AttributeClient::Listener {
 public:
  struct Setup {
    // Without its ID and peer.
    RequestInfo info;
    net::PeerId peer;
    Download::Setup download;
    // Takes this request's jobs in place of the usual queue, if set.
    JobQueue run;
    std::size_t source_count = 1;
    // It writes to a stream, so a job may wait for as long as the stream's reader likes.
    bool has_reader = false;
  };
  // Runs inside a state change, so it must only pass its news on.
  using PauseCallback = std::function<void(Result<void>)>;

  static constexpr Duration pause_timeout_default = std::chrono::seconds(10);

  Requester(net::Host& host, Wire& wire, const Config& config, Notices& notices)
      : wire_(&wire), config_(&config), notices_(&notices), attributes_(host, *this) {}

  // From the application and the owner. All ignore a request that is gone.
  RequestId start(Setup setup, std::uint64_t allowance, Instant now);
  void steer(RequestId id, Verdict verdict, Instant now);
  // Calls back once nothing more can arrive and all is saved, or the request has ended. The error
  // is `timeout` if the peer did not answer, in which case the leg was cancelled instead.
  void pause(RequestId id, Duration timeout, PauseCallback callback, Instant now);
  // The request rests once its payload has reached this, until it is raised.
  void allow(RequestId id, std::uint64_t payload_bytes, Instant now);
  [[nodiscard]] std::optional<RequestStatus> status(RequestId id) const;

  // Only while the request's standing wants a leg. False if the connection is gone.
  [[nodiscard]] const Request& wanted_leg(RequestId id) const { return *transfers_.at(id).unsent; }
  // `pass` goes with the request for modes and dates, if there is one.
  bool open_leg(RequestId id, net::ConnectionId connection, Extensions extensions, Subrequest pass,
                Instant now);
  // Cancels the open leg, or detaches the only source. What has arrived is still used.
  void drop_leg(RequestId id, Instant now);
  // Has the peer walk to the end without sending a block, and ignores its responses. Go's sender
  // counts a transfer as finished only after such a walk.
  void send_parting(net::ConnectionId connection, Request request, Instant now);

  // A source gets errands from when it is attached until a Setback. The first is false if the
  // connection is gone.
  bool attach(RequestId id, SourceId source, net::ConnectionId connection, Subrequest pass,
              Instant now);
  void attach(RequestId id, SourceId source, std::shared_ptr<Courier> courier, Instant now);
  // A block that the others lack waits for a source that may come back.
  void detach(RequestId id, SourceId source, bool for_good, Instant now);
  // Gives up on errands. The request then wants a leg.
  void stream_instead(RequestId id, Instant now);
  // Only while its standing allows. It goes on with what is here, and otherwise fails with `why`.
  void go_offline(RequestId id, Error why, Instant now);
  [[nodiscard]] SourceStanding source_standing(RequestId id, SourceId source) const;
  void handle_delivery(RequestId id, Delivery delivery, std::shared_ptr<void> held, Instant now);

  // From the wire.
  void handle_response(const net::PeerId& peer, Response response, Reservation held, Instant now);
  void handle_sent(const OutgoingMessage& parcel);
  void handle_send_failed(net::ConnectionId connection, const net::PeerId& peer, const Error& error,
                          Instant now);
  void handle_receive_failed(const net::PeerId& peer, const Error& error, Instant now);
  void handle_disconnected(net::ConnectionId connection, const net::PeerId& peer,
                           const Error& error, Instant now);

  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const;

  [[nodiscard]] std::size_t size() const { return transfers_.size(); }
  [[nodiscard]] bool has_requests_to(const net::PeerId& peer) const {
    return by_peer_.contains(peer);
  }
  [[nodiscard]] std::vector<RequestStats> stats(const net::PeerId& peer, Instant now) const;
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

  struct Source {
    SourceState state;
    // Of a peer.
    std::optional<net::ConnectionId> connection;
    net::PeerId peer;
    Subrequest pass;
    std::shared_ptr<Courier> courier;
    std::size_t errands = 0;
    std::size_t errands_in_flow = 0;
    std::size_t errands_paused = 0;
  };

  struct OpenErrand {
    SourceId source = 0;
    WireId id{};
    Status status = Status::acknowledged;
  };

  struct Transfer {
    Setup setup;
    std::shared_ptr<const RequestInfo> info;
    std::shared_ptr<Download> download;
    bool has_peer = true;
    Instant created;

    std::optional<net::ConnectionId> connection;
    std::optional<Request> unsent;
    std::optional<OpenLeg> leg;
    // Of the latest leg, also once it has ended.
    bool has_entries = false;
    bool leg_finished = false;
    Extensions next_extensions;

    // Under which it is filed.
    std::set<net::PeerId> peers;
    std::vector<Source> sources;
    std::vector<SourceShare> shares;
    std::map<ErrandId, OpenErrand> errands;
    bool wants_sources = false;
    bool runs_errands = false;
    bool streams_instead = false;
    RootPlace held_root = RootPlace::absent;

    // For the next job, and the credit that responses hold until the download has used them.
    Download::Input input;
    std::deque<Reservation> held;
    std::deque<std::shared_ptr<void>> held_deliveries;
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
    Instant errands_due_at = never;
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
    net::ConnectionId connection;
    WireId id;
  };

  Transfer* find(RequestId id);
  std::vector<Transfer*> transfers_to(const net::PeerId& peer);
  void set_peer(Transfer& transfer, const net::PeerId& peer);
  void forget_peers(Transfer& transfer);

  // Brings the request in line with all that has happened to it.
  void reconcile(Transfer& transfer, Instant now);
  void apply(Transfer& transfer, Verdict verdict, Instant now);
  void enforce_pause_deadline(Transfer& transfer, Instant now);
  void reconcile_pause(Transfer& transfer, Instant now);
  void rest(Transfer& transfer);
  void set_deadline(Transfer& transfer, Instant deadline);

  void make_way_for_others(Transfer& transfer, Instant now);
  void start_job(Transfer& transfer, Instant now);
  void finish_job(Transfer& transfer, Download::Report report, Duration took, Instant now);
  void finish(Transfer& transfer, Outcome outcome);

  void send(Transfer& transfer, std::optional<net::ConnectionId> connection, const Request& request,
            Instant now);
  void send_update(Transfer& transfer, Extensions extensions, Instant now);
  void forget_leg(Transfer& transfer, bool cancel, Instant now);
  // Tells the download that no more will come.
  void close_leg(Transfer& transfer, std::optional<Error> lost, Instant now);

  void take_errand_news(Transfer& transfer, Download::Report& report, Instant now);
  void send_errand(Transfer& transfer, const Errand& errand, Instant now);
  static void set_status(Transfer& transfer, OpenErrand& errand, Status status);
  void forget_errand(Transfer& transfer, ErrandId id, bool cancel, Instant now);
  // Tells the download that no more will come of it.
  static void call_off(Transfer& transfer, ErrandId errand);
  void call_off_errands(Transfer& transfer, SourceId source, Instant now);
  void drop_source(Transfer& transfer, SourceId source, Instant now);
  // The same, and the owner is told.
  void lose_source(Transfer& transfer, SourceId source, Setback setback, Instant now);
  void lose_sources_if(const net::PeerId& peer, const std::function<bool(const Source&)>& is_lost,
                       const Error& error, Instant now);

  void take_attribute_news(Transfer& transfer, Download::AttributeNews news, Instant now);
  void on_attribute_input(RequestId id, std::size_t wire_bytes, Instant now) override;
  void on_attribute_failure(RequestId id, SourceId source, Error error, Instant now) override;
  void set_back_for_attributes(Transfer& transfer, SourceId source, Error error, Instant now);
  [[nodiscard]] bool awaits_attributes(const Transfer& transfer) const;
  // For errands, or for modes and dates.
  [[nodiscard]] bool wants_sources(const Transfer& transfer) const;

  void publish(const Transfer& transfer, Event::Kind kind, Event event = {}) const;
  [[nodiscard]] static Progress progress_of(const Transfer& transfer);
  [[nodiscard]] RequestStatus standing_of(const Transfer& transfer) const;
  [[nodiscard]] static SourceStanding standing_of(const Transfer& transfer, SourceId id);

  Wire* wire_;
  const Config* config_;
  Notices* notices_;
  AttributeClient attributes_;
  RequestId next_id_ = 1;
  std::map<RequestId, Transfer> transfers_;
  std::deque<Parting> partings_;
  std::map<WireId, RequestId> legs_;
  std::map<WireId, std::pair<RequestId, ErrandId>> errands_;
  std::map<net::PeerId, std::set<RequestId>> by_peer_;
  std::set<std::pair<Instant, RequestId>> deadlines_;
};

}  // namespace dagferry::graphsync
