#include "proto/routing/dht_lookup.hpp"

#include <ranges>

#include "base/text.hpp"
#include "net/address.hpp"
#include "proto/routing/ipns.hpp"

namespace dagferry::routing {
namespace {

constexpr std::size_t lookup_candidates_max = 2 * DhtLookup::requests_max;
// With fewer replies than this, the slow peers may be all that there is.
constexpr std::size_t replies_to_trust = 3;

DhtMessage dht_request_for(const Question& question) {
  using Type = DhtMessage::Type;
  if (question.kind == Question::Kind::name) {
    DhtMessage request{Type::get_value, to_bytes(as_bytes("/ipns/"))};
    append(request.key, question.cid.multihash());
    return request;
  }
  return {question.kind == Question::Kind::peer ? Type::find_node : Type::get_providers,
          to_bytes(question.cid.multihash())};
}

}  // namespace

DhtLookup::DhtLookup(std::shared_ptr<Dht> dht, const Question& question, std::function<void()> wake,
                     Instant now)
    : dht_(std::move(dht)),
      request_(dht_request_for(question)),
      wake_(std::move(wake)),
      deadline_(now + timeout),
      alarm_(dht_->alarms(), std::bind_front(&DhtLookup::advance, this)) {
  for (Provider& peer : dht_->known_peers()) add(std::move(peer));
  alarm_.ring();
}

std::vector<Provider> DhtLookup::closest() const {
  std::vector<Provider> peers;
  for (const Candidate& candidate : std::views::values(candidates_)) {
    if (candidate.state == Candidate::State::answered && peers.size() < Dht::bucket_size)
      peers.push_back(candidate.peer);
  }
  return peers;
}

std::string DhtLookup::subject() const {
  if (reply_count_ == 0) return std::string(dht_->name());
  return fmt::format("{} ({} answered)", dht_->name(), count_of(reply_count_, "peer"));
}

void DhtLookup::advance(Instant now) {
  if (end_) return;
  for (Candidate& candidate : std::views::values(candidates_)) collect(candidate, now);
  for (auto last = candidates_.end(); candidates_.size() > lookup_candidates_max;) {
    if ((--last)->second.state == Candidate::State::new_one) last = candidates_.erase(last);
  }
  const Instant ends_at = now < deadline_ ? std::min(deadline_, ask_closest(now)) : now;
  if (ends_at <= now) {
    finish();
  } else {
    alarm_.set(ends_at);
  }
  if (end_ || !answers_.peers.empty() || !answers_.records.empty()) wake_();
}

void DhtLookup::collect(Candidate& candidate, Instant now) {
  if (!candidate.exchange || !candidate.exchange->reply) return;
  const std::shared_ptr<DhtMessenger::Exchange> exchange = std::move(candidate.exchange);
  Result<DhtMessage>& reply = *exchange->reply;
  if (!reply) {
    candidate.state = Candidate::State::failed;
    dht_->forget(candidate.peer.peer);
    if (!first_error_) first_error_ = reply.error();
    return;
  }
  candidate.state = Candidate::State::answered;
  dht_->remember(candidate.peer);
  ++reply_count_;
  reply_time_sum_ += now - exchange->started_at;
  handle_reply(*std::move(reply));
}

void DhtLookup::handle_reply(DhtMessage reply) {
  const auto filter = [this](Provider& peer) {
    peer.public_only = dht_->is_public();
    keep_usable(peer);
  };
  if (request_.type == DhtMessage::Type::get_providers) {
    std::ranges::for_each(reply.providers, filter);
    std::ranges::move(reply.providers, std::back_inserter(answers_.peers));
  }
  if (request_.type == DhtMessage::Type::get_value && !reply.value.empty() &&
      reply.value.size() <= IpnsRecord::bytes_max)
    answers_.records.push_back(std::move(reply.value));
  for (Provider& peer : reply.closer) {
    filter(peer);
    if (request_.type == DhtMessage::Type::find_node &&
        equal(as_bytes(peer.peer.multihash()), request_.key))
      answers_.peers.push_back(peer);
    std::erase_if(peer.addresses, std::mem_fn(&net::Multiaddr::is_http));
    // A server that needs a relay is not worth a hole punch.
    std::erase_if(peer.addresses, net::is_circuit);
    // Transfers need the few threads that resolve names.
    if (std::ranges::any_of(peer.addresses, &net::Multiaddr::is_ip))
      std::erase_if(peer.addresses, std::mem_fn(&net::Multiaddr::is_name));
    add(std::move(peer));
  }
}

void DhtLookup::add(Provider peer) {
  if (peer.addresses.empty() || peer.peer == dht_->self()) return;
  const auto [place, is_new] = candidates_.try_emplace(distance_between(request_.key, peer.peer));
  Candidate& candidate = place->second;
  if (is_new) {
    candidate.peer = std::move(peer);
    return;
  }
  std::erase_if(peer.addresses, [&](const net::Multiaddr& address) {
    return std::ranges::count(candidate.peer.addresses, address) > 0;
  });
  if (!peer.addresses.empty()) candidate.spare = std::move(peer.addresses);
}

Instant DhtLookup::ask_closest(Instant now) {
  using enum Candidate::State;
  const Duration mean_time = reply_time_sum_ / std::max(static_cast<int>(reply_count_), 1);
  const Duration slow_after = std::max(slow_after_min, mean_time * 5 / 4);
  const auto is_slow = [&](const Candidate& one) {
    return one.state == asked && one.exchange->started_at <= now - slow_after;
  };
  auto in_flight = static_cast<std::size_t>(std::ranges::count_if(
      std::views::values(candidates_),
      [&](const Candidate& one) { return one.state == asked && !is_slow(one); }));
  const Duration patience =
      reply_count_ < replies_to_trust ? timeout : std::max(patience_min, 3 * mean_time);

  Instant ends_at = now;
  std::size_t live_count = 0;
  for (Candidate& candidate : std::views::values(candidates_)) {
    if (candidate.state == failed && !candidate.spare.empty() &&
        !std::exchange(candidate.has_used_spare, true)) {
      candidate.peer = {.peer = candidate.peer.peer,
                        .addresses = std::move(candidate.spare),
                        .public_only = dht_->is_public()};
      candidate.state = new_one;
    }
    if (candidate.state == new_one && request_count_ == requests_max) continue;
    if (candidate.state == new_one && in_flight < parallel_requests) {
      candidate.exchange = dht_->messenger().send(candidate.peer, request_, alarm_.ringer());
      candidate.state = asked;
      ++in_flight;
      ++request_count_;
    }
    if (is_slow(candidate)) {
      ends_at = std::max(ends_at, candidate.exchange->started_at + patience);
    } else if (candidate.state != failed) {
      if (candidate.state != answered) ends_at = never;
      if (++live_count == Dht::bucket_size) break;
    }
  }
  for (const Candidate& candidate : std::views::values(candidates_)) {
    if (candidate.state == asked && !is_slow(candidate) && candidate.exchange->started_at != never)
      alarm_.set(candidate.exchange->started_at + slow_after);
  }
  return ends_at;
}

void DhtLookup::finish() {
  for (Candidate& candidate : std::views::values(candidates_)) {
    // A request that never left the queue says nothing about its peer.
    const auto unanswered = std::exchange(candidate.exchange, nullptr);
    if (unanswered && unanswered->started_at != never) dht_->forget(candidate.peer.peer);
  }
  end_.emplace();
  if (reply_count_ > 0) return;
  end_ = fail(ErrorCode::unreachable, "no bootstrap peer answered{}",
              first_error_ ? " (" + first_error_->message + ")" : "");
}

}  // namespace dagferry::routing
