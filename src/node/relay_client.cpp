#include "node/relay_client.hpp"

#include "base/text.hpp"
#include "dagferry/address.hpp"
#include "ipld/block.hpp"
#include "net/address.hpp"
#include "net/public_address.hpp"
#include "node/start_thread.hpp"

namespace dagferry::detail {
namespace {

// A ticket names its relays, so a `send` that is run again goes back to the same.
constexpr std::string_view relays_file = "relays";
constexpr std::size_t relays_file_bytes_max = 4096;

// A public IPv6 address does not count: many receivers lack one, and home routers shield it.
bool needs_relay(const std::vector<net::Multiaddr>& addresses) {
  return !std::ranges::all_of(addresses, net::is_loopback) &&
         std::ranges::none_of(addresses, [](const net::Multiaddr& one) {
           return one.starts_with(net::Multiaddr::Code::ip4) && net::may_be_public(one);
         });
}

std::string key_of(const routing::Dht& dht) {
  std::string peers;
  for (const routing::Provider& peer : dht.bootstrap()) peers += peer.peer.to_string();
  return to_hex(ipld::sha256(as_bytes(peers)));
}

}  // namespace

Result<std::vector<net::Multiaddr>> RelayClient::parse(const std::vector<std::string>& texts) {
  if (texts.size() > relays_max)
    return fail(ErrorCode::invalid_argument, "there may be {} relays", relays_max);
  std::vector<net::Multiaddr> relays;
  relays.reserve(texts.size());
  for (const std::string& text : texts)
    relays.push_back(TRY(net::Multiaddr::parse(TRY(parse_relay_address(text)))));
  return relays;
}

Result<std::unique_ptr<RelayClient>> RelayClient::start(Core& core, Config config) {
  auto started = std::make_unique<RelayClient>(core, std::move(config));
  RelayClient& self = *started;
  const std::function<void()> wake = std::bind_front(&RelayClient::wake, &self);
  if (self.is_public()) {
    const std::optional<RoutingOptions>& routing = self.config_.routing;
    if (!routing || !needs_relay(self.config_.addresses)) return nullptr;
    self.dht_key_ = self.network_->call([&](Network::Parts& parts, Instant) {
      const auto dhts = parts.router.dhts(*routing);
      return !dhts.empty() && dhts.front()->is_public() ? key_of(*dhts.front()) : "";
    });
    if (self.dht_key_.empty()) return nullptr;
    self.network_->call([&, known = self.recall()](Network::Parts& parts, Instant) {
      self.finder_ = std::make_unique<routing::RelayFinder>(parts.router.dhts(*routing).front(),
                                                            parts.nat.reservations(), known, wake);
    });
  }
  self.network_->call([&](Network::Parts& parts, Instant) {
    for (const net::Multiaddr& relay : self.config_.relays)
      self.reservations_.push_back(parts.nat.reservations().reserve(relay, false, wake));
  });
  self.thread_ = TRY(start_thread(std::bind_front(&RelayClient::run, &self)));
  return started;
}

RelayClient::RelayClient(Core& core, Config config)
    : core_(&core), network_(core.running_network()), config_(std::move(config)) {}

// NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory throws here.
RelayClient::~RelayClient() {
  thread_ = {};
  network_->call([this](auto&, Instant) {
    reservations_.clear();
    finder_ = nullptr;
  });
}

Result<void> RelayClient::await(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const bool has_settled = changed_.wait(lock, stop, [this] {
    return !states_.empty() &&
           std::ranges::all_of(states_, [](const auto& one) { return one.second.has_value(); });
  });
  if (!has_settled) return fail_interrupted();
  Result<void> outcome;
  for (const auto& [name, state] : states_) {
    outcome = state.value_or(Result<void>());
    if (outcome) break;
  }
  return outcome;
}

void RelayClient::report_from_now() {
  const std::scoped_lock lock(mutex_);
  is_reporting_ = is_awake_ = true;
  changed_.notify_all();
}

void RelayClient::wake() {
  const std::scoped_lock lock(mutex_);
  is_awake_ = true;
  changed_.notify_all();
}

void RelayClient::run(const std::stop_token& stop) {
  States reported;
  std::vector<net::Multiaddr> known;
  for (std::unique_lock lock(mutex_); changed_.wait(lock, stop, [this] { return is_awake_; });) {
    is_awake_ = false;
    const bool is_reporting = is_reporting_;
    lock.unlock();
    States states;
    std::vector<net::Multiaddr> held;
    network_->call([&](auto&, Instant) {
      for (const auto& one : reservations_) {
        std::optional<Result<void>>& state = states[one->relay().to_string()] = one->state();
        if (state && !*state)
          state = fail("cannot use the relay " + one->relay().to_string(), state->error());
        if (one->is_held()) held.push_back(one->relay());
      }
      if (!finder_) return;
      states["a public relay"] = finder_->state();
      held = finder_->relays();
    });
    if (std::exchange(known, held) != held) {
      if (is_public() && !held.empty()) remember(held);
      for (net::Multiaddr& relay : held) relay = net::circuit_through(relay);
      if (config_.on_circuits) config_.on_circuits(held);
    }
    if (is_reporting) report(std::exchange(reported, states), states);
    lock.lock();
    states_ = std::move(states);
    changed_.notify_all();
  }
}

void RelayClient::report(const States& before, const States& now) const {
  for (const auto& [name, state] : now) {
    const auto earlier = before.find(name);
    const auto old = earlier == before.end() ? std::nullopt : earlier->second;
    if (!state || (old && old->has_value() == state->has_value())) continue;
    if (!*state && config_.on_notice) config_.on_notice(state->error().message + "; trying again");
    if (*state && earlier != before.end() && config_.on_gained)
      config_.on_gained("reachable through " + name);
  }
}

// The file only saves a search, so one that cannot be read or written is no error.
std::vector<net::Multiaddr> RelayClient::recall() const {
  const repo::Repo& repo = core_->repo();
  const auto file = repo.file_system().open(repo.path_of(relays_file), O_RDONLY);
  if (!file) return {};
  const auto content = file->read_at(0, relays_file_bytes_max);
  if (!content || !as_text(content->view()).starts_with(dht_key_)) return {};
  std::vector<net::Multiaddr> relays;
  for (const auto& line : split(as_text(content->view()), "\n")) {
    const Result<net::Multiaddr> relay = net::parse_direct_address(line);
    if (relay && relay->peer) relays.push_back(*relay);
  }
  return relays;
}

void RelayClient::remember(const std::vector<net::Multiaddr>& relays) const {
  std::string text = dht_key_ + "\n";
  for (const net::Multiaddr& relay : relays) text += relay.to_string() + "\n";
  const repo::Repo& repo = core_->repo();
  std::ignore = repo.file_system().write_whole_file(repo.path_of(relays_file), as_bytes(text));
}

}  // namespace dagferry::detail
