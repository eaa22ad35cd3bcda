#include "proto/datatransfer/sending_channel.hpp"

#include "base/limits.hpp"
#include "base/numbers.hpp"
#include "transfer/errors.hpp"

namespace dagferry::datatransfer {

using graphsync::Reason;

SendingChannel::~SendingChannel() {
  for (const auto& [request, counted] : counted_) context_->by_request.erase(request);
}

bool SendingChannel::take_root(RequestId request, const graphsync::RequestReceived& received,
                               Instant now) {
  if (received.info->root != record_.info.root ||
      canonical(received.info->selector) != record_.info.selector) {
    Channel::handle_request(request, received, {}, now);
    return false;
  }
  dismiss(graphsync::Status::cancelled, {ErrorCode::disconnected, "a newer request replaces it"},
          now);
  // What is stuck on the connection that the peer has left would hold its part of the budget.
  if (connection_ && *connection_ < received.connection &&
      context_->engine.wire().status(*connection_).traffic.backlog_bytes > 0)
    context_->host.disconnect(*connection_,
                              {ErrorCode::disconnected, "the peer moved to a newer connection"});
  take_part(request);
  root_ = request;
  serves_parts_ = false;
  transferred_before_root_ = record_.info.transferred_bytes;
  record_.partial = false;
  if (received.skipped > record_.skipped_loads) transfer_->note_progress();
  record_.skipped_loads = std::max(record_.skipped_loads, received.skipped);
  return true;
}

void SendingChannel::take_part(RequestId request) {
  counted_[request] = {};
  context_->by_request[request] = this;
  serves_parts_ = true;
  record_.data_done = false;
}

void SendingChannel::admit(RequestId request, graphsync::Responder::Terms terms, Instant now) {
  terms.paused = record_.user_paused;
  terms.rate_group = rate_group_;
  if (request == root_) terms.allowance = record_.allowance(transferred_before_root_);
  apply_limits(now);
  responder().admit(request, std::move(terms), now);
}

void SendingChannel::apply_limits(Instant now) {
  responder().limit_rate(*rate_group_, record_.rate_limit, now);
  if (root_ != 0) responder().allow(root_, record_.allowance(transferred_before_root_), now);
}

void SendingChannel::set_sending_paused(bool paused, Instant now) {
  for (const auto& [request, counted] : counted_)
    responder().steer(request, {paused ? Verdict::Action::pause : Verdict::Action::resume}, now);
}

void SendingChannel::handle_notice(const graphsync::Notice& notice, Instant now) {
  if (const auto* update = std::get_if<graphsync::ExtensionsReceived>(&notice.body))
    return handle_extensions(update->extensions, now);
  transfer_->touch();
  const auto* ended = std::get_if<graphsync::ResponseEnded>(&notice.body);
  if (const auto status = ended != nullptr ? ended->last : responder().status(notice.request))
    count(notice.request, *status, now);
  if (ended == nullptr) return;
  const bool is_root = notice.request == root_;
  counted_.erase(notice.request);
  context_->by_request.erase(notice.request);
  note_changed_files(ended->changed, is_root);
  if (is_root) {
    root_ = 0;
    is_paused_by_application_ = false;
  }
  if (is_ending()) return;
  if (ended->error) fail_attempt(fail("cannot send to the peer", *ended->error).error(), true, now);
  if (!is_root || !ended->status) return;
  if (*ended->status < graphsync::Status::rejected)
    return on_root_sent(*ended->status == graphsync::Status::completed_partial, now);
  if (const std::optional<Error> refusal = refusal_in(*ended)) {
    // Our status has told the peer, but Go takes no notice of `cancelled`.
    peer_knows_of_end_ = refusal->code != ErrorCode::cancelled;
    transfer_->fail_with(*refusal, now);
  }
}

void SendingChannel::report_failure(fetch::Failed failure, Instant /*now*/) {
  transfer_->supervisor().handle_failed(0, std::move(failure));
}

void SendingChannel::count(RequestId request, const graphsync::RequestStatus& status, Instant now) {
  Progress& ours = record_.info.progress;
  const Progress& seen = status.progress;
  const graphsync::RequestStatus before = std::exchange(counted_.at(request), status);
  ours.wire_bytes += seen.wire_bytes - before.progress.wire_bytes;
  record_.info.transferred_bytes += status.payload_bytes - before.payload_bytes;

  // The root's response says how far the walk is, and the parts add up. Both rest on what the peer
  // claims to have, so a push may not pass the total that we measured. A pull's total is only what
  // its DAG claims.
  const bool is_root = request == root_;
  const std::uint64_t bytes_before = ours.bytes;
  const bool has_moved = seen.blocks > before.progress.blocks;
  const std::uint64_t bytes =
      is_root ? seen.bytes : saturating_add(ours.bytes, seen.bytes - before.progress.bytes);
  const std::uint64_t blocks =
      is_root ? seen.blocks : saturating_add(ours.blocks, seen.blocks - before.progress.blocks);
  if (record_.info.is_pull && bytes > ours.total_bytes) ours.total_bytes.reset();
  const bool is_measured = !record_.info.is_pull && ours.total_bytes;
  ours.bytes = std::max(ours.bytes, std::min(bytes, ours.total_bytes.value_or(UINT64_MAX)));
  ours.blocks =
      std::max(ours.blocks, is_measured ? std::min(blocks, record_.total_blocks) : blocks);
  if (record_.is_ending()) return;
  // We cannot verify, so progress is a point that was never reached before.
  if (ours.bytes > bytes_before) transfer_->note_progress();
  // A peer that asks for the same parts again and again gets no further, and meets the deadline.
  if (has_moved && (is_root || bytes_before != ours.total_bytes)) {
    transfer_->note_first_data(now);
    transfer_->note_movement(now);
  }
  // The application can steer the request itself, and its resume also ends our user's pause.
  if (!is_root || !status.paused_by_us) return;
  is_paused_by_application_ = *status.paused_by_us;
  if (!is_paused_by_application_) transfer_->set_user_paused(false, now);
}

// A push may know of some already, from measuring its DAG or from an earlier request. A part's
// paths start at its own root, but the reasons name the files.
void SendingChannel::note_changed_files(const Missing& changed, bool has_paths) {
  Missing& missing = transfer_->missing;
  for (const MissingLink& link : changed.links) {
    if (missing.links.size() == limits::missing_links_listed ||
        std::ranges::find(missing.links, link.cid, &MissingLink::cid) != missing.links.end())
      continue;
    missing.links.push_back({link.cid, has_paths ? link.path : "", link.reason});
    ++missing.count;
  }
  missing.count = std::max(missing.count, changed.count);
}

std::optional<Error> SendingChannel::refusal_in(const graphsync::ResponseEnded& ended) const {
  const Reason reason = ended.reason.value_or(Reason());
  // After these two reasons, the peer simply asks again.
  if (reason.code == Reason::bad_start || reason.code == Reason::pause_dropped) return std::nullopt;
  if (ended.status == graphsync::Status::cancelled)
    return Error{ErrorCode::cancelled, "the application ended the request: " + reason.message};
  if (ended.status != graphsync::Status::failed_not_found) {
    return Error{reason.is(ErrorCode::limit) ? ErrorCode::limit : ErrorCode::io,
                 "the response failed: " + reason.message};
  }
  if (!ended.changed.links.empty())
    return Error{ErrorCode::source_changed, ended.changed.links.front().reason};
  return make_error(ErrorCode::not_found, "the root {} is not here, or is not shared",
                    record_.info.root.to_string());
}

void SendingChannel::dismiss(graphsync::Status status, const Error& why, Instant now,
                             const Extensions& extensions) {
  for (const auto& [request, counted] : std::exchange(counted_, {})) {
    context_->by_request.erase(request);
    if (const auto last = responder().dismiss(request, status, Reason::of(why), extensions, now))
      record_.info.transferred_bytes += last->payload_bytes - counted.payload_bytes;
  }
  root_ = 0;
  is_paused_by_application_ = false;
}

void SendingChannel::handle_saved(Instant now) {
  Channel::handle_saved(now);
  const TransferInfo& info = record_.info;
  if (!is_finished(info.status)) return;
  const Error why = info.error.value_or(Error{ErrorCode::cancelled, "the transfer is complete"});
  dismiss(graphsync::Status::cancelled, transfer::outline_of(why), now);
}

graphsync::RequestStatus SendingChannel::first_status() const {
  return responder()
      .status(root_ != 0 || counted_.empty() ? root_ : counted_.begin()->first)
      .value_or(graphsync::RequestStatus());
}

fetch::Activity SendingChannel::activity() const {
  const graphsync::RequestStatus status = first_status();
  fetch::Activity activity{.link = link_stats(),
                           .data_is_due = status.on_wire || (root_ == 0 && has_responses()) ||
                                          (record_.data_done && !record_.finalizing)};
  if (!has_responses()) return activity;
  const bool waits_here =
      status.waiting_on == WaitingOn::disk || status.waiting_on == WaitingOn::budget;
  if (status.waiting_on == WaitingOn::rate_limit) {
    activity.held_back_by = WaitingOn::rate_limit;
  } else if (waits_here && !activity.data_is_due) {
    activity.held_back_by = WaitingOn::disk;
  }
  return activity;
}

std::optional<WaitingOn> SendingChannel::waiting_on() const {
  if (!has_responses() && record_.peer_paused) return WaitingOn::peer_pause;
  if (!has_responses()) return serves_parts_ ? WaitingOn::peer : WaitingOn::peer_queue;
  const graphsync::RequestStatus status = first_status();
  return status.paused_by_peer ? WaitingOn::peer_pause : status.waiting_on;
}

transfer::Channel::Status SendingChannel::status() const {
  const auto is_pausing = [this](const auto& one) {
    const auto status = responder().status(one.first);
    return status && status->is_pausing;
  };
  const bool is_paused = is_paused_by_application_ || record_.user_paused;
  return {.waiting_on = awaited(),
          .is_paused_here = is_paused_by_application_,
          .is_paused_by_peer = root_ != 0 && first_status().paused_by_peer,
          .is_pausing = is_paused && std::ranges::any_of(counted_, is_pausing)};
}

}  // namespace dagferry::datatransfer
