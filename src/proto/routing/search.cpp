#include "proto/routing/search.hpp"

#include <ranges>

#include "base/text.hpp"

namespace dagferry::routing {
namespace {

// Takes back the protocols for which it has no address.
void fit_protocols_to_addresses(Provider& provider) {
  const auto http_count = std::ranges::count_if(provider.addresses, &net::Multiaddr::is_http);
  const bool has_libp2p = http_count < std::ssize(provider.addresses);
  if (!provider.names_a_protocol() && has_libp2p) return;
  provider.gateway = http_count > 0 && (provider.gateway || !has_libp2p);
  provider.bitswap &= has_libp2p;
  provider.filecoin &= has_libp2p;
}

}  // namespace

Search::Search(Alarm::Queue& alarms, Systems systems, const Cid& cid, net::PeerId self,
               std::function<void()> wake, Instant now)
    : systems_(std::move(systems)),
      self_(std::move(self)),
      wake_(std::move(wake)),
      deadline_(now + timeout),
      alarm_(alarms, std::bind_front(&Search::advance, this)) {
  for (auto& query : ask_all(systems_, {Question::Kind::providers, cid}, alarm_.ringer(), now))
    origins_.push_back({std::move(query)});
  alarm_.ring();
}

std::optional<Provider> Search::poll() {
  Entry* entry = next_in(State::is_ready, poll_turn_);
  if (entry == nullptr) return std::nullopt;
  entry->state = State::was_polled;
  fit_protocols_to_addresses(entry->provider);
  return entry->provider;
}

bool Search::is_done() const {
  return has_ended_ &&
         std::ranges::count(std::views::values(entries_), State::is_ready, &Entry::state) == 0;
}

std::string Search::describe() const {
  std::string text;
  for (const Origin& origin : origins_) text += (text.empty() ? "" : "; ") + describe(origin);
  return text.empty() ? "there is nobody to ask" : text;
}

std::string Search::describe(const Origin& origin) const {
  if (!origin.query) return origin.description;
  if (!origin.has_named_any) return origin.query->describe("");
  const auto unusable = std::ranges::count_if(origin.peers, [this](const net::PeerId& peer) {
    return entries_.at(peer).provider.addresses.empty();
  });
  if (origin.peers.empty()) return origin.query->describe("named the same");
  return origin.query->describe(fmt::format(
      "named {}{}", count_of(origin.peers.size(), "provider"),
      unusable > 0 ? fmt::format(", {} with no address that we can use", unusable) : ""));
}

void Search::advance(Instant now) {
  if (has_ended_) return;
  bool is_asking = false;
  for (std::size_t at = 0; at < origins_.size(); ++at) {
    for (Provider& provider : origins_[at].query->take().peers) add(std::move(provider), at);
    is_asking |= !origins_[at].query->is_done();
  }
  for (auto next = lookups_.begin(); next != lookups_.end();)
    next = advance_lookup(next->first, next->second, now) ? std::next(next) : lookups_.erase(next);
  start_lookups(now);

  has_ended_ = now >= deadline_ || (!is_asking && lookups_.empty());
  if (has_ended_) {
    lookups_.clear();
    for (Origin& origin : origins_) {
      origin.description = describe(origin);
      origin.query = nullptr;
    }
  } else {
    alarm_.set(deadline_);
  }
  if (!std::exchange(has_news_, false) && !has_ended_) return;
  // The call may destroy the search.
  const std::function<void()> wake = wake_;
  wake();
}

void Search::add(Provider provider, std::size_t origin) {
  if (provider.peer == self_) return;
  origins_[origin].has_named_any = true;
  std::vector<net::PeerId>& peers = origins_[origin].peers;
  if (!entries_.contains(provider.peer)) {
    if (peers.size() >= std::max<std::size_t>(providers_max / origins_.size(), 1)) return;
    peers.push_back(provider.peer);
    Provider& first = entries_[provider.peer].provider = provider;
    first.addresses.clear();
  }
  Entry& entry = entries_.at(provider.peer);
  merge(entry, std::move(provider));
}

// An indexer has a record for each protocol of a peer.
void Search::merge(Entry& entry, Provider other) {
  Provider& known = entry.provider;
  if (entry.state == State::was_polled || other.addresses.empty()) return;
  if (known.addresses.empty()) known.public_only = other.public_only;
  if (known.public_only != other.public_only) return;
  // Most peers whose protocols nobody names speak Bitswap.
  known.bitswap |= other.bitswap || known.names_a_protocol() != other.names_a_protocol();
  known.gateway |= other.gateway;
  known.filecoin |= other.filecoin;
  std::ranges::move(other.addresses, std::back_inserter(known.addresses));
  keep_usable(known);
  entry.state = State::is_ready;
  has_news_ = true;
}

bool Search::advance_lookup(const net::PeerId& peer, PeerLookup& lookup, Instant now) {
  Entry& entry = entries_.at(peer);
  for (const std::unique_ptr<Query>& query : lookup.queries) {
    for (Provider& found : query->take().peers) {
      if (found.peer != peer) continue;
      Provider same = entry.provider;
      same.addresses = std::move(found.addresses);
      same.public_only = found.public_only;
      merge(entry, std::move(same));
    }
  }
  if (entry.state != State::is_looked_up || now >= lookup.deadline) return false;
  alarm_.set(lookup.deadline);
  return !std::ranges::all_of(lookup.queries, &Query::is_done);
}

void Search::start_lookups(Instant now) {
  while (lookups_.size() < peer_lookups_max && now < deadline_) {
    Entry* entry = next_in(State::lacks_address, lookup_turn_);
    if (entry == nullptr) return;
    entry->state = State::is_looked_up;
    const net::PeerId& peer = entry->provider.peer;
    lookups_[peer] = {
        now + peer_lookup_timeout,
        ask_all(systems_, Question::about(Question::Kind::peer, peer), alarm_.ringer(), now)};
    alarm_.ring();
  }
}

Search::Entry* Search::next_in(State state, std::size_t& turn) {
  for (std::size_t tried = 0; tried < origins_.size(); ++tried) {
    for (const net::PeerId& peer : origins_[turn++ % origins_.size()].peers) {
      if (Entry& entry = entries_.at(peer); entry.state == state) return &entry;
    }
  }
  return nullptr;
}

}  // namespace dagferry::routing
