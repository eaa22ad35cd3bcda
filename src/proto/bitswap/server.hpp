#pragma once

#include <unordered_map>

#include "proto/bitswap/wire.hpp"
#include "proto/send_scheduler.hpp"

namespace dagferry::bitswap {

// Answers peers' wants from what the node shares with each. A connection's wants are one task of
// the scheduler that also runs GraphSync's responses, so both share its budgets and its fairness.
//
// A want is forgotten once it has been looked up. Peers repeat the wants that they still have.
class Server final : private Wire::Listener {
 public:
  // Further wants are dropped. Under the node's limit, each connection may still have a few.
  static constexpr std::size_t wants_per_connection_max = 1 << 14;
  static constexpr std::size_t wants_max = 1 << 18;
  static constexpr std::size_t wants_assured = 64;

  // The references must outlive it.
  Server(Wire& wire, const graphsync::Config& config, proto::SendScheduler& scheduler);

  // Drops the answers that are queued for the peers that fail the test.
  void revoke(const graphsync::Gate& test);

  [[nodiscard]] BitswapStats stats(net::ConnectionId connection) const;
  [[nodiscard]] BitswapStats totals() const { return {want_count_, sent_blocks_}; }
  // It has wants to look up, or answers to send.
  [[nodiscard]] bool is_answering(net::ConnectionId connection) const;

 private:
  // Sorts the next to be answered first.
  using Rank = std::pair<std::int64_t, std::uint64_t>;

  struct Peer {
    net::PeerId id;
    std::map<Rank, Want> queue;
    std::unordered_map<Cid, Rank> ranks;
    bool has_task = false;
    bool is_loading = false;
    // The rules have shut the peer out since its running batch began.
    bool is_revoked = false;
    bool is_disconnected = false;
    // What the next answer needs, if it did not fit into the last batch.
    std::size_t wanted_bytes = 0;
    std::uint64_t sent_blocks = 0;
  };

  struct Batch;

  void on_message(net::ConnectionId connection, const Message& message, Instant now) override;
  void on_sent(net::ConnectionId connection) override { reconcile(connection); }
  void on_send_failed(net::ConnectionId connection, const Error& error) override;
  void on_disconnected(net::ConnectionId connection, const Error& error) override;

  void add_want(Peer& peer, Want want);
  void remove_want(Peer& peer, const Cid& cid);
  void clear_wants(Peer& peer);
  // Gives the connection a task while it has work, and takes that away afterwards.
  void reconcile(net::ConnectionId connection);
  void start_batch(net::ConnectionId connection, proto::SendScheduler::Grant grant);
  void finish_batch(net::ConnectionId connection, Batch batch, Instant now);

  Wire* wire_;
  const graphsync::Config* config_;
  proto::SendScheduler* scheduler_;
  std::map<net::ConnectionId, Peer> peers_;
  std::size_t want_count_ = 0;
  std::uint64_t last_serial_ = 0;
  std::uint64_t sent_blocks_ = 0;
};

}  // namespace dagferry::bitswap
