#include "proto/graphsync/requester.hpp"

#include "base/numbers.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "ipld/dag_cbor.hpp"

namespace dagferry::graphsync {
namespace {

// What a crash can cost. A disk that is slow to sync is asked less often.
constexpr Duration save_interval_min = std::chrono::milliseconds(250);
constexpr int save_interval_per_save_time = 8;
// Go's walk never ends on a DAG that repeats itself enough.
constexpr Duration parting_time_max = std::chrono::minutes(10);
constexpr std::size_t partings_max = 1024;
// How long a stream's reader may hold up the other requests to a peer.
constexpr Duration reader_wait_max = std::chrono::seconds(1);

}  // namespace

Requester::Transfer* Requester::find(RequestId id) {
  const auto found = transfers_.find(id);
  return found == transfers_.end() ? nullptr : &found->second;
}

std::vector<Requester::Transfer*> Requester::transfers_to(const net::PeerId& peer) {
  std::vector<Transfer*> all;
  const auto known = by_peer_.find(peer);
  if (known == by_peer_.end()) return all;
  for (const RequestId id : known->second) all.push_back(find(id));
  return all;
}

void Requester::set_peer(Transfer& transfer, const net::PeerId& peer) {
  transfer.setup.peer = peer;
  transfer.setup.info.peer = peer.to_string();
  transfer.info = std::make_shared<const RequestInfo>(transfer.setup.info);
  transfer.peers.insert(peer);
  by_peer_[peer].insert(transfer.id());
}

void Requester::forget_peers(Transfer& transfer) {
  for (const net::PeerId& peer : std::exchange(transfer.peers, {})) {
    std::set<RequestId>& ids = by_peer_.at(peer);
    ids.erase(transfer.id());
    if (ids.empty()) by_peer_.erase(peer);
  }
}

RequestId Requester::start(Setup setup, std::uint64_t allowance, Instant now) {
  setup.info.id = std::exchange(next_id_, next_id_ + 2);
  setup.download.policy = config_->policy;
  Transfer& transfer = transfers_[setup.info.id];
  transfer.has_peer = setup.download.has_peer;
  transfer.download = std::make_shared<Download>(std::move(setup.download));
  transfer.sources.resize(setup.source_count);
  transfer.shares.resize(setup.source_count);
  transfer.setup = std::move(setup);
  transfer.created = now;
  transfer.allowance = allowance;
  set_peer(transfer, transfer.setup.peer);
  reconcile(transfer, now);
  return transfer.id();
}

bool Requester::open_leg(RequestId id, net::ConnectionId connection, Extensions extensions,
                         Subrequest pass, Instant now) {
  Transfer& transfer = transfers_.at(id);
  const net::PeerId* peer = wire_->attach(connection);
  if (peer == nullptr) return false;
  transfer.connection = connection;
  if (*peer != transfer.setup.peer) {
    forget_peers(transfer);
    set_peer(transfer, *peer);
  }
  Request request = std::exchange(transfer.unsent, {}).value_or(Request());
  extensions.merge(std::exchange(transfer.next_extensions, {}));
  extensions.merge(request.extensions);
  request.extensions = std::move(extensions);
  transfer.leg = OpenLeg{request.id};
  transfer.has_entries = transfer.leg_finished = false;
  legs_[request.id] = id;
  attributes_.offer(id, 0, connection, std::move(pass), now);
  // An update must not overtake its request on a new stream.
  wire_->outbox(connection)->pin();
  send(transfer, connection, request, now);
  if (!std::exchange(transfer.announced, true)) publish(transfer, Event::Kind::request_queued);
  notices_->changed(id);
  return true;
}

void Requester::drop_leg(RequestId id, Instant now) {
  Transfer* transfer = find(id);
  if (transfer == nullptr) return;
  const bool is_attached = transfer->sources.size() == 1 && transfer->sources.front().connection;
  if (!transfer->leg && !is_attached && !attributes_.is_offered(id, 0)) return;
  attributes_.withdraw(id, 0, now);
  if (transfer->leg) close_leg(*transfer, std::nullopt, now);
  if (is_attached) drop_source(*transfer, 0, now);
  reconcile(*transfer, now);
}

void Requester::send_parting(net::ConnectionId connection, Request request, Instant now) {
  if (wire_->attach(connection) == nullptr) return;
  random_bytes(request.id);
  request.extensions[extension::skip_repeats] = encode_flag(true);
  request.extensions[extension::do_not_send_first] =
      ipld::dag_cbor::encode(ipld::Value(ipld::Integer{false, count_max}));
  wire_->send(connection, {encode_request(request)}, true, now);
  if (partings_.size() == partings_max) partings_.pop_front();
  partings_.push_back({now + parting_time_max, connection, request.id});
}

void Requester::allow(RequestId id, std::uint64_t payload_bytes, Instant now) {
  Transfer* transfer = find(id);
  if (transfer == nullptr || transfer->allowance == payload_bytes) return;
  transfer->allowance = payload_bytes;
  transfer->runnable = true;
  reconcile(*transfer, now);
}

void Requester::steer(RequestId id, Verdict verdict, Instant now) {
  Transfer* transfer = find(id);
  if (transfer == nullptr) return;
  transfer->verdicts.push_back(std::move(verdict));
  reconcile(*transfer, now);
}

void Requester::pause(RequestId id, Duration timeout, PauseCallback callback, Instant now) {
  Transfer* transfer = find(id);
  if (transfer == nullptr) return callback({});
  transfer->pause_timeout = timeout;
  transfer->pause_callbacks.push_back(std::move(callback));
  steer(id, {Verdict::Action::pause}, now);
}

void Requester::handle_response(const net::PeerId& peer, Response response, Reservation held,
                                Instant now) {
  if (const auto errand = errands_.find(response.id); errand != errands_.end()) {
    const auto [request, id] = errand->second;
    const Transfer& transfer = transfers_.at(request);
    if (transfer.sources[transfer.errands.at(id).source].peer != peer) return;
    return handle_delivery(request, {id, std::move(response)},
                           std::make_shared<Reservation>(std::move(held)), now);
  }
  const auto known = legs_.find(response.id);
  if (known == legs_.end()) return;
  Transfer& transfer = transfers_.at(known->second);
  if (transfer.setup.peer != peer || !transfer.leg) return;

  OpenLeg& leg = *transfer.leg;
  leg.answered = true;
  leg.acknowledged = response.status == Status::acknowledged;
  transfer.has_entries = transfer.has_entries || !response.entries.empty();
  leg.paused_by_peer = response.status == Status::paused;
  if (transfer.pause == Pause::asked && leg.paused_by_peer &&
      response.extensions.contains(extension::pause)) {
    leg.pause_answered = true;
  }
  if (!response.extensions.empty())
    notices_->push({transfer.id(), ExtensionsReceived{response.extensions}});
  if (transfer.has_entries && !std::exchange(transfer.started, true)) {
    publish(transfer, Event::Kind::request_started);
  }
  transfer.received_bytes += response.wire_bytes;
  transfer.held.push_back(std::move(held));
  const bool ended = is_terminal(response.status);
  transfer.input.responses.push_back(std::move(response));
  if (ended) forget_leg(transfer, false, now);
  reconcile(transfer, now);
}

void Requester::handle_sent(const OutgoingMessage& parcel) {
  if (Transfer* transfer = find(parcel.owner)) transfer->sent_bytes += parcel.frame.size;
}

// A request that was answered has arrived. If the connection is gone, its last responses may still
// be in decoding, and handle_disconnected() follows them.
void Requester::handle_send_failed(net::ConnectionId connection, const net::PeerId& peer,
                                   const Error& error, Instant now) {
  if (wire_->attach(connection) == nullptr) return;
  lose_sources_if(
      peer,
      [&](const Source& source) { return source.connection == connection && source.errands > 0; },
      error, now);
  for (Transfer* transfer : transfers_to(peer)) {
    if (transfer->connection != connection || !transfer->leg) continue;
    // If an update to pause or resume went with the stream, a new leg sets things right.
    if (transfer->leg->answered && !transfer->leg->paused_by_peer) continue;
    const bool answered = transfer->leg->answered;
    forget_leg(*transfer, answered, now);
    close_leg(*transfer, answered ? std::nullopt : std::optional(error), now);
    reconcile(*transfer, now);
  }
}

// There is no telling which request a lost message was for. After a mere reset, the responder
// either sends the message again or fails the request.
void Requester::handle_receive_failed(const net::PeerId& peer, const Error& error, Instant now) {
  if (error.code != ErrorCode::protocol) return;
  lose_sources_if(peer, [](const Source& source) { return source.errands > 0; }, error, now);
  for (Transfer* transfer : transfers_to(peer)) {
    if (!transfer->leg) continue;
    close_leg(*transfer, error, now);
    reconcile(*transfer, now);
  }
}

void Requester::handle_disconnected(net::ConnectionId connection, const net::PeerId& peer,
                                    const Error& error, Instant now) {
  const Error lost = fail("lost the connection to the peer", error).error();
  lose_sources_if(
      peer, [&](const Source& source) { return source.connection == connection; }, lost, now);
  for (Transfer* transfer : transfers_to(peer)) {
    if (transfer->connection != connection) continue;
    if (transfer->leg)
      close_leg(*transfer, transfer->wants_pause ? std::nullopt : std::optional(lost), now);
    transfer->connection.reset();
    reconcile(*transfer, now);
  }
}

void Requester::handle_timeout(Instant now) {
  for (; !partings_.empty() && partings_.front().cancel_at <= now; partings_.pop_front()) {
    const Parting& parting = partings_.front();
    wire_->send(parting.connection, {encode_request({parting.id, Request::Type::cancel})}, true,
                now);
  }
  attributes_.handle_timeout(now);
  while (poll_timeout() <= now) reconcile(transfers_.at(deadlines_.begin()->second), now);
}

Instant Requester::poll_timeout() const {
  return std::min({deadlines_.empty() ? never : deadlines_.begin()->first,
                   partings_.empty() ? never : partings_.front().cancel_at,
                   attributes_.poll_timeout()});
}

// Checked at every change, so that a stream of empty responses cannot keep the deadline away.
void Requester::enforce_pause_deadline(Transfer& transfer, Instant now) {
  if (!transfer.leg || transfer.pause_due_at > now || transfer.leg->pause_answered) return;
  transfer.pause_error = make_error(
      ErrorCode::timeout, "the peer did not answer the pause within {}, so we cancelled instead",
      format_duration(transfer.pause_timeout));
  close_leg(transfer, std::nullopt, now);
}

void Requester::reconcile(Transfer& transfer, Instant now) {
  notices_->changed(transfer.id());
  if (transfer.in_job() && transfer.deadline <= now) make_way_for_others(transfer, now);
  if (transfer.in_job()) return;
  for (Verdict& verdict : std::exchange(transfer.verdicts, {})) {
    apply(transfer, std::move(verdict), now);
  }
  enforce_pause_deadline(transfer, now);
  reconcile_pause(transfer, now);

  const Download::Input& input = transfer.input;
  if (transfer.runnable || !input.responses.empty() || input.leg_closed || input.abort ||
      !input.deliveries.empty() || attributes_.has_input(transfer.id()) ||
      std::min(transfer.save_at, transfer.errands_due_at) <= now) {
    start_job(transfer, now);
  } else {
    rest(transfer);
  }
}

void Requester::apply(Transfer& transfer, Verdict verdict, Instant now) {
  if (const auto sendable = check_sendable(verdict.extensions); !sendable) {
    transfer.input.abort = sendable.error();
    return;
  }
  if (!verdict.extensions.empty()) send_update(transfer, std::move(verdict.extensions), now);
  if (verdict.action == Verdict::Action::end) {
    transfer.input.abort = {ErrorCode::interrupted,
                            verdict.reason.empty() ? "interrupted" : escape(verdict.reason)};
  } else if (verdict.action != Verdict::Action::none) {
    transfer.wants_pause = verdict.action == Verdict::Action::pause;
  }
}

// Only one update is under way at a time, so each answer belongs to the pause that awaits it.
void Requester::reconcile_pause(Transfer& transfer, Instant now) {
  const Pause before = transfer.pause;
  if (transfer.pause == Pause::none && transfer.wants_pause) {
    if (transfer.leg && transfer.leg->can_pause) {
      transfer.leg->pause_answered = false;
      send_update(transfer, {{extension::pause, encode_flag(true)}}, now);
      transfer.pause = Pause::asked;
      transfer.pause_due_at = now + transfer.pause_timeout;
    } else {
      if (transfer.leg || transfer.unsent) close_leg(transfer, std::nullopt, now);
      for (SourceId source = 0; source < transfer.sources.size(); ++source)
        call_off_errands(transfer, source, now);
      transfer.pause = Pause::local;
    }
  }
  if (transfer.pause != Pause::none && !transfer.leg) transfer.pause = Pause::local;
  if (transfer.pause == Pause::asked && transfer.leg && transfer.leg->pause_answered) {
    transfer.pause = Pause::held;
  }
  if (transfer.pause != Pause::asked) transfer.pause_due_at = never;

  if (!transfer.wants_pause && transfer.pause != Pause::asked) {
    if (transfer.pause == Pause::held) {
      send_update(transfer, {{extension::pause, encode_flag(false)}}, now);
    }
    transfer.pause = Pause::none;
    transfer.pause_error.reset();
    for (const PauseCallback& callback : std::exchange(transfer.pause_callbacks, {})) callback({});
  }
  if (transfer.pause != before) transfer.runnable = true;
}

void Requester::rest(Transfer& transfer) {
  if (transfer.pause == Pause::held || transfer.pause == Pause::local) {
    const std::optional<Error> error = std::exchange(transfer.pause_error, {});
    for (const PauseCallback& callback : std::exchange(transfer.pause_callbacks, {})) {
      callback(error ? std::unexpected(*error) : Result<void>());
    }
  }
  set_deadline(transfer,
               std::min({transfer.save_at, transfer.pause_due_at, transfer.errands_due_at}));
}

void Requester::set_deadline(Transfer& transfer, Instant deadline) {
  deadlines_.erase({transfer.deadline, transfer.id()});
  transfer.deadline = deadline;
  if (deadline != never) deadlines_.emplace(deadline, transfer.id());
}

// A peer's requests share their credit, and the reader may be waiting for one of the others, as in
// `cmp <(get A) <(get B)`. What has arrived is still used, and the rest is asked for again later.
void Requester::make_way_for_others(Transfer& transfer, Instant now) {
  set_deadline(transfer, now + reader_wait_max);
  const auto has_others = [this](const net::PeerId& peer) { return by_peer_.at(peer).size() > 1; };
  if (std::ranges::none_of(transfer.peers, has_others)) return;
  if (transfer.leg) close_leg(transfer, std::nullopt, now);
  for (SourceId source = 0; source < transfer.sources.size(); ++source)
    call_off_errands(transfer, source, now);
  for (Reservation& held : transfer.held) held = {};
  for (std::shared_ptr<void>& held : transfer.held_deliveries) held = nullptr;
}

void Requester::start_job(Transfer& transfer, Instant now) {
  set_deadline(transfer, transfer.setup.has_reader ? now + reader_wait_max : never);
  transfer.busy_since = now;
  transfer.runnable = false;
  Download::Input input = std::exchange(transfer.input, {});
  input.info = transfer.info;
  input.now = now;
  input.attributes = attributes_.take_input(transfer.id(), now);
  input.streams_instead = transfer.streams_instead;
  for (const Source& source : transfer.sources) input.sources.push_back(source.state);
  input.paused = transfer.pause != Pause::none;
  input.allowance = transfer.allowance;
  input.save = transfer.save_at <= now;
  input.record_blocks = config_->events->wants_blocks();
  const auto report = std::make_shared<Download::Report>();
  const JobQueue& run = transfer.setup.run ? transfer.setup.run : config_->run;
  run({[download = transfer.download, input = std::move(input), report]() mutable {
         *report = download->run(std::move(input));
       },
       [this, id = transfer.id(), report, now](Instant done_at) {
         finish_job(transfers_.at(id), std::move(*report), done_at - now, done_at);
       }});
}

void Requester::finish_job(Transfer& transfer, Download::Report report, Duration took,
                           Instant now) {
  set_deadline(transfer, never);
  transfer.busy_since = never;
  transfer.payload_bytes = report.payload_bytes;
  for (BlockInfo& block : report.received) {
    publish(transfer, Event::Kind::block_received, {.block = std::move(block)});
  }
  if (report.leg_ended) {
    // A response that has sent its last block ends by itself, unless it is paused.
    const bool paused =
        transfer.pause != Pause::none || (transfer.leg && transfer.leg->paused_by_peer);
    forget_leg(transfer, report.cancel || paused, now);
    transfer.input.responses.clear();
    transfer.input.leg_closed = false;
    transfer.leg_finished = report.leg_finished;
  }
  transfer.shares.front().blocks += report.streamed.blocks;
  transfer.shares.front().bytes += report.streamed.bytes;
  take_errand_news(transfer, report, now);
  take_attribute_news(transfer, std::move(report.attributes), now);
  if (report.refusal) notices_->push({transfer.id(), *std::move(report.refusal)});
  if (report.outcome) return finish(transfer, *std::move(report.outcome));

  while (transfer.held.size() > report.buffered_responses + transfer.input.responses.size()) {
    transfer.held.pop_front();
  }
  if (report.request) transfer.unsent = std::move(report.request);
  if (transfer.leg) transfer.leg->can_pause = report.can_pause;
  // Time that we spend on local blocks is not the peer's.
  if (report.progressed || report.runnable) ++transfer.advances;
  if (!report.unsaved) {
    transfer.save_at = never;
    transfer.save_interval = std::max(save_interval_min, took * save_interval_per_save_time);
  } else if (transfer.save_at == never) {
    transfer.save_at = now + transfer.save_interval;
  }
  transfer.runnable = transfer.runnable || report.runnable;
  transfer.progress = report.progress;
  transfer.loads = report.loads;
  transfer.path = std::move(report.path);
  transfer.verdicts.insert(transfer.verdicts.begin(), report.verdicts.begin(),
                           report.verdicts.end());
  reconcile(transfer, now);
}

void Requester::finish(Transfer& transfer, Outcome outcome) {
  outcome.progress.wire_bytes = transfer.queued_bytes + transfer.received_bytes;
  publish(transfer, Event::Kind::request_finished, {.error = outcome.error});
  forget_peers(transfer);
  auto ended = transfers_.extract(transfer.id());
  ended.mapped().download = nullptr;
  RequestStatus last = standing_of(ended.mapped());
  outcome.progress.phase = last.progress.phase;
  last.progress = outcome.progress;
  outcome.sources = ended.mapped().shares;
  notices_->push({ended.key(), Fetched{std::move(outcome), last}});
  for (const PauseCallback& callback : ended.mapped().pause_callbacks) callback({});
}

void Requester::send(Transfer& transfer, std::optional<net::ConnectionId> connection,
                     const Request& request, Instant now) {
  if (!connection) return;
  Frame frame = encode_request(request);
  transfer.queued_bytes += frame.size;
  wire_->send(*connection, {std::move(frame), transfer.id()}, true, now);
}

// Between legs, the extensions wait for the next request.
void Requester::send_update(Transfer& transfer, Extensions extensions, Instant now) {
  if (transfer.leg) {
    return send(transfer, transfer.connection,
                {.id = transfer.leg->id,
                 .type = Request::Type::update,
                 .extensions = std::move(extensions)},
                now);
  }
  for (auto& [name, value] : extensions) transfer.next_extensions[name] = std::move(value);
}

void Requester::forget_leg(Transfer& transfer, bool cancel, Instant now) {
  transfer.unsent.reset();
  if (!transfer.leg) return;
  const WireId id = transfer.leg->id;
  transfer.leg.reset();
  legs_.erase(id);
  if (cancel) send(transfer, transfer.connection, {.id = id, .type = Request::Type::cancel}, now);
  Outbox* outbox = transfer.connection ? wire_->outbox(*transfer.connection) : nullptr;
  if (outbox != nullptr) outbox->unpin();
}

void Requester::close_leg(Transfer& transfer, std::optional<Error> lost, Instant now) {
  forget_leg(transfer, true, now);
  transfer.input.leg_closed = true;
  if (lost) notices_->push({transfer.id(), Setback{*std::move(lost)}});
}

void Requester::publish(const Transfer& transfer, Event::Kind kind, Event event) const {
  event.kind = kind;
  event.request = transfer.id();
  event.direction = Direction::outgoing;
  event.peer = transfer.info->peer;
  config_->events->publish(event);
}

}  // namespace dagferry::graphsync
