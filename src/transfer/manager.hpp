#pragma once

#include "transfer/initiator.hpp"
#include "transfer/respondent.hpp"

namespace dagferry::transfer {

// All of a node's transfers, over its GraphSync engine. It owns no socket, thread, file or clock,
// and drives the engine too: after any input to it, to the engine or to the host, and after any
// job's `done`, call settle().
class Manager {
 public:
  // The engine's configuration must have claim_of().
  Manager(net::Host& host, graphsync::Engine& engine, Config config);
  Manager(const Manager&) = delete;
  Manager& operator=(const Manager&) = delete;
  ~Manager();

  // Takes in an unfinished record of an earlier run. It does nothing until it is woken.
  void restore(Record record, Instant now);
  void wake_stored(Instant now);

  // Continues the unfinished transfer with the same key, unless that has a caller. Only a transfer
  // with addresses enters the journal.
  Initiator& open(TransferSpec opening, Instant now);
  // Null if it has finished.
  [[nodiscard]] Channel* find(const TransferId& id) const;
  [[nodiscard]] std::size_t size() const { return channels_.size(); }

  // Interrupts the transfers that have callers, and saves the others as they are.
  void close(Instant now);
  [[nodiscard]] bool is_closed() const;

  void settle(Instant now);
  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const;

  // Also the engine's and the host's.
  void set_limits(const Limits& limits, Instant now);
  // Ends the channels that peers have opened, and that fail the test.
  void revoke(const std::function<Result<void>(const Record&)>& test, Instant now);

  [[nodiscard]] PeerStats peer_stats(const net::PeerId& peer, Instant now) const;
  // Those that are connected or have live transfers.
  [[nodiscard]] std::set<net::PeerId> peers() const;
  [[nodiscard]] std::set<TransferId> in_condition(const std::vector<Condition>& conditions) const;
  [[nodiscard]] NodeStats totals() const;
  // Each line is a fault in dagferry.
  [[nodiscard]] std::vector<std::string> audit() const;

 private:
  bool handle_news(Instant now);
  void handle_notice(graphsync::Notice notice, Instant now);
  void handle_asked(RequestId request, const graphsync::RequestReceived& asked, Instant now);
  void reopen_pull(RequestId request, const graphsync::RequestReceived& asked,
                   const Message& update);
  [[nodiscard]] Initiator* find_live_push(const net::PeerId& peer, std::uint64_t wire_id) const;
  void handle_subrequest(RequestId request, const graphsync::RequestReceived& asked, Instant now);
  void hand_over(RequestId request, const graphsync::RequestReceived& asked, const Message& message,
                 const Result<Channel*>& channel, Instant now);
  void handle_received(const Messenger::Received& received, Instant now);
  Channel* find(const net::PeerId& peer, const Message& message) const;
  // Makes the channel that a peer opens.
  Result<Channel*> admit(const net::PeerId& peer, const Message& opening, Instant now);
  bool make_room_for(const net::PeerId& peer, Instant now);
  void add(std::shared_ptr<Channel> channel);
  void remove(const Channel& channel);
  TransferId new_id();

  Config config_;
  graphsync::Engine* engine_;
  std::mt19937_64 random_;
  Messenger messenger_;
  Ledger ledger_;
  Dials dials_;
  Slots slots_;
  Directory directory_;
  Services services_;
  std::map<TransferId, std::shared_ptr<Channel>> channels_;
  // Ours, by the request that would continue them.
  std::map<std::string, TransferId> by_key_;
  // Those that peers have opened, counted for each peer and in all.
  std::map<std::string, std::size_t> opened_by_;
  std::size_t opened_by_peers_ = 0;
  WireKey evicted_last_;
  // Requests for which the journal is being asked.
  std::set<RequestId> looked_up_;
  // In the order in which they were stored.
  std::vector<TransferId> stored_;
  std::map<TransferStatus, std::uint64_t> finished_;
  bool woke_stored_ = false;
  bool closing_ = false;
  // Until when the last messages may take.
  Instant farewell_until_ = never;
};

}  // namespace dagferry::transfer
