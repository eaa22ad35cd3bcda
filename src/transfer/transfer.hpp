#pragma once

#include "transfer/channel.hpp"
#include "transfer/commit_queue.hpp"
#include "transfer/context.hpp"

namespace dagferry::transfer {

// Someone who waits for a transfer. The callbacks run inside a state change, so they must only pass
// their news on.
struct Observer {
  std::function<void(const Progress&)> on_progress;
  std::function<void(std::string_view)> on_notice;
  std::function<void(Outcome)> on_done;
  // Ends a job that is waiting on a stream.
  std::function<void()> unblock;
  // Where the transfer's counters stood when it came.
  std::uint32_t restarts_before = 0;
  std::uint64_t wire_bytes_before = 0;
};

// What a user asks for.
struct TransferSpec {
  // With what the request says. The rest is filled in.
  Record record;
  net::PeerId peer;
  // Of a pull.
  std::optional<fetch::Driver::Setup> fetch;
  // The fetch adds what it writes to a share, which the record does not say.
  bool is_shared = false;
  // Of a push: its source unless that is the repo, and the links that the source lacks.
  std::shared_ptr<BlockStore> store;
  Missing missing;
  Observer observer;
};

// One transfer, in either direction and whoever opened it: its record, its fetch if it receives,
// its deadline and its one way out. It knows no wire protocol.
//
// Inputs only change state. advance() then acts on the whole state, so their order does not matter,
// and nobody is told of a change before the journal has it.
class Transfer {
 public:
  Transfer(Context& context, Record record, net::PeerId peer, bool is_journaled);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer();

  // From our own user. Each reply comes once the change is durable.

  // The first request for it, or one that continues it.
  void open(TransferSpec spec, bool continues, Instant now);
  // With a timeout, a receiver first waits until nothing more can arrive.
  void pause(std::optional<Duration> timeout, Reply reply, Instant now);
  void resume(Reply reply, Instant now);
  void restart(Reply reply, Instant now);
  void cancel(Reply reply, Instant now);
  // The caller leaves, and the transfer waits for the same request to be made again.
  void interrupt(Instant now);
  void when_saved(Reply reply);

  // From the manager.

  // Takes up the record of an earlier run. It does nothing more until it is woken.
  void restore(Instant now);
  void wake(Instant now);
  // The node closes. A transfer that needs no caller stays as it is, for the next run.
  void sleep(Instant now);
  void handle_saved(const Result<void>& result, Instant now);
  void advance(Instant now);

  // From its channels.

  void add_channel(std::shared_ptr<Channel> channel) { channels_.push_back(std::move(channel)); }
  // A source may also join a running fetch. If it is a Channel too, it is added as both.
  Result<void> add_source(std::shared_ptr<fetch::Source> source,
                          fetch::SourceSet::Options options = {});
  [[nodiscard]] const fetch::SourceSet& sources() const { return sources_; }
  fetch::Supervisor& supervisor() { return supervisor_; }
  // Asks for a call to advance().
  void touch();
  Record& record() { return record_; }
  void save();
  // For counters, which nobody has been promised.
  void save_lazily(Instant now);
  // Adds to the timeline, and saves.
  void note(TransferEvent event, Instant now, std::string message = {});
  void note_acceptance(Instant now);
  void note_first_data(Instant now);
  // Data has moved, which puts off the deadline.
  void note_movement(Instant now);
  // It got further than ever before, so its failures are forgiven.
  void note_progress();
  void note_data_done(Instant now);
  void count_restart();
  // Tells those who wait for it.
  void notify(std::string_view notice) const;
  void set_peer(const net::PeerId& peer);
  void set_user_paused(bool paused, Instant now);
  void set_peer_paused(bool paused, Instant now);
  // A transfer that a peer opens enters the journal only once it is accepted.
  void enter_journal(Instant now);
  void complete(Instant now);
  void fail_with(Error error, Instant now);
  // As cancelled if that is the error's code, and otherwise as failed.
  void end_by_remote(Error error, Instant now);

  // In place of the repo.
  std::shared_ptr<BlockStore> store;
  // Named in the outcome if the transfer ends as partial. The receiver may be the peer.
  Missing missing;
  Skipped skipped;

  [[nodiscard]] const TransferId& id() const { return record_.info.id; }
  [[nodiscard]] const Record& record() const { return record_; }
  [[nodiscard]] const net::PeerId& peer() const { return peer_; }
  [[nodiscard]] TransferInfo describe() const;
  [[nodiscard]] Condition condition() const;
  [[nodiscard]] std::string cause() const;
  [[nodiscard]] WaitingOn waiting_on() const;
  [[nodiscard]] Progress progress() const;
  // Of its fetch, if it has one.
  [[nodiscard]] std::optional<RequestStats> request_stats(Instant now) const;
  // Null unless it has exactly one remote, and that has a channel.
  [[nodiscard]] Channel* channel() const;
  // Null unless it is fetching.
  [[nodiscard]] fetch::Driver* driver() const { return driver_.get(); }
  [[nodiscard]] bool is_awake() const { return is_awake_; }
  [[nodiscard]] bool is_journaled() const { return is_journaled_; }
  [[nodiscard]] bool is_saved() const { return context_->journal.is_saved(id()); }
  [[nodiscard]] bool has_caller() const { return !observers_.empty() && !record_.info.detached; }
  // It is among those that may move data now.
  [[nodiscard]] bool has_slot() const { return slot_ && slot_->is_granted(); }
  // By our user, the application, or the validator's terms.
  [[nodiscard]] bool is_paused_here() const;
  // A peer's word that it has paused can be stale, so it holds only until more data moves.
  [[nodiscard]] bool peer_says_paused() const { return record_.peer_paused && !has_moved_; }
  // It has neither work under way nor news to give.
  [[nodiscard]] bool is_at_rest() const { return observers_.empty() && !driver_; }
  [[nodiscard]] bool is_gone() const { return is_gone_; }
  void audit(std::vector<std::string>& faults) const;

 private:
  void continue_with(const Record& asked, Instant now);
  void add_remotes(Instant now);
  // True if a source had news.
  bool poll_sources(Instant now);
  void supervise(Instant now);
  void take_notice(const fetch::Supervisor::Notice& notice, Instant now);
  void hold_slot(Instant now);
  void steer(Verdict::Action action, Instant now);

  void start_fetch(fetch::Driver::Setup setup, Instant now);
  void observe_fetch(const fetch::Driver& driver, Instant now);
  void finish_fetch(Outcome outcome, Instant now);
  // Its checkpoint is stored, and it holds no files afterwards.
  void stop_fetch();

  void enforce_deadline(Instant now);
  void end(TransferStatus status, TransferEvent event, std::optional<Error> error, Instant now);
  void wind_down(Instant now);
  void deliver(Instant now);
  void release_observers(Outcome::Status status, const std::optional<Error>& error);
  void set_timer(Instant now);

  [[nodiscard]] Channel::Status channel_status() const;
  [[nodiscard]] bool is_running() const;
  [[nodiscard]] bool is_still() const;
  [[nodiscard]] Time time_of(Instant now) const { return context_->config.calendar.time_of(now); }
  [[nodiscard]] Instant deadline() const;

  Context* context_;
  Record record_;
  net::PeerId peer_;
  bool is_journaled_;
  bool is_awake_ = false;
  std::vector<Observer> observers_;
  CommitQueue commits_;
  // The observers are to hear this once the transfer has come to rest.
  std::optional<Error> interruption_;
  // Since the peer said that it has paused.
  bool has_moved_ = false;

  std::vector<std::shared_ptr<Channel>> channels_;
  fetch::Supervisor supervisor_;
  fetch::SourceSet sources_{supervisor_, [this] { touch(); }};
  std::unique_ptr<Slots::Ticket> slot_;

  std::unique_ptr<fetch::Driver> driver_;
  // Of a request that has changed the record. The old sources rest until their fetch has stopped.
  std::optional<fetch::Driver::Setup> next_fetch_;
  // What the record had when the fetch began, and what it has been told of the fetch since.
  std::uint64_t transferred_before_ = 0;
  std::uint64_t wire_bytes_before_ = 0;
  std::uint64_t advances_seen_ = 0;
  bool is_stopping_fetch_ = false;
  bool is_offline_ = false;
  // The transfer is new, and has asked no source for anything yet.
  bool has_never_asked_ = false;
  Changes changes_;
  std::vector<SourceShare> shares_;

  bool is_touched_ = false;
  bool is_gone_ = false;
};

}  // namespace dagferry::transfer
