#pragma once

#include <random>

#include "proto/graphsync/engine.hpp"
#include "transfer/dials.hpp"
#include "transfer/directory.hpp"
#include "transfer/ledger.hpp"
#include "transfer/messenger.hpp"
#include "transfer/slots.hpp"
#include "transfer/stall_watch.hpp"

namespace dagferry::transfer {

// What all channels share.
struct Services {
  const Config& config;
  net::Host& host;
  graphsync::Engine& engine;
  Messenger& messenger;
  Ledger& ledger;
  Dials& dials;
  Slots& slots;
  Directory& directory;
  std::mt19937_64& random;
};

// Someone who waits for a transfer. The callbacks run inside a state change, so they must only pass
// their news on.
struct Attendant {
  std::function<void(const Progress&)> on_progress;
  std::function<void(std::string_view)> on_notice;
  std::function<void(Outcome)> on_done;
  // Ends a job that is waiting on a stream.
  std::function<void()> unblock;
  // Where the transfer's counters stood when it came.
  std::uint32_t restarts_before = 0;
  std::uint64_t wire_bytes_before = 0;
};

using Reply = std::function<void(Result<void>)>;

// One transfer, in what both roles have in common: its record, its GraphSync request, its deadline,
// its monitor and its one way out.
//
// Inputs only change state. reconcile() then acts on it, and nobody is told of a change before the
// journal has it.
class Channel : public std::enable_shared_from_this<Channel> {
 public:
  Channel(Services& services, Record record, net::PeerId peer, bool journaled);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  virtual ~Channel();

  // From the peer.
  virtual void handle_message(net::ConnectionId connection, const Message& message,
                              Instant now) = 0;
  virtual void handle_asked(RequestId request, const graphsync::RequestReceived& asked,
                            const Message& message, Instant now) = 0;
  // From GraphSync and the host.
  void handle_notice(graphsync::Notice notice, Instant now);
  void handle_disconnected(const Error& error);
  void handle_saved(const Result<void>& result, Instant now);
  void handle_timer();

  // From our own user. Each reply comes once the change is durable.
  // With a timeout, a receiver first waits until nothing more can arrive.
  void pause(std::optional<Duration> timeout, Reply reply, Instant now);
  virtual void resume(Reply reply, Instant now);
  void cancel(Reply reply, Instant now);
  virtual void restart(Reply reply, Instant now) = 0;
  // The caller leaves, and the transfer waits for the same request to be made again.
  void interrupt(Instant now);
  void when_saved(Reply reply);

  // A stored transfer does nothing until it is woken.
  void wake(Instant now);
  // The node closes. A transfer that needs no caller stays as it is, for the next run.
  void sleep(Instant now);
  // Ends it, because it is in the way or no longer allowed.
  void evict(Error why, Instant now);

  void touch();
  void reconcile(Instant now);

  [[nodiscard]] const TransferId& id() const { return record_.info.id; }
  [[nodiscard]] const Record& record() const { return record_; }
  [[nodiscard]] TransferInfo describe() const;
  [[nodiscard]] Condition condition() const;
  [[nodiscard]] std::string cause() const;
  [[nodiscard]] RequestId request() const { return request_; }
  [[nodiscard]] bool is_awake() const { return awake_; }
  [[nodiscard]] bool is_journaled() const { return journaled_; }
  [[nodiscard]] bool has_caller() const { return !attendants_.empty() && !record_.info.detached; }
  // It has neither work under way nor news to give.
  [[nodiscard]] bool is_at_rest() const {
    return attendants_.empty() && (request_ == 0 || !record_.is_receiver());
  }
  [[nodiscard]] bool is_saved() const { return services_->ledger.is_saved(id()); }
  [[nodiscard]] bool is_gone() const { return gone_; }
  void audit(std::vector<std::string>& faults) const;

 protected:
  // The role's next step, while the transfer lives and is awake.
  virtual void advance(Instant now) = 0;
  virtual void handle_setback(const graphsync::Setback& setback, Instant now) = 0;
  // The download has ended by itself, with all that was wanted or all that the peer has.
  virtual void handle_fetched(Outcome outcome, Instant now) = 0;
  virtual void handle_served(const graphsync::ResponseEnded& served, Instant now) = 0;
  virtual void handle_stall(Error error, Instant now) = 0;
  // However it ended, with what each source gave.
  virtual void handle_download_ended(const std::vector<SourceShare>& /*given*/, Instant /*now*/) {}
  virtual void handle_standing(const graphsync::RequestStatus& /*standing*/, Instant /*now*/) {}
  virtual void expire(Instant now);
  virtual void fail_unrecorded(const Error& error, Instant now) { fail_with(error, now); }
  // The peer knows the channel, or is about to.
  [[nodiscard]] virtual bool is_known_to_peer() const = 0;
  [[nodiscard]] virtual bool is_paused_by_us() const;
  [[nodiscard]] virtual std::optional<WaitingOn> role_waits_on() const = 0;
  // Tells the peer why the transfer ends.
  virtual void tell_of_end(const std::optional<graphsync::Reason>& reason);

  // For a callback that may outlive the channel.
  template <typename Callback>
  auto while_alive(Callback callback) {
    return [weak = weak_from_this(), callback = std::move(callback)](auto&&... arguments) mutable {
      if (const auto self = weak.lock()) {
        callback(std::forward<decltype(arguments)>(arguments)...);
        self->touch();
      }
    };
  }

  // The record.
  void save();
  void save_lazily(Instant now);
  // Also saves.
  void note(TransferEvent event, Instant now, std::string message = {});
  [[nodiscard]] Time time_of(Instant now) const { return services_->config.calendar.time_of(now); }
  void renew_deadline(Instant now);
  void note_acceptance(Instant now);
  void note_data_done(Instant now);
  void note_progress();
  void count_restart();
  void set_user_paused(bool paused, Instant now);
  void set_peer_paused(bool paused, Instant now);
  // Counts an attempt. False if that has ended the transfer.
  bool count_trouble(const Error& trouble, Instant now);

  // The peer.
  void set_wire(net::PeerId peer, std::uint64_t wire_id);
  void set_connection(std::optional<net::ConnectionId> connection);
  [[nodiscard]] Message message_of(Message::Type type) const;
  // It goes out once the record is saved.
  void post(Message message, Messenger::Callback callback = {});
  // Takes back those of this type that have not gone out.
  void withdraw(Message::Type type);
  void tell_of_pause();
  [[nodiscard]] Reading read_line() const;
  // The checks go on for this long, whether or not data is due.
  void watch_for_an_interval(Instant now) { watch_until_ = now + record_.monitor.stall_interval; }

  // The request.
  bool has_slot();
  void start_download(graphsync::Requester::Setup setup, std::uint64_t allowance, Instant now);
  bool open_leg(Extensions extensions, graphsync::Subrequest pass, Instant now);
  // In place of a leg, lets the download send errands over the channel's connection.
  bool attach_source(graphsync::Subrequest pass, Instant now);
  void send_parting(const Message& message, Instant now);
  // Closes the download, so that a transfer that waits holds no files. Its cursor is stored.
  void stop_download(Instant now);
  // False, and the request is refused, unless it is for the channel's own root and selector.
  bool take_request(RequestId request, const graphsync::RequestReceived& asked, Instant now);
  void take_subrequest(RequestId request, const graphsync::RequestReceived& asked,
                       std::unique_ptr<storage::BlockSource> source, Instant now);
  // Also the subrequests.
  void dismiss_response(graphsync::Status status, const graphsync::Reason& reason, Instant now,
                        Extensions extensions = {});
  // True if the response ended as a plain failure, which has then ended the transfer.
  bool fail_if_refused(const graphsync::ResponseEnded& served, Instant now);

  // Ways to end.
  void complete(Instant now);
  void fail_with(Error error, Instant now, bool tell_peer = true);
  void end_by_peer(const std::optional<graphsync::Reason>& reason, Instant now);

  Services* services_;
  Record record_;
  net::PeerId peer_;
  bool journaled_;
  bool awake_ = false;
  std::vector<Attendant> attendants_;
  // Named in the outcome if the transfer ends as partial.
  Missing missing_;
  // By the receiver, which may be the peer.
  Skipped skipped_;
  Changes changes_;
  std::vector<SourceShare> shares_;
  // In place of the repo.
  std::shared_ptr<BlockStore> store_;

  std::optional<net::ConnectionId> connection_;
  // Not yet counted. Whatever else goes wrong meanwhile is part of the same trouble.
  std::optional<Error> trouble_;
  // The role wants advance() to be called then.
  Instant step_at_ = never;
  // What the peer last heard of our pause.
  bool told_paused_ = false;

  RequestId request_ = 0;
  graphsync::RequestStatus standing_;
  // What earlier requests had moved.
  std::uint64_t transferred_before_;
  std::unique_ptr<Slots::Ticket> slot_;

 private:
  struct Letter {
    Message message;
    Messenger::Callback callback;
  };

  void set_request(RequestId request);
  void observe(const graphsync::RequestStatus& standing, Instant now);
  void note_changed_files(const Missing& changed);
  void take_progress(const Progress& progress);
  void finish_download(graphsync::Fetched fetched, Instant now);

  void handle_subrequest_notice(const graphsync::Notice& notice, Instant now);
  void count_subrequest(Progress& counted, const graphsync::RequestStatus& standing, Instant now);
  void steer_requests(Verdict::Action action, Instant now);
  void dismiss_subrequests(graphsync::Status status, const graphsync::Reason& reason, Instant now);
  [[nodiscard]] bool has_requests() const { return request_ != 0 || !subrequests_.empty(); }

  void enforce_deadline(Instant now);
  void watch(Instant now);
  void check(Instant now);
  void judge(const Reading& last, const Reading& reading, Instant now);
  void reset_stall_watch();
  void apply_rate_limit(Instant now);
  [[nodiscard]] bool is_paced() const;
  [[nodiscard]] bool is_still() const;
  [[nodiscard]] bool is_held_up_here() const;
  [[nodiscard]] bool expects_movement() const;

  void end(TransferStatus status, TransferEvent event, std::optional<Error> error, Instant now);
  void wind_down(Instant now);
  void deliver(Instant now);
  void release_attendants(Outcome::Status status, const std::optional<Error>& error);
  void set_timer(Instant now);
  [[nodiscard]] WaitingOn waiting_on() const;
  [[nodiscard]] Phase phase() const;
  [[nodiscard]] Progress progress() const;

  // Each with what has been counted of it.
  std::map<RequestId, Progress> subrequests_;
  std::vector<Letter> letters_;
  std::vector<std::pair<TransferEvent, TransferStatus>> events_;
  std::vector<Reply> replies_;
  bool telling_of_pause_ = false;
  std::uint64_t wire_bytes_before_;
  std::uint64_t advances_at_peer_pause_ = 0;
  bool stopping_download_ = false;
  // The attendants are to hear this once the transfer has come to rest.
  std::optional<Error> interruption_;

  StallWatch stall_watch_;
  Reading last_reading_;
  // How long data has been due, with none moving. It shows long before the stall is acted on.
  Duration still_for_{};
  // The connection that our own rate limit is on, and that rate.
  std::pair<net::ConnectionId, std::uint64_t> cap_;
  Instant check_at_ = never;
  Instant watch_until_ = Instant::min();
  Instant timer_ = never;
  bool touched_ = false;
  bool gone_ = false;
};

Reading read_connection(const Services& services, net::ConnectionId connection);

// What a peer may hear of an error. Ours name our own files, which are not its business.
graphsync::Reason outline_of(const Error& error);
// The same for entries that we could not make: the first few, so that they fit in a voucher.
Skipped outline_of(const Skipped& skipped);
// Names the first file that is affected, and the cause if that is known.
Error partial_error(const Missing& missing, const Skipped& skipped);
// The error for a failure that a dagferry peer has explained.
Error peer_failure(const graphsync::Reason& reason);

}  // namespace dagferry::transfer
