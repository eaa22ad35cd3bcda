#include "support/simulation.hpp"

#include <sodium.h>

#include <ranges>

#include "ipld/seen.hpp"
#include "net/tcp/tcp_transport.hpp"

namespace dagferry::test {
namespace {

constexpr std::size_t packet_bytes = 4096;

// Apart from the weather's, so that one more key does not change every delay.
std::mt19937_64& secrets() {
  static std::mt19937_64 generator;  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  return generator;
}

constexpr randombytes_implementation seeded_randomness{
    .implementation_name = [] { return "simulation"; },
    .random = [] { return static_cast<std::uint32_t>(secrets()()); },
    .buf =
        [](void* out, std::size_t size) {
          std::generate_n(static_cast<std::uint8_t*>(out), size, std::ref(secrets()));
        }};

}  // namespace

net::Credentials noise_credentials(net::PrivateKey key) {
  net::Credentials credentials(std::move(key));
  credentials.security = {std::string(net::noise_protocol)};
  return credentials;
}

// An endpoint's ends of the cables.
class Simulation::Sockets final : net::TcpTransport::Sockets {
 public:
  Sockets(Simulation& simulation, Endpoint& endpoint)
      : transport(endpoint.host, *this, noise_credentials(endpoint.host.key())),
        simulation_(&simulation),
        endpoint_(&endpoint) {}

  net::TcpTransport transport;
  // The connections that were closed before they had a cable.
  std::set<net::ConnectionId> abandoned;
  // Until when its NAT lets each address in.
  std::map<std::string, Instant> holes;

 private:
  void connect(net::ConnectionId id, const net::Multiaddr& address) override {
    simulation_->schedule({}, *endpoint_,
                          [this, id, address] { simulation_->lay_cable(*endpoint_, id, address); });
  }

  void punch(const net::Multiaddr& address, Instant now) override {
    holes[address.without_peer().to_string()] = now + net::punch_time;
  }

  void close(net::ConnectionId id) override {
    const auto end = simulation_->ends_.find({endpoint_, id});
    if (end == simulation_->ends_.end()) {
      abandoned.insert(id);
    } else if (!end->second.first->silent_) {
      simulation_->reset(*end->second.first);
    }
  }

  [[nodiscard]] net::LinkStats acknowledgements(net::ConnectionId id) const override {
    const auto [cable, side] = simulation_->ends_.at({endpoint_, id});
    const Cable::End& end = cable->ends_.at(side);
    if (cable->acknowledges_) return {end.sent_bytes, 0};
    return {end.sent_bytes - end.in_flight_bytes, end.in_flight_bytes};
  }

  // Every endpoint listens.
  Result<net::Multiaddr> listen(const net::Multiaddr& address) override { return address; }
  void stop_listening() override {}
  [[nodiscard]] std::time_t calendar_time() const override { return 0; }

  Simulation* simulation_;
  Endpoint* endpoint_;
};

Simulation::Simulation(Weather weather) : weather_(weather), random_(weather.seed) {
  // Its key is drawn once in a process, which would set the first run apart.
  std::ignore = ipld::SeenKey::of(0, {});
  secrets().seed(~weather.seed);
  static randombytes_implementation installed = seeded_randomness;
  randombytes_set_implementation(&installed);
}

Simulation::~Simulation() { randombytes_set_implementation(&randombytes_sysrandom_implementation); }

Endpoint::Endpoint(net::PrivateKey key)
    : host(std::move(key)), id(host.key().public_key().peer_id()) {}

void Simulation::plug_in(std::unique_ptr<Endpoint> endpoint) {
  timers_[endpoint.get()] = never;
  running_[endpoint->id] = endpoint.get();
  sockets_[endpoint.get()] = std::make_unique<Sockets>(*this, *endpoint);
  endpoints_.push_back(std::move(endpoint));
}

void Simulation::lay_cable(Endpoint& from, net::ConnectionId connection, const net::Multiaddr& to) {
  if (sockets_.at(&from)->abandoned.contains(connection)) return;
  const auto found = running_.find(to.peer.value_or(net::PeerId()));
  Endpoint* listener = found == running_.end() ? nullptr : found->second;
  if (listener != nullptr && !listener->reachable) return;
  const net::Multiaddr outer =
      net::Multiaddr::tcp(from.ip, from.nat == Nat::symmetric ? 2 + pick(60000) : 1);
  if (listener != nullptr && listener->nat != Nat::none &&
      (listener->nat == Nat::symmetric || to.host() != listener->ip ||
       sockets_.at(listener)->holes[outer.to_string()] <= now_)) {
    // TCP sends its SYN again.
    return schedule(1s, from, [=, this, &from] { lay_cable(from, connection, to); });
  }
  const auto accepted = listener == nullptr
                            ? std::nullopt
                            : sockets_.at(listener)->transport.handle_accepted(outer, now_);
  if (!accepted) {
    return schedule(weather_.delay, from, [this, &from, connection] {
      from.host.handle_closed(connection, {ErrorCode::unreachable, "Connection refused"}, now_);
    });
  }
  Cable& cable = cables_.emplace_back();
  cable.ends_ = {{{&from, connection}, {listener, *accepted}}};
  ends_[{&from, connection}] = {&cable, 0};
  ends_[{listener, *accepted}] = {&cable, 1};
  transmit(cable, 0);
  schedule({}, *listener, [] {});
}

Cable& Simulation::connect(Endpoint& from, Endpoint& to) {
  const Key key{&from,
                from.host.connect(net::Multiaddr::parse(to.address()).value(), now_).value()};
  const bool was_reachable = std::exchange(to.reachable, true);
  ensure(run_until([&] { return ends_.contains(key); }), "a simulated peer accepts");
  to.reachable = was_reachable;
  Cable& cable = *ends_.at(key).first;
  ensure(run_until([&] { return to.host.connection(cable.listener_end()) != nullptr; }),
         "a simulated handshake ends");
  return cable;
}

void Simulation::break_a_cable(bool silently) {
  if (cables_.empty()) return;
  if (silently) return cables_.back().silence();
  reset(cables_.back());
}

void Simulation::kill(Endpoint& endpoint) {
  killed_.insert(&endpoint);
  running_.erase(endpoint.id);
  for (Cable& cable : cables_) {
    const bool is_its_own =
        cable.ends_[0].endpoint == &endpoint || cable.ends_[1].endpoint == &endpoint;
    if (is_its_own && !cable.silent_) reset(cable);
  }
}

Cable& Simulation::cable_of(const Endpoint& dialer) {
  return *std::ranges::find(std::views::reverse(cables_), &dialer,
                            [](const Cable& cable) { return cable.ends_[0].endpoint; });
}

void Simulation::reset(Cable& cable) {
  cable.silent_ = true;
  for (const Cable::End& end : cable.ends_) {
    schedule(up_to(weather_.delay), *end.endpoint, [this, &end] {
      end.endpoint->host.handle_closed(end.connection,
                                       {ErrorCode::disconnected, "Connection reset by peer"}, now_);
    });
  }
}

void Simulation::act(Endpoint& endpoint, const std::function<void()>& input) {
  input();
  pump(endpoint);
}

void Simulation::schedule(Duration delay, Endpoint& endpoint,
                          std::move_only_function<void()> input) {
  agenda_.emplace(now_ + delay, Scheduled{&endpoint, std::move(input)});
}

JobQueue Simulation::job_queue(Endpoint& endpoint) {
  return [this, &endpoint](Job job) {
    schedule(endpoint.disk_delay + up_to(weather_.job_time / 2), endpoint,
             [this, &endpoint, job = std::move(job)]() mutable {
               if (job.work) job.work();
               schedule(up_to(weather_.job_time / 2), endpoint,
                        [this, done = std::move(job.done)]() mutable { done(now_); });
             });
  };
}

bool Simulation::run_until(const std::function<bool()>& done, Duration limit) {
  const Instant end = now_ + limit;
  while (!done()) {
    if (agenda_.empty() || agenda_.begin()->first > end) {
      now_ = end;
      return false;
    }
    auto next = agenda_.extract(agenda_.begin());
    now_ = next.key();
    if (killed_.contains(next.mapped().endpoint)) continue;
    std::exchange(next.mapped().input, nullptr)();
    pump(*next.mapped().endpoint);
  }
  return true;
}

void Simulation::run_for(Duration duration) {
  run_until([] { return false; }, duration);
}

void Simulation::pump(Endpoint& endpoint) {
  for (bool active = true; active;) {
    endpoint.settle(now_);
    const std::set<net::ConnectionId> connections = sockets_.at(&endpoint)->transport.take_active();
    active = (endpoint.flush && endpoint.flush()) || !connections.empty();
    for (const net::ConnectionId connection : connections) {
      const auto end = ends_.find({&endpoint, connection});
      if (end != ends_.end()) transmit(*end->second.first, end->second.second);
    }
  }
  const Instant due =
      std::max(now_, std::min(endpoint.host.poll_timeout(), endpoint.poll_timeout()));
  if (due >= timers_[&endpoint]) return;
  timers_[&endpoint] = due;
  schedule(due - now_, endpoint, [this, &endpoint, due] {
    if (timers_[&endpoint] != due) return;
    timers_[&endpoint] = never;
    endpoint.host.handle_timeout(now_);
    endpoint.handle_timeout(now_);
  });
}

void Simulation::transmit(Cable& cable, std::size_t side) {
  Cable::End& end = cable.ends_.at(side);
  if (end.blocked) return;
  Bytes bytes;
  net::TcpTransport& transport = sockets_.at(end.endpoint)->transport;
  transport.poll_transmit(end.connection, bytes, now_);
  if (bytes.empty()) return;
  end.sent_bytes += bytes.size();
  end.in_flight_bytes += bytes.size();
  end.blocked = end.in_flight_bytes > weather_.socket_buffer_bytes;
  if (!end.blocked) transport.handle_transmitted(end.connection, now_);
  if (cable.losing_) return;
  end.last_arrival = std::max(end.last_arrival, now_ + weather_.delay + up_to(weather_.delay));
  const std::size_t rate = weather_.bytes_per_second;
  const SharedBytes all(std::move(bytes));
  for (ByteView rest = all.view(); !rest.empty();) {
    const SharedBytes piece = all.share(take(rest, rate == 0 ? SIZE_MAX : packet_bytes));
    if (rate != 0) end.last_arrival += Duration(1s) * piece.size() / rate;
    schedule(end.last_arrival - now_, *cable.ends_.at(1 - side).endpoint,
             [this, &cable, side, piece] { deliver(cable, side, piece.view()); });
  }
}

void Simulation::deliver(Cable& cable, std::size_t side, ByteView bytes) {
  if (cable.silent_) return;
  Cable::End& from = cable.ends_.at(side);
  const Cable::End& to = cable.ends_.at(1 - side);
  from.in_flight_bytes -= bytes.size();
  while (!bytes.empty()) {
    sockets_.at(to.endpoint)
        ->transport.handle_bytes(to.connection, take(bytes, 1 + pick(weather_.read_bytes_max)),
                                 now_);
  }
  if (!from.blocked || from.in_flight_bytes > weather_.socket_buffer_bytes) return;
  act(*from.endpoint, [&] {
    from.blocked = false;
    sockets_.at(from.endpoint)->transport.handle_transmitted(from.connection, now_);
  });
}

}  // namespace dagferry::test
