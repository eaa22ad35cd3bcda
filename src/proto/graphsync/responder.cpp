#include "proto/graphsync/responder.hpp"

#include "base/limits.hpp"
#include "base/text.hpp"

namespace dagferry::graphsync {
namespace {

// What an entry in a map costs beyond its content.
constexpr std::size_t node_overhead_bytes = 128;
// A walk may always use this much, which is enough for a large file, whatever the others use.
constexpr std::size_t usual_walk_bytes_max = 1 << 20;
// Under a rate limit, a batch ends with the block that fills its part of a second.
constexpr std::uint64_t throttled_batches_per_second = 10;
// A throttled response fills the gaps between its blocks with bare statuses. At this interval they
// satisfy a receiver's default stall monitor.
constexpr Duration throttled_status_interval = std::chrono::seconds(1);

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

Status status_for_pause(bool is_paused) {
  return is_paused ? Status::paused : Status::partial_response;
}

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
  const auto refuse = [&](Status status, const Error& why) {
    send_refusal(connection, request.id, status, Reason::of(why), now);
  };
  if (request.root.empty() || request.selector.empty()) {
    return refuse(Status::failed_unknown,
                  {ErrorCode::invalid_argument, "the request lacks its root or its selector"});
  }
  std::string peer_text = peer.to_string();
  Subrequest subrequest = Subrequest::find(request.extensions, peer_text, self_);
  const Claim claim = subrequest.channel ? Claim::owner : config_->claim(request.extensions);
  if (claim == Claim::policy && config_->gate) {
    if (const auto allowed = config_->gate(peer_text, subrequest.proof); !allowed)
      return refuse(Status::rejected, allowed.error());
  }
  const std::size_t bytes = request.selector.size() + memory_of(request.extensions);
  if (!scheduler_.add(id, peer, request.priority, bytes,
                      std::bind_front(&Responder::start_batch, this)))
    return refuse(Status::failed_busy, {ErrorCode::busy, "too many requests are waiting"});

  Extensions own = take_own(request.extensions);
  if (!config_->limits.compress) own.erase(extension::zstd);
  const auto info = std::make_shared<const RequestInfo>(
      id, std::move(peer_text), request.root, std::move(request.selector), request.priority,
      std::move(request.extensions));
  ResponseQueue queue(*wire_, scheduler_, *config_->events, connection, request.id, *info);
  Response& response = responses_
                           .emplace(id, Response{peer, info, std::move(own), std::move(subrequest),
                                                 now, std::move(queue), Throttle(id)})
                           .first->second;
  response.claimed = claim != Claim::policy;
  response.throttle.set_peer_rate(find_rate(response.own_extensions).value_or(0));
  response.link_rate = find_link_rate(response.own_extensions);
  peers_[peer].live[request.id] = id;
  peers_[peer].all.insert(id);
  wire_->outbox(connection)->pin();
  config_->events->publish(response.queue.make_event(Event::Kind::request_queued));
  if (!config_->policy || claim == Claim::owner) return decide(id, {}, now);
  ask_policy_about_request(response, now);
}

void Responder::ask_policy_about_request(Response& response, Instant now) {
  deadlines_.set(response.id(), now + config_->limits.pause_timeout);
  response.in_job = true;
  config_->run(make_job(
      [policy = config_->policy, info = response.info] { return policy->on_request(*info); },
      [this, &response](std::optional<Admission> answer, Instant done_at) {
        response.in_job = false;
        if (answer) accept(response, *std::move(answer), done_at);
        // Without an answer yet, the peer still learns that its request arrived.
        if (!response.upload && !response.ending && !response.admission)
          response.queue.push_status(Status::acknowledged, {}, done_at);
        reconcile(response, done_at);
      }));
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
  deadlines_.set(response.id(), never);
  if (!response.claimed) {
    return begin(response, std::move(admission),
                 {.proof = response.subrequest.proof, .root_only = false}, now);
  }
  response.admission = std::move(admission);
  notices_->push({response.id(),
                  RequestReceived{response.queue.connection(), response.peer, response.info,
                                  skipped_loads(response.info->extensions, response.own_extensions),
                                  response.subrequest, response.own_extensions}});
}

void Responder::admit(RequestId id, Terms terms, Instant now) {
  Response* response = find(id);
  if (response == nullptr || response->ending || !response->admission) return;
  begin(*response, *std::exchange(response->admission, std::nullopt), std::move(terms), now);
  reconcile(*response, now);
}

void Responder::begin(Response& response, Admission admission, Terms terms, Instant now) {
  response.paused_by_us = response.held_by_us =
      terms.paused || admission.action == Admission::Action::accept_paused;
  response.allowance = terms.allowance;
  response.throttle.join(terms.rate_group ? std::move(terms.rate_group)
                                          : std::make_shared<RateGroup>());
  terms.extensions.merge(admission.extensions);
  terms.extensions.merge(confirmations(response.own_extensions));
  response.queue.push_status(response.is_paused() ? Status::paused : Status::acknowledged,
                             terms.extensions, now);
  if (config_->policy && !terms.source && !admission.store) {
    std::ignore = admitted_.insert(
        admission_key(response.peer, response.info->root, response.info->selector), {});
  }
  if (!terms.source) {
    terms.source = admission.store ? std::make_unique<storage::ApplicationStore>(admission.store)
                                   : config_->make_source(response.info->peer, terms.proof);
  }
  response.upload = std::make_shared<Upload>(
      Upload::Setup{response.queue.wire_id(), response.info, std::move(response.own_extensions),
                    std::move(terms.source), config_->policy, admission.link_budget,
                    config_->on_source_error, terms.root_only});
}

bool Responder::was_admitted(const net::PeerId& peer, const Cid& root, const DagCbor& selector) {
  return admitted_.find(admission_key(peer, root, selector)).value_or(std::nullopt).has_value();
}

std::optional<RequestStatus> Responder::dismiss(RequestId id, Status status, const Reason& reason,
                                                Extensions extensions, Instant now) {
  Response* response = find(id);
  if (response == nullptr) return std::nullopt;
  return abort(*response, {ErrorCode::interrupted, reason.message}, status, reason, now,
               std::move(extensions));
}

void Responder::revoke(const RequestTest& test, Instant now) {
  std::vector<std::pair<RequestId, Error>> revoked;
  for (const auto& [id, response] : responses_) {
    if (response.claimed) continue;
    if (const auto allowed = test(*response.info, response.subrequest.proof); !allowed)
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

void Responder::limit_rate(RateGroup& group, std::uint64_t rate, Instant now) {
  if (std::exchange(group.rate, rate) == rate) return;
  group.bucket = {};
  for (const RequestId id : group.queue) {
    wakeups_.set(id, now);
    // Under a limit, each wakes the next.
    if (rate != 0) break;
  }
}

void Responder::steer(RequestId id, Verdict verdict, Instant now) {
  Response* response = find(id);
  if (response == nullptr) return;
  // The verdict may have to wait for a job, and the outbox must not drain meanwhile.
  if (verdict.action == Verdict::Action::pause) response->held_by_us = true;
  response->verdicts.push_back(std::move(verdict));
  reconcile(*response, now);
}

void Responder::handle_update(Response& response, Extensions extensions, Instant now) {
  const Extensions own = take_own(extensions);
  if (const auto pause = find_flag(own, extension::pause))
    response.paused_by_peer = response.owes_pause_answer = *pause;
  if (const auto rate = find_rate(own)) response.throttle.set_peer_rate(*rate);
  if (const auto rate = find_link_rate(own); rate && response.link_rate) response.link_rate = rate;
  if (extensions.empty() && !own.empty()) return reconcile(response, now);

  if (response.claimed) notices_->push({response.id(), ExtensionsReceived{extensions}});
  if (config_->policy) {
    response.update_bytes += memory_of(extensions);
    response.updates.push_back(std::move(extensions));
  }
  if (response.update_bytes <= limits::message_bytes) return reconcile(response, now);
  const Error why{ErrorCode::limit, "updates come faster than they are handled"};
  abort(response, why, Status::failed_busy, Reason::of(why), now);
}

void Responder::ask_policy_about_update(Response& response) {
  response.in_job = true;
  Extensions update = std::move(response.updates.front());
  response.updates.pop_front();
  response.update_bytes -= memory_of(update);
  config_->run(make_job([policy = config_->policy, info = response.info,
                         update = std::move(update)] { return policy->on_update(*info, update); },
                        [this, &response](Verdict verdict, Instant now) {
                          response.in_job = false;
                          response.verdicts.insert(response.verdicts.begin(), std::move(verdict));
                          reconcile(response, now);
                        }));
}

void Responder::start_batch(proto::SendScheduler::Grant grant, Instant now) {
  Response& response = responses_.at(grant.id);
  // Its group may have got a rate since it was scheduled.
  if (response.in_job || !pass_throttle(response, now)) return scheduler_.suspend(grant.id);
  if (!std::exchange(response.started, true))
    config_->events->publish(response.queue.make_event(Event::Kind::request_started));
  response.in_job = true;
  response.job_bytes = grant.reservation.bytes();
  Upload::Allowance allowance{
      response.job_bytes, grant.may_exceed, config_->events->wants_blocks(),
      response.allowance - std::min(response.allowance, response.queue.counters().payload_bytes),
      response.link_rate};
  if (const std::uint64_t rate = response.throttle.rate()) {
    allowance.payload_bytes =
        std::min(allowance.payload_bytes, (rate / throttled_batches_per_second) + 1);
  }
  const auto batch = std::make_shared<Upload::Batch>();
  config_->run({[upload = response.upload, allowance, batch] { *batch = upload->run(allowance); },
                [this, grant = std::move(grant), batch, started_at = now](Instant at) mutable {
                  const RequestId id = std::exchange(grant, {}).id;
                  finish_batch(responses_.at(id), std::move(*batch), started_at, at);
                }});
}

void Responder::finish_batch(Response& response, Upload::Batch batch, Instant started_at,
                             Instant now) {
  response.in_job = false;
  response.job_bytes = 0;
  if (batch.changed) response.changed = *std::move(batch.changed);
  scheduler_.wake(response.id());
  if (response.ending) return reconcile(response, now);

  for (OutgoingMessage& message : batch.messages) {
    response.throttle.book(message.frame.size, started_at);
    response.queue.push(std::move(message), now);
  }
  leave_throttle(response);
  response.loads = batch.loads;
  response.path = std::move(batch.path);
  response.wanted_bytes = batch.wanted_bytes;
  if (batch.status == Status::paused) response.paused_by_us = true;
  response.reason = std::move(batch.reason);
  if (is_terminal(batch.status)) {
    complete(response, batch.status);
    response.is_draining = true;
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

bool Responder::pass_throttle(Response& response, Instant now) {
  const Instant ready_at = response.throttle.acquire(now);
  response.is_throttled = ready_at > now;
  if (response.is_throttled && ready_at != never) {
    wakeups_.set(response.id(), std::min({ready_at, now + throttled_status_interval,
                                          wakeups_.get(response.id())}));
  }
  return !response.is_throttled;
}

void Responder::leave_throttle(Response& response) {
  response.is_throttled = false;
  wakeups_.set(response.id(), never);
  if (const auto next = response.throttle.release()) wakeups_.set(*next, Instant());
}

void Responder::wake(Response& response, Instant now) {
  const Outbox* outbox = wire_->outbox(response.queue.connection());
  const bool is_quiet = outbox != nullptr && outbox->backlog_bytes() == 0 &&
                        outbox->quiet_since() <= now - (throttled_status_interval / 2);
  if (is_quiet && !response.in_job && !pass_throttle(response, now))
    response.queue.push_status(Status::partial_response, {}, now);
  reconcile(response, now);
}

void Responder::reconcile(Response& response, Instant now) {
  if (response.claimed) notices_->changed(response.id());
  reconcile_hold(response, now);
  if (response.in_job) return;
  for (Verdict& verdict : std::exchange(response.verdicts, {})) {
    apply(response, std::move(verdict), now);
  }
  reconcile_hold(response, now);
  if (response.upload || response.is_draining) reconcile_pause(response, now);
  if (!response.is_active()) return remove_if_done(response);

  if (response.is_paused()) leave_throttle(response);
  const proto::SendScheduler::State state = scheduler_.state(response.id());
  if (!response.upload || response.is_paused() || !pass_throttle(response, now)) {
    scheduler_.suspend(response.id());
  } else if (state == proto::SendScheduler::State::suspended ||
             state == proto::SendScheduler::State::loading) {
    scheduler_.activate(response.id(), response.wanted_bytes);
  }
  if (!response.updates.empty()) ask_policy_about_update(response);
}

void Responder::reconcile_hold(Response& response, Instant now) {
  if (!response.upload && !response.is_draining) return;
  if (response.held_by_us || response.paused_by_peer) return response.queue.hold();
  response.queue.release(now);
}

void Responder::apply(Response& response, Verdict verdict, Instant now) {
  if (verdict.action == Verdict::Action::pause) {
    response.paused_by_us = response.held_by_us = true;
    reconcile_hold(response, now);
  } else if (verdict.action == Verdict::Action::resume) {
    response.paused_by_us = response.held_by_us = false;
  }
  if (response.ending && !response.is_active()) return;
  if (const auto sendable = check_sendable(verdict.extensions); !sendable) {
    return fail_with(response, Status::failed_unknown, Reason::of(sendable.error()), now);
  }
  if (verdict.action == Verdict::Action::end) {
    return fail_with(response, Status::cancelled,
                     Reason::of({ErrorCode::peer_failed, verdict.reason}), now,
                     std::move(verdict.extensions));
  }
  if (!verdict.extensions.empty())
    response.queue.push_status(status_for_pause(response.is_paused()), verdict.extensions, now);
}

void Responder::reconcile_pause(Response& response, Instant now) {
  Peer& peer = peers_.at(response.peer);
  const bool is_paused = response.is_active() && response.is_paused();
  if (is_paused && response.paused_by_peer) {
    peer.paused.insert(response.id());
  } else {
    peer.paused.erase(response.id());
  }
  if (!is_paused) deadlines_.set(response.id(), never);
  if (!response.is_active()) return;
  if (peer.paused.size() > config_->limits.paused_per_peer) {
    return fail_with(response, Status::cancelled, pause_dropped("too many requests are paused"),
                     now);
  }
  if (std::exchange(response.owes_pause_answer, false)) {
    response.queue.push_status(Status::paused, {{extension::pause, encode_value(true)}}, now);
  } else if (response.queue.said_paused() != is_paused) {
    response.queue.push_status(status_for_pause(is_paused), {}, now);
  }
  if (!is_paused) return;
  // The owner has a deadline of its own.
  if (!response.claimed && deadlines_.get(response.id()) == never)
    deadlines_.set(response.id(), now + config_->limits.pause_timeout);
  if (response.upload && peer.live.size() > config_->limits.running_per_peer)
    response.upload->forget_repeats();
}

void Responder::handle_timeout(Instant now) {
  while (const auto id = deadlines_.pop_due(now)) {
    Response& response = responses_.at(*id);
    const std::string why = fmt::format("the request {} for {}",
                                        response.is_active() ? "was paused" : "was left undecided",
                                        format_duration(config_->limits.pause_timeout));
    fail_with(response, Status::cancelled,
              response.paused_by_peer ? pause_dropped(why) : Reason::of({ErrorCode::timeout, why}),
              now);
    remove_if_done(response);
  }
  while (const auto id = wakeups_.pop_due(now)) wake(responses_.at(*id), now);
}

void Responder::send_refusal(net::ConnectionId connection, const WireId& id, Status status,
                             const Reason& reason, Instant now, Extensions extensions) {
  reason.add_to(extensions);
  wire_->send(connection, {ResponseWriter().finish(id, status, extensions)}, false, now);
}

void Responder::handle_sent(OutgoingMessage message) {
  Response* response = find(message.owner);
  if (response == nullptr) return;
  response->queue.finish(std::move(message), nullptr);
  if (response->claimed) notices_->changed(response->id());
  remove_if_done(*response);
}

// There are no acknowledgements, so after a broken stream no response can go on from where it was.
void Responder::handle_send_failed(net::ConnectionId connection, const net::PeerId& peer,
                                   std::vector<OutgoingMessage> unsent, const Error& error,
                                   Instant now) {
  for (OutgoingMessage& message : unsent) {
    if (Response* response = find(message.owner))
      response->queue.finish(std::move(message), &error);
  }
  const auto known = peers_.find(peer);
  if (known == peers_.end()) return;
  const Error why{error.code, "the stream that carried the response failed: " + error.message};
  for (const RequestId id : std::set(known->second.all)) {
    Response& response = responses_.at(id);
    if (response.queue.connection() == connection)
      abort(response, error, Status::failed_unknown, Reason::of(why), now);
  }
}

void Responder::complete(Response& response, Status status) {
  Event ending = response.queue.make_event(Event::Kind::response_completed);
  ending.status = std::to_underlying(status);
  stop(response, std::move(ending));
}

void Responder::fail_with(Response& response, Status status, const Reason& reason, Instant now,
                          Extensions extensions) {
  reason.add_to(extensions);
  response.reason = reason;
  response.queue.drop_held({ErrorCode::interrupted, reason.message});
  response.queue.push_status(status, extensions, now);
  complete(response, status);
}

void Responder::abandon(Response& response, Event::Kind kind, const Error& error) {
  Event ending = response.queue.make_event(kind);
  if (kind == Event::Kind::response_failed) ending.error = error;
  stop(response, std::move(ending));
  response.queue.drop_all(error);
  if (response.claimed) notices_->changed(response.id());
}

RequestStatus Responder::abort(Response& response, const Error& error, Status status,
                               const Reason& reason, Instant now, Extensions extensions) {
  if (!response.is_abandoned()) {
    abandon(response, Event::Kind::response_failed, error);
    send_refusal(response.queue.connection(), response.queue.wire_id(), status, reason, now,
                 std::move(extensions));
  }
  const RequestStatus last = status_of(response);
  remove_if_done(response);
  return last;
}

void Responder::stop(Response& response, Event ending) {
  response.ending = std::move(ending);
  response.is_draining = false;
  response.upload = nullptr;
  charge_walk(response, 0);
  leave_throttle(response);
  deadlines_.set(response.id(), never);
  scheduler_.suspend(response.id());
  peers_.at(response.peer).paused.erase(response.id());
}

void Responder::remove_if_done(Response& response) {
  if (!response.ending) return;
  const RequestId id = response.id();
  Peer& peer = peers_.at(response.peer);
  const bool done = !response.in_job && !response.queue.is_sending() && !response.queue.has_held();
  // A response whose end is still queued can be cancelled; an abandoned one frees its ID at once.
  const auto live = peer.live.find(response.queue.wire_id());
  if (live != peer.live.end() && live->second == id && (done || response.is_abandoned()))
    peer.live.erase(live);
  if (!done) return;

  config_->events->publish(*response.ending);
  if (response.claimed) {
    ResponseEnded ended{.last = status_of(response),
                        .reason = response.reason,
                        .error = response.ending->error,
                        .changed = std::move(response.changed)};
    if (response.ending->status != 0) ended.status = static_cast<Status>(response.ending->status);
    notices_->push({id, std::move(ended)});
  }
  if (Outbox* outbox = wire_->outbox(response.queue.connection())) outbox->unpin();
  // A job can delay the reconcile() that would have undone a pause.
  deadlines_.set(id, never);
  peer.paused.erase(id);
  scheduler_.remove(id);
  peer.all.erase(id);
  if (peer.all.empty()) peers_.erase(response.peer);
  responses_.erase(id);
}

std::pair<RequestState, WaitingOn> Responder::state_of(const Response& response) const {
  const Outbox* outbox = wire_->outbox(response.queue.connection());
  const bool out_of_credit = outbox != nullptr && outbox->is_out_of_credit();
  if (!response.is_active()) {
    if (!response.ending) return {RequestState::queued, WaitingOn::decision};
    return {RequestState::completing_send,
            out_of_credit ? WaitingOn::peer_credit : WaitingOn::network};
  }
  if (response.is_paused() || response.held_by_us) return {RequestState::paused, WaitingOn::pause};
  if (response.is_throttled) return {RequestState::running, WaitingOn::rate_limit};
  const proto::SendScheduler::State state = scheduler_.state(response.id());
  if (state == proto::SendScheduler::State::waiting) return {RequestState::queued, WaitingOn::slot};
  if (wire_->is_send_limited(response.queue.connection()))
    return {RequestState::running, WaitingOn::rate_limit};
  if (state == proto::SendScheduler::State::ready && scheduler_.is_out_of_budget(response.id()))
    return {RequestState::running, out_of_credit ? WaitingOn::peer_credit : WaitingOn::budget};
  return {RequestState::running, WaitingOn::disk};
}

std::optional<RequestStatus> Responder::status(RequestId id) const {
  const auto found = responses_.find(id);
  if (found == responses_.end()) return std::nullopt;
  return status_of(found->second);
}

RequestStatus Responder::status_of(const Response& response) const {
  const ResponseQueue::Counters& counters = response.queue.counters();
  RequestStatus status{.progress = {.blocks = counters.covered.loads,
                                    .bytes = counters.covered.bytes,
                                    .wire_bytes = counters.sent_bytes},
                       .waiting_on = state_of(response).second,
                       .paused_by_peer = response.paused_by_peer,
                       .on_wire = response.queue.is_sending(),
                       .payload_bytes = counters.payload_bytes};
  if (!response.upload && !response.is_draining) return status;
  if (response.verdicts.empty()) status.paused_by_us = response.paused_by_us;
  status.is_pausing =
      (response.paused_by_us || response.held_by_us) && response.queue.is_sending_blocks();
  return status;
}

std::vector<RequestStats> Responder::stats(const net::PeerId& peer, Instant now) const {
  std::vector<RequestStats> all;
  const auto known = peers_.find(peer);
  if (known == peers_.end()) return all;
  for (const RequestId id : known->second.all) {
    const Response& response = responses_.at(id);
    const auto [state, waiting_on] = state_of(response);
    const RequestInfo& info = *response.info;
    all.push_back({.request = {id, info.peer, info.root, info.selector, info.priority},
                   .state = state,
                   .waiting_on = waiting_on,
                   .age = std::chrono::floor<std::chrono::milliseconds>(now - response.created),
                   .loads = response.loads,
                   .path = response.path,
                   .queued_bytes = response.queue.counters().queued_bytes,
                   .sent_bytes = response.queue.counters().sent_bytes});
    // The values can be large or secret.
    for (const auto& [name, value] : info.extensions) all.back().request.extensions[name] = {};
  }
  return all;
}

void Responder::list_owned(std::vector<RequestId>& ids) const {
  for (const auto& [id, response] : responses_) {
    if (response.claimed && (response.is_active() || (response.admission && !response.ending)))
      ids.push_back(id);
  }
}

void Responder::check(std::vector<std::string>& faults) const {
  scheduler_.check(faults);
  for (const auto& [peer, known] : peers_) {
    std::size_t reserved = 0;
    std::size_t found = wire_->count_reserved_bytes(peer);
    for (const RequestId id : known.all) {
      reserved += scheduler_.reserved_by(id);
      found += responses_.at(id).job_bytes;
    }
    if (found != reserved) {
      faults.push_back(fmt::format("peer {} has {} bytes reserved, and {} in jobs and queues",
                                   peer.to_string(), reserved, found));
    }
  }
  std::size_t held = 0;
  for (const auto& [id, response] : responses_) {
    held += response.queue.count_held_bytes();
    const bool scheduled = scheduler_.state(id) != proto::SendScheduler::State::suspended;
    if (scheduled && (response.ending || (response.is_paused() && !response.in_job))) {
      faults.push_back(fmt::format("request {} is paused or over, and still scheduled", id));
    }
    const bool moving = scheduled || response.in_job || response.is_throttled ||
                        (response.ending && response.queue.is_sending());
    const bool with_owner = response.claimed && (response.is_active() || response.admission);
    if (!moving && !with_owner && deadlines_.get(id) == never) {
      faults.push_back(fmt::format("request {} has neither work nor a deadline", id));
    }
  }
  if (held != scheduler_.held_bytes()) {
    faults.push_back(fmt::format("{} bytes are reserved for pauses, and requests hold {}",
                                 scheduler_.held_bytes(), held));
  }
}

}  // namespace dagferry::graphsync
