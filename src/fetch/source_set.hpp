#pragma once

#include <list>
#include <map>

#include "fetch/actions.hpp"
#include "fetch/supervisor.hpp"
#include "net/rate_limiter.hpp"

namespace dagferry::fetch {

// The sources of one transfer. One peer is a set of one, and more may join at any time. It carries
// a fetch's requests to them and their events back, at the transfer's rate, and has a Supervisor
// keep them connected. It outlives the fetch, so a transfer that waits need hold no files.
class SourceSet {
 public:
  struct Options {
    // A search found it. It is on trial until it answers, is dropped if it fails before it has
    // given a block, and is not trusted with modes and dates.
    bool is_found = false;
    // Makes the source that takes its place, if its peer does not speak its protocol.
    std::function<std::shared_ptr<Source>()> fallback;
  };

  // Of the sources that were found.
  struct Census {
    std::size_t on_trial = 0;
    // Connected, and past their trial.
    std::size_t answering = 0;
    // Past their trial, and being connected again.
    std::size_t down = 0;
    // How many more may join.
    std::size_t room = 0;
    // With the name of its source.
    std::optional<Error> last_error;
  };

  // `supervisor` must outlive it, and have no other remotes. `wake` asks for a call to poll().
  SourceSet(Supervisor& supervisor, std::function<void()> wake)
      : supervisor_(&supervisor), wake_(std::move(wake)) {}

  // Fails with `limit` if there are too many. The source has failed `attempts` times already.
  Result<void> add(std::shared_ptr<Source> source, Options options, std::uint32_t attempts);
  // Those whose places others have taken.
  std::vector<std::shared_ptr<Source>> take_replaced() { return std::exchange(replaced_, {}); }
  // Only while no fetch is attached.
  void clear();
  // After any input, and at poll_timeout(). True if a source had news.
  bool poll(Instant now);
  [[nodiscard]] Instant poll_timeout() const;
  // In bytes a second, for all sources together. Zero is no limit.
  void set_rate(std::uint64_t rate);
  // While it is not admitted, the fetch takes all sources to be down.
  void set_admitted(bool admitted) { is_admitted_ = admitted; }

  // For the Driver.

  void attach(bool has_reader);
  void detach(Instant now);
  [[nodiscard]] bool has_input() const { return !ready_.empty() || states() != states_; }
  // The events keep their memory here, until release().
  std::pair<SourceStates, std::vector<Event>> take_input();
  // All but the last `buffered` Blocks are used up. With `is_blocked`, the fetch cannot do without
  // the sources that failed before it took its input.
  void release(std::size_t buffered, bool is_blocked);
  void apply(Actions actions, const std::shared_ptr<const RequestInfo>& info, Instant now);
  Result<void> send_extensions(const Extensions& extensions, Instant now);
  // A request that its source cannot pause is dropped.
  void set_paused(bool paused, Instant now);
  // Cancels the requests, and tells the fetch that they were dropped.
  void drop_requests(Instant now);

  [[nodiscard]] bool is_empty() const { return sources_.empty(); }
  [[nodiscard]] bool has_requests() const { return !requests_.empty(); }
  [[nodiscard]] bool is_search(SourceId id) const { return sources_[id].is_search; }
  // The walk waits for a search.
  [[nodiscard]] bool is_searching() const;
  [[nodiscard]] Census census() const;
  // Some source has yet to confirm the pause.
  [[nodiscard]] bool is_pausing() const;
  // An event waits for the rate limit.
  [[nodiscard]] bool is_paced() const { return !paced_.empty(); }
  // Since attach(): some entry has come, and one that answers more than a probe.
  [[nodiscard]] bool has_answered() const { return has_answered_; }
  [[nodiscard]] bool has_data() const { return has_data_; }
  [[nodiscard]] Traffic traffic() const;
  [[nodiscard]] std::vector<SourceShare> shares() const;

 private:
  struct Entry {
    std::shared_ptr<Source> source;
    Options options;
    bool is_search = false;
    bool has_answered = false;
    SourceShare share;
    Traffic traffic_before;
    std::size_t requests = 0;
    // Requests that it may drop before it gives a block.
    std::size_t drops_left = 0;
    // Its failure waits until the fetch has seen the events before it.
    bool has_unseen_failure = false;
    bool has_seen_failure = false;

    [[nodiscard]] bool is_on_trial() const { return options.is_found && !has_answered; }
  };

  struct OpenRequest {
    SourceId source;
    bool is_probe;
    // Attributes do not wait behind blocks, since the blocks may wait for them.
    bool is_urgent;
    bool is_paused = false;
  };

  // The fetch knows nothing of a source that failed its trial, so another can have its ID.
  [[nodiscard]] bool is_vacant(SourceId id) const;
  void put(SourceId id, std::shared_ptr<Source> source, Options options);
  [[nodiscard]] SourceStates states() const;
  void handle(SourceId id, Event event, Instant now);
  void handle_failed(SourceId id, Failed failure);
  void end(Ended ended);
  void end_requests_of(SourceId id);
  void pace(Instant now);

  Supervisor* supervisor_;
  std::function<void()> wake_;
  std::vector<Entry> sources_;
  std::vector<std::shared_ptr<Source>> replaced_;
  std::map<RequestId, OpenRequest> requests_;
  bool is_attached_ = false;
  bool is_admitted_ = false;
  bool is_paused_ = false;
  bool has_reader_ = false;
  bool has_answered_ = false;
  bool has_data_ = false;
  std::uint64_t received_bytes_ = 0;

  std::uint64_t rate_ = 0;
  net::TokenBucket bucket_;
  // When the first of `paced_` is paid for.
  Instant paid_at_ = never;
  std::list<Event> paced_;
  std::vector<Event> ready_;
  // What the fetch was last given.
  SourceStates states_;
  std::list<Reservation> blocks_memory_;
  std::vector<Reservation> other_memory_;
};

}  // namespace dagferry::fetch
