#pragma once

#include "support/hooks.hpp"
#include "support/simulation.hpp"

namespace dagferry::test {

// What a simulated requester has on its disk. It outlives a fetch, as a repo does.
struct Disk {
  std::shared_ptr<BlockStore> blocks = std::make_shared<Dag>();
  Bytes checkpoint;
  bool walked_to_end = false;
  // The first occurrences that the walks gave to their sink.
  std::vector<Cid> written;

  [[nodiscard]] Dag& dag() const { return dynamic_cast<Dag&>(*blocks); }
};

struct FetchOptions {
  ipld::Query query = ipld::Query::whole_dag();
  ipld::Guide start;
  std::shared_ptr<Disk> disk = std::make_shared<Disk>();
  std::int32_t priority = 0;
  Extensions extensions;
  Duration idle_timeout = 1h;
};

struct Fetch {
  RequestId id = 0;
  std::shared_ptr<Disk> disk;
  Progress progress;
  std::optional<Outcome> outcome;
  Instant ended_at;
  int endings = 0;

  [[nodiscard]] bool done() const { return outcome.has_value(); }
  // "completed", "partial", or the status with its error.
  [[nodiscard]] std::string result() const;
  [[nodiscard]] Outcome ended() const { return outcome.value_or(Outcome()); }
};

// A dagferry node without its runtime and repo.
class Peer final : public Endpoint, private graphsync::EventSink {
 public:
  explicit Peer(Simulation& simulation, Limits limits = {},
                std::shared_ptr<Policy> policy = nullptr);

  // Dials if it has to.
  Fetch& fetch(Endpoint& from, const Cid& root, FetchOptions options = {});
  void steer(RequestId request, Verdict verdict);
  // The result is set when the call has completed.
  std::shared_ptr<std::optional<Result<void>>> pause(RequestId request, Duration timeout = 10s);
  [[nodiscard]] PeerStats stats(const Endpoint& peer) const;
  [[nodiscard]] std::size_t count(Event::Kind kind) const;
  // No request, reservation or backlog is left, and the engine's own check agrees.
  [[nodiscard]] bool is_at_rest() const;

  void settle(Instant now) override { engine.settle(now); }
  void handle_timeout(Instant now) override { engine.handle_timeout(now); }
  [[nodiscard]] Instant poll_timeout() const override { return engine.poll_timeout(); }

  std::shared_ptr<BlockStore> served = std::make_shared<Dag>();
  [[nodiscard]] Dag& dag() const { return dynamic_cast<Dag&>(*served); }
  std::vector<Event> events;
  // Takes the events instead, if set.
  std::function<void(const Event&)> on_event;
  graphsync::Engine engine;

 private:
  [[nodiscard]] bool has_subscribers() const override { return true; }
  void publish(const Event& event) override;

  Simulation* simulation_;
  std::shared_ptr<Policy> policy_;
  std::list<Fetch> fetches_;
  bool dialing_ = false;
  std::vector<RequestId> awaiting_connection_;
};

// Speaks GraphSync as a test tells it to.
class Mock final : public Endpoint, private p2p::Protocol {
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

  // If not, it returns no credit.
  bool reads = true;
  std::vector<graphsync::Request> requests;
  std::vector<graphsync::Response> responses;

 private:
  [[nodiscard]] std::string_view name() const override { return graphsync::protocol_name; }
  void on_accepted(p2p::StreamRef stream, Instant now) override;
  void on_data(p2p::StreamRef stream, ByteView data, Instant now) override;
  void on_ended(p2p::StreamRef stream, Instant /*now*/) override { host.close_stream(stream); }
  void on_failed(p2p::StreamRef stream, const Error& error, Instant now) override;

  Simulation* simulation_;
  std::map<p2p::StreamRef, FrameReader> inbound_;
  std::map<p2p::ConnectionId, p2p::StreamRef> outbound_;
  std::uint64_t last_id_ = 0;
};

}  // namespace dagferry::test
