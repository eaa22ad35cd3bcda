#include "support/simulated_peers.hpp"

#include "base/limits.hpp"
#include "ipld/dag_cbor.hpp"
#include "proto/datatransfer/vouchers.hpp"

namespace dagferry::test {
namespace {

class DiskDestination final : public storage::Destination, private storage::WalkSink {
 public:
  explicit DiskDestination(std::shared_ptr<Disk> disk)
      : disk_(std::move(disk)), store_(disk_->blocks) {}

  Result<storage::Earlier> open() override {
    return storage::Earlier{disk_->checkpoint, true, disk_->walked_to_end};
  }
  storage::BlockKeeper& store() override { return store_; }
  [[nodiscard]] bool may_hold_others() const override { return disk_->has_earlier_version; }
  std::unique_ptr<ipld::SeenSet> make_set() override {
    return std::make_unique<ipld::SeenCache>(SIZE_MAX);
  }
  Result<storage::WalkSink*> begin_walk(bool from_checkpoint, ipld::SeenSet& /*seen*/) override {
    if (!from_checkpoint) disk_->written.clear();
    return static_cast<storage::WalkSink*>(this);
  }
  [[nodiscard]] bool save_is_due() const override { return false; }
  Result<void> save(ByteView checkpoint) override { return close(checkpoint, false); }
  Result<void> close(ByteView checkpoint, bool walked_to_end) override {
    disk_->checkpoint = to_bytes(checkpoint);
    disk_->walked_to_end = walked_to_end;
    return {};
  }

 private:
  Result<void> on_block(const storage::Visit& visit) override {
    if (visit.first) disk_->written.push_back(visit.step->cid);
    if (visit.fresh == nullptr) return {};
    return disk_->blocks->put(visit.fresh->cid(), visit.fresh->data().view());
  }

  std::shared_ptr<Disk> disk_;
  storage::ApplicationStore store_;
};

fetch::Driver::Setup set_up(const Cid& root, const FetchOptions& options) {
  return {.info = {.root = root,
                   .selector = ipld::dag_cbor::encode(options.query.syntax),
                   .priority = options.priority,
                   .extensions = options.extensions},
          .fetch = {{root, options.query, {}, options.start},
                    options.disk->make_output ? options.disk->make_output()
                                              : std::make_unique<DiskDestination>(options.disk)},
          .run = options.reader,
          .has_reader = options.reader != nullptr};
}

// A fault that was planted for the node can hit the test's own look at the journal. Each strikes
// once, so the look is repeated.
auto past_planted_faults(const auto& look) {
  constexpr int repeats_max = 8;
  auto found = look();
  for (int repeats = 0; !found && repeats < repeats_max; ++repeats) found = look();
  return must(std::move(found));
}

}  // namespace

std::string Fetch::result() const { return outcome ? describe(*outcome) : "not ended"; }

Peer::Peer(Simulation& simulation, Limits limits, std::shared_ptr<Policy> policy)
    : Peer(simulation, std::make_shared<Machine>(limits, std::move(policy))) {}

Peer::Peer(Simulation& simulation, std::shared_ptr<Machine> on)
    : Endpoint(net::PrivateKey::decode(on->key).value()),
      machine(std::move(on)),
      http(simulation, *this),
      stack(host,
            {.limits = machine->limits,
             .run = simulation.job_queue(*this),
             .events = this,
             .policy = machine->policy,
             .make_source =
                 [this](const std::string& peer, const std::string& proof) {
                   const bool is_allowed = !machine->gate || machine->gate(peer, proof);
                   return std::make_unique<storage::ApplicationStore>(
                       is_allowed ? served : std::make_shared<Dag>());
                 },
             .on_source_error = [](const Error&) {}},
            transfer_config(simulation), [this]() -> net::HttpClient& { return http; }),
      simulation_(&simulation) {
  machine->journal
      ->for_each_unfinished([&](const storage::JournalRow& row) {
        transfers.restore(transfer::Record::from_row(row).value(), simulation.now());
      })
      .value();
  simulation.schedule({}, *this, [this] { transfers.wake_stored(simulation_->now()); });
}

datatransfer::Config Peer::transfer_config(Simulation& simulation) {
  datatransfer::Config config{{.limits = machine->limits,
                               .calendar = calendar(),
                               .seed = simulation.pick(SIZE_MAX),
                               .run = simulation.job_queue(*this),
                               .journal = machine->journal.get(),
                               .events = this,
                               .policy = machine->policy},
                              machine->validators};
  // A disk that is slow for blocks need not be slow for the journal.
  config.run_journal = [this](Job job) {
    simulation_->schedule(simulation_->up_to(1ms), *this, [this, job = std::move(job)]() mutable {
      job.work();
      simulation_->schedule(
          simulation_->up_to(1ms), *this,
          [this, done = std::move(job.done)]() mutable { done(simulation_->now()); });
    });
  };
  if (config.validators.emplace(datatransfer::own_voucher_type, std::make_shared<Terms>()).second) {
    config.own_voucher_types = {datatransfer::own_voucher_type};
  }
  config.responder_monitor = [this] { return machine->monitor; };
  config.make_fetch = [this](const transfer::Record& record, const auto&) {
    if (!record.info.is_pull) std::ignore = pushed(record.info.root);
    return set_up(
        record.info.root,
        {.query =
             ipld::Query::from_syntax(ipld::dag_cbor::decode(record.info.selector).value()).value(),
         .disk =
             machine->disks.at(record.info.is_pull ? record.key : record.info.root.to_string())});
  };
  config.make_push_source = [this] { return std::make_unique<storage::ApplicationStore>(served); };
  return config;
}

Disk& Peer::pushed(const Cid& root) const {
  return *machine->disks.try_emplace(root.to_string(), std::make_shared<Disk>()).first->second;
}

// The simulation's clock starts on 1 January 2030.
transfer::Calendar Peer::calendar() const {
  return {Instant(), std::chrono::sys_days(std::chrono::year(2030) / 1 / 1) + machine->clock_error};
}

Time Peer::time() const { return calendar().time_of(simulation_->now()); }

Fetch& Peer::fetch(Endpoint& from, const Cid& root, const FetchOptions& options) {
  transfer::TransferSpec opening{.fetch = set_up(root, options)};
  opening.record.key =
      fmt::format("get {} {}", root.to_string(), static_cast<const void*>(options.disk.get()));
  machine->disks[opening.record.key] = options.disk;
  return open(from, root, options, std::move(opening));
}

Fetch& Peer::push(Endpoint& to, const Cid& root, const FetchOptions& options) {
  transfer::TransferSpec opening;
  transfer::Record& record = opening.record;
  record.key = fmt::format("push {} {}", root.to_string(), to.id.to_string());
  record.info.is_pull = false;
  record.info.vouchers = {datatransfer::push_voucher({})};
  FetchOptions pushing = options;
  pushing.protocol = Protocol::data_transfer;
  return open(to, root, pushing, std::move(opening));
}

Fetch& Peer::open(Endpoint& peer, const Cid& root, const FetchOptions& options,
                  transfer::TransferSpec opening) {
  Fetch& fetch = fetches_.emplace_back(Fetch{.disk = options.disk});
  transfer::Record& record = opening.record;
  opening.peer = peer.id;
  record.addresses = {peer.address()};
  for (const Endpoint* source : options.more_sources) record.addresses.push_back(source->address());
  std::ranges::copy(options.gateways, std::back_inserter(record.addresses));
  if (options.search) {
    record.addresses.clear();
    record.search.emplace();
    opening.peer = {};
  }
  record.monitor = options.monitor;
  record.wanted_protocol = options.protocol;
  record.info.protocol =
      options.protocol == Protocol::automatic ? Protocol::data_transfer : options.protocol;
  record.info.root = root;
  record.info.selector = ipld::dag_cbor::encode(options.query.syntax);
  record.info.detached = options.detached;
  record.priority = options.priority;
  record.rate_limit = options.rate_limit;
  record.plan = {0};
  record.has_custom_voucher = options.voucher.has_value();
  if (options.voucher) record.info.vouchers = {*options.voucher};

  opening.observer.on_progress = [&fetch](const Progress& progress) {
    ensure(progress.bytes >= fetch.progress.bytes, "progress never goes down");
    if (fetch.phases.empty() || fetch.phases.back() != progress.phase)
      fetch.phases.push_back(progress.phase);
    fetch.progress = progress;
  };
  opening.observer.on_notice = [](std::string_view) {};
  opening.observer.unblock = [] {};
  opening.observer.on_done = [this, &fetch](Outcome outcome) {
    fetch.outcome = std::move(outcome);
    fetch.ended_at = simulation_->now();
    ++fetch.endings;
  };
  simulation_->act(*this, [&] {
    const transfer::Transfer& live = transfers.open(std::move(opening), simulation_->now());
    if (live.driver() != nullptr) fetch.id = live.driver()->info().id;
    fetch.transfer = live.id();
  });
  return fetch;
}

Peer& Peer::reboot(Duration downtime) {
  simulation_->kill(*this);
  simulation_->run_for(downtime);
  return simulation_->add<Peer>(machine);
}

Result<void> Peer::command(
    const TransferId& transfer,
    const std::function<void(transfer::Transfer&, transfer::Reply, Instant)>& action) {
  transfer::Transfer* live = transfers.find(transfer);
  if (live == nullptr) return fail(ErrorCode::not_found, "it has finished");
  const auto answer = std::make_shared<std::optional<Result<void>>>();
  simulation_->act(*this, [&] {
    action(
        *live, [answer](Result<void> result) { *answer = std::move(result); }, simulation_->now());
  });
  simulation_->run_until([&] { return answer->has_value(); });
  return answer->value_or(fail(ErrorCode::timeout, "the command was not answered"));
}

std::vector<TransferInfo> Peer::all_transfers() const {
  std::vector<TransferInfo> all;
  const std::vector<TransferId> ids =
      past_planted_faults([&] { return machine->journal->select({}); });
  all.reserve(ids.size());
  for (const TransferId& id : ids) {
    if (const transfer::Transfer* live = transfers.find(id)) {
      all.push_back(live->describe());
      continue;
    }
    const storage::JournalRow row =
        must(past_planted_faults([&] { return machine->journal->find(id); }));
    auto& [body, info] = decoded_[id];
    if (std::exchange(body, row.body) != row.body)
      info = transfer::Record::from_row(row).value().info;
    all.push_back(info);
  }
  return all;
}

void Peer::steer(RequestId request, Verdict verdict) {
  simulation_->schedule({}, *this, [this, request, verdict = std::move(verdict)] {
    stack.steer(request, verdict, simulation_->now());
  });
}

std::shared_ptr<std::optional<Result<void>>> Peer::pause(RequestId request, Duration timeout) {
  auto answer = std::make_shared<std::optional<Result<void>>>();
  simulation_->act(*this, [&] {
    const auto fetch = std::ranges::find(fetches_, request, &Fetch::id);
    transfer::Transfer* live = transfers.find(fetch->transfer);
    const auto on_answer = [answer](Result<void> result) { *answer = std::move(result); };
    live != nullptr ? live->pause(timeout, on_answer, simulation_->now()) : on_answer({});
  });
  return answer;
}

PeerStats Peer::stats(const Endpoint& peer) const {
  return stack.peer_stats(peer.id, simulation_->now());
}

std::size_t Peer::count(Event::Kind kind) const {
  return std::ranges::count(events, kind, &Event::kind);
}

bool Peer::is_at_rest() const {
  const NodeStats totals = stack.totals();
  const bool owes_no_outcome = std::ranges::all_of(fetches_, &Fetch::done);
  return owes_no_outcome && totals.incoming == 0 && totals.outgoing == 0 &&
         totals.reserved_bytes == 0 && totals.traffic.backlog_bytes == 0 && stack.audit().empty();
}

void Peer::publish(const Event& event) {
  if (on_event) return on_event(event);
  events.push_back(event);
}

void Mock::send(const Endpoint& peer, const graphsync::Frame& frame) {
  simulation_->act(*this, [&] {
    const net::ConnectionId connection = host.find_connection(peer.id).value_or(0);
    if (!outbound_.contains(connection)) {
      outbound_[connection] = host.open_stream(connection, *this).value_or(net::StreamRef());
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

void Mock::tell(const Endpoint& peer, const datatransfer::Message& message) {
  simulation_->act(
      *this, [&] { messenger_.send(host.find_connection(peer.id).value_or(0), {}, message); });
}

void Mock::reset_streams() {
  for (const auto& [stream, frames] : inbound_) host.reset_stream(stream);
}

void Mock::settle(Instant /*now*/) {
  while (const auto news = messenger_.poll()) {
    const auto* received = std::get_if<datatransfer::Messenger::Received>(&*news);
    if (received == nullptr) continue;
    messages.push_back(received->message);
    if (on_message)
      simulation_->schedule({}, *this,
                            [this, message = received->message] { on_message(message); });
  }
}

void Mock::on_accepted(net::StreamRef stream, Instant /*now*/) {
  inbound_.emplace(stream, limits::message_bytes);
}

void Mock::on_data(net::StreamRef stream, ByteView data, Instant now) {
  if (reads) host.release_credit(stream, data.size(), now);
  while (const auto frame = inbound_.at(stream).read(data).value()) {
    graphsync::Message message = graphsync::decode_message(*frame).value();
    for (const graphsync::Request& request : message.requests) {
      if (on_request) simulation_->schedule({}, *this, [this, request] { on_request(request); });
    }
    std::ranges::move(message.requests, std::back_inserter(requests));
    std::ranges::move(message.responses, std::back_inserter(responses));
  }
}

void Mock::on_failed(net::StreamRef stream, const Error& /*error*/, Instant /*now*/) {
  std::erase_if(outbound_, [&](const auto& one) { return one.second == stream; });
}

}  // namespace dagferry::test
