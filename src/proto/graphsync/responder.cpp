#include "proto/graphsync/responder.hpp"

#include "base/limits.hpp"
#include "base/text.hpp"

namespace dagferry::graphsync {
namespace {

// What an entry in a map costs beyond its content.
constexpr std::size_t node_overhead_bytes = 128;
// Enough for a large file, which the walks of others must not shut out.
constexpr std::size_t usual_walk_bytes_max = 1 << 20;

std::size_t memory_of(const Extensions& extensions) {
  std::size_t bytes = node_overhead_bytes;
  for (const auto& [name, value] : extensions) {
    bytes += node_overhead_bytes + name.size() + value.size();
  }
  return bytes;
}

ipld::SeenKey admission_key(const net::PeerId& peer, const Cid& root, const DagCbor& selector) {
  Bytes all = to_bytes(as_bytes(peer.multihash()));
  append(all, root.bytes());
  append(all, selector);
  return ipld::SeenKey::of(ipld::seen_name, all);
}

Reason pause_dropped(std::string why) { return {Reason::pause_dropped, std::move(why)}; }

}  // namespace

Responder::Response* Responder::find(RequestId id) {
  const auto found = responses_.find(id);
  return found == responses_.end() ? nullptr : &found->second;
}

Responder::Response* Responder::find(const net::PeerId& peer, const WireId& id) {
  const auto known = peers_.find(peer);
  if (known == peers_.end()) return nullptr;
  const auto live = known->second.live.find(id);
  return live == known->second.live.end() ? nullptr : find(live->second);
}

void Responder::handle_request(RequestId id, net::ConnectionId connection, const net::PeerId& peer,
                               Request request, Instant now) {
  Response* known = find(peer, request.id);
  if (request.type == Request::Type::update) {
    if (known != nullptr) return handle_update(*known, std::move(request.extensions), now);
    if (!request.extensions.contains(extension::pause)) return;
    return send_refusal(connection, request.id, Status::cancelled,
                        pause_dropped("the request is no longer known"), now);
  }
  // Go resumes by sending its ID again, which replaces the earlier request.
  if (known != nullptr) {
    abandon(*known, Event::Kind::cancelled_by_peer,
            make_error(ErrorCode::interrupted, "the peer cancelled the request"));
    remove_if_done(*known);
  }
  if (request.type == Request::Type::start) open(id, connection, peer, std::move(request), now);
}

void Responder::open(RequestId id, net::ConnectionId connection, const net::PeerId& peer,
                     Request request, Instant now) {
  if (request.root.empty() || request.selector.empty()) {
    const Error why{ErrorCode::invalid_argument, "the request lacks its root or its selector"};
    return send_refusal(connection, request.id, Status::failed_unknown, Reason::of(why), now);
  }
  Subrequest subrequest = Subrequest::find(request.extensions, peer.to_string(), self_);
  const Claim claim = subrequest.channel ? Claim::owner : config_->claim(request.extensions);
  if (claim == Claim::policy && config_->gate) {
    if (const auto let_in = config_->gate(peer.to_string(), subrequest.proof); !let_in)
      return send_refusal(connection, request.id, Status::rejected, Reason::of(let_in.error()),
                          now);
  }
  const std::size_t bytes = request.selector.size() + memory_of(request.extensions);
  if (!scheduler_.add(id, peer, request.priority, bytes)) {
    const Error why{ErrorCode::busy, "too many requests are waiting"};
    return send_refusal(connection, request.id, Status::failed_busy, Reason::of(why), now);
  }
  Extensions own = take_own(request.extensions);
  const auto info = std::make_shared<const RequestInfo>(
      id, peer.to_string(), request.root, std::move(request.selector), request.priority,
      std::move(request.extensions));
  Response& response = responses_
                           .emplace(id, Response{request.id, connection, peer, info, std::move(own),
                                                 now, std::move(subrequest)})
                           .first->second;
  peers_[peer].live[request.id] = id;
  peers_[peer].all.insert(id);
  wire_->outbox(connection)->pin();
  config_->events->publish(event_for(response, Event::Kind::request_queued));
  response.claimed = claim != Claim::policy;
  if (!config_->policy || claim == Claim::owner) return decide(id, {}, now);

  set_deadline(response, now + config_->limits.pause_timeout);
  response.in_job = true;
  const auto answer = std::make_shared<std::optional<Admission>>();
  config_->run({[policy = config_->policy, info, answer] { *answer = policy->on_request(*info); },
                [this, id, answer](Instant done_at) {
                  Response& asked = responses_.at(id);
                  asked.in_job = false;
                  if (*answer) accept(asked, std::move(**answer), done_at);
                  // Without an answer yet, the peer still learns that it was heard.
                  if (!asked.upload && !asked.ending && !asked.admission)
                    send_status(asked, Status::acknowledged, {}, done_at);
                  reconcile(asked, done_at);
                }});
}

void Responder::decide(RequestId id, Admission admission, Instant now) {
  Response* response = find(id);
  if (response == nullptr) return;
  accept(*response, std::move(admission), now);
  reconcile(*response, now);
}

void Responder::accept(Response& response, Admission admission, Instant now) {
  if (response.upload || response.ending || response.admission) return;
  if (const auto sendable = check_sendable(admission.extensions); !sendable) {
    return fail_with(response, Status::failed_unknown, Reason::of(sendable.error()), now);
  }
  if (admission.action == Admission::Action::reject) {
    return fail_with(response, Status::rejected,
                     Reason::of({ErrorCode::rejected, admission.reason}), now,
                     std::move(admission.extensions));
  }
  set_deadline(response, never);
  if (!response.claimed) {
    return begin(response, std::move(admission),
                 {.proof = response.subrequest.proof, .root_only = false}, now);
  }
  response.admission = std::move(admission);
  notices_->push({response.id(),
                  RequestReceived{response.connection, response.peer, response.info,
                                  skipped_loads(response.info->extensions, response.own_extensions),
                                  response.subrequest}});
}

void Responder::admit(RequestId id, Terms terms, Instant now) {
  Response* response = find(id);
  if (response == nullptr || response->ending || !response->admission) return;
  begin(*response, *std::exchange(response->admission, std::nullopt), std::move(terms), now);
  reconcile(*response, now);
}

void Responder::begin(Response& response, Admission admission, Terms terms, Instant now) {
  response.paused_by_us = terms.paused || admission.action == Admission::Action::accept_paused;
  response.allowance = terms.allowance;
  terms.extensions.merge(admission.extensions);
  terms.extensions.merge(confirmations(response.own_extensions));
  send_status(response, response.is_paused() ? Status::paused : Status::acknowledged,
              terms.extensions, now);
  if (config_->policy && !terms.source && !admission.store) {
    std::ignore = admitted_.insert(
        admission_key(response.peer, response.info->root, response.info->selector), {});
  }
  if (!terms.source) {
    terms.source = admission.store ? std::make_unique<storage::ApplicationStore>(admission.store)
                                   : config_->make_source(response.info->peer, terms.proof);
  }
  response.upload = std::make_shared<Upload>(Upload::Setup{
      response.wire_id, response.info, std::move(response.own_extensions), std::move(terms.source),
      config_->policy, admission.link_budget, config_->on_source_error, terms.root_only});
}

bool Responder::was_admitted(const net::PeerId& peer, const Cid& root, const DagCbor& selector) {
  return admitted_.find(admission_key(peer, root, selector)).value_or(std::nullopt).has_value();
}

std::optional<RequestStatus> Responder::dismiss(RequestId id, Status status, const Reason& reason,
                                                Extensions extensions, Instant now) {
  Response* response = find(id);
  if (response == nullptr) return std::nullopt;
  if (!response->ending || response->ending->kind == Event::Kind::response_completed) {
    abandon(*response, Event::Kind::response_failed, {ErrorCode::interrupted, reason.message});
    send_refusal(response->connection, response->wire_id, status, reason, now,
                 std::move(extensions));
  }
  const RequestStatus last = standing_of(*response);
  remove_if_done(*response);
  return last;
}

void Responder::revoke(const Gate& test, Instant now) {
  std::vector<std::pair<RequestId, Error>> revoked;
  for (const auto& [id, response] : responses_) {
    if (response.claimed) continue;
    if (const auto allowed = test(response.info->peer, response.subrequest.proof); !allowed)
      revoked.emplace_back(id, allowed.error());
  }
  for (const auto& [id, error] : revoked) dismiss(id, Status::rejected, Reason::of(error), {}, now);
}

void Responder::allow(RequestId id, std::uint64_t payload_bytes, Instant now) {
  Response* response = find(id);
  if (response == nullptr || response->allowance == payload_bytes) return;
  response->allowance = payload_bytes;
  reconcile(*response, now);
}

void Responder::steer(RequestId id, Verdict verdict, Instant now) {
  Response* response = find(id);
  if (response == nullptr) return;
  response->verdicts.push_back(std::move(verdict));
  reconcile(*response, now);
}

void Responder::handle_update(Response& response, Extensions extensions, Instant now) {
  if (const auto pause = find_flag(take_own(extensions), extension::pause)) {
    response.paused_by_peer = response.owes_pause_answer = *pause;
    if (extensions.empty()) return reconcile(response, now);
  }
  if (response.claimed) notices_->push({response.id(), ExtensionsReceived{extensions}});
  if (config_->policy) {
    response.update_bytes += memory_of(extensions);
    response.updates.push_back(std::move(extensions));
  }
  if (response.update_bytes > limits::message_bytes) {
    const Error why{ErrorCode::limit, "updates come faster than they are handled"};
    abandon(response, Event::Kind::response_failed, why);
    send_refusal(response.connection, response.wire_id, Status::failed_busy, Reason::of(why), now);
  }
  reconcile(response, now);
}

void Responder::ask_policy_about_update(Response& response) {
  response.in_job = true;
  Extensions update = std::move(response.updates.front());
  response.updates.pop_front();
  response.update_bytes -= memory_of(update);
  const auto verdict = std::make_shared<Verdict>();
  config_->run({[policy = config_->policy, info = response.info, update = std::move(update),
                 verdict] { *verdict = policy->on_update(*info, update); },
                [this, id = response.id(), verdict](Instant now) {
                  Response& asked = responses_.at(id);
                  asked.in_job = false;
                  apply(asked, std::move(*verdict), now);
                  reconcile(asked, now);
                }});
}

void Responder::dispatch(Instant /*now*/) {
  while (turns_under_way_ < config_->uploads_at_once) {
    std::optional<Scheduler::Turn> turn = scheduler_.next_turn();
    if (!turn) return;
    Response& response = responses_.at(turn->id);
    if (response.in_job) {
      scheduler_.set_aside(turn->id);
    } else {
      start_turn(response, *std::move(turn));
    }
  }
}

void Responder::start_turn(Response& response, Scheduler::Turn turn) {
  if (!std::exchange(response.started, true)) {
    config_->events->publish(event_for(response, Event::Kind::request_started));
  }
  ++turns_under_way_;
  response.in_job = true;
  response.turn_bytes = turn.reservation.bytes();
  const Upload::Allowance allowance{
      response.turn_bytes, turn.may_exceed, config_->events->wants_blocks(),
      response.allowance - std::min(response.allowance, response.payload_bytes)};
  const auto batch = std::make_shared<Upload::Batch>();
  config_->run({[upload = response.upload, allowance, batch] { *batch = upload->run(allowance); },
                [this, turn = std::move(turn), batch](Instant now) mutable {
                  --turns_under_way_;
                  turn.reservation = {};
                  finish_turn(responses_.at(turn.id), std::move(*batch), now);
                }});
}

void Responder::finish_turn(Response& response, Upload::Batch batch, Instant now) {
  response.in_job = false;
  response.turn_bytes = 0;
  if (batch.changed) response.changed = *std::move(batch.changed);
  scheduler_.wake(response.peer);
  if (response.ending) return reconcile(response, now);

  for (Upload::Packed& message : batch.messages) {
    Reservation reservation = scheduler_.reserve(response.id(), message.frame.size);
    send(response,
         {std::move(message.frame), response.id(), std::move(message.blocks),
          std::move(reservation), message.payload_bytes, message.covered},
         false, now);
    response.said_paused = batch.status == Status::paused;
  }
  response.loads = batch.loads;
  response.path = std::move(batch.path);
  response.wanted_bytes = batch.wanted_bytes;
  if (batch.status == Status::paused) response.paused_by_us = true;
  response.reason = std::move(batch.reason);
  if (is_terminal(batch.status)) {
    complete(response, batch.status);
  } else if (!charge_walk(response, batch.walk_bytes)) {
    const Error why{ErrorCode::busy, "the walks that are under way hold too many links"};
    fail_with(response, Status::failed_busy, Reason::of(why), now);
  }
  reconcile(response, now);
}

bool Responder::charge_walk(Response& response, std::size_t bytes) {
  const std::size_t before = std::exchange(response.walk_bytes, bytes);
  std::size_t& of_peer = peers_.at(response.peer).walk_bytes;
  of_peer = of_peer - before + bytes;
  walk_bytes_ = walk_bytes_ - before + bytes;
  return bytes <= std::max(before, usual_walk_bytes_max) ||
         (of_peer <= limits::walk_bytes && walk_bytes_ <= limits::all_walks_bytes);
}

void Responder::reconcile(Response& response, Instant now) {
  if (response.claimed) notices_->changed(response.id());
  if (response.in_job) return;
  for (Verdict& verdict : std::exchange(response.verdicts, {})) {
    apply(response, std::move(verdict), now);
  }
  if (response.upload) reconcile_pause(response, now);
  if (response.ending) return remove_if_done(response);
  if (!response.upload) return;

  const Scheduler::Place place = scheduler_.place(response.id());
  if (response.is_paused()) {
    scheduler_.set_aside(response.id());
  } else if (place == Scheduler::Place::aside || place == Scheduler::Place::working) {
    scheduler_.activate(response.id(), response.wanted_bytes);
  }
  if (!response.updates.empty()) ask_policy_about_update(response);
}

void Responder::apply(Response& response, Verdict verdict, Instant now) {
  if (response.ending) return;
  if (const auto sendable = check_sendable(verdict.extensions); !sendable) {
    return fail_with(response, Status::failed_unknown, Reason::of(sendable.error()), now);
  }
  if (verdict.action == Verdict::Action::end) {
    return fail_with(response, Status::cancelled,
                     Reason::of({ErrorCode::peer_failed, verdict.reason}), now,
                     std::move(verdict.extensions));
  }
  if (verdict.action != Verdict::Action::none) {
    response.paused_by_us = verdict.action == Verdict::Action::pause;
  }
  if (verdict.extensions.empty()) return;
  send_status(response, response.is_paused() ? Status::paused : Status::partial_response,
              verdict.extensions, now);
}

void Responder::reconcile_pause(Response& response, Instant now) {
  std::set<RequestId>& paused = peers_.at(response.peer).paused;
  if (response.paused_by_peer) {
    paused.insert(response.id());
  } else {
    paused.erase(response.id());
  }
  if (paused.size() > config_->limits.paused_per_peer) {
    return fail_with(response, Status::cancelled, pause_dropped("too many requests are paused"),
                     now);
  }
  if (std::exchange(response.owes_pause_answer, false)) {
    send_status(response, Status::paused, {{extension::pause, encode_flag(true)}}, now);
  } else if (response.said_paused != response.is_paused()) {
    send_status(response, response.is_paused() ? Status::paused : Status::partial_response, {},
                now);
  }
  if (!response.is_paused()) return set_deadline(response, never);
  // The owner has a deadline of its own.
  if (response.deadline == never && !response.claimed)
    set_deadline(response, now + config_->limits.pause_timeout);
  if (peers_.at(response.peer).live.size() > config_->limits.running_per_peer) {
    response.upload->forget_repeats();
  }
}

void Responder::set_deadline(Response& response, Instant deadline) {
  deadlines_.erase({response.deadline, response.id()});
  response.deadline = deadline;
  if (deadline != never) deadlines_.emplace(deadline, response.id());
}

void Responder::handle_timeout(Instant now) {
  while (poll_timeout() <= now) {
    Response& response = responses_.at(deadlines_.begin()->second);
    const std::string why =
        fmt::format("the request {} for {}", response.upload ? "was paused" : "was left undecided",
                    format_duration(config_->limits.pause_timeout));
    fail_with(response, Status::cancelled,
              response.paused_by_peer ? pause_dropped(why) : Reason::of({ErrorCode::timeout, why}),
              now);
    remove_if_done(response);
  }
}

void Responder::send(Response& response, OutgoingMessage parcel, bool urgent, Instant now) {
  for (const BlockInfo& block : parcel.blocks) {
    Event event = event_for(response, Event::Kind::block_queued);
    event.block = block;
    config_->events->publish(event);
  }
  ++response.parcels;
  response.queued_bytes += parcel.frame.size;
  response.payload_bytes += parcel.payload_bytes;
  wire_->send(response.connection, std::move(parcel), urgent, now);
}

void Responder::send_status(Response& response, Status status, const Extensions& extensions,
                            Instant now) {
  response.said_paused = status == Status::paused;
  // It may overtake other requests' blocks, but not its own.
  const bool urgent = response.parcels == 0;
  send(response, {ResponseWriter().finish(response.wire_id, status, extensions), response.id()},
       urgent, now);
}

void Responder::send_refusal(net::ConnectionId connection, const WireId& id, Status status,
                             const Reason& reason, Instant now, Extensions extensions) {
  reason.add_to(extensions);
  wire_->send(connection, {ResponseWriter().finish(id, status, extensions)}, false, now);
}

void Responder::handle_sent(OutgoingMessage parcel) {
  Response* response = find(parcel.owner);
  if (response == nullptr) return;
  settle_parcel(std::move(parcel), nullptr);
  remove_if_done(*response);
}

void Responder::settle_parcel(OutgoingMessage parcel, const Error* error) {
  Response* response = find(parcel.owner);
  if (response == nullptr) return;
  --response->parcels;
  if (response->claimed) notices_->changed(response->id());
  if (error == nullptr) {
    response->sent_bytes += parcel.frame.size;
    if (parcel.covered.loads > 0) response->covered = parcel.covered;
  } else {
    response->payload_bytes -= parcel.payload_bytes;
  }
  for (const BlockInfo& block : parcel.blocks) {
    Event event = event_for(*response,
                            error == nullptr ? Event::Kind::block_sent : Event::Kind::block_failed);
    event.block = block;
    if (error != nullptr) event.error = *error;
    config_->events->publish(event);
  }
  parcel.reservation = {};
  scheduler_.wake(response->peer);
}

// There are no acknowledgements, so after a broken stream no response can go on from where it was.
void Responder::handle_send_failed(net::ConnectionId connection, const net::PeerId& peer,
                                   std::vector<OutgoingMessage> unsent, const Error& error,
                                   Instant now) {
  for (OutgoingMessage& parcel : unsent) settle_parcel(std::move(parcel), &error);
  const auto known = peers_.find(peer);
  if (known == peers_.end()) return;
  for (const RequestId id : std::set(known->second.all)) {
    Response& response = responses_.at(id);
    if (response.connection != connection) continue;
    if (!response.ending || response.ending->kind == Event::Kind::response_completed) {
      abandon(response, Event::Kind::response_failed, error);
      const Error why{error.code, "the stream that carried the response failed: " + error.message};
      send_refusal(connection, response.wire_id, Status::failed_unknown, Reason::of(why), now);
    }
    remove_if_done(response);
  }
}

void Responder::complete(Response& response, Status status) {
  Event ending = event_for(response, Event::Kind::response_completed);
  ending.status = std::to_underlying(status);
  stop(response, std::move(ending));
}

void Responder::fail_with(Response& response, Status status, const Reason& reason, Instant now,
                          Extensions extensions) {
  reason.add_to(extensions);
  response.reason = reason;
  send_status(response, status, extensions, now);
  complete(response, status);
}

void Responder::abandon(Response& response, Event::Kind kind, const Error& error) {
  Event ending = event_for(response, kind);
  if (kind == Event::Kind::response_failed) ending.error = error;
  stop(response, std::move(ending));
  Outbox* outbox = wire_->outbox(response.connection);
  if (outbox == nullptr || response.parcels == 0) return;
  for (OutgoingMessage& parcel : outbox->withdraw(response.id()))
    settle_parcel(std::move(parcel), &error);
}

void Responder::stop(Response& response, Event ending) {
  response.ending = std::move(ending);
  response.upload = nullptr;
  charge_walk(response, 0);
  response.updates.clear();
  set_deadline(response, never);
  scheduler_.set_aside(response.id());
  peers_.at(response.peer).paused.erase(response.id());
}

void Responder::remove_if_done(Response& response) {
  if (!response.ending) return;
  Peer& peer = peers_.at(response.peer);
  const bool done = !response.in_job && response.parcels == 0;
  // A response whose end is still queued can be cancelled; an abandoned one frees its ID at once.
  const auto live = peer.live.find(response.wire_id);
  if (live != peer.live.end() && live->second == response.id() &&
      (done || response.ending->kind != Event::Kind::response_completed)) {
    peer.live.erase(live);
  }
  if (!done) return;

  const RequestId id = response.id();
  config_->events->publish(*response.ending);
  if (response.claimed) {
    ResponseEnded served{standing_of(response),
                         {},
                         response.reason,
                         response.ending->error,
                         std::move(response.changed)};
    if (response.ending->status != 0) served.status = static_cast<Status>(response.ending->status);
    notices_->push({id, std::move(served)});
  }
  if (Outbox* outbox = wire_->outbox(response.connection)) outbox->unpin();
  scheduler_.remove(id);
  peer.all.erase(id);
  if (peer.all.empty()) peers_.erase(response.peer);
  responses_.erase(id);
}

Event Responder::event_for(const Response& response, Event::Kind kind) {
  return {kind, response.id(), Direction::incoming, response.info->peer};
}

}  // namespace dagferry::graphsync
