// The real state machines on a virtual clock, network and disk. One seed gives one run.
#pragma once

#include <list>
#include <random>

#include "base/job.hpp"
#include "net/host.hpp"
#include "net/tcp/upgrader.hpp"
#include "proto/graphsync/engine.hpp"
#include "support/dag.hpp"

namespace dagferry::test {

using namespace std::chrono_literals;

struct Weather {
  std::uint64_t seed = 1;
  // One way. Each write is delayed by up to twice this, in order.
  Duration delay = 1ms;
  // Writes arrive in pieces of up to this size.
  std::size_t read_bytes_max = 64 << 10;
  // A job takes up to this long.
  Duration job_time = 1ms;
  // Of each connection, each way. Zero is no limit.
  std::size_t bytes_per_second = 0;
  // What a sender's kernel takes before it blocks, including the bytes on their way.
  std::size_t socket_buffer_bytes = 512 << 10;
};

// A cone NAT gives all of an endpoint's connections one outer port, and a symmetric one a new port
// each. Both let in only the address that the endpoint has sent to.
enum class Nat : std::uint8_t { none, cone, symmetric };

// Noise's messages always have the same sizes, which keeps a seed's run the same.
net::Credentials noise_credentials(net::PrivateKey key);

// Something on the simulated network.
class Endpoint {
 public:
  explicit Endpoint(net::PrivateKey key = net::PrivateKey::generate());
  virtual ~Endpoint() = default;

  virtual void settle(Instant /*now*/) {}
  virtual void handle_timeout(Instant /*now*/) {}
  [[nodiscard]] virtual Instant poll_timeout() const { return never; }

  net::Host host;
  net::PeerId id;
  // Added to each job.
  Duration disk_delay{};
  // If not, dials by its address time out.
  bool reachable = true;
  std::string location = "/ip4/127.0.0.1/tcp/1";
  Nat nat = Nat::none;
  // The IP address from which its connections come.
  std::string ip = "127.0.0.1";
  // If set, sends what a further transport has, and says whether there may be more to do.
  std::function<bool()> flush;

  [[nodiscard]] std::string address() const { return location + "/p2p/" + id.to_string(); }
};

// A connection between two endpoints.
class Cable {
 public:
  [[nodiscard]] net::ConnectionId dialer_end() const { return ends_[0].connection; }
  [[nodiscard]] net::ConnectionId listener_end() const { return ends_[1].connection; }
  [[nodiscard]] std::uint64_t bytes_from_listener() const { return ends_[1].sent_bytes; }
  // From now on nothing arrives, and nobody is told.
  void silence() { silent_ = true; }
  // The same, but for what has been written already.
  void lose_what_follows() { losing_ = true; }
  // Like a proxy that has frozen, and whose kernel still takes bytes.
  void acknowledge_anyway() { acknowledges_ = true; }

 private:
  friend class Simulation;
  struct End {
    Endpoint* endpoint = nullptr;
    net::ConnectionId connection = 0;
    std::uint64_t sent_bytes = 0;
    std::size_t in_flight_bytes = 0;
    bool blocked = false;
    Instant last_arrival;
  };

  std::array<End, 2> ends_;
  bool silent_ = false;
  bool losing_ = false;
  bool acknowledges_ = false;
};

class Simulation {
 public:
  // While it lives, keys and request IDs come from its seed too.
  explicit Simulation(Weather weather = {});
  ~Simulation();

  template <typename T, typename... Args>
  T& add(Args&&... args) {
    auto endpoint = std::make_unique<T>(*this, std::forward<Args>(args)...);
    T& added = *endpoint;
    plug_in(std::move(endpoint));
    return added;
  }

  // Makes a new connection, and runs until the handshake has ended on both sides.
  Cable& connect(Endpoint& from, Endpoint& to);
  void reset(Cable& cable);
  // Resets or silences the newest cable, if there is one.
  void break_a_cable(bool silently);
  // As by kill -9: nothing more runs on it, and its connections are reset.
  void kill(Endpoint& endpoint);
  [[nodiscard]] std::size_t cable_count() const { return cables_.size(); }
  // The newest cable that this endpoint dialled.
  Cable& cable_of(const Endpoint& dialer);

  // An input to an endpoint, followed by all that it causes there.
  void act(Endpoint& endpoint, const std::function<void()>& input);
  void schedule(Duration delay, Endpoint& endpoint, std::move_only_function<void()> input);
  JobQueue job_queue(Endpoint& endpoint);

  // False if that did not happen within `limit`.
  bool run_until(const std::function<bool()>& done, Duration limit = 10min);
  void run_for(Duration duration);

  [[nodiscard]] Instant now() const { return now_; }
  std::size_t pick(std::size_t count) { return random_() % count; }
  Duration up_to(Duration most) { return Duration(pick(most.count() + 1)); }

 private:
  struct Scheduled {
    Endpoint* endpoint;
    std::move_only_function<void()> input;
  };
  using Key = std::pair<const Endpoint*, net::ConnectionId>;

  class Sockets;

  void plug_in(std::unique_ptr<Endpoint> endpoint);
  void lay_cable(Endpoint& from, net::ConnectionId connection, const net::Multiaddr& to);
  void pump(Endpoint& endpoint);
  void transmit(Cable& cable, std::size_t side);
  void deliver(Cable& cable, std::size_t side, ByteView bytes);

  Weather weather_;
  std::mt19937_64 random_;
  Instant now_ = Instant() + 1h;
  std::map<const Endpoint*, std::unique_ptr<Sockets>> sockets_;
  std::vector<std::unique_ptr<Endpoint>> endpoints_;
  std::map<net::PeerId, Endpoint*> running_;
  std::set<const Endpoint*> killed_;
  std::list<Cable> cables_;
  std::map<Key, std::pair<Cable*, std::size_t>> ends_;
  std::map<const Endpoint*, Instant> timers_;
  std::multimap<Instant, Scheduled> agenda_;
};

}  // namespace dagferry::test
