// The Requester's dealings with a download's sources: their errands, on the wire or with a courier.
#include "proto/graphsync/requester.hpp"

namespace dagferry::graphsync {
namespace {

// Half of what a dagferry responder lets one peer have waiting.
constexpr std::size_t errands_per_peer_max = 512;

ipld::Query query_for(Errand::Reach reach) {
  if (reach == Errand::Reach::block) return ipld::Query::one_block();
  return reach == Errand::Reach::near ? ipld::Query::whole_dag(go_depth_max)
                                      : ipld::Query::whole_dag();
}

}  // namespace

bool Requester::attach(RequestId id, SourceId source, net::ConnectionId connection, Subrequest pass,
                       Instant now) {
  const net::PeerId* peer = wire_->attach(connection);
  if (peer == nullptr) return false;
  Transfer& transfer = transfers_.at(id);
  drop_source(transfer, source, now);
  if (transfer.sources.size() == 1 && *peer != transfer.setup.peer) {
    forget_peers(transfer);
    set_peer(transfer, *peer);
  }
  transfer.peers.insert(*peer);
  by_peer_[*peer].insert(id);
  attributes_.offer(id, source, connection, pass, now);
  transfer.sources.at(source) = {
      {SourceState::Link::up, errands_per_peer_max}, connection, *peer, std::move(pass)};
  transfer.runnable = true;
  reconcile(transfer, now);
  return true;
}

void Requester::attach(RequestId id, SourceId source, std::shared_ptr<Courier> courier,
                       Instant now) {
  Transfer& transfer = transfers_.at(id);
  drop_source(transfer, source, now);
  attributes_.rule_out(id, source, now);
  transfer.sources.at(source) = {.state = {SourceState::Link::up, courier->errands_max()},
                                 .courier = std::move(courier)};
  transfer.runnable = true;
  reconcile(transfer, now);
}

void Requester::detach(RequestId id, SourceId source, bool for_good, Instant now) {
  Transfer* transfer = find(id);
  if (transfer == nullptr) return;
  drop_source(*transfer, source, now);
  if (for_good) {
    transfer->sources.at(source).state.link = SourceState::Link::gone;
    attributes_.rule_out(id, source, now);
  }
  transfer->runnable = true;
  reconcile(*transfer, now);
}

void Requester::stream_instead(RequestId id, Instant now) {
  Transfer* transfer = find(id);
  if (transfer == nullptr) return;
  for (SourceId source = 0; source < transfer->sources.size(); ++source)
    drop_source(*transfer, source, now);
  attributes_.keep_one_source(id);
  transfer->streams_instead = transfer->runnable = true;
  reconcile(*transfer, now);
}

SourceStanding Requester::source_standing(RequestId id, SourceId source) const {
  const auto found = transfers_.find(id);
  if (found == transfers_.end()) return {};
  SourceStanding standing = standing_of(found->second, source);
  standing.owes_attributes = attributes_.is_asking(id, source);
  return standing;
}

SourceStanding Requester::standing_of(const Transfer& transfer, SourceId id) {
  const Source& source = transfer.sources.at(id);
  return {source.errands > 0, source.errands_in_flow > 0, source.errands_paused > 0,
          transfer.shares.at(id)};
}

void Requester::handle_delivery(RequestId id, Delivery delivery, std::shared_ptr<void> held,
                                Instant now) {
  Transfer* transfer = find(id);
  if (transfer == nullptr) return;
  const auto open = transfer->errands.find(delivery.errand);
  if (open == transfer->errands.end()) return;
  const Response& response = delivery.response;
  transfer->received_bytes += response.wire_bytes;
  if (!response.entries.empty() && !std::exchange(transfer->started, true))
    publish(*transfer, Event::Kind::request_started);
  set_status(*transfer, open->second, response.status);
  if (delivery.failure || is_terminal(response.status))
    forget_errand(*transfer, delivery.errand, false, now);
  // Every errand gets one of these, and none is worth a job.
  const bool says_nothing =
      response.status == Status::acknowledged && response.entries.empty() && !config_->policy;
  if (!says_nothing) {
    transfer->input.deliveries.push_back(std::move(delivery));
    transfer->held_deliveries.push_back(std::move(held));
  }
  reconcile(*transfer, now);
}

void Requester::set_status(Transfer& transfer, OpenErrand& errand, Status status) {
  Source& source = transfer.sources[errand.source];
  source.errands_in_flow -= errand.status == Status::partial_response ? 1U : 0U;
  source.errands_paused -= errand.status == Status::paused ? 1U : 0U;
  errand.status = status;
  source.errands_in_flow += status == Status::partial_response ? 1U : 0U;
  source.errands_paused += status == Status::paused ? 1U : 0U;
}

void Requester::take_errand_news(Transfer& transfer, Download::Report& report, Instant now) {
  transfer.wants_sources = report.wants_sources;
  transfer.runs_errands = report.runs_errands;
  transfer.errands_due_at = report.wake_at;
  while (transfer.held_deliveries.size() >
         report.buffered_deliveries + transfer.input.deliveries.size())
    transfer.held_deliveries.pop_front();
  for (const Planner::News::Gift& gift : report.news.gifts) {
    ++transfer.shares[gift.source].blocks;
    transfer.shares[gift.source].bytes += gift.size;
  }
  for (const Errand& errand : report.news.errands) send_errand(transfer, errand, now);
  for (const ErrandId errand : report.news.recalled) forget_errand(transfer, errand, true, now);
  for (auto& [source, setback] : report.news.setbacks)
    lose_source(transfer, source, std::move(setback), now);
}

void Requester::send_errand(Transfer& transfer, const Errand& errand, Instant now) {
  Source& source = transfer.sources[errand.source];
  Outbox* outbox = source.connection ? wire_->outbox(*source.connection) : nullptr;
  if (source.state.link != SourceState::Link::up || (!source.courier && outbox == nullptr))
    return call_off(transfer, errand.id);
  OpenErrand& open = transfer.errands[errand.id];
  open.source = errand.source;
  ++source.errands;
  if (!std::exchange(transfer.announced, true)) publish(transfer, Event::Kind::request_queued);
  if (source.courier) return source.courier->start(errand);

  Request request = make_request(errand.root, query_for(errand.reach), *transfer.info);
  if (errand.reach != Errand::Reach::block)
    request.extensions[extension::skip_repeats] = encode_flag(true);
  Subrequest pass = source.pass;
  pass.path = errand.path.value_or(pass.path);
  pass.add_to(request.extensions);
  open.id = request.id;
  errands_[request.id] = {transfer.id(), errand.id};
  outbox->pin();
  send(transfer, source.connection, request, now);
}

void Requester::forget_errand(Transfer& transfer, ErrandId id, bool cancel, Instant now) {
  auto forgotten = transfer.errands.extract(id);
  if (!forgotten) return;
  OpenErrand& errand = forgotten.mapped();
  Source& source = transfer.sources[errand.source];
  set_status(transfer, errand, Status::cancelled);
  --source.errands;
  if (source.courier) return source.courier->recall(id);
  errands_.erase(errand.id);
  if (cancel)
    send(transfer, source.connection, {.id = errand.id, .type = Request::Type::cancel}, now);
  if (Outbox* outbox = wire_->outbox(source.connection.value_or(0))) outbox->unpin();
}

void Requester::call_off(Transfer& transfer, ErrandId errand) {
  transfer.input.deliveries.push_back(
      {.errand = errand, .failure = Setback{{ErrorCode::interrupted}}});
  transfer.held_deliveries.emplace_back();
}

void Requester::call_off_errands(Transfer& transfer, SourceId source, Instant now) {
  for (auto next = transfer.errands.begin(); transfer.sources[source].errands > 0;) {
    const auto [id, errand] = *next++;
    if (errand.source != source) continue;
    forget_errand(transfer, id, true, now);
    call_off(transfer, id);
  }
}

void Requester::drop_source(Transfer& transfer, SourceId source, Instant now) {
  call_off_errands(transfer, source, now);
  attributes_.withdraw(transfer.id(), source, now);
  if (transfer.sources[source].state.link == SourceState::Link::up) transfer.sources[source] = {};
}

void Requester::lose_source(Transfer& transfer, SourceId source, Setback setback, Instant now) {
  if (transfer.sources[source].state.link != SourceState::Link::up) return;
  drop_source(transfer, source, now);
  transfer.runnable = true;
  setback.source = source;
  setback.while_idle = !wants_sources(transfer);
  notices_->push({transfer.id(), std::move(setback)});
}

void Requester::lose_sources_if(const net::PeerId& peer,
                                const std::function<bool(const Source&)>& is_lost,
                                const Error& error, Instant now) {
  for (Transfer* transfer : transfers_to(peer)) {
    for (SourceId id = 0; id < transfer->sources.size(); ++id) {
      const Source& source = transfer->sources[id];
      if (!source.connection || source.peer != peer || !is_lost(source)) continue;
      lose_source(*transfer, id, {error}, now);
      reconcile(*transfer, now);
    }
  }
}

}  // namespace dagferry::graphsync
