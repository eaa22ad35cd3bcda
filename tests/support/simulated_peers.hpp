#pragma once

#include "proto/stack.hpp"
#include "repo/db/sqlite_journal.hpp"
#include "support/hooks.hpp"
#include "support/simulated_gateway.hpp"

namespace dagferry::test {

// What a simulated requester has on its disk. It outlives a fetch, as a repo does.
struct Disk {
  std::shared_ptr<BlockStore> blocks = std::make_shared<Dag>();
  Bytes checkpoint;
  bool walked_to_end = false;
  // The first occurrences that the walks gave to their sink.
  std::vector<Cid> written;
  bool has_earlier_version = false;
  // If set, its output takes the place of all the above.
  std::function<std::unique_ptr<storage::Destination>()> make_output;

  [[nodiscard]] Dag& dag() const { return dynamic_cast<Dag&>(*blocks); }
};

struct FetchOptions {
  ipld::Query query = ipld::Query::whole_dag();
  ipld::Guide start;
  std::shared_ptr<Disk> disk = std::make_shared<Disk>();
  std::int32_t priority = 0;
  Extensions extensions;
  // By default, one attempt over plain GraphSync, with no stall checks.
  Protocol protocol = Protocol::graphsync;
  MonitorOptions monitor{.stall_min_bytes = 0, .max_restarts = 0};
  std::optional<Voucher> voucher;
  bool detached = false;
  std::uint64_t rate_limit = 0;
  std::vector<const Endpoint*> more_sources;
  // The URLs of further sources.
  std::vector<std::string> gateways;
  // It names no source, and looks for providers.
  bool search = false;
  // If set, the output has a reader, and this runs the jobs that write to it.
  JobQueue reader;
};

// What survives a simulated node's reboot.
struct Machine {
  Limits limits;
  std::shared_ptr<Policy> policy;
  // Our own voucher is accepted, unless this has a validator for it.
  std::map<std::string, std::shared_ptr<Validator>> validators;
  // Who may fetch. If unset, anyone may.
  graphsync::Gate gate;
  // For the channels that peers open.
  MonitorOptions monitor;
  std::shared_ptr<storage::Journal> journal =
      repo::SqliteJournal::open(posix_file_system(), ":memory:").value();
  Bytes key = net::PrivateKey::generate().encoded();
  std::shared_ptr<BlockStore> served = std::make_shared<Dag>();
  // Those of pulls by their keys, and those of pushes by their roots.
  std::map<std::string, std::shared_ptr<Disk>> disks;
  // How far its calendar is off. Like a real node, it looks only when it starts.
  std::chrono::hours clock_error{};
};

// A pull or a push, as its caller sees it.
struct Fetch {
  RequestId id = 0;
  TransferId transfer;
  std::shared_ptr<Disk> disk;
  Progress progress;
  std::optional<Outcome> outcome;
  Instant ended_at;
  int endings = 0;
  // Each change of phase.
  std::vector<Phase> phases;

  [[nodiscard]] bool done() const { return outcome.has_value(); }
  // "completed", "partial", or the status with its error.
  [[nodiscard]] std::string result() const;
  [[nodiscard]] Outcome ended() const { return outcome.value_or(Outcome()); }
};

// A dagferry node without its runtime.
class Peer final : public Endpoint, private EventSink {
 public:
  explicit Peer(Simulation& simulation, Limits limits = {},
                std::shared_ptr<Policy> policy = nullptr);

  // Takes up what the machine's journal has, as a daemon does.
  Peer(Simulation& simulation, std::shared_ptr<Machine> on);

  // Both dial if they have to. A push is from what is served.
  Fetch& fetch(Endpoint& from, const Cid& root, const FetchOptions& options = {});
  Fetch& push(Endpoint& to, const Cid& root, const FetchOptions& options = {});
  // Kills it, and starts it again after a while.
  Peer& reboot(Duration downtime = 1s);
  // A user's command for a live transfer. Runs until it is answered.
  Result<void> command(
      const TransferId& transfer,
      const std::function<void(transfer::Transfer&, transfer::Reply, Instant)>& action);
  // Live ones as they stand, and the others from the journal. Oldest first.
  [[nodiscard]] std::vector<TransferInfo> all_transfers() const;
  [[nodiscard]] Disk& pushed(const Cid& root) const;
  [[nodiscard]] Time time() const;
  void steer(RequestId request, Verdict verdict);
  // The result is set when the call has completed.
  std::shared_ptr<std::optional<Result<void>>> pause(RequestId request, Duration timeout = 10s);
  [[nodiscard]] PeerStats stats(const Endpoint& peer) const;
  [[nodiscard]] std::size_t count(Event::Kind kind) const;
  // No request, reservation or backlog is left, and the engine's own check agrees.
  [[nodiscard]] bool is_at_rest() const;

  void settle(Instant now) override { stack.settle(now); }
  void handle_timeout(Instant now) override { stack.handle_timeout(now); }
  [[nodiscard]] Instant poll_timeout() const override { return stack.poll_timeout(); }

  std::shared_ptr<Machine> machine;
  std::shared_ptr<BlockStore>& served = machine->served;
  [[nodiscard]] Dag& dag() const { return dynamic_cast<Dag&>(*served); }
  std::vector<Event> events;
  // Takes the events instead, if set.
  std::function<void(const Event&)> on_event;
  SimulatedHttp http;
  proto::Stack stack;
  transfer::Manager& transfers = stack.transfers();
  graphsync::Engine& engine = stack.engine();

 private:
  [[nodiscard]] bool wants_blocks() const override { return true; }
  void publish(const Event& event) override;

  datatransfer::Config transfer_config(Simulation& simulation);
  Fetch& open(Endpoint& peer, const Cid& root, const FetchOptions& options,
              transfer::TransferSpec opening);

  [[nodiscard]] transfer::Calendar calendar() const;

  Simulation* simulation_;
  std::list<Fetch> fetches_;
  // Rows of the journal as they last were. Decoding them at each step would slow a soak.
  mutable std::map<TransferId, std::pair<Bytes, TransferInfo>> decoded_;
};

// Speaks GraphSync and data-transfer as a test tells it to.
class Mock final : public Endpoint, private net::Protocol {
 public:
  explicit Mock(Simulation& simulation) : simulation_(&simulation) { host.add_protocol(*this); }

  // On its newest connection to the peer.
  void send(const Endpoint& peer, const graphsync::Frame& frame);
  graphsync::WireId request(const Endpoint& peer, const Cid& root, Extensions extensions = {},
                            std::int32_t priority = 0,
                            const ipld::Query& query = ipld::Query::whole_dag());
  void update(const Endpoint& peer, const graphsync::WireId& id, Extensions extensions);
  // The statuses and entries so far for one of its requests.
  [[nodiscard]] std::vector<graphsync::Status> statuses(const graphsync::WireId& id) const;
  [[nodiscard]] std::vector<graphsync::Entry> entries(const graphsync::WireId& id) const;

  void tell(const Endpoint& peer, const datatransfer::Message& message);
  // Those on which the peer sends GraphSync.
  void reset_streams();
  void settle(Instant now) override;

  // If not, it returns no credit.
  bool reads = true;
  std::vector<graphsync::Request> requests;
  std::vector<graphsync::Response> responses;
  std::vector<datatransfer::Message> messages;
  // Called after the input that brought it, if set.
  std::function<void(const graphsync::Request&)> on_request;
  std::function<void(const datatransfer::Message&)> on_message;

 private:
  [[nodiscard]] std::string_view name() const override { return graphsync::protocol_name; }
  void on_accepted(net::StreamRef stream, Instant now) override;
  void on_data(net::StreamRef stream, ByteView data, Instant now) override;
  void on_ended(net::StreamRef stream, Instant /*now*/) override { host.close_stream(stream); }
  void on_failed(net::StreamRef stream, const Error& error, Instant now) override;

  Simulation* simulation_;
  datatransfer::Messenger messenger_{host};
  std::map<net::StreamRef, FrameReader> inbound_;
  std::map<net::ConnectionId, net::StreamRef> outbound_;
  std::uint64_t last_id_ = 0;
};

}  // namespace dagferry::test
