#pragma once

#include "proto/bitswap/engine.hpp"
#include "proto/peer_history.hpp"
#include "proto/source_factory.hpp"

namespace dagferry::proto {

// A node's transfers, and the protocols that carry them. It owns no socket, thread, file or clock:
// after any input to it or to the host, and after any job's `done`, call settle().
class Stack final : private net::ConnectionObserver {
 public:
  // `http` is called when a gateway is first needed, and its client must outlive all input.
  Stack(net::Host& host, graphsync::Config graphsync, datatransfer::Config config,
        std::function<net::HttpClient&()> http);
  Stack(const Stack&) = delete;
  Stack& operator=(const Stack&) = delete;

  graphsync::Engine& engine() { return engine_; }
  bitswap::Engine& bitswap() { return bitswap_; }
  // For the transfers that search. It must outlive the stack.
  void set_finder(routing::ProviderFinder& finder) { sources_.set_finder(finder); }
  transfer::Manager& transfers() { return transfers_; }
  // The application's verdict on a request in either direction.
  void steer(RequestId request, Verdict verdict, Instant now);
  // Also the host's.
  void set_limits(const Limits& limits, Instant now);

  // Interrupts the transfers that have callers, and saves the others as they are.
  void close(Instant now);
  [[nodiscard]] bool is_closed() const;

  void settle(Instant now);
  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const;

  [[nodiscard]] PeerStats peer_stats(const net::PeerId& peer, Instant now) const;
  // As in Diagnostics::peers().
  [[nodiscard]] std::set<net::PeerId> peers(bool with_past) const;
  [[nodiscard]] NodeStats totals() const;
  // Each line is a fault in dagferry.
  [[nodiscard]] std::vector<std::string> audit() const;

 private:
  graphsync::Config with_claims(graphsync::Config config);
  void on_closing(const net::Connection& connection) override;
  [[nodiscard]] Carried carried_by(const net::Connection& connection) const;
  void consider_bitswap(PeerStats& stats, net::ConnectionId connection, Instant now) const;

  net::Host* host_;
  datatransfer::Config config_;
  graphsync::Engine engine_;
  bitswap::Engine bitswap_;
  datatransfer::Service channels_;
  SourceFactory sources_;
  transfer::Manager transfers_;
  PeerHistory history_;
  // Until when the last messages may take.
  Instant farewell_until_ = never;
};

}  // namespace dagferry::proto
