#include "proto/graphsync/client.hpp"

#include "base/numbers.hpp"
#include "base/random.hpp"
#include "proto/graphsync/requester.hpp"

namespace dagferry::graphsync {
namespace {

// Go's walk never ends on a DAG that repeats itself enough.
constexpr Duration completion_request_time_max = std::chrono::minutes(10);
constexpr std::size_t completion_requests_max = 1024;
// Any higher rate counts as this, so that a sum cannot overflow.
constexpr std::uint64_t rate_max = std::uint64_t{1} << 40U;

}  // namespace

RequestId Client::add(Requester& requester, net::ConnectionId connection, const net::PeerId& peer) {
  const RequestId id = std::exchange(next_member_, next_member_ + 2);
  members_[id] = {&requester, connection, peer};
  connections_[connection].members.insert(id);
  by_peer_.emplace(peer, id);
  return id;
}

void Client::remove(RequestId requester, Instant now) {
  set_rate(requester, std::nullopt, now);
  const Member member = members_.extract(requester).mapped();
  by_peer_.erase({member.peer, requester});
  std::set<RequestId>& others = connections_.at(member.connection).members;
  others.erase(requester);
  if (others.empty()) connections_.erase(member.connection);
}

void Client::set_rate(RequestId requester, std::optional<std::uint64_t> rate, Instant now) {
  Member& member = members_.at(requester);
  if (rate) rate = std::min(*rate, rate_max);
  const std::optional<std::uint64_t> before = std::exchange(member.rate, rate);
  if (before == rate) return;
  Connection& connection = connections_.at(member.connection);
  connection.active += (rate ? 1U : 0U);
  connection.active -= (before ? 1U : 0U);
  connection.unlimited += (rate == 0U ? 1U : 0U);
  connection.unlimited -= (before == 0U ? 1U : 0U);
  connection.rate_sum += rate.value_or(0) - before.value_or(0);
  wire_->cap_receiving(member.connection, connection.unlimited > 0 ? 0 : connection.rate_sum, now);
}

bool Client::is_sharing(RequestId requester) const {
  const Member& member = members_.at(requester);
  return connections_.at(member.connection).active > (member.rate ? 1U : 0U);
}

void Client::send_completion_request(net::ConnectionId connection, Request request, Instant now) {
  if (wire_->attach(connection) == nullptr) return;
  random_bytes(request.id);
  request.extensions[extension::skip_repeats] = encode_value(true);
  request.extensions[extension::do_not_send_first] = encode_value(count_max);
  wire_->send(connection, {encode_request(request)}, true, now);
  if (completion_requests_.size() == completion_requests_max) completion_requests_.pop_front();
  completion_requests_.push_back({now + completion_request_time_max, connection, request.id});
}

net::LinkStats Client::link_stats(net::ConnectionId connection) const {
  net::LinkStats stats = host_->link_stats(connection);
  const Traffic traffic = wire_->status(connection).traffic;
  stats.sent_bytes = traffic.sent_bytes;
  stats.received_bytes = traffic.received_bytes;
  stats.backlog_bytes = traffic.backlog_bytes;
  return stats;
}

void Client::handle_response(const net::PeerId& peer, Response response, Reservation held,
                             Instant now) {
  const auto known = requests_.find(response.id);
  if (known == requests_.end()) return;
  const auto [requester, request] = known->second;
  const Member& member = members_.at(requester);
  if (member.peer == peer)
    member.requester->handle_response(request, std::move(response), std::move(held), now);
}

void Client::handle_sent(const OutgoingMessage& message) {
  if (const auto member = members_.find(message.owner); member != members_.end())
    member->second.requester->handle_sent(message.frame.size);
}

std::vector<Requester*> Client::requesters_on(net::ConnectionId connection) const {
  std::vector<Requester*> all;
  const auto found = connections_.find(connection);
  if (found == connections_.end()) return all;
  for (const RequestId id : found->second.members) all.push_back(members_.at(id).requester);
  return all;
}

// If the connection is gone, its last responses may still be in decoding, and handle_disconnected()
// follows them.
void Client::handle_send_failed(net::ConnectionId connection, const Error& error, Instant now) {
  if (wire_->attach(connection) == nullptr) return;
  for (Requester* requester : requesters_on(connection)) requester->handle_send_failed(error, now);
}

// There is no telling which request a malformed message was for. After a mere reset, the responder
// either sends the message again or fails the request.
void Client::handle_receive_failed(const net::PeerId& peer, const Error& error, Instant now) {
  if (error.code != ErrorCode::protocol) return;
  std::vector<Requester*> affected;
  for (auto next = by_peer_.lower_bound({peer, 0}); next != by_peer_.end() && next->first == peer;
       ++next) {
    const Member& member = members_.at(next->second);
    if (member.requester->has_requests()) affected.push_back(member.requester);
  }
  for (Requester* requester : affected) requester->handle_failure(error, now);
}

void Client::handle_disconnected(net::ConnectionId connection, const Error& error, Instant now) {
  const Error lost = fail("lost the connection to the peer", error).error();
  for (Requester* requester : requesters_on(connection)) requester->handle_failure(lost, now);
}

bool Client::expects_responses(const net::PeerId& peer) const {
  const auto first = by_peer_.lower_bound({peer, 0});
  return first != by_peer_.end() && first->first == peer;
}

void Client::handle_timeout(Instant now) {
  for (; !completion_requests_.empty() && completion_requests_.front().cancel_at <= now;
       completion_requests_.pop_front()) {
    const CompletionRequest& request = completion_requests_.front();
    wire_->send(request.connection, {encode_request({request.id, Request::Type::cancel})}, true,
                now);
  }
  attributes_.handle_timeout(now);
}

Instant Client::poll_timeout() const {
  return std::min(completion_requests_.empty() ? never : completion_requests_.front().cancel_at,
                  attributes_.poll_timeout());
}

}  // namespace dagferry::graphsync
