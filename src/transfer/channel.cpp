// A channel's record, its messages, its user's commands and its way out.
#include "transfer/channel.hpp"

#include "base/text.hpp"
#include "transfer/vouchers.hpp"

namespace dagferry::transfer {
namespace {

using graphsync::Reason;

TransferEvent pause_event(bool by_initiator, bool paused) {
  using enum TransferEvent;
  if (by_initiator) return paused ? pause_initiator : resume_initiator;
  return paused ? pause_responder : resume_responder;
}

}  // namespace

Reason outline_of(const Error& error) {
  switch (error.code) {
    case ErrorCode::disk_full:
      return Reason::of({error.code, "its disk is full"});
    case ErrorCode::exists:
      return Reason::of({error.code, "something is in the way of its output"});
    case ErrorCode::io:
    case ErrorCode::broken_pipe:
    case ErrorCode::not_found:
    case ErrorCode::source_changed:
    case ErrorCode::invalid_argument:
      return Reason::of({ErrorCode::io, "it could not read or store the data"});
    default:
      return Reason::of(error);
  }
}

Skipped outline_of(const Skipped& skipped) {
  constexpr std::size_t entries_max = 8;
  constexpr std::size_t text_bytes_max = 400;
  Skipped outline{.count = skipped.count};
  for (const SkippedEntry& entry : skipped.entries) {
    if (outline.entries.size() == entries_max) break;
    // A reason may name our own path, before the system's text.
    std::string reason = entry.reason;
    if (reason.contains('/')) reason.erase(0, reason.rfind(": ") + 2);
    if (reason.contains('/')) reason = "it could not be made";
    outline.entries.push_back(
        {entry.path.substr(0, text_bytes_max), reason.substr(0, text_bytes_max)});
  }
  return outline;
}

Error partial_error(const Missing& missing, const Skipped& skipped) {
  if (missing.count == 0 && !skipped.entries.empty()) {
    const SkippedEntry& first = skipped.entries.front();
    return make_error(ErrorCode::not_found,
                      "it is partial: the receiver could not make {} of the entries, first {} ({})",
                      skipped.count, quote(first.path), first.reason);
  }
  Error error = make_error(ErrorCode::not_found, "it is partial: the source lacks {} of the blocks",
                           missing.count > 0 ? std::to_string(missing.count) : "some");
  if (missing.links.empty()) return error;
  const MissingLink& first = missing.links.front();
  if (!first.path.empty()) error.message += ", first at " + quote(first.path);
  if (!first.reason.empty()) error.message += fmt::format(" ({})", first.reason);
  return error;
}

Error peer_failure(const Reason& reason) {
  for (const ErrorCode code :
       {ErrorCode::rejected, ErrorCode::busy, ErrorCode::timeout, ErrorCode::limit}) {
    if (reason.code == to_string(code))
      return {code, "the peer ended the transfer: " + reason.message};
  }
  return {ErrorCode::peer_failed, "the peer gave up on the transfer: " + reason.message};
}

Channel::Channel(Services& services, Record record, net::PeerId peer, bool journaled)
    : services_(&services),
      record_(std::move(record)),
      journaled_(journaled),
      told_paused_(record_.user_paused),
      transferred_before_(record_.info.transferred_bytes),
      wire_bytes_before_(record_.info.progress.wire_bytes) {
  set_wire(std::move(peer), record_.info.wire_id);
}

Channel::~Channel() {
  set_connection(std::nullopt);
  Directory& directory = services_->directory;
  directory.by_request.erase(request_);
  for (const auto& [request, counted] : subrequests_) directory.by_request.erase(request);
  directory.by_wire.erase({record_.info.is_initiator, peer_, record_.info.wire_id});
  directory.timers.erase({timer_, id()});
}

void Channel::touch() {
  if (!std::exchange(touched_, true)) services_->directory.touched.push_back(id());
}

void Channel::reconcile(Instant now) {
  touched_ = false;
  if (const auto standing = services_->engine.status(request_)) observe(*standing, now);
  if (awake_ && !record_.is_ending()) enforce_deadline(now);
  if (awake_ && !record_.is_ending()) advance(now);
  watch(now);
  if (record_.is_ending()) wind_down(now);
  record_.update_status();
  if (is_saved()) deliver(now);
  apply_rate_limit(now);
  set_timer(now);
  for (const Attendant& attendant : attendants_) {
    Progress shown = progress();
    shown.wire_bytes -= attendant.wire_bytes_before;
    attendant.on_progress(shown);
  }
}

// A timer that comes early does no harm, so a deadline that moves on is not filed again.
void Channel::set_timer(Instant now) {
  Instant due = check_at_;
  if (awake_ && !record_.is_ending()) {
    // A step or a deadline that is overdue waits for a job, whose end brings us back.
    if (step_at_ > now) due = std::min(due, step_at_);
    const auto& deadline = record_.info.deadline;
    const Instant expiry = deadline ? services_->config.calendar.instant_of(*deadline) : never;
    if (expiry > now) due = std::min(due, expiry);
  }
  if (due >= timer_) return;
  services_->directory.timers.erase({timer_, id()});
  timer_ = due;
  services_->directory.timers.emplace(timer_, id());
}

void Channel::handle_timer() {
  services_->directory.timers.erase({std::exchange(timer_, never), id()});
  touch();
}

void Channel::save() {
  if (journaled_) services_->ledger.save(id());
}

void Channel::save_lazily(Instant now) {
  if (journaled_) services_->ledger.save_lazily(id(), now);
}

void Channel::handle_saved(const Result<void>& result, Instant now) {
  touch();
  if (result) return;
  const Error error = fail("cannot record the transfer", result.error()).error();
  for (const Reply& reply : std::exchange(replies_, {})) reply(std::unexpected(error));
  if (record_.is_ending()) return;
  letters_.clear();
  fail_unrecorded(error, now);
}

void Channel::note(TransferEvent event, Instant now, std::string message) {
  if (!journaled_) return;
  record_.update_status();
  record_.add_to_timeline({time_of(now), event, std::move(message)});
  // Only a peer that floods us with messages while the disk is stuck can fill this.
  constexpr std::size_t events_max = 256;
  if (events_.size() < events_max || record_.is_ending())
    events_.emplace_back(event, record_.info.status);
  save();
}

void Channel::renew_deadline(Instant now) {
  const MonitorOptions& monitor = record_.monitor;
  if (record_.user_paused) {
    record_.info.deadline.reset();
    record_.complete_by.reset();
  } else if (record_.data_done) {
    // Only new progress clears it, so neither asking again nor a clock that is set back puts it
    // off.
    const auto latest = time_of(now) + monitor.complete_timeout;
    if (!record_.complete_by || *record_.complete_by > latest) record_.complete_by = latest;
    record_.info.deadline = record_.complete_by;
  } else {
    record_.info.deadline =
        time_of(now) + (record_.accepted ? monitor.idle_timeout : monitor.accept_timeout);
  }
}

void Channel::note_acceptance(Instant now) {
  if (std::exchange(record_.accepted, true)) return;
  renew_deadline(now);
  note(TransferEvent::accept, now);
}

void Channel::note_data_done(Instant now) {
  record_.data_done = true;
  renew_deadline(now);
  save_lazily(now);
}

void Channel::note_progress() {
  record_.info.attempts = 0;
  record_.last_chance = false;
  record_.complete_by.reset();
  if (!record_.is_ending()) record_.info.error.reset();
}

void Channel::count_restart() {
  ++record_.info.restarts;
  ++services_->directory.restarts;
}

void Channel::set_user_paused(bool paused, Instant now) {
  if (std::exchange(record_.user_paused, paused) == paused) return;
  renew_deadline(now);
  note(pause_event(record_.info.is_initiator, paused), now);
}

void Channel::set_peer_paused(bool paused, Instant now) {
  if (std::exchange(record_.peer_paused, paused) == paused) return;
  advances_at_peer_pause_ = standing_.advances;
  note(pause_event(!record_.info.is_initiator, paused), now);
}

bool Channel::count_trouble(const Error& trouble, Instant now) {
  TransferInfo& info = record_.info;
  if (info.attempts >= record_.monitor.max_restarts || record_.last_chance) {
    const std::string context = record_.last_chance
                                    ? "it was past its deadline, and one more try failed"
                                    : fmt::format("gave up after {} restart{} with no progress",
                                                  info.attempts, info.attempts == 1 ? "" : "s");
    fail_with(info.attempts == 0 && !record_.last_chance ? trouble : fail(context, trouble).error(),
              now);
    return false;
  }
  ++info.attempts;
  info.error = trouble;
  const auto of_data =
      record_.is_receiver() ? TransferEvent::receive_data_error : TransferEvent::send_data_error;
  const bool of_link =
      trouble.code == ErrorCode::disconnected || trouble.code == ErrorCode::unreachable;
  note(of_link ? TransferEvent::disconnected : of_data, now, trouble.message);
  return true;
}

void Channel::set_wire(net::PeerId peer, std::uint64_t wire_id) {
  auto& by_wire = services_->directory.by_wire;
  by_wire.erase({record_.info.is_initiator, peer_, record_.info.wire_id});
  peer_ = std::move(peer);
  record_.info.wire_id = wire_id;
  by_wire[{record_.info.is_initiator, peer_, wire_id}] = id();
}

void Channel::set_connection(std::optional<net::ConnectionId> connection) {
  if (connection == connection_) return;
  auto& lines = services_->directory.by_connection;
  if (connection_) {
    std::set<TransferId>& others = lines.at(*connection_).transfers;
    others.erase(id());
    if (others.empty()) lines.erase(*connection_);
  }
  connection_ = connection;
  if (connection_) lines[*connection_].transfers.insert(id());
  reset_stall_watch();
}

void Channel::handle_disconnected(const Error& error) {
  set_connection(std::nullopt);
  if (!trouble_) trouble_ = fail("lost the connection to the peer", error).error();
  touch();
}

Message Channel::message_of(Message::Type type) const {
  return {.is_request = record_.info.is_initiator, .type = type, .wire_id = record_.info.wire_id};
}

void Channel::post(Message message, Messenger::Callback callback) {
  letters_.push_back({std::move(message), std::move(callback)});
}

void Channel::withdraw(Message::Type type) {
  std::erase_if(letters_, [type](const Letter& letter) { return letter.message.type == type; });
}

bool Channel::is_paused_by_us() const {
  return record_.user_paused || standing_.paused_by_us == true;
}

// Go resumes only through GraphSync, which can overtake its own pause. Ours keep their order.
void Channel::tell_of_pause() {
  if (!connection_ || telling_of_pause_ || told_paused_ == is_paused_by_us() || record_.data_done)
    return;
  Message update = message_of(Message::Type::update);
  update.paused = told_paused_ = is_paused_by_us();
  telling_of_pause_ = true;
  post(update, while_alive([this](const Result<void>&) { telling_of_pause_ = false; }));
}

void Channel::tell_of_end(const std::optional<Reason>& reason) {
  if (!is_known_to_peer()) return;
  Message message = message_of(Message::Type::cancel);
  if (reason) message.voucher = as_voucher(*reason);
  post(std::move(message));
}

void Channel::when_saved(Reply reply) {
  if (reply) replies_.push_back(std::move(reply));
  touch();
}

void Channel::pause(std::optional<Duration> timeout, Reply reply, Instant now) {
  if (record_.is_ending()) return when_saved(std::move(reply));
  set_user_paused(true, now);
  if (request_ == 0 || !record_.is_receiver() || !timeout) {
    steer_requests(Verdict::Action::pause, now);
    return when_saved(std::move(reply));
  }
  const auto on_rest = [weak = weak_from_this(),
                        reply = std::move(reply)](const Result<void>& rested) {
    const auto self = weak.lock();
    if (!self || !rested) return reply(rested);
    self->when_saved(reply);
  };
  services_->engine.requester().pause(request_, *timeout, on_rest, now);
  touch();
}

void Channel::resume(Reply reply, Instant now) {
  if (!record_.is_ending() && !interruption_) {
    set_user_paused(false, now);
    steer_requests(Verdict::Action::resume, now);
  }
  when_saved(std::move(reply));
}

void Channel::cancel(Reply reply, Instant now) {
  if (!record_.is_ending()) tell_of_end(std::nullopt);
  end(TransferStatus::cancelling, TransferEvent::cancel,
      make_error(ErrorCode::cancelled, "the transfer was cancelled"), now);
  when_saved(std::move(reply));
}

void Channel::interrupt(Instant now) {
  touch();
  if (record_.is_ending() || attendants_.empty()) return;
  if (!interruption_) interruption_ = make_error(ErrorCode::interrupted, "interrupted");
  if (record_.plan.empty()) return cancel({}, now);
  set_user_paused(true, now);
  if (record_.is_receiver()) return stop_download(now);
  steer_requests(Verdict::Action::pause, now);
}

void Channel::wake(Instant now) {
  if (std::exchange(awake_, true)) return;
  touch();
  if (record_.user_paused || record_.is_ending()) return;
  const std::optional<Time> stored = record_.info.deadline;
  renew_deadline(now);
  if (stored && (*stored > time_of(now) || !record_.accepted || record_.last_chance)) {
    // It is later than a new one only if the clock was set back.
    record_.info.deadline = std::min(stored, record_.info.deadline);
    return;
  }
  // The time went by while we were down, which the peer is not to blame for.
  record_.last_chance = stored.has_value();
  record_.complete_by.reset();
  renew_deadline(now);
  save();
}

void Channel::sleep(Instant now) {
  if (has_caller()) return interrupt(now);
  awake_ = false;
  slot_ = nullptr;
  if (!attendants_.empty() && !record_.is_ending()) {
    interruption_ = make_error(ErrorCode::interrupted, "the node has closed");
  }
  if (record_.is_receiver()) stop_download(now);
  if (request_ != 0 || interruption_) touch();
}

void Channel::evict(Error why, Instant now) {
  fail_with(std::move(why), now);
  touch();
}

void Channel::complete(Instant now) {
  Progress& progress = record_.info.progress;
  if (!record_.is_receiver() && progress.total_bytes) {
    progress.bytes = *progress.total_bytes;
    progress.blocks = record_.total_blocks;
  }
  progress.total_bytes = progress.bytes;
  end(TransferStatus::completing, TransferEvent::complete, std::nullopt, now);
}

void Channel::fail_with(Error error, Instant now, bool tell_peer) {
  if (record_.is_ending()) return;
  if (tell_peer) tell_of_end(outline_of(error));
  end(TransferStatus::failing, TransferEvent::error, std::move(error), now);
}

void Channel::end_by_peer(const std::optional<Reason>& reason, Instant now) {
  if (reason && reason->code != to_string(ErrorCode::cancelled))
    return fail_with(peer_failure(*reason), now, false);
  end(TransferStatus::cancelling, TransferEvent::cancel,
      make_error(ErrorCode::cancelled, "the peer cancelled the transfer"), now);
}

void Channel::end(TransferStatus status, TransferEvent event, std::optional<Error> error,
                  Instant now) {
  if (record_.is_ending()) return;
  record_.info.status = status;
  record_.info.error = std::move(error);
  note(event, now, record_.info.error ? record_.info.error->message : "");
  touch();
}

void Channel::wind_down(Instant now) {
  TransferInfo& info = record_.info;
  if (record_.is_receiver() && request_ != 0) return stop_download(now);
  if (is_finished(info.status)) return;
  slot_ = nullptr;
  // Each of the three is followed by its final status.
  info.status = static_cast<TransferStatus>(std::to_underlying(info.status) + 1);
  info.finished = time_of(now);
  info.deadline.reset();
  note(TransferEvent::cleanup_complete, now);
}

void Channel::deliver(Instant now) {
  const TransferInfo& info = record_.info;
  if (!letters_.empty()) {
    const net::ConnectionId line =
        connection_ ? *connection_ : services_->host.find_connection(peer_).value_or(0);
    for (Letter& letter : std::exchange(letters_, {})) {
      services_->messenger.send(line, id(), letter.message, std::move(letter.callback));
    }
  }
  for (const auto& [event, status] : std::exchange(events_, {})) {
    services_->config.events->publish(
        {.kind = Event::Kind::transfer_changed,
         .direction = record_.is_receiver() ? Direction::outgoing : Direction::incoming,
         .peer = info.peer,
         .error = info.error,
         .transfer = id(),
         .transfer_event = event,
         .transfer_status = status,
         .transfer_root = info.root,
         .transfer_bytes = info.progress.bytes});
  }
  gone_ = is_finished(info.status);
  if (record_.is_ending() && !gone_) return;
  if (gone_) {
    dismiss_response(
        graphsync::Status::cancelled,
        outline_of(info.error.value_or(Error{ErrorCode::cancelled, "the transfer is complete"})),
        now);
  }
  for (const Reply& reply : std::exchange(replies_, {})) reply({});

  using Status = Outcome::Status;
  if (interruption_ && !stopping_download_ &&
      (!gone_ || info.status == TransferStatus::cancelled)) {
    release_attendants(Status::interrupted, std::exchange(interruption_, {}));
  } else if (info.status == TransferStatus::failed && record_.partial &&
             (missing_.count > 0 || skipped_.count > 0)) {
    release_attendants(Status::partial, std::nullopt);
  } else if (gone_) {
    const Status otherwise =
        info.status == TransferStatus::failed ? Status::failed : Status::cancelled;
    release_attendants(info.error ? otherwise : Status::completed, info.error);
  }
}

void Channel::release_attendants(Outcome::Status status, const std::optional<Error>& error) {
  for (const Attendant& attendant : std::exchange(attendants_, {})) {
    Outcome outcome{status,
                    progress(),
                    missing_,
                    error,
                    record_.info.restarts - attendant.restarts_before,
                    journaled_ ? id() : "",
                    shares_,
                    skipped_,
                    changes_};
    outcome.progress.wire_bytes -= attendant.wire_bytes_before;
    if (!record_.is_receiver() && status == Outcome::Status::partial)
      outcome.progress.total_bytes.reset();
    attendant.on_done(std::move(outcome));
  }
}

}  // namespace dagferry::transfer
