#include "dagferry/transfer.hpp"

#include "node/addresses.hpp"
#include "node/names.hpp"
#include "node/remote_listing.hpp"
#include "node/transfer_specs.hpp"
#include "node/versions/asking.hpp"
#include "node/versions/fetching.hpp"

namespace dagferry {

using Parts = detail::Network::Parts;

// The meeting point of a transfer on the loop and the threads that watch it.
class detail::TransferState : public std::enable_shared_from_this<TransferState> {
 public:
  using Action = std::move_only_function<void(transfer::Transfer&, Instant now)>;

  // With `lends_thread`, a fetch's jobs wait for work_until_done() and not for a worker. If
  // `output` is set, it takes the place of the request's destination.
  static Result<std::shared_ptr<TransferState>> start(
      Core& core, const GetRequest& request, const FetchTerms& terms, bool lends_thread,
      const Watch& watch, std::unique_ptr<storage::Destination> output = nullptr) {
    auto state = std::make_shared<TransferState>();
    TRY(check_options(request.routing));
    GetRequest resolved = TRY(normalize_sources(request));
    resolved.target = TRY(target_of_fetch(core, resolved, watch));
    state->root_ = resolved.target.root;
    state->sequence_ = terms.sequence;
    transfer::TransferSpec spec =
        TRY(plan_get(resolved, terms, core, watch, state->stop_.get_token()));
    if (!spec.record.plan.empty())
      spec.record.name_key = terms.name_key.empty() ? name_key_of(request) : terms.name_key;
    if (output && spec.fetch) {
      spec.fetch->fetch.destination = std::move(output);
      spec.fetch->has_reader = true;
    }
    if (lends_thread && spec.fetch)
      spec.fetch->run = [state](Job job) { state->set_job(std::move(job)); };
    TRY(state->open(core, std::move(spec)));
    return state;
  }

  static Result<std::shared_ptr<TransferState>> start(Core& core, const PushRequest& request,
                                                      const Watch& watch) {
    auto state = std::make_shared<TransferState>();
    TRY(state->open(core, TRY(plan_push(request, core, watch))));
    return state;
  }

  [[nodiscard]] const TransferId& id() const { return id_; }
  [[nodiscard]] RequestId request_id() const { return request_id_; }

  Progress progress() {
    const std::scoped_lock lock(mutex_);
    return progress_;
  }

  // Once our part has ended, the transfer may be someone else's.
  void act(Action action) {
    const auto network = network_.lock();
    if (!network) return;
    network->post([state = shared_from_this(), action = std::move(action)](Parts& parts,
                                                                           Instant now) mutable {
      transfer::Transfer* live = parts.transfers.find(state->id_);
      if (live != nullptr && !state->has_ended()) action(*live, now);
    });
  }

  // Waits for the action's reply, or for the transfer's end.
  Result<void> ask(
      const std::function<void(transfer::Transfer&, transfer::Reply, Instant)>& action) {
    const auto answer = std::make_shared<std::optional<Result<void>>>();
    const auto reply = [state = shared_from_this(), answer](Result<void> result) {
      const std::scoped_lock lock(state->mutex_);
      *answer = std::move(result);
      state->changed_.notify_all();
    };
    act([action, reply](transfer::Transfer& live, Instant now) { action(live, reply, now); });
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return *answer || outcome_; });
    return answer->value_or(Result<void>());
  }

  // Only one thread may call this for a fetch that was lent a thread.
  Outcome work_until_done(const Watch& watch) {
    const std::stop_callback on_stop(watch.stop, [this] {
      act([](transfer::Transfer& live, Instant now) { live.interrupt(now); });
    });
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] {
        return outcome_ || job_ || (watch.on_progress && has_news_) ||
               (watch.on_notice && !notices_.empty());
      });
      if (outcome_ && (notices_.empty() || !watch.on_notice)) return *outcome_;
      std::optional<Job> job = std::exchange(job_, std::nullopt);
      const std::vector<std::string> notices = std::exchange(notices_, {});
      const Progress progress = progress_;
      has_news_ = false;
      lock.unlock();
      for (const std::string& notice : notices) {
        if (watch.on_notice) watch.on_notice(notice);
      }
      if (watch.on_progress) watch.on_progress(progress);
      if (job) {
        job->work();
        network_.lock()->finish_job(*std::move(job));
      }
      lock.lock();
    }
  }

 private:
  static constexpr std::size_t notices_max = 64;

  Result<void> open(Core& core, transfer::TransferSpec spec) {
    const std::shared_ptr<Network> network =
        TRY(spec.record.is_local() ? core.local_network() : core.network());
    network_ = network;
    const auto state = shared_from_this();
    spec.observer = {
        .on_progress = [state](const Progress& progress) { state->set_progress(progress); },
        .on_notice = [state](std::string_view notice) { state->add_notice(notice); },
        .on_done = [state](Outcome outcome) { state->set_outcome(std::move(outcome)); },
        .unblock = [state] { state->stop_.request_stop(); }};
    const bool detached = spec.record.info.detached;
    network->call([&](Parts& parts, Instant now) {
      const transfer::Transfer& live = parts.transfers.open(std::move(spec), now);
      id_ = live.id();
      if (live.driver() != nullptr) request_id_ = live.driver()->info().id;
    });
    if (!detached) return {};
    return ask([](transfer::Transfer& live, transfer::Reply reply, Instant) {
      live.when_saved(std::move(reply));
    });
  }

  bool has_ended() {
    const std::scoped_lock lock(mutex_);
    return outcome_.has_value();
  }

  void set_job(Job job) {
    {
      const std::scoped_lock lock(mutex_);
      job_ = std::move(job);
    }
    changed_.notify_all();
  }

  // A fetch's thread is woken by its next job anyway.
  void set_progress(const Progress& progress) {
    const std::scoped_lock lock(mutex_);
    const bool is_news =
        progress.phase != progress_.phase || (progress.bytes != progress_.bytes && !job_);
    progress_ = progress;
    if (is_news && !std::exchange(has_news_, true)) changed_.notify_all();
  }

  void add_notice(std::string_view notice) {
    const std::scoped_lock lock(mutex_);
    if (notices_.size() < notices_max) notices_.emplace_back(notice);
    changed_.notify_all();
  }

  void set_outcome(Outcome outcome) {
    const std::scoped_lock lock(mutex_);
    outcome.progress.phase = progress_.phase;
    outcome.root = root_;
    outcome.sequence = sequence_;
    progress_ = outcome.progress;
    outcome_ = std::move(outcome);
    changed_.notify_all();
  }

  TransferId id_;
  Cid root_;
  std::uint64_t sequence_ = 0;
  RequestId request_id_ = 0;
  std::weak_ptr<Network> network_;
  // Ends a job that is waiting on a stream.
  std::stop_source stop_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Job> job_;
  Progress progress_;
  bool has_news_ = false;
  std::vector<std::string> notices_;
  std::optional<Outcome> outcome_;
};

namespace {

Outcome wait_for(const Result<std::shared_ptr<detail::TransferState>>& started,
                 const Watch& watch) {
  if (!started) return detail::outcome_of(started.error());
  if (watch.on_start) watch.on_start(Transfer(*started));
  return (*started)->work_until_done(watch);
}

}  // namespace

const TransferId& Transfer::id() const { return state_->id(); }
RequestId Transfer::request_id() const { return state_->request_id(); }
Progress Transfer::progress() const { return state_->progress(); }
Outcome Transfer::wait() const { return state_->work_until_done({}); }

void Transfer::resume() const {
  state_->act([](transfer::Transfer& live, Instant now) { live.resume({}, now); });
}

void Transfer::cancel() const {
  state_->act([](transfer::Transfer& live, Instant now) { live.cancel({}, now); });
}

Result<void> Transfer::pause(std::chrono::milliseconds timeout) const {
  return state_->ask(
      [wait = bounded(timeout)](transfer::Transfer& live, transfer::Reply reply, Instant now) {
        live.pause(wait, std::move(reply), now);
      });
}

Result<Transfer> Node::start(const GetRequest& request, const Watch& watch) {
  if (request.share) {
    return fail(ErrorCode::invalid_argument,
                "a fetch that is shared cannot be left to run in the background");
  }
  GetRequest pinned = request;
  detail::FetchTerms terms;
  if (const std::string_view name = request.target.peer_name(); !name.empty()) {
    const NameVersion version = TRY(detail::ask_for_newest(*core_, request, name, watch.stop));
    terms = TRY(detail::pin_version(*core_, pinned, version, watch));
  }
  return Transfer(TRY(detail::TransferState::start(*core_, pinned, terms, false, watch)));
}

Result<Transfer> Node::start_push(const PushRequest& request, const Watch& watch) {
  return Transfer(TRY(detail::TransferState::start(*core_, request, watch)));
}

// A detached transfer must not depend on its caller's thread.
Outcome Node::get(const GetRequest& request, const Watch& watch) {
  GetRequest attended = request;
  attended.detached = false;
  return detail::fetch_whole_version(*core_, attended, watch);
}

Outcome detail::run_fetch(Core& core, const GetRequest& request, const FetchTerms& terms,
                          const Watch& watch, std::unique_ptr<storage::Destination> output) {
  return wait_for(TransferState::start(core, request, terms, true, watch, std::move(output)),
                  watch);
}

Result<void> Node::list_remote(const GetRequest& request,
                               const std::function<void(const Entry&)>& on_entry,
                               const Watch& watch) {
  GetRequest listing = detail::listing_request(request);
  listing.target = TRY(resolve_name(request, watch));
  auto output = detail::make_listing(core_->repo(), listing.target, on_entry);
  const Outcome outcome = detail::run_fetch(*core_, listing, {}, watch, std::move(output));
  return outcome.error ? std::unexpected(*outcome.error) : Result<void>();
}

Outcome Node::push(const PushRequest& request, const Watch& watch) {
  PushRequest attended = request;
  attended.detached = false;
  return wait_for(detail::TransferState::start(*core_, attended, watch), watch);
}

}  // namespace dagferry
