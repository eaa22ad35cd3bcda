#pragma once

#include "base/event_sink.hpp"
#include "base/job.hpp"
#include "fetch/fetch.hpp"
#include "fetch/source_set.hpp"

namespace dagferry::fetch {

// Runs one Fetch from the loop: a job at a time, between its SourceSet and its application. It
// must not be destroyed before it has given its outcome, unless no job will ever end.
class Driver {
 public:
  struct Setup {
    RequestInfo info;
    Fetch::Setup fetch;
    JobQueue run;
    // It writes to a stream, so a job may wait for as long as the stream's reader likes.
    bool has_reader = false;
    // In place of the usual quarter of a second, if it is longer.
    Duration save_interval_min{};
  };

  // Runs inside a state change, so it must only pass its news on.
  using PauseCallback = std::function<void(Result<void>)>;

  // The references must outlive it. `wake` asks for a call to advance().
  Driver(Setup setup, SourceSet& sources, EventSink& events, std::function<void()> wake,
         Instant now);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;

  // Verdicts wait for the running job, so that a resume cannot overtake the pause that it reports.
  void steer(Verdict verdict) { verdicts_.push_back(std::move(verdict)); }
  // Calls back once nothing more can arrive and all is saved, or the fetch has ended. The error is
  // `timeout` if a source did not answer, in which case its request was cancelled instead.
  void pause(Duration timeout, PauseCallback callback);
  // The fetch rests once its payload has reached this, until it is raised.
  void allow(std::uint64_t payload_bytes);
  // Only while report() allows. It goes on with what is here, and otherwise fails with `why`.
  void go_offline(Error why);
  void set_peer(const std::string& peer);

  // After any input, and at poll_timeout().
  void advance(Instant now);
  [[nodiscard]] Instant poll_timeout() const;
  std::optional<Outcome> take_outcome() { return std::exchange(outcome_, std::nullopt); }

  [[nodiscard]] const RequestInfo& info() const { return *info_; }
  // Of the last job.
  [[nodiscard]] const Fetch::Report& report() const { return report_; }
  [[nodiscard]] Progress progress() const;
  // When the running job was started.
  [[nodiscard]] Instant busy_since() const { return busy_since_; }
  // Goes up whenever the walk gets further.
  [[nodiscard]] std::uint64_t advances() const { return advances_; }
  // Unknown while verdicts wait to be applied.
  [[nodiscard]] std::optional<bool> is_paused() const {
    return verdicts_.empty() ? std::optional(wants_pause_) : std::nullopt;
  }
  [[nodiscard]] bool has_work() const { return is_runnable_ || sources_->has_input(); }
  // It has used up what has arrived, and no request is open.
  [[nodiscard]] bool is_at_rest() const;
  [[nodiscard]] RequestStats stats(Instant now) const;

 private:
  void apply(const Verdict& verdict, Instant now);
  void advance_pause(Instant now);
  void answer_pauses(const Result<void>& result);
  void start_job(Instant now);
  void finish_job(Fetch::Report report, Instant now);
  void publish(dagferry::Event::Kind kind, dagferry::Event event = {}) const;

  std::shared_ptr<const RequestInfo> info_;
  std::shared_ptr<Fetch> fetch_;
  JobQueue run_;
  SourceSet* sources_;
  EventSink* events_;
  std::function<void()> wake_;
  Instant created_;

  // For the next job.
  Fetch::Input input_;
  bool is_runnable_ = true;
  Instant save_at_ = never;
  Duration save_interval_min_;
  Duration save_interval_ = save_interval_min_;

  Instant busy_since_ = never;
  Fetch::Report report_;
  std::uint64_t advances_ = 0;
  std::optional<Outcome> outcome_;
  bool has_requested_ = false;
  bool has_started_ = false;

  std::vector<Verdict> verdicts_;
  bool wants_pause_ = false;
  Duration pause_timeout_ = std::chrono::seconds(10);
  Instant pause_due_at_ = never;
  std::optional<Error> pause_error_;
  std::vector<PauseCallback> pause_callbacks_;
};

}  // namespace dagferry::fetch
