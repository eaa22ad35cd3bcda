#pragma once

#include "fetch/remote.hpp"
#include "fetch/stall_detector.hpp"

namespace dagferry::fetch {

// Keeps the remotes of one transfer connected, whichever way its data flows. It connects each,
// watches it for stalls, backs off after a failure, and gives up on it in the end.
class Supervisor {
 public:
  // A remote's place, in the order of add().
  using Id = std::size_t;

  struct Options {
    MonitorOptions monitor;
    // For the jitter of the back-off.
    std::uint64_t seed = 0;
    bool receives = true;
    // The remote opened the transfer, so connect() only asks it to come back. There is no back-off.
    bool is_passive = false;
    // A caller who has mistyped an address should hear of that at once.
    bool first_dial_is_final = false;
    bool any_failure_is_final = false;
    // Errors say which remote they are of.
    bool names_remotes = false;
  };

  enum class Demand : std::uint8_t {
    wanted,
    // Nothing is needed of the remotes just now, so a failure may yet cost nothing.
    idle,
    // Failures that can pass are forgotten.
    paused,
  };

  struct Notice {
    // Unset if an attempt begins after a back-off.
    std::optional<Error> failure;
    // What happens next. Safe to print.
    std::string next;
  };

  Options options;

  // `remote` must outlive it, or the next clear(). It has failed `attempts` times already.
  void add(Remote& remote, std::uint32_t attempts);
  // Another remote starts afresh in its place.
  void replace(Id id, Remote& remote) { remotes_[id] = {&remote, StallDetector(options.receives)}; }
  // Until it has made progress, its first failure is final, and is not worth a notice.
  void make_expendable(Id id) { remotes_[id].is_expendable = true; }
  void clear() { remotes_.clear(); }

  void handle_connected(Id id, Instant now);
  // A deferred failure counts only after confirm_failure(). What the remote sent before it may be
  // all that is needed.
  void handle_failed(Id id, Failed failure, bool is_deferred = false);
  void confirm_failure(Id id) { remotes_[id].is_deferred = false; }
  void note_progress(Id id);
  // The checks go on for an interval, whether or not data is due.
  void watch(Id id, Instant now) {
    remotes_[id].watch_until = now + options.monitor.stall_interval;
  }
  // Those that have not been given up on connect anew, at once.
  void restart(Instant now);

  // After any input, and at poll_timeout().
  void advance(Demand demand, Instant now);
  std::vector<Notice> take_notices() { return std::exchange(notices_, {}); }
  [[nodiscard]] Instant poll_timeout() const { return std::min(check_at_, next_attempt()); }

  [[nodiscard]] std::size_t size() const { return remotes_.size(); }
  [[nodiscard]] const Remote& remote(Id id) const { return *remotes_[id].remote; }
  [[nodiscard]] bool is_up(Id id) const { return remotes_[id].state == State::up; }
  [[nodiscard]] bool is_gone(Id id) const { return remotes_[id].state == State::gone; }
  [[nodiscard]] std::size_t count_up() const { return count(State::up); }
  // Its last failure, if it made no progress after that.
  [[nodiscard]] const std::optional<Error>& last_error(Id id) const { return remotes_[id].error; }
  // Set once it has given up on all.
  [[nodiscard]] std::optional<Error> failure() const;
  // Failures in a row, of the remote that has the fewest.
  [[nodiscard]] std::uint32_t attempts() const;
  [[nodiscard]] Instant next_attempt() const;
  // `backoff` or `connection`, while none is connected.
  [[nodiscard]] std::optional<WaitingOn> waiting_on() const;
  // Of the remotes that have made progress. See Progress::route.
  [[nodiscard]] std::optional<Route> route() const;
  // How long data has been due with none moving, and about when that will count as a stall.
  [[nodiscard]] Duration still_for() const;
  [[nodiscard]] Instant stalls_at() const;

 private:
  enum class State : std::uint8_t { idle, connecting, up, failed, backing_off, gone };

  struct Entry {
    Remote* remote;
    StallDetector detector;
    std::uint32_t attempts = 0;
    State state = State::idle;
    Failed failure;
    bool is_deferred = false;
    bool was_up = false;
    bool has_progressed = false;
    bool is_expendable = false;
    bool is_relayed = false;
    // Since its last progress, it has lost a circuit without that being counted.
    bool has_left_circuit = false;
    std::optional<Error> error;
    Instant retry_at = never;
    Instant watch_until = Instant::min();
  };

  void count_failure(Entry& entry, Instant now);
  [[nodiscard]] Duration backoff(const Entry& entry) const;
  [[nodiscard]] Error named(const Entry& entry, const Error& error) const;
  void check_for_stalls(Instant now);
  void check_for_stall(Id id, const Activity& activity, Instant now);
  [[nodiscard]] std::size_t count(State state) const;

  std::vector<Entry> remotes_;
  std::vector<Notice> notices_;
  Instant check_at_ = never;
};

}  // namespace dagferry::fetch
