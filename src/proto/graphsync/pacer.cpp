#include "proto/graphsync/pacer.hpp"

#include <algorithm>

namespace dagferry::graphsync {
namespace {

// Time that went unused is made up for, so that a late timer costs no speed.
constexpr Duration catch_up_time = std::chrono::milliseconds(50);
constexpr std::uint64_t helpings_per_second = 50;
constexpr std::uint64_t helping_bytes_min = 512;
constexpr std::uint64_t helping_bytes_max = 256 << 10;

std::uint64_t lower_rate(std::uint64_t a, std::uint64_t b) {
  return a == 0 || b == 0 ? std::max(a, b) : std::min(a, b);
}

}  // namespace

std::size_t helping_at(std::uint64_t rate) {
  return std::clamp(rate / helpings_per_second, helping_bytes_min, helping_bytes_max);
}

Instant Schedule::book(std::uint64_t bytes, std::uint64_t rate, Instant now) {
  if (rate == 0) return now;
  const std::chrono::nanoseconds cost(bytes * std::nano::den / rate);
  spent_until = std::max(spent_until, now - catch_up_time) + cost;
  return spent_until;
}

void Pacer::set_rates(std::uint64_t total, std::uint64_t per_peer, Instant now) {
  if (total == total_rate_ && per_peer == peer_rate_) return;
  total_rate_ = total;
  peer_rate_ = per_peer;
  total_ = {};
  others_.clear();
  for (auto& [connection, lane] : lanes_) {
    *lane.of_peer = {};
    start_afresh(connection, lane, now);
  }
}

void Pacer::set_cap(net::ConnectionId connection, const std::string& owner, std::uint64_t rate,
                    Instant now) {
  const auto found = lanes_.find(connection);
  if (found == lanes_.end()) return;
  Lane& lane = found->second;
  lane.caps.erase(owner);
  if (rate != 0) lane.caps[owner] = rate;
  const std::uint64_t before = std::exchange(lane.cap, 0);
  for (const auto& one : lane.caps) lane.cap = lower_rate(lane.cap, one.second);
  if (lane.cap != before) start_afresh(connection, lane, now);
}

// What was booked at the old rate could be far off.
void Pacer::start_afresh(net::ConnectionId connection, Lane& lane, Instant now) {
  if (waiting_.erase({lane.ready_at, connection}) > 0) waiting_.emplace(now, connection);
  lane.ready_at = now;
  lane.own = {};
  lane.booked = 0;
  if (rate_of(lane) == 0) lane.debt = 0;
}

void Pacer::add(net::ConnectionId connection, const net::PeerId& peer) {
  std::shared_ptr<Schedule>& of_peer = peers_[peer];
  if (!of_peer) of_peer = std::make_shared<Schedule>();
  lanes_.try_emplace(connection, Lane{of_peer, peer});
}

void Pacer::remove(net::ConnectionId connection) {
  const auto found = lanes_.find(connection);
  if (found == lanes_.end()) return;
  waiting_.erase({found->second.ready_at, connection});
  if (found->second.of_peer.use_count() == 2) peers_.erase(found->second.peer);
  lanes_.erase(found);
}

std::size_t Pacer::take(net::ConnectionId connection, std::size_t wanted, Instant now) {
  const std::uint64_t rate = rate_of(connection);
  if (rate == 0) return wanted;
  Lane& lane = lanes_.at(connection);
  const std::uint64_t helping = helping_at(rate);
  std::size_t given = 0;
  while (lane.ready_at <= now) {
    waiting_.erase({lane.ready_at, connection});
    const std::size_t used = std::min(lane.booked, wanted - given);
    given += used;
    lane.booked -= used;
    const std::size_t more = std::min<std::uint64_t>(wanted - given, helping);
    const std::uint64_t repaid = std::min(lane.debt, helping);
    if (more + repaid == 0) return given;
    lane.debt -= repaid;
    lane.booked += more;
    lane.ready_at = std::max({total_.book(more + repaid, total_rate_, now),
                              lane.of_peer->book(more + repaid, peer_rate_, now),
                              lane.own.book(more + repaid, lane.cap, now)});
  }
  waiting_.emplace(lane.ready_at, connection);
  return given;
}

void Pacer::charge(net::ConnectionId connection, std::size_t bytes) {
  if (bytes > 0 && rate_of(connection) != 0) lanes_.at(connection).debt += bytes;
}

std::pair<std::size_t, Instant> Pacer::book_for_other(const std::string& client, std::size_t wanted,
                                                      Instant now) {
  std::erase_if(others_,
                [now](const auto& one) { return one.second.spent_until < now - catch_up_time; });
  const std::size_t bytes = std::min(wanted, helping_at(lower_rate(total_rate_, peer_rate_)));
  return {bytes, std::max(total_.book(bytes, total_rate_, now),
                          others_[client].book(bytes, peer_rate_, now))};
}

std::optional<net::ConnectionId> Pacer::poll_ready(Instant now) {
  if (poll_timeout() > now) return std::nullopt;
  return waiting_.extract(waiting_.begin()).value().second;
}

std::uint64_t Pacer::rate_of(const Lane& lane) const {
  return lower_rate(lane.cap, lower_rate(total_rate_, peer_rate_));
}

std::uint64_t Pacer::rate_of(net::ConnectionId connection) const {
  const auto found = lanes_.find(connection);
  return found == lanes_.end() ? 0 : rate_of(found->second);
}

bool Pacer::is_holding(net::ConnectionId connection) const {
  const auto found = lanes_.find(connection);
  return found != lanes_.end() && waiting_.contains({found->second.ready_at, connection});
}

std::uint64_t Pacer::debt_of(net::ConnectionId connection) const {
  const auto found = lanes_.find(connection);
  return found == lanes_.end() ? 0 : found->second.debt;
}

}  // namespace dagferry::graphsync
