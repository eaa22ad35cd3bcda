#include "fetch/supervisor.hpp"

#include "base/text.hpp"

namespace dagferry::fetch {
namespace {

constexpr Duration backoff_max = std::chrono::minutes(5);
constexpr Duration::rep jitter_steps = 1024;

}  // namespace

void Supervisor::add(Remote& remote, std::uint32_t attempts) {
  remotes_.push_back({&remote, StallDetector(options.receives), attempts});
}

void Supervisor::handle_connected(Id id, Instant now) {
  Entry& entry = remotes_[id];
  if (entry.state == State::gone) return;
  entry.state = State::up;
  entry.was_up = true;
  entry.is_relayed = entry.remote->activity().link.is_relayed;
  entry.detector.reset();
  watch(id, now);
}

// Whatever else goes wrong before the next attempt is part of the same failure, unless it is final.
void Supervisor::handle_failed(Id id, Failed failure, bool is_deferred) {
  Entry& entry = remotes_[id];
  const bool is_news = entry.state == State::up || entry.state == State::connecting ||
                       (entry.state != State::gone && !failure.is_retryable);
  if (!is_news) return;
  // A source that needs no dial finds a wrong address only with its first request.
  const ErrorCode code = failure.error.code;
  const bool is_mistyped = entry.state == State::connecting
                               ? !entry.was_up
                               : !entry.has_progressed && (code == ErrorCode::unreachable ||
                                                           code == ErrorCode::wrong_peer);
  // A circuit is closed as soon as there is a direct connection, and that is no failure.
  if (entry.state == State::up && entry.is_relayed && code == ErrorCode::disconnected &&
      !std::exchange(entry.has_left_circuit, true))
    failure.is_counted = false;
  if (is_mistyped && options.first_dial_is_final) failure.is_retryable = false;
  entry.state = State::failed;
  entry.failure = std::move(failure);
  entry.is_deferred = is_deferred;
}

void Supervisor::note_progress(Id id) {
  Entry& entry = remotes_[id];
  entry.has_progressed = true;
  if (entry.state == State::gone) return;
  entry.attempts = 0;
  if (entry.state == State::up) entry.has_left_circuit = false;
  if (entry.state != State::backing_off) entry.error.reset();
}

void Supervisor::restart(Instant now) {
  for (Entry& entry : remotes_) {
    if (entry.state == State::gone || entry.state == State::connecting) continue;
    if (entry.state == State::up) entry.remote->disconnect(std::nullopt, now);
    entry.state = State::idle;
  }
}

void Supervisor::advance(Demand demand, Instant now) {
  check_for_stalls(now);
  for (Entry& entry : remotes_) {
    const bool has_failed = entry.state == State::failed;
    const bool is_final = has_failed && !entry.failure.is_retryable && entry.was_up;
    if (has_failed && !entry.is_deferred && (is_final || demand == Demand::wanted)) {
      count_failure(entry, now);
    } else if (demand == Demand::paused && !is_final &&
               (has_failed || entry.state == State::backing_off)) {
      entry.state = State::idle;
    }
    if (entry.state == State::backing_off && entry.retry_at <= now) {
      entry.state = State::idle;
      notices_.emplace_back();
    }
    if (entry.state != State::idle || demand != Demand::wanted) continue;
    entry.state = State::connecting;
    entry.remote->connect(now);
  }
}

void Supervisor::count_failure(Entry& entry, Instant now) {
  const Failed& failure = entry.failure;
  const MonitorOptions& monitor = options.monitor;
  entry.state = State::idle;
  if (!failure.is_counted) return;
  entry.error = failure.error;
  if (entry.is_expendable && !entry.has_progressed) {
    entry.state = State::gone;
    return;
  }
  if (failure.is_retryable && entry.attempts < monitor.max_restarts &&
      !options.any_failure_is_final) {
    ++entry.attempts;
    const Duration wait = std::max(failure.retry_after, backoff(entry));
    if (!options.is_passive) entry.state = State::backing_off;
    entry.retry_at = now + wait;
    notices_.push_back(
        {named(entry, failure.error), fmt::format("restart {} of {} in {}", entry.attempts,
                                                  monitor.max_restarts, format_duration(wait))});
    return;
  }
  entry.state = State::gone;
  if (failure.is_retryable && (options.any_failure_is_final || entry.attempts > 0)) {
    const std::string context =
        options.any_failure_is_final
            ? "it was past its deadline, and one more try failed"
            : fmt::format("gave up after {} with no progress", count_of(entry.attempts, "restart"));
    entry.error = fail(context, failure.error).error();
  }
  if (count(State::gone) < size())
    notices_.push_back({named(entry, *entry.error), "the other sources take over"});
}

// The transfers with one remote share their jitter, so that they also share their dials.
Duration Supervisor::backoff(const Entry& entry) const {
  Duration wait = options.monitor.restart_backoff;
  for (std::uint32_t attempt = 1; attempt < entry.attempts && wait < backoff_max; ++attempt)
    wait = std::min(2 * wait, backoff_max);
  const std::size_t hash = std::hash<std::string>()(
      fmt::format("{} {} {}", options.seed, entry.remote->name(), entry.attempts));
  return wait - wait / (2 * jitter_steps) * static_cast<Duration::rep>(hash % jitter_steps);
}

Error Supervisor::named(const Entry& entry, const Error& error) const {
  return options.names_remotes ? fail(entry.remote->name(), error).error() : error;
}

// A remote that only waits is not checked, so that ten thousand such transfers cost nothing.
void Supervisor::check_for_stalls(Instant now) {
  if (check_at_ != never && now < check_at_ && count_up() > 0) return;
  bool is_watching = false;
  for (Id id = 0; id < size(); ++id) {
    if (!is_up(id)) continue;
    const Activity activity = remotes_[id].remote->activity();
    if (activity.data_is_due || activity.held_back_by || activity.awaits_answer) watch(id, now);
    if (now > remotes_[id].watch_until) continue;
    is_watching = true;
    check_for_stall(id, activity, now);
  }
  // After a delay of our own, such as a suspended process, the checks do not catch up.
  const Duration period = check_period(options.monitor);
  const bool is_on_time = check_at_ != never && check_at_ + period > now;
  check_at_ = !is_watching ? never : (is_on_time ? check_at_ : now) + period;
}

void Supervisor::check_for_stall(Id id, const Activity& activity, Instant now) {
  Entry& entry = remotes_[id];
  const MonitorOptions& monitor = options.monitor;
  entry.remote->keep_alive(activity, now);
  if (!activity.data_is_due || activity.held_back_by) return entry.detector.reset();
  if (!entry.detector.check(activity.link, monitor)) return;
  const Error stall =
      make_error(ErrorCode::timeout, "stalled: {} {} less than {} in {}",
                 options.names_remotes ? "it" : "the peer", options.receives ? "sent" : "took",
                 format_size(monitor.stall_min_bytes), format_duration(monitor.stall_interval));
  handle_failed(id, {stall});
  entry.remote->disconnect(stall, now);
}

std::size_t Supervisor::count(State state) const {
  return static_cast<std::size_t>(std::ranges::count(remotes_, state, &Entry::state));
}

std::optional<Error> Supervisor::failure() const {
  if (remotes_.empty() || count(State::gone) < size()) return std::nullopt;
  Error all{remotes_.front().error.value_or(Error()).code,
            size() > 1 ? "every source failed: " : ""};
  for (const Entry& entry : remotes_) {
    all.message += &entry == remotes_.data() ? "" : "; ";
    all.message += named(entry, entry.error.value_or(Error())).message;
  }
  return all;
}

std::uint32_t Supervisor::attempts() const {
  const auto fewest = std::ranges::min_element(remotes_, {}, [](const Entry& entry) {
    return std::pair(entry.state == State::gone, entry.attempts);
  });
  return fewest == remotes_.end() ? 0 : fewest->attempts;
}

Instant Supervisor::next_attempt() const {
  Instant next = never;
  for (const Entry& entry : remotes_) {
    if (entry.state == State::backing_off) next = std::min(next, entry.retry_at);
  }
  return next;
}

std::optional<WaitingOn> Supervisor::waiting_on() const {
  if (options.is_passive || count_up() > 0) return std::nullopt;
  if (count(State::connecting) > 0) return WaitingOn::connection;
  return count(State::backing_off) > 0 ? std::optional(WaitingOn::backoff) : std::nullopt;
}

std::optional<Route> Supervisor::route() const {
  std::optional<Route> route;
  for (const Entry& entry : remotes_) {
    if (entry.has_progressed && route != Route::relayed)
      route = entry.is_relayed ? Route::relayed : Route::direct;
  }
  return route;
}

Duration Supervisor::still_for() const {
  Duration shortest = Duration::max();
  for (const Entry& entry : remotes_) {
    if (entry.state == State::up && entry.detector.is_checking())
      shortest = std::min(shortest, entry.detector.still_for());
  }
  return shortest == Duration::max() ? Duration() : shortest;
}

Instant Supervisor::stalls_at() const {
  const MonitorOptions& monitor = options.monitor;
  if (check_at_ == never || monitor.stall_min_bytes == 0) return never;
  return check_at_ - check_period(monitor) - still_for() + monitor.stall_interval;
}

}  // namespace dagferry::fetch
