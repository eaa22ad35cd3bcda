#include "support/simulated_peers.hpp"

#include "base/limits.hpp"
#include "ipld/dag_cbor.hpp"

namespace dagferry::test {
namespace {

class DiskDestination final : public ipld::Destination, private ipld::WalkSink {
 public:
  explicit DiskDestination(std::shared_ptr<Disk> disk)
      : disk_(std::move(disk)), store_(disk_->blocks) {}

  Result<ipld::Earlier> open() override {
    return ipld::Earlier{disk_->checkpoint, true, disk_->walked_to_end};
  }
  ipld::BlockKeeper& store() override { return store_; }
  std::unique_ptr<ipld::SeenSet> make_set() override {
    return std::make_unique<ipld::SeenCache>(SIZE_MAX);
  }
  Result<ipld::WalkSink*> begin_walk(bool from_checkpoint, ipld::SeenSet& /*seen*/) override {
    if (!from_checkpoint) disk_->written.clear();
    return static_cast<ipld::WalkSink*>(this);
  }
  [[nodiscard]] bool save_is_due() const override { return false; }
  Result<void> save(ByteView checkpoint) override { return close(checkpoint, false); }
  Result<void> close(ByteView checkpoint, bool walked_to_end) override {
    disk_->checkpoint = to_bytes(checkpoint);
    disk_->walked_to_end = walked_to_end;
    return {};
  }

 private:
  Result<void> on_block(const ipld::Visit& visit) override {
    if (visit.first) disk_->written.push_back(visit.step->cid);
    if (visit.fresh == nullptr) return {};
    return disk_->blocks->put(visit.fresh->cid(), visit.fresh->data().view());
  }

  std::shared_ptr<Disk> disk_;
  ipld::ApplicationStore store_;
};

}  // namespace

std::string Fetch::result() const { return outcome ? describe(*outcome) : "not ended"; }

Peer::Peer(Simulation& simulation, Limits limits, std::shared_ptr<Policy> policy)
    : engine(host,
             {.limits = limits,
              .run = simulation.job_queue(*this),
              .events = this,
              .policy = policy,
              .make_source = [this] { return std::make_unique<ipld::ApplicationStore>(served); },
              .on_source_error = [](const Error&) {}}),
      simulation_(&simulation),
      policy_(std::move(policy)) {}

Fetch& Peer::fetch(Endpoint& from, const Cid& root, FetchOptions options) {
  Fetch& fetch = fetches_.emplace_back(2 * fetches_.size() + 1, options.disk);
  const auto connected = [this](const Result<p2p::ConnectionId>& connection) {
    dialing_ = false;
    for (const RequestId request : std::exchange(awaiting_connection_, {})) {
      engine.requester().handle_connected(request, connection, simulation_->now());
    }
  };
  graphsync::Requester::Setup setup{.info = {fetch.id,
                                             {},
                                             root,
                                             ipld::dag_cbor::encode(options.query.syntax),
                                             options.priority,
                                             options.extensions},
                                    .peer = from.id,
                                    .download = {{root, options.query, {}, options.start},
                                                 std::make_unique<DiskDestination>(options.disk),
                                                 true,
                                                 policy_},
                                    .idle_timeout = options.idle_timeout};
  setup.connect = [this, &from, &fetch, connected] {
    awaiting_connection_.push_back(fetch.id);
    if (std::exchange(dialing_, true)) return;
    simulation_->schedule({}, *this, [this, &from, connected] {
      if (const auto open = host.find_connection(from.id)) return connected(*open);
      simulation_->dial(*this, from, connected);
    });
  };
  setup.on_progress = [&fetch](const Progress& progress) { fetch.progress = progress; };
  setup.on_done = [this, &fetch](Outcome outcome) {
    fetch.outcome = std::move(outcome);
    fetch.ended_at = simulation_->now();
    ++fetch.endings;
  };
  simulation_->act(*this, [&] { engine.requester().start(std::move(setup), simulation_->now()); });
  return fetch;
}

void Peer::steer(RequestId request, Verdict verdict) {
  simulation_->schedule({}, *this, [this, request, verdict = std::move(verdict)] {
    engine.steer(request, verdict, simulation_->now());
  });
}

std::shared_ptr<std::optional<Result<void>>> Peer::pause(RequestId request, Duration timeout) {
  auto answer = std::make_shared<std::optional<Result<void>>>();
  simulation_->act(*this, [&] {
    engine.requester().pause(
        request, timeout, [answer](Result<void> result) { *answer = std::move(result); },
        simulation_->now());
  });
  return answer;
}

PeerStats Peer::stats(const Endpoint& peer) const {
  return engine.peer_stats(peer.id, simulation_->now());
}

std::size_t Peer::count(Event::Kind kind) const {
  return std::ranges::count(events, kind, &Event::kind);
}

bool Peer::is_at_rest() const {
  const NodeStats totals = engine.totals();
  return totals.incoming == 0 && totals.outgoing == 0 && totals.reserved_bytes == 0 &&
         totals.traffic.backlog_bytes == 0 && engine.check().empty();
}

void Peer::publish(const Event& event) {
  if (on_event) return on_event(event);
  events.push_back(event);
}

void Mock::send(const Endpoint& peer, const graphsync::Frame& frame) {
  simulation_->act(*this, [&] {
    const p2p::ConnectionId connection = host.find_connection(peer.id).value_or(0);
    if (!outbound_.contains(connection)) {
      outbound_[connection] = host.open_stream(connection, *this).value_or(p2p::StreamRef());
    }
    for (const SharedBytes& piece : frame.pieces) host.write(outbound_[connection], piece);
  });
}

graphsync::WireId Mock::request(const Endpoint& peer, const Cid& root, Extensions extensions,
                                std::int32_t priority, const ipld::Query& query) {
  graphsync::Request request{.root = root,
                             .selector = ipld::dag_cbor::encode(query.syntax),
                             .priority = priority,
                             .extensions = std::move(extensions)};
  Bytes serial;
  append_big_endian(serial, ++last_id_, 8);
  copy_bytes(serial, request.id);
  send(peer, graphsync::encode_request(request));
  return request.id;
}

void Mock::update(const Endpoint& peer, const graphsync::WireId& id, Extensions extensions) {
  send(peer, graphsync::encode_request({.id = id,
                                        .type = graphsync::Request::Type::update,
                                        .extensions = std::move(extensions)}));
}

std::vector<graphsync::Status> Mock::statuses(const graphsync::WireId& id) const {
  std::vector<graphsync::Status> all;
  for (const graphsync::Response& response : responses) {
    if (response.id == id && (all.empty() || all.back() != response.status))
      all.push_back(response.status);
  }
  return all;
}

std::vector<graphsync::Entry> Mock::entries(const graphsync::WireId& id) const {
  std::vector<graphsync::Entry> all;
  for (const graphsync::Response& response : responses) {
    if (response.id == id) all.insert(all.end(), response.entries.begin(), response.entries.end());
  }
  return all;
}

void Mock::on_accepted(p2p::StreamRef stream, Instant /*now*/) {
  inbound_.emplace(stream, limits::message_bytes);
}

void Mock::on_data(p2p::StreamRef stream, ByteView data, Instant now) {
  if (reads) host.release_credit(stream, data.size(), now);
  while (const auto frame = inbound_.at(stream).read(data).value()) {
    graphsync::Message message = graphsync::decode_message(*frame).value();
    std::ranges::move(message.requests, std::back_inserter(requests));
    std::ranges::move(message.responses, std::back_inserter(responses));
  }
}

void Mock::on_failed(p2p::StreamRef stream, const Error& /*error*/, Instant /*now*/) {
  std::erase_if(outbound_, [&](const auto& one) { return one.second == stream; });
}

}  // namespace dagferry::test
