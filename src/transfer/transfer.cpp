#include "transfer/transfer.hpp"

#include "base/text.hpp"
#include "transfer/addresses.hpp"
#include "transfer/condition.hpp"
#include "transfer/deadline.hpp"
#include "transfer/errors.hpp"

namespace dagferry::transfer {
namespace {

// Shorter gaps are normal on a busy machine.
constexpr Duration stillness_shown = std::chrono::seconds(2);

TransferEvent pause_event(bool by_initiator, bool paused) {
  using enum TransferEvent;
  if (by_initiator) return paused ? pause_initiator : resume_initiator;
  return paused ? pause_responder : resume_responder;
}

// Whether the sources and the fetch that were made for one record will do for the other.
bool is_same_fetch(const Record& a, const Record& b) {
  return a.addresses == b.addresses && a.search == b.search &&
         a.wanted_protocol == b.wanted_protocol && a.credentials == b.credentials &&
         a.has_custom_voucher == b.has_custom_voucher && a.ca_file == b.ca_file && a.plan == b.plan;
}

}  // namespace

Transfer::Transfer(Context& context, Record record, net::PeerId peer, bool is_journaled)
    : context_(&context),
      record_(std::move(record)),
      peer_(std::move(peer)),
      is_journaled_(is_journaled) {
  supervisor_.options = {record_.monitor, context.config.seed, record_.is_receiver(),
                         !record_.info.is_initiator};
}

Transfer::~Transfer() {
  if (driver_) context_->fetches.erase(driver_->info().id);
  context_->timers.set(id(), never);
}

void Transfer::open(TransferSpec spec, bool continues, Instant now) {
  if (driver_ && (spec.is_shared || !is_same_fetch(record_, spec.record))) {
    next_fetch_ = std::exchange(spec.fetch, std::nullopt);
    stop_fetch();
  }
  if (continues) continue_with(spec.record, now);
  is_awake_ = true;
  has_never_asked_ = !continues;
  supervisor_.options.monitor = record_.monitor;
  supervisor_.options.first_dial_is_final = !record_.info.detached;
  store = std::move(spec.store);
  missing = std::move(spec.missing);
  spec.observer.restarts_before = record_.info.restarts;
  spec.observer.wire_bytes_before = record_.info.progress.wire_bytes;
  observers_.push_back(std::move(spec.observer));
  renew_deadline(record_, time_of(now));
  note(TransferEvent::open, now);
  touch();
  if (driver_) return;
  add_remotes(now);
  // What is already here needs no peer, and a destination that is in the way fails at once.
  if (spec.fetch && !record_.is_ending()) start_fetch(*std::move(spec.fetch), now);
}

void Transfer::continue_with(const Record& asked, Instant now) {
  TransferInfo& info = record_.info;
  const std::string peer = peer_.to_string();
  const std::string first = asked.addresses.empty() ? "" : name_of_source(asked.addresses.front());
  // The channel of a push outlives its runs, and changes its peer by itself.
  const bool has_other_peer = info.is_pull && info.peer != first &&
                              std::ranges::count(asked.addresses, info.peer, name_of_source) == 0;
  if (has_other_peer) {
    set_peer(net::PeerId::parse(first).value_or(net::PeerId()));
    info.peer = first;
    record_.started = false;
  }
  const bool is_same_channel =
      !has_other_peer && record_.wanted_protocol == asked.wanted_protocol &&
      info.protocol != Protocol::http &&
      record_.credential_for(peer) == asked.credential_for(peer) &&
      record_.has_custom_voucher == asked.has_custom_voucher &&
      (!asked.has_custom_voucher || info.vouchers.front() == asked.info.vouchers.front());
  if (!is_same_channel) {
    record_.wanted_protocol = asked.wanted_protocol;
    record_.has_custom_voucher = asked.has_custom_voucher;
    record_.wire_scope.clear();
    info.protocol = asked.info.protocol;
    info.vouchers = asked.info.vouchers;
    record_.vouchers_owed = 0;
    supervisor_.restart(now);
  }
  record_.replaced_gateway_secret = record_.ever_had_gateway_secret();
  record_.addresses = asked.addresses;
  record_.search = asked.search;
  record_.credentials = asked.credentials;
  record_.ca_file = asked.ca_file;
  record_.name_key = asked.name_key;
  record_.monitor = asked.monitor;
  record_.rate_limit = asked.rate_limit;
  record_.priority = asked.priority;
  record_.plan = asked.plan;
  record_.total_blocks = asked.total_blocks;
  info.name = asked.info.name;
  info.detached = asked.info.detached;
  if (info.is_pull && !driver_) {
    // The output may have changed since, so its own walk says what is there.
    info.progress = {.wire_bytes = info.progress.wire_bytes};
    record_.data_done = false;
  }
  note_progress();
  if (interruption_) return;
  set_user_paused(false, now);
  steer(Verdict::Action::resume, now);
}

// A push keeps its one channel, which may be sending. A pull's sources can all be new.
void Transfer::add_remotes(Instant now) {
  if (!record_.is_receiver() && !channels_.empty()) {
    if (supervisor_.count_up() == 0) supervisor_.restart(now);
    return;
  }
  sources_.clear();
  channels_.clear();
  if (const Result<void> added = context_->add_remotes(*this); !added)
    fail_with(added.error(), now);
}

Result<void> Transfer::add_source(std::shared_ptr<fetch::Source> source,
                                  fetch::SourceSet::Options options) {
  auto its_channel = std::dynamic_pointer_cast<Channel>(source);
  supervisor_.options.names_remotes = !sources_.is_empty() || !its_channel;
  TRY(sources_.add(std::move(source), std::move(options), driver_ ? 0 : record_.info.attempts));
  if (its_channel) add_channel(std::move(its_channel));
  return {};
}

bool Transfer::poll_sources(Instant now) {
  const bool has_news = sources_.poll(now);
  for (const std::shared_ptr<fetch::Source>& source : sources_.take_replaced())
    std::erase(channels_, std::dynamic_pointer_cast<Channel>(source));
  return has_news;
}

void Transfer::restore(Instant now) {
  add_remotes(now);
  if (record_.is_ending()) return touch();
  if (!record_.info.is_initiator || record_.info.detached) return;
  // Its caller went without a word, which counts as a pause.
  if (!record_.plan.empty()) return set_user_paused(true, now);
  fail_with({ErrorCode::interrupted, "its program ended, and its stream or store with it"}, now);
}

void Transfer::pause(std::optional<Duration> timeout, Reply reply, Instant now) {
  if (record_.is_ending()) return when_saved(std::move(reply));
  set_user_paused(true, now);
  if (!driver_ || !timeout) {
    steer(Verdict::Action::pause, now);
    return when_saved(std::move(reply));
  }
  driver_->pause(*timeout, [this, reply = std::move(reply)](const Result<void>& rested) {
    rested ? when_saved(reply) : reply(rested);
  });
  touch();
}

void Transfer::resume(Reply reply, Instant now) {
  if (!record_.is_ending() && !interruption_) {
    if (observers_.empty() && !std::exchange(record_.info.detached, true)) save();
    set_user_paused(false, now);
    steer(Verdict::Action::resume, now);
  }
  when_saved(std::move(reply));
}

void Transfer::steer(Verdict::Action action, Instant now) {
  if (driver_) driver_->steer({action});
  for (const auto& channel : channels_)
    channel->set_sending_paused(action == Verdict::Action::pause, now);
}

void Transfer::restart(Reply reply, Instant now) {
  if (!record_.info.is_initiator) {
    if (const Result<void> asked = channels_.front()->request_restart(now); !asked)
      return reply(asked);
  } else if (record_.user_paused) {
    return reply(
        fail(ErrorCode::invalid_argument, "transfer {} is paused; resume it instead", id()));
  } else if (!record_.is_ending()) {
    supervisor_.restart(now);
    count_restart();
    note(TransferEvent::restart, now, "asked for by the user");
  }
  when_saved(std::move(reply));
}

void Transfer::cancel(Reply reply, Instant now) {
  if (!record_.is_ending()) {
    for (const auto& channel : channels_) channel->tell_of_end(std::nullopt);
  }
  end(TransferStatus::cancelling, TransferEvent::cancel,
      Error{ErrorCode::cancelled, "the transfer was cancelled"}, now);
  when_saved(std::move(reply));
}

void Transfer::interrupt(Instant now) {
  touch();
  if (record_.is_ending() || observers_.empty()) return;
  if (!interruption_) interruption_ = {ErrorCode::interrupted, "interrupted"};
  if (record_.plan.empty()) return cancel({}, now);
  set_user_paused(true, now);
  record_.is_receiver() ? stop_fetch() : steer(Verdict::Action::pause, now);
}

void Transfer::when_saved(Reply reply) {
  commits_.add(std::move(reply));
  touch();
}

void Transfer::wake(Instant now) {
  if (std::exchange(is_awake_, true)) return;
  touch();
  if (!record_.user_paused && !record_.is_ending() && resume_deadline(record_, time_of(now)))
    save();
}

void Transfer::sleep(Instant now) {
  if (has_caller()) return interrupt(now);
  is_awake_ = false;
  slot_ = nullptr;
  if (!observers_.empty() && !record_.is_ending())
    interruption_ = {ErrorCode::interrupted, "the node has closed"};
  stop_fetch();
  if (driver_ || interruption_) touch();
}

void Transfer::handle_saved(const Result<void>& result, Instant now) {
  touch();
  if (result) return;
  const Error error = fail("cannot record the transfer", result.error()).error();
  commits_.reply(std::unexpected(error));
  if (record_.is_ending()) return;
  for (const auto& channel : channels_) channel->handle_save_failed(error, now);
  fail_with(error, now);
}

void Transfer::touch() {
  if (!std::exchange(is_touched_, true)) context_->changed.push_back(id());
}

void Transfer::advance(Instant now) {
  is_touched_ = false;
  sources_.set_rate(record_.rate_limit);
  poll_sources(now);
  if (driver_) observe_fetch(*driver_, now);
  if (is_running()) enforce_deadline(now);
  if (is_running()) supervise(now);
  if (is_running()) hold_slot(now);
  for (const auto& channel : channels_) {
    if (is_running()) channel->advance(now);
  }
  if (record_.is_ending()) wind_down(now);
  if (driver_) driver_->advance(now);
  if (poll_sources(now)) touch();
  record_.update_status();
  if (is_saved()) deliver(now);
  set_timer(now);
  for (const Observer& observer : observers_) {
    Progress shown = progress();
    shown.wire_bytes -= observer.wire_bytes_before;
    observer.on_progress(shown);
  }
}

void Transfer::supervise(Instant now) {
  using Demand = fetch::Supervisor::Demand;
  Demand demand = driver_ && !driver_->report().wants_sources ? Demand::idle : Demand::wanted;
  if (record_.user_paused) demand = Demand::paused;
  if (!record_.info.is_initiator) demand = Demand::wanted;
  supervisor_.options.any_failure_is_final = record_.last_chance;
  supervisor_.advance(demand, now);
  record_.info.attempts = supervisor_.attempts();
  for (const auto& notice : supervisor_.take_notices()) take_notice(notice, now);

  std::optional<Error> failure = supervisor_.failure();
  if (!failure || is_offline_) return;
  if (!driver_ || !driver_->report().can_go_offline) return end_by_remote(*std::move(failure), now);
  notify(failure->message + "; going on with the blocks, modes and dates that are here");
  driver_->go_offline(*std::move(failure));
  is_offline_ = true;
}

void Transfer::take_notice(const fetch::Supervisor::Notice& notice, Instant now) {
  if (!notice.failure) {
    count_restart();
    return note(TransferEvent::restart, now);
  }
  const Error& error = record_.info.error.emplace(*notice.failure);
  const auto of_data =
      record_.is_receiver() ? TransferEvent::receive_data_error : TransferEvent::send_data_error;
  const bool of_link =
      error.code == ErrorCode::disconnected || error.code == ErrorCode::unreachable;
  note(of_link ? TransferEvent::disconnected : of_data, now, error.message);
  notify(fmt::format("{}; {}", error.message, notice.next));
}

void Transfer::notify(std::string_view notice) const {
  for (const Observer& observer : observers_) observer.on_notice(notice);
}

// The responses to a pull are scheduled by GraphSync itself, so they need no slot.
void Transfer::hold_slot(Instant now) {
  const bool is_inbound = !record_.info.is_initiator;
  const bool wants_slot =
      supervisor_.count_up() > 0 && !record_.user_paused &&
      !(is_inbound && (record_.info.is_pull || record_.data_done || is_paused_here()));
  if (!wants_slot) {
    slot_ = nullptr;
  } else if (!slot_) {
    // One that was accepted goes first, because its idle timeout is running.
    const std::int64_t priority =
        record_.priority + (record_.accepted ? std::int64_t{UINT32_MAX} + 1 : 0);
    slot_ = std::make_unique<Slots::Ticket>(context_->slots, peer_, priority, [this] { touch(); });
  }
  sources_.set_admitted(has_slot());
  if (!record_.is_receiver() || record_.data_done) return;
  if (!driver_ && has_slot()) {
    auto setup = context_->config.make_fetch(record_, store);
    if (!setup) return fail_with(setup.error(), now);
    start_fetch(*std::move(setup), now);
  }
  if (!driver_) return;
  driver_->allow(record_.allowance(transferred_before_));
  // Ten thousand transfers that wait for long must not hold their files open.
  const bool waits = (slot_ && !has_slot()) || supervisor_.waiting_on() == WaitingOn::backoff ||
                     (is_inbound && channel_status().waiting_on == WaitingOn::restart);
  if (waits && !has_caller() && driver_->is_at_rest()) stop_fetch();
}

void Transfer::start_fetch(fetch::Driver::Setup setup, Instant now) {
  setup.info.id = std::exchange(context_->next_request, context_->next_request + 2);
  setup.info.peer = peer_.to_string();
  setup.fetch.policy = context_->config.policy;
  if (!setup.run) setup.run = context_->config.run;
  context_->fetches[setup.info.id] = this;
  driver_ = std::make_unique<fetch::Driver>(
      std::move(setup), sources_, *context_->config.events, [this] { touch(); }, now);
  transferred_before_ = record_.info.transferred_bytes;
  wire_bytes_before_ = record_.info.progress.wire_bytes;
  advances_seen_ = 0;
  is_stopping_fetch_ = is_offline_ = false;
}

void Transfer::observe_fetch(const fetch::Driver& driver, Instant now) {
  const Progress seen = driver.progress();
  Progress& ours = record_.info.progress;
  ours.wire_bytes = wire_bytes_before_ + seen.wire_bytes;
  ours.checked_bytes = seen.checked_bytes;
  // A new fetch starts from nothing until it has found its place.
  if (seen.bytes >= ours.bytes && (seen.bytes > 0 || seen.total_bytes)) {
    ours.total_bytes = seen.total_bytes;
    ours.bytes = seen.bytes;
  }
  if (seen.bytes >= ours.bytes) ours.blocks = std::max(ours.blocks, seen.blocks);
  const std::uint64_t transferred = transferred_before_ + driver.report().payload_bytes;
  const bool has_gained = std::exchange(record_.info.transferred_bytes, transferred) < transferred;
  const bool has_advanced = std::exchange(advances_seen_, driver.advances()) < driver.advances();
  if (!record_.is_ending()) {
    if (has_gained) note_progress();
    if (sources_.has_data()) note_first_data(now);
    // The accept deadline starts with the first request, however long our own check takes.
    if (has_advanced && has_never_asked_) renew_deadline(record_, time_of(now));
    if (driver.report().wants_sources) has_never_asked_ = false;
    if (has_advanced) note_movement(now);
    // The application can steer the request itself.
    if (const auto paused = driver.is_paused(); paused && !is_stopping_fetch_)
      set_user_paused(*paused, now);
  }
  if (auto outcome = driver_->take_outcome()) finish_fetch(*std::move(outcome), now);
}

void Transfer::finish_fetch(Outcome outcome, Instant now) {
  context_->fetches.erase(std::exchange(driver_, nullptr)->info().id);
  missing = outcome.missing;
  skipped = std::move(outcome.skipped);
  changes_ = std::move(outcome.changes);
  shares_ = std::move(outcome.sources);
  const bool was_stopped = std::exchange(is_stopping_fetch_, false);
  std::optional<fetch::Driver::Setup> next = std::exchange(next_fetch_, std::nullopt);
  if (record_.is_ending()) return;
  if (outcome.status == Outcome::Status::interrupted) {
    if (next) add_remotes(now);
    if (next && is_running() && !record_.user_paused) start_fetch(*std::move(next), now);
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
  if (outcome.status == Outcome::Status::completed) {
    note_data_done(now);
    if (record_.info.is_initiator) note(TransferEvent::finish_transfer, now);
  }
  bool awaits_peer = false;
  for (const auto& channel : channels_) awaits_peer |= channel->handle_fetched(outcome, now);
  if (outcome.error) return fail_with(*std::move(outcome.error), now);
  if (record_.partial) return fail_with(partial_error(missing, skipped), now);
  if (!awaits_peer) complete(now);
}

void Transfer::stop_fetch() {
  if (!driver_ || std::exchange(is_stopping_fetch_, true)) return;
  for (const Observer& observer : observers_) observer.unblock();
  driver_->steer({Verdict::Action::end});
  touch();
}

void Transfer::save() {
  if (is_journaled_) context_->journal.save(id());
}

void Transfer::save_lazily(Instant now) {
  if (is_journaled_) context_->journal.save_lazily(id(), now);
}

void Transfer::note(TransferEvent event, Instant now, std::string message) {
  if (!is_journaled_) return;
  record_.update_status();
  record_.add_to_timeline({time_of(now), event, std::move(message)});
  commits_.add(event, record_);
  save();
}

void Transfer::note_acceptance(Instant now) {
  if (std::exchange(record_.accepted, true)) return;
  renew_deadline(record_, time_of(now));
  note(TransferEvent::accept, now);
}

void Transfer::note_first_data(Instant now) {
  note_acceptance(now);
  if (!std::exchange(record_.started, true)) note(TransferEvent::transfer_initiated, now);
}

void Transfer::note_movement(Instant now) {
  has_moved_ = true;
  if (!record_.accepted) return;
  renew_deadline(record_, time_of(now));
  save_lazily(now);
}

void Transfer::note_progress() {
  record_.info.attempts = 0;
  record_.last_chance = false;
  record_.complete_by.reset();
  if (!record_.is_ending()) record_.info.error.reset();
  if (supervisor_.size() == 1) supervisor_.note_progress(0);
}

void Transfer::note_data_done(Instant now) {
  record_.data_done = true;
  renew_deadline(record_, time_of(now));
  save_lazily(now);
}

void Transfer::count_restart() {
  ++record_.info.restarts;
  ++context_->restarts;
}

void Transfer::set_peer(const net::PeerId& peer) {
  peer_ = peer;
  record_.info.peer = peer.to_string();
  slot_ = nullptr;
  if (driver_) driver_->set_peer(record_.info.peer);
}

void Transfer::set_user_paused(bool paused, Instant now) {
  if (std::exchange(record_.user_paused, paused) == paused) return;
  renew_deadline(record_, time_of(now));
  note(pause_event(record_.info.is_initiator, paused), now);
}

void Transfer::set_peer_paused(bool paused, Instant now) {
  if (std::exchange(record_.peer_paused, paused) == paused) return;
  has_moved_ = false;
  note(pause_event(!record_.info.is_initiator, paused), now);
}

void Transfer::enter_journal(Instant now) {
  if (std::exchange(is_journaled_, true)) return;
  note(TransferEvent::open, now);
  note_acceptance(now);
}

Instant Transfer::deadline() const {
  const std::optional<Time>& deadline = record_.info.deadline;
  return deadline ? context_->config.calendar.instant_of(*deadline) : never;
}

// A job that began in time may yet bring progress, and our own disk is not the peer's fault.
void Transfer::enforce_deadline(Instant now) {
  const Instant due = deadline();
  if (due > now || (driver_ && driver_->busy_since() < due)) return;
  // All is verified, so the responder's word was only a courtesy.
  if (record_.info.is_pull && record_.info.is_initiator && record_.data_done) return complete(now);
  fail_with(deadline_error(record_, waiting_on(), supervisor_.count_up() > 0), now);
}

void Transfer::complete(Instant now) {
  Progress& progress = record_.info.progress;
  if (!record_.is_receiver() && progress.total_bytes) {
    progress.bytes = *progress.total_bytes;
    progress.blocks = record_.total_blocks;
  }
  progress.total_bytes = progress.bytes;
  end(TransferStatus::completing, TransferEvent::complete, std::nullopt, now);
}

void Transfer::fail_with(Error error, Instant now) {
  if (record_.is_ending()) return;
  for (const auto& channel : channels_) channel->tell_of_end(outline_of(error));
  end(TransferStatus::failing, TransferEvent::error, std::move(error), now);
}

void Transfer::end_by_remote(Error error, Instant now) {
  if (error.code != ErrorCode::cancelled) return fail_with(std::move(error), now);
  end(TransferStatus::cancelling, TransferEvent::cancel, std::move(error), now);
}

void Transfer::end(TransferStatus status, TransferEvent event, std::optional<Error> error,
                   Instant now) {
  if (record_.is_ending()) return;
  record_.info.status = status;
  record_.info.error = std::move(error);
  note(event, now, record_.info.error ? record_.info.error->message : "");
  touch();
}

void Transfer::wind_down(Instant now) {
  TransferInfo& info = record_.info;
  if (driver_) return stop_fetch();
  if (is_finished(info.status)) return;
  slot_ = nullptr;
  // Each of the three is followed by its final status.
  info.status = static_cast<TransferStatus>(std::to_underlying(info.status) + 1);
  info.finished = time_of(now);
  info.deadline.reset();
  note(TransferEvent::cleanup_complete, now);
}

void Transfer::deliver(Instant now) {
  const TransferInfo& info = record_.info;
  for (const auto& channel : channels_) channel->handle_saved(now);
  commits_.publish(record_, *context_->config.events);
  is_gone_ = is_finished(info.status);
  if (record_.is_ending() && !is_gone_) return;
  commits_.reply({});

  using Status = Outcome::Status;
  if (interruption_ && !is_stopping_fetch_ &&
      (!is_gone_ || info.status == TransferStatus::cancelled)) {
    release_observers(Status::interrupted, std::exchange(interruption_, {}));
  } else if (info.status == TransferStatus::failed && record_.partial &&
             (missing.count > 0 || skipped.count > 0)) {
    release_observers(Status::partial, std::nullopt);
  } else if (is_gone_) {
    const Status otherwise =
        info.status == TransferStatus::failed ? Status::failed : Status::cancelled;
    release_observers(info.error ? otherwise : Status::completed, info.error);
  }
}

void Transfer::release_observers(Outcome::Status status, const std::optional<Error>& error) {
  for (const Observer& observer : std::exchange(observers_, {})) {
    Outcome outcome{status,
                    progress(),
                    missing,
                    error,
                    record_.info.restarts - observer.restarts_before,
                    is_journaled_ ? id() : "",
                    shares_,
                    skipped,
                    changes_};
    outcome.progress.wire_bytes -= observer.wire_bytes_before;
    if (!record_.is_receiver() && status == Outcome::Status::partial)
      outcome.progress.total_bytes.reset();
    observer.on_done(std::move(outcome));
  }
}

// A timer that comes early does no harm, so a deadline that moves on is not filed again.
void Transfer::set_timer(Instant now) {
  Instant due = std::min(sources_.poll_timeout(), driver_ ? driver_->poll_timeout() : never);
  if (is_running()) {
    due = std::min(due, supervisor_.poll_timeout());
    // What is overdue waits for a job, whose end brings us back.
    for (const auto& channel : channels_) {
      if (channel->next_step() > now) due = std::min(due, channel->next_step());
    }
    const Instant expiry = deadline();
    if (expiry > now) due = std::min(due, expiry);
  }
  if (due < context_->timers.get(id())) context_->timers.set(id(), due);
}

Channel* Transfer::channel() const {
  return channels_.size() == 1 && supervisor_.size() == 1 ? channels_.front().get() : nullptr;
}

Channel::Status Transfer::channel_status() const {
  return channel() != nullptr ? channel()->status() : Channel::Status();
}

bool Transfer::is_paused_here() const {
  return record_.user_paused || record_.force_pause || record_.is_at_data_limit() ||
         channel_status().is_paused_here;
}

WaitingOn Transfer::waiting_on() const {
  if (record_.is_ending()) return WaitingOn::disk;
  if (record_.user_paused) return WaitingOn::pause;
  if (!is_awake_) return WaitingOn::daemon;
  if (const auto wait = supervisor_.waiting_on()) return *wait;
  if (slot_ && !has_slot()) return WaitingOn::slot;
  const Channel::Status channel = channel_status();
  if (channel.waiting_on) return *channel.waiting_on;
  if (channel.is_paused_here) return WaitingOn::pause;
  if (peer_says_paused()) return WaitingOn::peer_pause;
  if (sources_.is_paced()) return WaitingOn::rate_limit;
  if (sources_.is_searching()) return WaitingOn::search;
  if (is_still()) return record_.is_receiver() ? WaitingOn::peer : WaitingOn::peer_credit;
  // One remote that moves data outweighs any that wait.
  std::optional<WaitingOn> wait;
  for (std::size_t id = 0; id < supervisor_.size(); ++id) {
    if (!supervisor_.is_up(id) || (record_.search && sources_.is_search(id))) continue;
    wait = supervisor_.remote(id).waiting_on();
    if (!wait) break;
  }
  const bool is_busy =
      driver_ && (driver_->busy_since() != never || !driver_->report().wants_sources);
  return wait.value_or(is_busy ? WaitingOn::disk : WaitingOn::peer);
}

Progress Transfer::progress() const {
  Progress progress = record_.info.progress;
  progress.phase = phase_of(waiting_on(), record_.info.attempts > 0)
                       .value_or(driver_ ? driver_->progress().phase : Phase::transferring);
  if (progress.phase == Phase::paused && channel_status().is_pausing)
    progress.phase = Phase::pausing;
  progress.route = supervisor_.route();
  return progress;
}

bool Transfer::is_running() const { return is_awake_ && !record_.is_ending() && !next_fetch_; }

bool Transfer::is_still() const {
  const Duration still_for = supervisor_.still_for();
  return still_for > Duration::zero() && !record_.is_ending() &&
         still_for >= std::min<Duration>(stillness_shown, record_.monitor.stall_interval / 2);
}

Condition Transfer::condition() const {
  const Condition condition = condition_of(waiting_on(), progress().phase);
  const bool is_paused = condition == Condition::paused || condition == Condition::pausing;
  return is_still() && !is_paused ? Condition::stalled : condition;
}

std::string Transfer::cause() const {
  const Condition current = condition();
  if (current == Condition::pausing) return "it is paused here, and one message is still going out";
  const std::string_view reason = explain(waiting_on(), record_.is_receiver());
  if (current != Condition::stalled) return std::string(reason);
  if (is_still()) {
    return fmt::format("the peer has {} nothing for {}", record_.is_receiver() ? "sent" : "taken",
                       format_duration(supervisor_.still_for()));
  }
  const std::optional<Error>& error = record_.info.error;
  return error ? fmt::format("{}; {}", error->message, reason) : std::string(reason);
}

TransferInfo Transfer::describe() const {
  TransferInfo info = record_.info;
  info.progress = progress();
  const bool by_peer = record_.peer_paused || channel_status().is_paused_by_peer;
  info.initiator_paused = info.is_initiator ? is_paused_here() : by_peer;
  info.responder_paused = info.is_initiator ? by_peer : is_paused_here();
  if (is_finished(info.status)) return info;
  info.waiting_on = waiting_on();
  info.condition = condition();
  info.cause = cause();
  if (is_still() && supervisor_.stalls_at() != never)
    info.stalls_at = time_of(supervisor_.stalls_at());
  if (info.waiting_on == WaitingOn::backoff)
    info.next_attempt = time_of(supervisor_.next_attempt());
  return info;
}

std::optional<RequestStats> Transfer::request_stats(Instant now) const {
  if (!driver_) return std::nullopt;
  RequestStats stats = driver_->stats(now);
  stats.transfer = id();
  const WaitingOn wait = waiting_on();
  if (wait == WaitingOn::rate_limit) stats.waiting_on = wait;
  if (wait == WaitingOn::pause || wait == WaitingOn::peer_pause) {
    stats.state = RequestState::paused;
    stats.waiting_on = WaitingOn::pause;
  }
  return stats;
}

void Transfer::audit(std::vector<std::string>& faults) const {
  const auto report = [&](std::string_view fault) {
    faults.push_back(
        fmt::format("transfer {} ({}) {}", id(), to_string(record_.info.status), fault));
  };
  const bool will_advance = is_touched_ || (driver_ && driver_->busy_since() != never);
  if (driver_ && !will_advance && driver_->has_work())
    report("has something to do, and nothing will wake it");
  if (record_.is_ending() || record_.user_paused) return;
  if (!record_.info.deadline) return report("has no deadline");
  if (is_awake_ && !will_advance && context_->timers.get(id()) > deadline())
    report("would sleep past its deadline");
}

}  // namespace dagferry::transfer
