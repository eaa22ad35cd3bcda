// The initiator's attempts: dialling, opening, waiting, backing off and finishing.
#include "transfer/initiator.hpp"

#include "base/text.hpp"
#include "transfer/vouchers.hpp"

namespace dagferry::transfer {
namespace {

// Go answers only once one of its few workers is free, so this is generous.
constexpr int answer_intervals = 10;

}  // namespace

void Initiator::open(TransferSpec opening, bool continues, Instant now) {
  TransferInfo& info = record_.info;
  Record& asked = opening.record;
  const bool same_channel =
      continues && record_.wanted_protocol == asked.wanted_protocol &&
      record_.credential_for(peer_.to_string()) == asked.credential_for(peer_.to_string()) &&
      record_.has_custom_voucher == asked.has_custom_voucher &&
      (!asked.has_custom_voucher || info.vouchers.front() == asked.info.vouchers.front());
  if (continues) {
    // Another address of the same peer may be all that is new.
    if (record_.addresses != asked.addresses && request_ == 0) set_connection(std::nullopt);
    record_.addresses = asked.addresses;
    record_.credentials = asked.credentials;
    record_.ca_file = asked.ca_file;
    record_.monitor = asked.monitor;
    record_.rate_limit = asked.rate_limit;
    info.name = asked.info.name;
    record_.plan = asked.plan;
    record_.total_blocks = asked.total_blocks;
    info.detached = asked.info.detached;
    if (request_ == 0) {
      // The output may have changed since, so its own walk says what is there.
      asked.info.progress.wire_bytes = info.progress.wire_bytes;
      if (info.is_pull) info.progress = asked.info.progress;
      record_.data_done = record_.data_done && !info.is_pull;
      abandon_attempt(now);
    }
    note_progress();
    Channel::resume({}, now);
  }
  if (!same_channel) {
    record_.wanted_protocol = asked.wanted_protocol;
    record_.has_custom_voucher = asked.has_custom_voucher;
    info.protocol = asked.info.protocol;
    info.vouchers = asked.info.vouchers;
    abandon_attempt(now);
    renew_wire();
  }
  awake_ = true;
  first_dial_is_final_ = !info.detached;
  never_asked_ = !continues;
  store_ = std::move(opening.store);
  missing_ = std::move(opening.missing);
  opening.attendant.restarts_before = info.restarts;
  opening.attendant.wire_bytes_before = info.progress.wire_bytes;
  attendants_.push_back(std::move(opening.attendant));
  renew_deadline(now);
  note(TransferEvent::open, now);
  touch();
  // What is already here needs no peer, and a destination that is in the way fails at once.
  if (opening.fetch && request_ == 0) begin_fetch(*std::move(opening.fetch), now);
}

void Initiator::restore(Instant now) {
  if (record_.is_ending()) return touch();
  if (record_.info.detached) return;
  if (!record_.plan.empty()) return set_user_paused(true, now);
  fail_with(
      make_error(ErrorCode::interrupted, "its program ended, and its stream or store with it"),
      now);
}

void Initiator::resume(Reply reply, Instant now) {
  if (attendants_.empty() && !record_.is_ending() && !std::exchange(record_.info.detached, true))
    save();
  Channel::resume(std::move(reply), now);
}

void Initiator::restart(Reply reply, Instant now) {
  if (record_.user_paused)
    return reply(
        fail(ErrorCode::invalid_argument, "transfer {} is paused; resume it instead", id()));
  if (!record_.is_ending()) {
    if (sources_) sources_->restart(now);
    abandon_attempt(now);
    count_restart();
    note(TransferEvent::restart, now, "asked for by the user");
  }
  when_saved(std::move(reply));
}

void Initiator::abandon_attempt(Instant now) {
  stage_ = Stage::unsent;
  step_at_ = never;
  trouble_.reset();
  ++openings_;
  if (!record_.is_receiver() || sources_) return;
  services_->engine.requester().drop_leg(request_, now);
  if (standing_.on_wire) standing_.wants_leg = false;
}

void Initiator::advance(Instant now) {
  if (stage_ == Stage::answered && is_known_to_peer()) tell_of_pause();
  exchange_vouchers();
  if (finish_if_done(now)) return;
  if (sources_) return advance_sources(now);
  if (record_.user_paused) {
    slot_ = nullptr;
    if (!connection_ || trouble_ || stage_ == Stage::backing_off) abandon_attempt(now);
    return;
  }
  // Trouble can wait until the download has used up what it has, which may be all that it needs.
  const bool is_pulling = record_.info.is_pull && !record_.data_done;
  if (is_pulling && request_ != 0 && !standing_.wants_leg) return await_peer(now);
  if (trouble_ && trouble_->code == ErrorCode::unsupported) return fail_with(*trouble_, now, false);
  if (wait_out_trouble(now)) return;
  if (!is_pulling && connection_ && stage_ != Stage::unsent) return await_peer(now);

  step_at_ = never;
  stage_ = Stage::unsent;
  if (is_pulling && request_ == 0 && has_several_sources()) {
    if (has_slot()) start_fetch(now);
    return;
  }
  if (!is_connected(now)) return;
  if (!has_slot()) {
    if (!has_caller() && is_pulling) stop_download(now);
    return;
  }
  if (is_pulling && request_ == 0) return start_fetch(now);
  if (is_pulling && standing_.wants_sources) return attach_peer(now);
  if (is_saved()) announce(now);
}

bool Initiator::finish_if_done(Instant now) {
  if (record_.info.is_pull) {
    // All is verified, so the responder's word is only a courtesy, unless it wants a last voucher.
    if (!record_.data_done || record_.finalizing) return false;
    if (record_.peer_complete || !connection_ || stage_ != Stage::answered || now >= step_at_)
      complete(now);
    return true;
  }
  // A receiver that is still taking blocks is not done, whatever it says.
  if (!record_.peer_complete || (request_ != 0 && standing_.payload_bytes > 0)) return false;
  complete(now);
  return true;
}

void Initiator::finish_partial(Instant now, const std::string& peer_says) {
  record_.partial = true;
  Error error = partial_error(missing_, skipped_);
  if (missing_.count == 0 && skipped_.count == 0 && !peer_says.empty()) error.message = peer_says;
  fail_with(std::move(error), now, false);
}

bool Initiator::wait_out_trouble(Instant now) {
  if (trouble_ && stage_ != Stage::backing_off) {
    const Error trouble = *trouble_;
    abandon_attempt(now);
    slot_ = nullptr;
    if (!count_trouble(trouble, now)) return true;
    const Duration wait = services_->dials.backoff(record_.info.peer, record_.info.attempts,
                                                   record_.monitor.restart_backoff);
    stage_ = Stage::backing_off;
    step_at_ = now + wait;
    for (const Attendant& attendant : attendants_) {
      attendant.on_notice(fmt::format("{}; restart {} of {} in {}", trouble.message,
                                      record_.info.attempts, record_.monitor.max_restarts,
                                      format_duration(wait)));
    }
  }
  if (stage_ != Stage::backing_off) return false;
  trouble_.reset();
  if (now < step_at_) {
    if (!has_caller() && record_.is_receiver()) stop_download(now);
    return true;
  }
  abandon_attempt(now);
  count_restart();
  note(TransferEvent::restart, now);
  return false;
}

void Initiator::await_for(Duration patience, Instant now) {
  step_at_ = now + patience;
  awaited_since_ = read_line();
}

// An opening that gets no answer is waiting in the peer's queue, until the deadline. Only a restart
// and a completion are asked for again, and not while the peer's other transfers move.
void Initiator::await_peer(Instant now) {
  if (now < step_at_ || stage_ == Stage::backing_off) return;
  const MonitorOptions& monitor = record_.monitor;
  const bool awaits_answer = stage_ == Stage::sent && !record_.data_done;
  if (!awaits_answer && (!record_.data_done || record_.finalizing)) {
    step_at_ = never;
  } else if (bytes_moved(awaited_since_, read_line()) >=
             std::max<std::uint64_t>(monitor.stall_min_bytes, 1024) *
                 (awaits_answer ? answer_intervals : 1)) {
    await_for(monitor.stall_interval * (awaits_answer ? answer_intervals : 1), now);
  } else if (awaits_answer) {
    step_at_ = never;
    handle_stall(make_error(ErrorCode::timeout, "the peer did not answer the restart within {}",
                            format_duration(answer_intervals * monitor.stall_interval)),
                 now);
    touch();
  } else if (record_.partial) {
    // Go fails on a partial response, and says nothing.
    finish_partial(now);
  } else {
    abandon_attempt(now);
    touch();
  }
}

bool Initiator::is_connected(Instant now) {
  if (connection_) return true;
  if (dialing_) return false;
  dialing_ = true;
  const auto on_dialed = [this](const Result<net::ConnectionId>& connection, Instant at) {
    handle_connected(connection, at);
  };
  const bool names_peer = std::ranges::any_of(
      record_.addresses,
      [this](const std::string& address) { return address.ends_with(record_.info.peer); });
  if (const auto open = names_peer ? services_->host.find_connection(peer_) : std::nullopt) {
    on_dialed(*open, now);
  } else {
    services_->dials.dial(record_.addresses, has_caller(), while_alive(on_dialed));
  }
  return connection_.has_value();
}

void Initiator::handle_connected(const Result<net::ConnectionId>& connection, Instant now) {
  dialing_ = false;
  if (connection_ || record_.is_ending() || !awake_) return;
  const net::Connection* open = connection ? services_->host.connection(*connection) : nullptr;
  if (open == nullptr) {
    trouble_ = connection ? make_error(ErrorCode::disconnected, "the peer closed the connection")
                          : connection.error();
    if (!first_dial_is_final_ || record_.user_paused) return;
    if (try_offline(*trouble_, now)) return trouble_.reset();
    fail_with(*trouble_, now, false);
    return;
  }
  first_dial_is_final_ = false;
  if (open->peer() != peer_) {
    set_wire(open->peer(), record_.info.wire_id);
    record_.info.peer = peer_.to_string();
    if (record_.wanted_protocol == Protocol::automatic)
      record_.info.protocol = Protocol::data_transfer;
    // Which protocols this peer speaks has yet to show.
    record_.started = false;
    wire_is_fresh_ = true;
    slot_ = nullptr;
    renew_wire();
  }
  set_connection(*connection);
}

bool Initiator::try_offline(const Error& why, Instant now) {
  if (!standing_.can_go_offline) return false;
  for (const Attendant& attendant : attendants_)
    attendant.on_notice(why.message + "; going on with the blocks, modes and dates that are here");
  services_->engine.requester().go_offline(request_, why, now);
  standing_.wants_leg = standing_.wants_sources = standing_.can_go_offline = false;
  return is_offline_ = true;
}

void Initiator::start_fetch(Instant now) {
  auto setup = services_->config.make_fetch(record_, nullptr);
  if (!setup) return fail_with(setup.error(), now);
  begin_fetch(*std::move(setup), now);
  touch();
}

void Initiator::handle_stall(Error error, Instant now) {
  if (connection_) services_->host.disconnect(*connection_, error);
  set_connection(std::nullopt);
  dismiss_response(graphsync::Status::cancelled, graphsync::Reason::of(error), now);
  abandon_attempt(now);
  trouble_ = std::move(error);
}

void Initiator::handle_fetched(Outcome outcome, Instant now) {
  // The responder ends its channel by itself once it has sent its last status.
  const bool peer_is_done = record_.wire_spent;
  if (outcome.error) return fail_refused(*std::move(outcome.error), now, !peer_is_done);
  if (record_.partial) {
    if (!peer_is_done) tell_of_end(std::nullopt);
    return finish_partial(now);
  }
  note_data_done(now);
  note(TransferEvent::finish_transfer, now);
  if (!is_known_to_peer() || !connection_ || (stage_ == Stage::unsent && !peer_is_done))
    return complete(now);
  if (!peer_is_done && !record_.has_custom_voucher) {
    // The rest was already here.
    tell_of_end(std::nullopt);
    return complete(now);
  }
  if (!peer_is_done) send_parting(opening_message(record_.info.root, record_.info.selector), now);
  stage_ = Stage::answered;
  step_at_ = now + record_.monitor.stall_interval;
}

void Initiator::handle_served(const graphsync::ResponseEnded& served, Instant now) {
  if (served.error && !trouble_) trouble_ = fail("cannot send to the peer", *served.error).error();
  if (!served.status || fail_if_refused(served, now) ||
      *served.status >= graphsync::Status::rejected)
    return;
  record_.partial = *served.status == graphsync::Status::completed_partial;
  note_data_done(now);
  note(TransferEvent::finish_transfer, now);
  await_for(std::min(record_.monitor.stall_interval, record_.monitor.complete_timeout / 2), now);
}

void Initiator::expire(Instant now) {
  if (record_.info.is_pull && record_.data_done) return complete(now);
  Channel::expire(now);
}

bool Initiator::is_known_to_peer() const { return has_channel() && !wire_is_fresh_; }

std::optional<WaitingOn> Initiator::role_waits_on() const {
  if (sources_)
    return standing_.wants_sources && slot_ && slot_->is_granted() ? sources_->waits_on()
                                                                   : std::nullopt;
  if (stage_ == Stage::backing_off) return WaitingOn::backoff;
  if (dialing_) return WaitingOn::connection;
  if (record_.data_done && connection_) return WaitingOn::completion;
  if (stage_ == Stage::sent) return WaitingOn::acceptance;
  const bool is_about_to_open = stage_ == Stage::unsent && (request_ == 0 || standing_.wants_leg) &&
                                (!slot_ || slot_->is_granted());
  return is_about_to_open ? std::optional(WaitingOn::connection) : std::nullopt;
}

void Initiator::announce(Instant now) {
  const TransferInfo& info = record_.info;
  const bool has_leg = info.is_pull && !record_.data_done;
  const graphsync::Request* leg =
      has_leg ? &services_->engine.requester().wanted_leg(request_) : nullptr;
  const Cid root = has_leg ? leg->root : info.root;
  const DagCbor selector = has_leg ? leg->selector : info.selector;
  if (has_channel() && ((record_.wire_spent && !record_.finalizing) ||
                        record_.wire_scope != scope_of(root, selector))) {
    renew_wire(root, selector);
    return touch();
  }

  never_asked_ = false;
  stage_ = Stage::sent;
  const Message opening = has_channel() ? opening_message(root, selector) : Message();
  if (has_leg) {
    Extensions extensions = has_channel() ? as_request_extensions(opening) : Extensions();
    const graphsync::Subrequest pass{record_.credential_for(peer_.to_string())};
    if (!has_channel()) pass.add_to(extensions);
    if (!open_leg(std::move(extensions), pass, now)) return;
  } else if (info.is_pull) {
    send_parting(opening, now);
    stage_ = Stage::answered;
    touch();
  } else {
    watch_for_an_interval(now);
    post(opening, while_alive([this, serial = ++openings_](const Result<void>& delivered) {
           if (delivered || serial != openings_ || stage_ != Stage::sent || trouble_) return;
           trouble_ = fail("cannot open the push", delivered.error()).error();
         }));
  }
  if (record_.data_done) {
    await_for(std::min(record_.monitor.stall_interval, record_.monitor.complete_timeout / 2), now);
  } else if (has_channel() && sent_restart_ && record_.accepted) {
    await_for(answer_intervals * record_.monitor.stall_interval, now);
  }
}

}  // namespace dagferry::transfer
