#include "node/versions/following.hpp"

#include "base/backoff.hpp"
#include "node/versions/asking.hpp"
#include "node/versions/auto_collector.hpp"
#include "node/versions/fetching.hpp"

namespace dagferry::detail {
namespace {

// Before asking again, after a question that brought nothing. It doubles while there is trouble.
constexpr Duration question_pause_min = std::chrono::milliseconds(100);
constexpr Duration question_pause_max = std::chrono::seconds(10);
// Before trying the same version again. It doubles, up to the interval of checks.
constexpr Duration update_retry_min = std::chrono::seconds(1);

class Follower {
 public:
  Follower(Core& core, const GetRequest& request, const FollowOptions& options, const Watch& watch)
      : core_(&core), request_(&request), options_(&options), watch_(&watch), collector_(core) {}

  Result<void> run() {
    while (!watch_->stop.stop_requested()) {
      const bool is_check_due = !tried_ || std::chrono::steady_clock::now() >= check_at_;
      const Result<std::optional<NameVersion>> heard = ask(is_check_due);
      if (!heard) {
        if (is_final(heard.error(), ErrorCode::not_found)) return std::unexpected(heard.error());
        wait_out(heard.error().message);
      } else if (*heard && tried_ && (*heard)->sequence < tried_->sequence) {
        wait_out(fmt::format("the source has gone back to version {}", (*heard)->sequence));
      } else {
        trouble_.clear();
        pause_ = question_pause_min;
        if (*heard && (is_check_due || is_news(**heard))) {
          TRY(update(**heard, is_check_due));
        } else {
          sleep_unless_stopped(pause_, watch_->stop);
        }
      }
    }
    return {};
  }

 private:
  Result<std::optional<NameVersion>> ask(bool at_once) {
    const std::string_view name = request_->target.peer_name();
    // After trouble, a prompt answer shows that it is over.
    if (at_once || !tried_ || !trouble_.empty())
      return TRY(ask_for_newest(*core_, *request_, name, watch_->stop));
    return await_newer(*core_, *request_, name, tried_->sequence, check_at_, watch_->stop);
  }

  [[nodiscard]] bool is_news(const NameVersion& version) const {
    return !tried_ || version.sequence > tried_->sequence || version.root != tried_->root;
  }

  // `at_first` counts only before the first update, where it shows a mistake in the request.
  [[nodiscard]] bool is_final(const Error& error, ErrorCode at_first) const {
    return error.code == ErrorCode::invalid_argument || error.code == ErrorCode::rejected ||
           (!tried_ && (error.code == at_first || error.code == ErrorCode::unsupported ||
                        error.code == ErrorCode::wrong_peer));
  }

  Result<void> update(const NameVersion& version, bool checks_all) {
    // What a version with omissions has left undeleted is in no later difference.
    const bool has_base = tried_ && is_whole_ && (version.has_omissions || !tried_->has_omissions);
    const Cid base = has_base && !checks_all ? tried_->root : Cid();
    Outcome outcome = fetch_version(*core_, *request_, version, base, *watch_);
    const bool is_incremental = !base.empty() && outcome.status != Outcome::Status::failed;
    if (!base.empty() && !is_incremental)
      outcome = with_changes_of(outcome, fetch_version(*core_, *request_, version, {}, *watch_));
    if (outcome.status == Outcome::Status::interrupted) return {};
    if (outcome.error && is_final(*outcome.error, ErrorCode::exists))
      return std::unexpected(*outcome.error);

    if (is_news(version)) retry_ = update_retry_min;
    tried_ = version;
    is_whole_ = outcome.status == Outcome::Status::completed;
    const Instant now = std::chrono::steady_clock::now();
    const Duration interval = bounded(options_->check_interval);
    if (!is_whole_) {
      check_at_ = now + retry_;
      retry_ = std::min(2 * retry_, interval);
    } else if (!is_incremental) {
      check_at_ = now + interval;
    }
    if (options_->on_update) options_->on_update(version, outcome);
    collector_.collect_if_due(*watch_);
    return {};
  }

  // A conflict must be told of, also if the attempt that made it has failed.
  static Outcome with_changes_of(const Outcome& failed, Outcome outcome) {
    Changes& sum = outcome.changes;
    sum.added += failed.changes.added;
    sum.changed += failed.changes.changed;
    sum.removed += failed.changes.removed;
    sum.conflicts += failed.changes.conflicts;
    sum.list.insert(sum.list.begin(), failed.changes.list.begin(), failed.changes.list.end());
    return outcome;
  }

  void wait_out(const std::string& trouble) {
    if (watch_->stop.stop_requested()) return;
    if (std::exchange(trouble_, trouble) != trouble && watch_->on_notice)
      watch_->on_notice(trouble + "; waiting");
    sleep_unless_stopped(std::exchange(pause_, std::min(2 * pause_, question_pause_max)),
                         watch_->stop);
  }

  Core* core_;
  const GetRequest* request_;
  const FollowOptions* options_;
  const Watch* watch_;
  AutoCollector collector_;
  // The version of the last update, and whether that completed.
  std::optional<NameVersion> tried_;
  bool is_whole_ = false;
  // When the whole copy is next brought up to date.
  Instant check_at_;
  Duration retry_ = update_retry_min;
  Duration pause_ = question_pause_min;
  // Why the last question failed, if it did.
  std::string trouble_;
};

}  // namespace

Result<void> follow_name(Core& core, const GetRequest& request, const FollowOptions& options,
                         const Watch& watch) {
  if (request.target.peer_name().empty() || !TRY(has_peer_sources(core, request)))
    return fail(ErrorCode::invalid_argument, "only a name at another peer can be followed");
  if (!request.destination.update || request.destination.dry_run || request.detached) {
    return fail(ErrorCode::invalid_argument,
                "following needs an update that is neither a dry run nor detached");
  }
  if (options.check_interval.count() <= 0)
    return fail(ErrorCode::invalid_argument, "the interval of checks must be above zero");
  return Follower(core, request, options, watch).run();
}

}  // namespace dagferry::detail
