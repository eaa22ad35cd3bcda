#include "net/rate_limiter.hpp"

#include <algorithm>

namespace dagferry::net {
namespace {

// Time that went unused is made up for, so that a late timer costs no speed.
constexpr Duration catch_up_time = std::chrono::milliseconds(50);
constexpr std::uint64_t quanta_per_second = 50;
constexpr std::uint64_t quantum_bytes_min = 512;
constexpr std::uint64_t quantum_bytes_max = 256 << 10;

Duration cost_of(std::uint64_t bytes, std::uint64_t rate) {
  return std::chrono::nanoseconds(bytes * std::nano::den / rate);
}

}  // namespace

std::uint64_t lower_rate(std::uint64_t a, std::uint64_t b) {
  return a == 0 || b == 0 ? std::max(a, b) : std::min(a, b);
}

std::size_t TokenBucket::quantum(std::uint64_t rate) {
  return std::clamp(rate / quanta_per_second, quantum_bytes_min, quantum_bytes_max);
}

Instant TokenBucket::book(std::uint64_t bytes, std::uint64_t rate, Instant now) {
  if (rate == 0) return now;
  paid_at_ = std::max(paid_at_, now - catch_up_time) + cost_of(bytes, rate);
  return paid_at_;
}

void TokenBucket::refund(std::uint64_t bytes, std::uint64_t rate) {
  if (rate != 0 && paid_at_ != Instant::min()) paid_at_ -= cost_of(bytes, rate);
}

void RateLimiter::set_rates(std::uint64_t total, std::uint64_t per_client, Instant now) {
  if (total == total_rate_ && per_client == client_rate_) return;
  total_rate_ = total;
  client_rate_ = per_client;
  total_ = {};
  clients_.clear();
  for (auto& [connection, flow] : flows_) drop_bookings(connection, flow, now);
}

RateLimiter::Booking RateLimiter::book(const std::string& client, std::size_t wanted, Instant now) {
  const std::uint64_t rate = client_rate();
  const std::size_t bytes = rate == 0 ? wanted : std::min(wanted, TokenBucket::quantum(rate));
  return {bytes, book_shared(client, bytes, now)};
}

void RateLimiter::refund(const std::string& client, std::size_t bytes) {
  total_.refund(bytes, total_rate_);
  if (const auto found = clients_.find(client); found != clients_.end())
    found->second.refund(bytes, client_rate_);
}

Instant RateLimiter::book_shared(const std::string& client, std::size_t bytes, Instant now) {
  const Instant paid_at = total_.book(bytes, total_rate_, now);
  if (client_rate_ == 0) return paid_at;
  if (now >= sweep_at_) {
    sweep_at_ = now + std::chrono::seconds(1);
    std::erase_if(clients_,
                  [now](const auto& one) { return one.second.paid_at() < now - catch_up_time; });
  }
  return std::max(paid_at, clients_[client].book(bytes, client_rate_, now));
}

void RateLimiter::add(ConnectionId connection, const PeerId& peer) {
  flows_.try_emplace(connection, Flow{peer.to_string()});
}

void RateLimiter::remove(ConnectionId connection) {
  const auto flow = flows_.extract(connection);
  if (!flow) return;
  waiting_.erase({flow.mapped().ready_at, connection});
  refund(flow.mapped().client, flow.mapped().booked);
}

void RateLimiter::set_cap(ConnectionId connection, std::uint64_t rate, Instant now) {
  const auto found = flows_.find(connection);
  if (found != flows_.end() && std::exchange(found->second.cap, rate) != rate)
    drop_bookings(connection, found->second, now);
}

// A booking at the old rate could delay the new rate for a long time.
void RateLimiter::drop_bookings(ConnectionId connection, Flow& flow, Instant now) {
  if (waiting_.erase({flow.ready_at, connection}) > 0) waiting_.emplace(now, connection);
  flow.ready_at = now;
  flow.cap_bucket = {};
  flow.booked = 0;
  if (rate_of(flow) == 0) flow.debt = 0;
}

std::size_t RateLimiter::take(ConnectionId connection, std::size_t wanted, Instant now) {
  const std::uint64_t rate = rate_of(connection);
  if (rate == 0) return wanted;
  Flow& flow = flows_.at(connection);
  const std::uint64_t quantum = TokenBucket::quantum(rate);
  std::size_t given = 0;
  while (flow.ready_at <= now) {
    waiting_.erase({flow.ready_at, connection});
    const std::size_t used = std::min(flow.booked, wanted - given);
    given += used;
    flow.booked -= used;
    const std::size_t more = std::min<std::uint64_t>(wanted - given, quantum);
    const std::uint64_t repaid = std::min(flow.debt, quantum);
    if (more + repaid == 0) return given;
    flow.debt -= repaid;
    flow.booked += more;
    flow.ready_at = std::max(book_shared(flow.client, more + repaid, now),
                             flow.cap_bucket.book(more + repaid, flow.cap, now));
  }
  waiting_.emplace(flow.ready_at, connection);
  return given;
}

void RateLimiter::charge(ConnectionId connection, std::size_t bytes) {
  if (bytes > 0 && rate_of(connection) != 0) flows_.at(connection).debt += bytes;
}

std::optional<ConnectionId> RateLimiter::poll_ready(Instant now) {
  if (poll_timeout() > now) return std::nullopt;
  return waiting_.extract(waiting_.begin()).value().second;
}

std::uint64_t RateLimiter::rate_of(const Flow& flow) const {
  return lower_rate(flow.cap, client_rate());
}

std::uint64_t RateLimiter::rate_of(ConnectionId connection) const {
  const auto found = flows_.find(connection);
  return found == flows_.end() ? 0 : rate_of(found->second);
}

bool RateLimiter::is_waiting(ConnectionId connection) const {
  const auto found = flows_.find(connection);
  return found != flows_.end() && waiting_.contains({found->second.ready_at, connection});
}

std::uint64_t RateLimiter::debt_of(ConnectionId connection) const {
  const auto found = flows_.find(connection);
  return found == flows_.end() ? 0 : found->second.debt;
}

}  // namespace dagferry::net
