#include "transfer/dials.hpp"

namespace dagferry::transfer {
namespace {

constexpr Duration backoff_max = std::chrono::minutes(5);
constexpr std::size_t jitter_steps = 1024;

}  // namespace

void Dials::dial(const Addresses& addresses, bool attended, DialCallback callback) {
  const auto [found, is_new] = wanted_.try_emplace(addresses);
  found->second.push_back(std::move(callback));
  if (!is_new) return;
  line_.insert(attended ? line_.begin() : line_.end(), addresses);
  start_next();
}

void Dials::start_next() {
  if (line_.empty() || under_way_ >= std::max<std::size_t>(config_->limits.dials, 1)) return;
  const Addresses addresses = std::move(line_.front());
  line_.pop_front();
  std::vector<net::Multiaddr> parsed;
  for (const std::string& text : addresses) {
    if (auto address = net::Multiaddr::parse(text)) parsed.push_back(*std::move(address));
  }
  ++under_way_;
  config_->dial(parsed, [this, addresses](const Result<net::ConnectionId>& result, Instant now) {
    --under_way_;
    const auto done = wanted_.extract(addresses);
    for (const DialCallback& callback : done.mapped()) callback(result, now);
    start_next();
  });
}

Duration Dials::backoff(const std::string& peer, std::uint32_t attempt, Duration first) const {
  Duration wait = first;
  for (std::uint32_t count = 1; count < attempt && wait < backoff_max; ++count) {
    wait = std::min(2 * wait, backoff_max);
  }
  const std::size_t jitter =
      std::hash<std::string>()(fmt::format("{} {} {}", config_->seed, peer, attempt)) %
      jitter_steps;
  return wait -
         wait / static_cast<Duration::rep>(2 * jitter_steps) * static_cast<Duration::rep>(jitter);
}

}  // namespace dagferry::transfer
