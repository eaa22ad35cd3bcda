#include "dagferry/relay.hpp"

#include "base/text.hpp"
#include "node/listener.hpp"

namespace dagferry {
namespace {

Result<net::RelayServer::Config> relay_config(const RelayOptions& options) {
  if (options.allow.empty())
    return fail(ErrorCode::invalid_argument, "a relay needs the peers that it allows, or \"any\"");
  if (options.circuit_time.count() < 0)
    return fail(ErrorCode::invalid_argument, "the time of a circuit cannot be negative");
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(options.circuit_time).count();
  net::RelayServer::Config config{
      .allowed = std::set<net::PeerId>(),
      .rate = options.rate,
      .rate_per_peer = options.rate_per_peer,
      .limit = {std::min<std::uint64_t>(static_cast<std::uint64_t>(seconds), UINT32_MAX),
                options.circuit_bytes}};
  for (const std::string& peer : options.allow) {
    if (peer != "any") config.allowed->insert(TRY(net::PeerId::parse(trim(peer))));
  }
  if (std::ranges::count(options.allow, "any") > 0) config.allowed.reset();
  return config;
}

}  // namespace

struct detail::RelayState {
  RelayState() = default;
  RelayState(const RelayState&) = delete;
  RelayState& operator=(const RelayState&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory throws here.
  ~RelayState() {
    if (network) network->call([](auto& parts, Instant) { parts.relay.stop(); });
  }

  // Set once the server runs.
  std::shared_ptr<Network> network;
  std::unique_ptr<Listener> listener;
  std::vector<std::string> addresses;
};

const std::vector<std::string>& Relay::addresses() const { return state_->addresses; }
const std::vector<std::string>& Relay::listening() const { return state_->listener->bound(); }

Result<Relay> Relay::start(Node& node, const RelayOptions& options, const Watch& watch) {
  detail::Core& core = detail::Core::of(node);
  const net::RelayServer::Config config = TRY(relay_config(options));
  const auto wanted = TRY(detail::Listener::parse(options.listen));
  const auto network = TRY(core.network());
  const auto state = std::make_shared<detail::RelayState>();
  const bool has_started = network->call([&config](auto& parts, Instant now) {
    if (parts.relay.is_running()) return false;
    parts.relay.start(config, now);
    return true;
  });
  if (!has_started) return fail(ErrorCode::busy, "this repo is a relay already");
  state->network = network;
  state->listener = TRY(detail::Listener::start(core, wanted, true, watch));
  state->addresses = detail::with_peer_id(state->listener->dialable(), network->peer_id());
  return Relay(state);
}

}  // namespace dagferry
