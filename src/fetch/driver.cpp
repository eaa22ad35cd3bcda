#include "fetch/driver.hpp"

#include "base/text.hpp"

namespace dagferry::fetch {
namespace {

using EventKind = dagferry::Event::Kind;

// What a crash can cost. A disk that is slow to sync is asked less often.
constexpr Duration save_interval_min = std::chrono::milliseconds(250);
constexpr int save_interval_per_save_time = 8;

}  // namespace

Driver::Driver(Setup setup, SourceSet& sources, EventSink& events, std::function<void()> wake,
               Instant now)
    : info_(std::make_shared<const RequestInfo>(std::move(setup.info))),
      fetch_(std::make_shared<Fetch>(std::move(setup.fetch))),
      run_(std::move(setup.run)),
      sources_(&sources),
      events_(&events),
      wake_(std::move(wake)),
      created_(now),
      save_interval_min_(std::max(save_interval_min, setup.save_interval_min)) {
  sources.attach(setup.has_reader);
}

void Driver::pause(Duration timeout, PauseCallback callback) {
  pause_timeout_ = timeout;
  pause_callbacks_.push_back(std::move(callback));
  steer({Verdict::Action::pause});
}

void Driver::allow(std::uint64_t payload_bytes) {
  if (std::exchange(input_.allowance, payload_bytes) == payload_bytes) return;
  is_runnable_ = true;
  wake_();
}

void Driver::go_offline(Error why) {
  input_.offline = std::move(why);
  is_runnable_ = true;
}

void Driver::set_peer(const std::string& peer) {
  RequestInfo info = *info_;
  info.peer = peer;
  info_ = std::make_shared<const RequestInfo>(std::move(info));
}

void Driver::advance(Instant now) {
  if (!fetch_) return;
  if (sources_->has_answered() && !std::exchange(has_started_, true))
    publish(EventKind::request_started);
  if (busy_since_ != never) return;
  for (const Verdict& verdict : std::exchange(verdicts_, {})) apply(verdict, now);
  advance_pause(now);
  if (has_work() || std::min(save_at_, report_.wake_at) <= now) return start_job(now);
  if (!input_.paused || sources_->is_pausing()) return;
  const std::optional<Error> error = std::exchange(pause_error_, {});
  answer_pauses(error ? std::unexpected(*error) : Result<void>());
}

Instant Driver::poll_timeout() const {
  return busy_since_ != never ? never : std::min({save_at_, report_.wake_at, pause_due_at_});
}

void Driver::apply(const Verdict& verdict, Instant now) {
  if (!verdict.extensions.empty()) {
    const Result<void> sent = sources_->send_extensions(verdict.extensions, now);
    if (!sent) input_.abort = sent.error();
  }
  if (verdict.action == Verdict::Action::end) {
    input_.abort = {ErrorCode::interrupted,
                    verdict.reason.empty() ? "interrupted" : escape(verdict.reason)};
  } else if (verdict.action != Verdict::Action::none) {
    wants_pause_ = verdict.action == Verdict::Action::pause;
  }
  is_runnable_ = is_runnable_ || input_.abort;
}

// A resume waits for the answer to the pause before it, so that each answer has one meaning.
void Driver::advance_pause(Instant now) {
  if (sources_->is_pausing() && pause_due_at_ <= now) {
    pause_error_ = make_error(
        ErrorCode::timeout, "the peer did not answer the pause within {}, so we cancelled instead",
        format_duration(pause_timeout_));
    sources_->drop_requests(now);
  }
  if (input_.paused != wants_pause_ && !sources_->is_pausing()) {
    input_.paused = wants_pause_;
    is_runnable_ = true;
    sources_->set_paused(wants_pause_, now);
    pause_due_at_ = now + pause_timeout_;
    pause_error_.reset();
  }
  if (!sources_->is_pausing()) pause_due_at_ = never;
  if (!input_.paused) answer_pauses({});
}

void Driver::answer_pauses(const Result<void>& result) {
  for (const PauseCallback& callback : std::exchange(pause_callbacks_, {})) callback(result);
}

void Driver::start_job(Instant now) {
  busy_since_ = now;
  is_runnable_ = false;
  Fetch::Input input{.info = info_,
                     .now = now,
                     .allowance = input_.allowance,
                     .paused = input_.paused,
                     .save = save_at_ <= now,
                     .record_blocks = events_->wants_blocks(),
                     .offline = input_.offline,
                     .abort = input_.abort};
  std::tie(input.sources, input.events) = sources_->take_input();
  run_(make_job(
      [fetch = fetch_, input = std::move(input)]() mutable { return fetch->run(std::move(input)); },
      std::bind_front(&Driver::finish_job, this)));
}

void Driver::finish_job(Fetch::Report report, Instant now) {
  const Duration took = now - std::exchange(busy_since_, never);
  wake_();
  for (BlockInfo& block : std::exchange(report.actions.received, {}))
    publish(EventKind::block_received, {.block = std::move(block)});
  if (report.outcome) report.actions.requests.clear();
  if (!report.actions.requests.empty() && !std::exchange(has_requested_, true))
    publish(EventKind::request_queued);
  sources_->apply(std::exchange(report.actions, {}), info_, now);
  report_ = std::move(report);
  if (report_.outcome) {
    outcome_ = std::exchange(report_.outcome, std::nullopt);
    report_.progress = outcome_->progress;
    outcome_->progress = progress();
    outcome_->sources = sources_->shares();
    sources_->detach(now);
    fetch_ = nullptr;
    publish(EventKind::request_finished, {.error = outcome_->error});
    return answer_pauses({});
  }
  sources_->release(report_.buffered, !report_.runnable || sources_->has_requests());
  // Time that we spend on local blocks is not the peer's.
  if (report_.progressed || report_.runnable) ++advances_;
  if (!report_.unsaved) {
    save_at_ = never;
    save_interval_ = std::max(save_interval_min_, took * save_interval_per_save_time);
  } else if (save_at_ == never) {
    save_at_ = now + save_interval_;
  }
  is_runnable_ = is_runnable_ || report_.runnable;
  verdicts_.insert(verdicts_.begin(), report_.verdicts.begin(), report_.verdicts.end());
}

bool Driver::is_at_rest() const {
  return busy_since_ == never && !has_work() && !sources_->has_requests() && !sources_->is_paced();
}

Progress Driver::progress() const {
  Progress progress = report_.progress;
  const Traffic traffic = sources_->traffic();
  progress.wire_bytes = traffic.queued_bytes + traffic.received_bytes;
  const bool is_checking = progress.checked_bytes || (!has_started_ && !sources_->is_empty());
  progress.phase = is_checking ? Phase::checking : Phase::transferring;
  if (!has_started_ && report_.wants_sources)
    progress.phase = has_requested_ ? Phase::queued : Phase::connecting;
  return progress;
}

RequestStats Driver::stats(Instant now) const {
  const Traffic traffic = sources_->traffic();
  RequestStats stats{.request = *info_,
                     .state = !has_started_ && report_.wants_sources ? RequestState::queued
                                                                     : RequestState::running,
                     .waiting_on = busy_since_ != never ? WaitingOn::disk : WaitingOn::peer,
                     .age = std::chrono::floor<std::chrono::milliseconds>(now - created_),
                     .loads = report_.loads,
                     .path = report_.path,
                     .queued_bytes = traffic.queued_bytes,
                     .sent_bytes = traffic.sent_bytes,
                     .received_bytes = traffic.received_bytes};
  // The values can be large or secret.
  for (auto& [name, value] : stats.request.extensions) value = {};
  return stats;
}

void Driver::publish(EventKind kind, dagferry::Event event) const {
  event.kind = kind;
  event.request = info_->id;
  event.direction = Direction::outgoing;
  event.peer = info_->peer;
  events_->publish(event);
}

}  // namespace dagferry::fetch
