#pragma once

#include <unordered_map>

#include "proto/bitswap/wire.hpp"

namespace dagferry::bitswap {

class PeerSource;

// The asking half of a host. Bitswap has one wantlist for each peer, and its answers name no
// request, so this merges the wants of all fetches on a connection, and hands each its answers.
class Client final : private Wire::Listener {
 public:
  // The references must outlive it. Wants go out only as fast as `receiving` lets blocks come in.
  Client(net::Host& host, Wire& wire, net::RateLimiter& receiving);

  // For sources. The first is false if the connection is gone, and the rest need it to be true.
  bool attach(net::ConnectionId connection, PeerSource& source);
  void detach(net::ConnectionId connection, PeerSource& source);
  // The source may have more wants to give.
  void note_ready(net::ConnectionId connection) { ready_.insert(connection); }
  void cancel(net::ConnectionId connection, const Cid& cid, const PeerSource& source,
              RequestId request);
  [[nodiscard]] net::LinkStats link_stats(net::ConnectionId connection) const;
  // The node's rate limit is what holds back the next wants.
  [[nodiscard]] bool is_rate_limited(net::ConnectionId connection) const;
  [[nodiscard]] std::uint64_t rate() const { return receiving_->client_rate(); }
  net::Host& host() { return *host_; }

  // After any input: sends wants and cancels.
  void dispatch(Instant now);
  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const { return wake_at_; }

  [[nodiscard]] std::vector<const PeerSource*> sources_on(net::ConnectionId connection) const;
  [[nodiscard]] std::uint64_t received_blocks(net::ConnectionId connection) const;
  [[nodiscard]] std::uint64_t received_blocks() const { return received_blocks_; }

 private:
  struct Waiter {
    PeerSource* source;
    RequestId request;
  };

  struct Asked {
    std::int32_t priority;
    std::vector<Waiter> waiters;
  };

  // What has happened since the peer last answered, or since it last had nothing to answer.
  struct Quiet {
    Instant since;
    std::uint32_t repeats = 0;
    std::uint32_t send_failures = 0;
    bool has_stray_block = false;
  };

  struct Peer {
    std::string id;
    std::vector<PeerSource*> sources;
    std::unordered_map<Cid, Asked> asked;
    std::vector<Want> cancels;
    // How often a block may still come through no fault of the peer's, because its want was
    // cancelled or repeated.
    std::unordered_map<Cid, std::uint32_t> excused;
    // Each want ranks below the one before, so that the answers come in the order of the walk.
    std::int32_t next_priority = INT32_MAX;
    bool repeats_wants = false;
    // No wants go out before this, because of the node's rate limit.
    std::optional<Instant> paid_at;

    Quiet quiet;
    std::uint64_t answered_bytes = 0;
    std::uint64_t received_blocks = 0;
  };

  void on_message(net::ConnectionId connection, const Message& message, Instant now) override;
  void on_malformed(net::ConnectionId connection, const Error& error) override;
  void on_sent(net::ConnectionId connection) override { note_ready(connection); }
  void on_send_failed(net::ConnectionId connection, const Error& error) override;
  void on_disconnected(net::ConnectionId connection, const Error& error) override;

  // Each is true if the peer has answered something that we asked.
  bool take_blocks(Peer& peer, const Message& message);
  static bool take_presences(Peer& peer, const Message& message);
  static void withdraw(Peer& peer, const Cid& cid);
  static void excuse(Peer& peer, const Cid& cid);
  static void report_lack(Peer& peer, const Cid& cid);
  static void fail_sources(Peer& peer, const Error& error, bool is_retryable);
  void pay(Peer& peer, std::size_t bytes, Instant now);
  static std::vector<Want> gather_wants(Peer& peer);
  void handle_quiet(net::ConnectionId connection, Peer& peer, Instant now);
  static Instant quiet_deadline(const Peer& peer);

  net::Host* host_;
  Wire* wire_;
  net::RateLimiter* receiving_;
  std::map<net::ConnectionId, Peer> peers_;
  std::set<net::ConnectionId> ready_;
  Instant wake_at_ = never;
  std::uint64_t received_blocks_ = 0;
};

}  // namespace dagferry::bitswap
