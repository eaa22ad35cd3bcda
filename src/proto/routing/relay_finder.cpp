#include "proto/routing/relay_finder.hpp"

#include "base/text.hpp"
#include "ipld/block.hpp"
#include "net/address.hpp"
#include "net/relay/messages.hpp"

namespace dagferry::routing {
namespace {

// Later look-ups go to other parts of the DHT.
Question relay_question(const net::PeerId& self, std::size_t round) {
  if (round == 0) return Question::about(Question::Kind::peer, self);
  Bytes cid{1, ipld::codec::raw, 0x12, 32};
  append(cid, ipld::sha256(as_bytes(fmt::format("{} {}", self.to_string(), round))));
  return {Question::Kind::peer, Cid::from_bytes(cid).value_or(Cid())};
}

}  // namespace

RelayFinder::RelayFinder(std::shared_ptr<Dht> dht, net::Reservations& reservations,
                         const std::vector<net::Multiaddr>& known, std::function<void()> wake)
    : dht_(std::move(dht)),
      reservations_(&reservations),
      wake_(std::move(wake)),
      alarm_(dht_->alarms(), std::bind_front(&RelayFinder::advance, this)) {
  for (const net::Multiaddr& relay : std::span(known).first(std::min(known.size(), relays_wanted)))
    relays_.push_back({reservations.reserve(relay, true, alarm_.ringer()), true});
  alarm_.ring();
}

std::vector<net::Multiaddr> RelayFinder::relays() const {
  std::vector<net::Multiaddr> held;
  for (const Relay& one : relays_) {
    if (one.reservation->is_held()) held.push_back(one.reservation->relay());
  }
  return held;
}

std::optional<Result<void>> RelayFinder::state() const {
  if (!is_settled_) return std::nullopt;
  if (!relays().empty()) return Result<void>();
  return fail(ErrorCode::unreachable, "found no public relay: {}", last_trouble_);
}

void RelayFinder::advance(Instant now) {
  wake_();
  std::size_t held_count = 0;
  std::size_t asked_count = 0;
  for (Relay& one : relays_) {
    const std::optional<Result<void>>& state = one.reservation->state();
    one.was_held |= one.reservation->is_held();
    if (state && !*state) last_trouble_ = "for one, " + state->error().message;
    held_count += one.reservation->is_held() ? 1U : 0U;
    asked_count += state ? 0U : 1U;
  }
  const auto has_failed = [](const Relay& one) {
    return one.reservation->state() && !one.reservation->is_held();
  };
  std::erase_if(relays_, [&](const Relay& one) { return has_failed(one) && !one.was_held; });
  if (held_count >= relays_wanted) {
    is_settled_ = true;
    backoff_ = {};
    lookup_ = nullptr;
    return candidates_.clear();
  }
  if (lookup_) lookup_->take();
  if (lookup_ && lookup_->is_done()) {
    const std::vector<Provider> closest = lookup_->closest();
    last_trouble_ = lookup_->describe(closest.empty() ? "" : "has no relay among them");
    for (const Provider& peer : closest) add_candidate(peer);
    lookup_ = nullptr;
  }
  for (; held_count + asked_count < relays_wanted && !candidates_.empty(); ++asked_count) {
    if (relays_.size() >= relays_max) relays_.erase(std::ranges::find_if(relays_, has_failed));
    relays_.push_back({reservations_->reserve(candidates_.front(), true, alarm_.ringer())});
    candidates_.pop_front();
  }
  if (asked_count == 0 && !lookup_) look_up(now);
}

void RelayFinder::look_up(Instant now) {
  is_settled_ |= lookup_count_ > 0;
  if (now < lookup_due_) return alarm_.set(lookup_due_);
  backoff_ = std::clamp(2 * backoff_, backoff_min, backoff_max);
  lookup_due_ = now + backoff_;
  lookup_ = std::make_unique<DhtLookup>(dht_, relay_question(dht_->self(), lookup_count_++),
                                        alarm_.ringer(), now);
}

// A ticket has one address of a relay, so it is one that any receiver can dial: TCP on IPv4.
void RelayFinder::add_candidate(const Provider& peer) {
  const net::PeerInfo* info = dht_->host().address_book().find(peer.peer);
  if (info != nullptr && std::ranges::count(info->protocols, net::hop_protocol) == 0) return;
  const auto is_its = [&](const Relay& one) { return one.reservation->relay().peer == peer.peer; };
  if (std::ranges::any_of(relays_, is_its)) return;
  std::vector<net::Multiaddr> addresses;
  // One that we have dialled is known to work.
  for (const net::Connection* open : dht_->host().connections_of(peer.peer)) {
    if (open->remote().peer) addresses.push_back(open->remote());
  }
  std::ranges::copy(peer.addresses, std::back_inserter(addresses));
  const auto address = std::ranges::find_if(addresses, [](const net::Multiaddr& one) {
    return net::is_tcp_address(one) && one.starts_with(net::Multiaddr::Code::ip4);
  });
  if (address != addresses.end()) candidates_.push_back({address->components, peer.peer});
}

}  // namespace dagferry::routing
