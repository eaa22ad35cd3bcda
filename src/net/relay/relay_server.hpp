#pragma once

#include "dagferry/diagnostics.hpp"
#include "net/protocols/identify.hpp"
#include "net/relay/splicer.hpp"

namespace dagferry::net {

// The relay of circuit relay v2. A peer that is allowed makes a reservation and stays connected.
// Anyone who knows its ID may then ask for a circuit to it.
class RelayServer final : private ConnectionObserver {
 public:
  static constexpr std::chrono::seconds reservation_lifetime{3600};
  static constexpr std::size_t reservations_max = 1024;
  // So that one machine cannot take them all where anyone is allowed.
  static constexpr std::size_t reservations_per_address_max = 256;
  static constexpr std::size_t circuits_max = 1024;
  // To one target, and from one dialer.
  static constexpr std::size_t circuits_per_target_max = 256;
  static constexpr std::size_t circuits_per_dialer_max = 16;

  struct Config {
    // Nothing allows anyone.
    std::optional<std::set<PeerId>> allowed;
    // See Splicer::set_rates(). A circuit counts against its target.
    std::uint64_t rate = 0;
    std::uint64_t rate_per_peer = 0;
    CircuitLimit limit;
  };

  // Adds its protocol to the host, but does not offer it yet.
  RelayServer(Host& host, const Identify& identify, std::function<std::time_t()> calendar_time);

  [[nodiscard]] bool is_running() const { return config_.has_value(); }
  void start(Config config, Instant now);
  // Ends all reservations and circuits.
  void stop();
  [[nodiscard]] RelayStats stats() const;

 private:
  using Status = RelayMessage::Status;

  struct Reservation {
    ConnectionId connection = 0;
    std::string address;
  };

  void on_disconnected(ConnectionId connection, const Error& error, Instant now) override;
  void handle_request(StreamRef stream, ByteView request, Instant now);
  Status reserve(StreamRef stream, const Config& config, Instant now);
  Status connect(StreamRef stream, const PeerId& target, const Config& config, Instant now);
  void refuse(StreamRef stream, Status status);
  void drop(const PeerId& peer);
  void expire(Instant now);

  Host* host_;
  const Identify* identify_;
  std::function<std::time_t()> calendar_time_;
  std::optional<Config> config_;
  MessageProtocol hop_;
  MessageProtocol stop_;
  Splicer splicer_;
  std::map<PeerId, Reservation> reservations_;
  // One entry for each circuit, also for those that wait for their target.
  std::multiset<PeerId> dialers_;
  std::multiset<PeerId> targets_;
  std::uint64_t refused_requests_ = 0;
  Timers<PeerId> expiries_;
  Alarm alarm_{host_->alarms(), std::bind_front(&RelayServer::expire, this)};
};

}  // namespace dagferry::net
