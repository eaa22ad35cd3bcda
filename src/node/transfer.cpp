#include "dagferry/transfer.hpp"

#include "ipld/dag_cbor.hpp"
#include "node/core.hpp"
#include "node/fetch_plan.hpp"

namespace dagferry {

using Parts = detail::Network::Parts;

// The meeting point of a fetch on the loop and the threads that watch it.
class detail::TransferState : public std::enable_shared_from_this<TransferState> {
 public:
  // With `lends_thread`, the fetch's jobs wait for work_until_done() and not for a worker.
  static Result<std::shared_ptr<TransferState>> start(Core& core, const GetRequest& request,
                                                      bool lends_thread) {
    auto state = std::make_shared<TransferState>();
    FetchPlan plan = TRY(FetchPlan::make(request, core.repo(), state->stop_.get_token()));
    const std::shared_ptr<Network> network = TRY(core.network());
    const p2p::PeerId self = network->peer_id();
    const bool is_local = plan.sources.empty() || std::ranges::any_of(plan.sources, [&](auto& one) {
                            return one.peer == self;
                          });
    state->id_ = core.new_outgoing_id();
    state->network_ = network;
    state->on_closing_.emplace(core.closing(),
                               [stop = state->stop_]() mutable { stop.request_stop(); });

    graphsync::Requester::Setup setup{
        .info = {state->id_,
                 {},
                 request.target.root,
                 ipld::dag_cbor::encode(plan.wanted.query.syntax),
                 request.priority,
                 request.extensions},
        .peer = is_local ? self : plan.sources.front().peer.value_or(self),
        .download = {std::move(plan.wanted), std::move(plan.destination), !is_local,
                     core.options().policy},
        .idle_timeout = bounded(request.idle_timeout),
        .on_progress = [state](const Progress& progress) { state->set_progress(progress); },
        .on_done = [state](Outcome outcome) { state->set_outcome(std::move(outcome)); }};
    if (lends_thread) setup.run = [state](Job job) { state->set_job(std::move(job)); };
    network->post([setup = std::move(setup), sources = std::move(plan.sources)](
                      Parts& parts, Instant now) mutable {
      setup.connect = [&parts, id = setup.info.id, sources] {
        parts.dialer.dial(sources, [&parts, id](Result<p2p::ConnectionId> connection, Instant at) {
          parts.engine.requester().handle_connected(id, std::move(connection), at);
        });
      };
      parts.engine.requester().start(std::move(setup), now);
    });
    return state;
  }

  [[nodiscard]] RequestId id() const { return id_; }

  Progress progress() {
    const std::scoped_lock lock(mutex_);
    return progress_;
  }

  void steer(Verdict::Action action) {
    if (action == Verdict::Action::end) stop_.request_stop();
    if (const auto network = network_.lock()) {
      network->post(
          [id = id_, action](Parts& parts, Instant now) { parts.engine.steer(id, {action}, now); });
    }
  }

  Result<void> pause(Duration timeout) {
    const auto answer = std::make_shared<std::optional<Result<void>>>();
    const auto on_paused = [state = shared_from_this(), answer](Result<void> result) {
      const std::scoped_lock lock(state->mutex_);
      *answer = std::move(result);
      state->changed_.notify_all();
    };
    if (const auto network = network_.lock()) {
      network->post([id = id_, timeout, on_paused](Parts& parts, Instant now) {
        parts.engine.requester().pause(id, timeout, on_paused, now);
      });
    }
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return *answer || outcome_; });
    return answer->value_or(Result<void>());
  }

  // Only one thread may call this for a fetch that was lent a thread.
  Outcome work_until_done(const std::function<void(const Progress&)>& on_progress) {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return outcome_ || job_ || (on_progress && phase_changed_); });
      if (outcome_) return *outcome_;
      std::optional<Job> job = std::exchange(job_, std::nullopt);
      const Progress progress = progress_;
      phase_changed_ = false;
      lock.unlock();
      if (on_progress) on_progress(progress);
      if (job) {
        job->work();
        network_.lock()->finish_job(*std::move(job));
      }
      lock.lock();
    }
  }

 private:
  void set_job(Job job) {
    {
      const std::scoped_lock lock(mutex_);
      job_ = std::move(job);
    }
    changed_.notify_all();
  }

  void set_progress(const Progress& progress) {
    const std::scoped_lock lock(mutex_);
    phase_changed_ = phase_changed_ || progress.phase != progress_.phase;
    progress_ = progress;
    if (phase_changed_) changed_.notify_all();
  }

  void set_outcome(Outcome outcome) {
    const std::scoped_lock lock(mutex_);
    outcome.progress.phase = progress_.phase;
    progress_ = outcome.progress;
    outcome_ = std::move(outcome);
    changed_.notify_all();
  }

  RequestId id_ = 0;
  std::weak_ptr<Network> network_;
  // Ends a job that is waiting on a stream.
  std::stop_source stop_;
  std::optional<std::stop_callback<std::function<void()>>> on_closing_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Job> job_;
  Progress progress_;
  bool phase_changed_ = false;
  std::optional<Outcome> outcome_;
};

RequestId Transfer::id() const { return state_->id(); }
Progress Transfer::progress() const { return state_->progress(); }
void Transfer::resume() const { state_->steer(Verdict::Action::resume); }
void Transfer::cancel() const { state_->steer(Verdict::Action::end); }
Outcome Transfer::wait() const { return state_->work_until_done({}); }

Result<void> Transfer::pause(std::chrono::milliseconds timeout) const {
  return state_->pause(bounded(timeout));
}

Result<Transfer> Node::start(const GetRequest& request) {
  return Transfer(TRY(detail::TransferState::start(*core_, request, false)));
}

Outcome Node::get(const GetRequest& request, const Watch& watch) {
  const auto state = detail::TransferState::start(*core_, request, true);
  if (!state) return {.error = state.error()};
  const std::stop_callback on_stop(watch.stop, [&state] { (*state)->steer(Verdict::Action::end); });
  return (*state)->work_until_done(watch.on_progress);
}

}  // namespace dagferry
