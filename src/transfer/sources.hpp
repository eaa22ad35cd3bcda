#pragma once

#include "transfer/channel.hpp"

namespace dagferry::transfer {

// Several addresses of one peer are one source. A gateway has its URL alone.
using SourceAddresses = std::vector<std::string>;
std::vector<SourceAddresses> group_sources(const std::vector<std::string>& addresses);
bool is_gateway_url(std::string_view source);
// The peer's ID, or the gateway's URL without a password. Safe to print.
std::string name_of_source(std::string_view address);

// Keeps each source of one download attached: dials it, watches it for stalls, tries again after
// trouble, and gives up on it in the end. Which errands a source gets is the Planner's choice.
class Sources : public std::enable_shared_from_this<Sources> {
 public:
  // For the channel that owns it. They only change the channel's state.
  struct Listener {
    std::function<void()> on_change;
    std::function<void(const std::string& what, Instant now)> on_trouble;
    std::function<void(Instant now)> on_restart;
  };

  // `record` must outlive it. With `first_dial_is_final`, a source that never answers is not tried
  // again.
  Sources(Services& services, const Record& record, RequestId request, bool first_dial_is_final,
          Listener listener);

  // Returns when it wants to be called again.
  Instant advance(const graphsync::RequestStatus& standing, Instant now);
  void handle_setback(const graphsync::Setback& setback, Instant now);
  // Those that have not been given up on are tried again at once.
  void restart(Instant now);
  void release_rates(Instant now) { share_rate(0, now); }

  // Set once it has given up on all.
  [[nodiscard]] std::optional<Error> failure() const;
  // One of them may serve only those who open a channel.
  [[nodiscard]] bool has_refusing_peer() const;
  // Nothing while any is attached.
  [[nodiscard]] std::optional<WaitingOn> waits_on() const;
  [[nodiscard]] std::vector<SourceShare> shares() const;

 private:
  enum class State : std::uint8_t { waiting, dialing, up, gone };

  struct Source {
    SourceAddresses addresses;
    SourceShare share;
    State state = State::waiting;
    Instant retry_at = Instant::min();
    std::uint32_t attempts = 0;
    bool has_answered = false;
    bool refused_plain = false;

    std::optional<net::ConnectionId> connection;
    std::shared_ptr<graphsync::Courier> courier;
    std::uint64_t rate = 0;
    StallWatch stall_watch;
  };

  void connect(graphsync::SourceId id, Instant now);
  void handle_dialed(graphsync::SourceId id, const Result<net::ConnectionId>& connection,
                     Instant now);
  void count_shares();
  void check(graphsync::SourceId id, bool is_held_up_here, Instant now);
  void set_back(graphsync::SourceId id, Error error, bool may_pass, Duration wait_min, Instant now);
  // As soon as it is needed, and without counting an attempt.
  void reconnect(graphsync::SourceId id, Instant now);
  void let_go(Source& source, Instant now);
  void share_rate(std::uint64_t total, Instant now);
  void set_rate(Source& source, std::uint64_t rate, Instant now) const;
  [[nodiscard]] std::size_t count_in(State state) const;

  Services* services_;
  const Record* record_;
  RequestId request_;
  bool first_dial_is_final_;
  Listener listener_;
  std::vector<Source> sources_;
  Instant check_at_ = never;
};

}  // namespace dagferry::transfer
