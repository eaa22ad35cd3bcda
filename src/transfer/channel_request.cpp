// A channel's hold on its GraphSync request, which it has at most one of.
#include "base/limits.hpp"
#include "transfer/channel.hpp"

namespace dagferry::transfer {

using graphsync::Reason;

void Channel::set_request(RequestId request) {
  auto& by_request = services_->directory.by_request;
  by_request.erase(request_);
  request_ = request;
  if (request_ != 0) by_request[request_] = id();
  transferred_before_ = record_.info.transferred_bytes;
  wire_bytes_before_ = record_.info.progress.wire_bytes;
  standing_ = {};
  advances_at_peer_pause_ = 0;
  stopping_download_ = false;
}

void Channel::handle_notice(graphsync::Notice notice, Instant now) {
  touch();
  if (subrequests_.contains(notice.request)) return handle_subrequest_notice(notice, now);
  if (auto* fetched = std::get_if<graphsync::Fetched>(&notice.body)) {
    finish_download(std::move(*fetched), now);
  } else if (const auto* served = std::get_if<graphsync::ResponseEnded>(&notice.body)) {
    observe(served->last, now);
    set_request(0);
    note_changed_files(served->changed);
    if (!record_.is_ending()) handle_served(*served, now);
  } else if (const auto* setback = std::get_if<graphsync::Setback>(&notice.body)) {
    if (!record_.is_ending()) handle_setback(*setback, now);
  } else if (const auto* heard = std::get_if<graphsync::ExtensionsReceived>(&notice.body)) {
    for (const Message& message : messages_in(heard->extensions)) {
      const bool is_ours = message.wire_id == record_.info.wire_id &&
                           message.is_from_initiator() != record_.info.is_initiator;
      // A new opening needs a request of its own.
      if (is_ours && !(message.is_request && message.opens()))
        handle_message(connection_.value_or(0), message, now);
    }
  }
}

// A push may know of some already, from its survey or from an earlier request.
void Channel::note_changed_files(const Missing& changed) {
  for (const MissingLink& link : changed.links) {
    if (missing_.links.size() == limits::missing_links_listed ||
        std::ranges::find(missing_.links, link.cid, &MissingLink::cid) != missing_.links.end())
      continue;
    missing_.links.push_back(link);
    ++missing_.count;
  }
  missing_.count = std::max(missing_.count, changed.count);
}

void Channel::observe(const graphsync::RequestStatus& standing, Instant now) {
  TransferInfo& info = record_.info;
  const std::uint64_t bytes_before = info.progress.bytes;
  take_progress(standing.progress);
  info.transferred_bytes = transferred_before_ + standing.payload_bytes;
  if (!record_.is_ending()) {
    handle_standing(standing, now);
    // A sender cannot verify, so it takes a point that it has never reached before.
    if (record_.is_receiver() ? standing.payload_bytes > standing_.payload_bytes
                              : info.progress.bytes > bytes_before) {
      note_progress();
    }
    const bool has_data = record_.is_receiver() ? standing.has_entries || standing.runs_errands
                                                : standing.advances > 0;
    if (has_data && !record_.started) {
      note_acceptance(now);
      record_.started = true;
      note(TransferEvent::transfer_initiated, now);
    }
    if (standing.advances > standing_.advances && record_.accepted) {
      renew_deadline(now);
      save_lazily(now);
    }
    // The application can steer the request itself. Its pause of a response ends with that.
    if (standing.paused_by_us && !stopping_download_ &&
        (record_.is_receiver() || !*standing.paused_by_us)) {
      set_user_paused(*standing.paused_by_us, now);
    }
  }
  const std::optional<bool> paused =
      standing.paused_by_us ? standing.paused_by_us : standing_.paused_by_us;
  standing_ = standing;
  standing_.paused_by_us = paused;
}

// A new request starts from nothing until it has found its place.
void Channel::take_progress(const Progress& progress) {
  Progress& ours = record_.info.progress;
  ours.wire_bytes = wire_bytes_before_ + progress.wire_bytes;
  if (record_.is_receiver()) {
    ours.checked_bytes = progress.checked_bytes;
    if (progress.bytes < ours.bytes) return;
    ours.total_bytes = progress.total_bytes;
  }
  // A sender's place rests on the peer's claim.
  const bool is_capped = !record_.is_receiver() && ours.total_bytes;
  ours.bytes = std::max(ours.bytes,
                        is_capped ? std::min(progress.bytes, *ours.total_bytes) : progress.bytes);
  ours.blocks = std::max(
      ours.blocks, is_capped ? std::min(progress.blocks, record_.total_blocks) : progress.blocks);
}

// One that is paused must not slow the others on its connection.
void Channel::apply_rate_limit(Instant now) {
  const bool is_running = connection_ && has_requests() && !gone_ &&
                          (!record_.user_paused || (!record_.is_receiver() && standing_.on_wire));
  const auto wanted = is_running && record_.rate_limit != 0
                          ? std::pair(*connection_, record_.rate_limit)
                          : decltype(cap_)();
  if (wanted == cap_) return;
  graphsync::Wire& wire = services_->engine.wire();
  wire.cap_rate(cap_.first, record_.is_receiver(), id(), 0, now);
  cap_ = wanted;
  wire.cap_rate(cap_.first, record_.is_receiver(), id(), cap_.second, now);
}

// One that was accepted goes first, because its idle timeout is running.
bool Channel::has_slot() {
  if (slot_) return slot_->is_granted();
  const std::int64_t priority =
      record_.priority + (record_.accepted ? std::int64_t{UINT32_MAX} + 1 : 0);
  slot_ = std::make_unique<Slots::Ticket>(services_->slots, peer_, priority, while_alive([] {}));
  return slot_->is_granted();
}

void Channel::start_download(graphsync::Requester::Setup setup, std::uint64_t allowance,
                             Instant now) {
  setup.peer = peer_;
  setup.download.root_only = !record_.info.is_pull || record_.has_custom_voucher;
  set_request(services_->engine.requester().start(std::move(setup), allowance, now));
  standing_.busy_since = now;
  standing_.waiting_on = WaitingOn::disk;
}

bool Channel::open_leg(Extensions extensions, graphsync::Subrequest pass, Instant now) {
  touch();
  if (!connection_ || !services_->engine.requester().open_leg(
                          request_, *connection_, std::move(extensions), std::move(pass), now)) {
    handle_disconnected(make_error(ErrorCode::disconnected, "the peer closed the connection"));
    return false;
  }
  standing_.wants_leg = standing_.leg_finished = false;
  reset_stall_watch();
  watch_for_an_interval(now);
  return true;
}

bool Channel::attach_source(graphsync::Subrequest pass, Instant now) {
  touch();
  if (!connection_ ||
      !services_->engine.requester().attach(request_, 0, *connection_, std::move(pass), now)) {
    handle_disconnected(make_error(ErrorCode::disconnected, "the peer closed the connection"));
    return false;
  }
  standing_.wants_leg = false;
  reset_stall_watch();
  watch_for_an_interval(now);
  return true;
}

void Channel::send_parting(const Message& message, Instant now) {
  if (!connection_) return;
  services_->engine.requester().send_parting(*connection_,
                                             {.root = record_.info.root,
                                              .selector = record_.info.selector,
                                              .extensions = as_request_extensions(message)},
                                             now);
}

void Channel::stop_download(Instant now) {
  if (request_ == 0 || std::exchange(stopping_download_, true)) return;
  for (const Attendant& attendant : attendants_) attendant.unblock();
  services_->engine.steer(request_, {Verdict::Action::end}, now);
}

void Channel::finish_download(graphsync::Fetched fetched, Instant now) {
  Outcome& outcome = fetched.outcome;
  const bool was_stopped = stopping_download_;
  observe(fetched.last, now);
  set_request(0);
  standing_.leg_finished = fetched.last.leg_finished;
  missing_ = outcome.missing;
  skipped_ = std::move(outcome.skipped);
  changes_ = std::move(outcome.changes);
  handle_download_ended(outcome.sources, now);
  if (record_.is_ending()) return;
  if (outcome.status == Outcome::Status::interrupted) {
    if (was_stopped) return;
    // The application ended the request.
    if (!has_caller()) return cancel({}, now);
    interruption_ = outcome.error;
    return interrupt(now);
  }
  interruption_.reset();
  if (!outcome.error) {
    record_.info.progress.blocks = outcome.progress.blocks;
    record_.info.progress.bytes = outcome.progress.bytes;
    record_.info.progress.total_bytes = outcome.progress.total_bytes;
    record_.partial = outcome.status == Outcome::Status::partial;
  }
  handle_fetched(std::move(outcome), now);
}

bool Channel::take_request(RequestId request, const graphsync::RequestReceived& asked,
                           Instant now) {
  graphsync::Responder& responder = services_->engine.responder();
  if (record_.is_receiver() || asked.info->root != record_.info.root ||
      canonical(asked.info->selector) != record_.info.selector) {
    responder.dismiss(
        request, graphsync::Status::rejected,
        Reason::of({ErrorCode::rejected, "the request is not for the channel's root and selector"}),
        {}, now);
    return false;
  }
  dismiss_response(graphsync::Status::cancelled,
                   Reason::of({ErrorCode::disconnected, "a newer request replaces it"}), now);
  // What is stuck on the connection that the peer has left would hold its part of the budget.
  if (connection_ && *connection_ < asked.connection &&
      services_->engine.wire().status(*connection_).traffic.backlog_bytes > 0) {
    services_->host.disconnect(
        *connection_, make_error(ErrorCode::disconnected, "the peer moved to a newer connection"));
  }
  set_connection(asked.connection);
  set_request(request);
  trouble_.reset();
  record_.data_done = record_.partial = false;
  if (asked.skipped > record_.skipped_loads) {
    record_.skipped_loads = asked.skipped;
    note_progress();
  }
  return true;
}

void Channel::dismiss_response(graphsync::Status status, const Reason& reason, Instant now,
                               Extensions extensions) {
  dismiss_subrequests(status, reason, now);
  if (request_ == 0 || record_.is_receiver()) return;
  const auto last =
      services_->engine.responder().dismiss(request_, status, reason, std::move(extensions), now);
  if (last) record_.info.transferred_bytes = transferred_before_ + last->payload_bytes;
  set_request(0);
}

bool Channel::fail_if_refused(const graphsync::ResponseEnded& served, Instant now) {
  using graphsync::Status;
  if (!served.status || *served.status < Status::rejected) return false;
  const Reason reason = served.reason.value_or(Reason());
  // After these the peer simply asks again.
  if (reason.code == Reason::bad_start || reason.code == Reason::pause_dropped) return false;
  // The status tells the peer, except that Go takes no notice of a cancel.
  if (*served.status == Status::cancelled) {
    tell_of_end(reason);
    fail_with(
        make_error(ErrorCode::cancelled, "the application ended the request: {}", reason.message),
        now, false);
  } else if (*served.status == Status::failed_not_found && !served.changed.links.empty()) {
    fail_with({ErrorCode::source_changed, served.changed.links.front().reason}, now, false);
  } else if (*served.status == Status::failed_not_found) {
    fail_with(make_error(ErrorCode::not_found, "the root {} is not here, or is not shared",
                         record_.info.root.to_string()),
              now, false);
  } else {
    const bool is_limit = reason.code == to_string(ErrorCode::limit);
    fail_with(
        {is_limit ? ErrorCode::limit : ErrorCode::io, "the response failed: " + reason.message},
        now, false);
  }
  return true;
}

}  // namespace dagferry::transfer
