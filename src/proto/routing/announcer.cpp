#include "proto/routing/announcer.hpp"

#include "base/text.hpp"
#include "ipld/cid.hpp"
#include "net/public_address.hpp"

namespace dagferry::routing {
namespace {

// Go refuses longer ones.
constexpr std::size_t provider_key_bytes_max = 80;
// So many peers must see us at an address before we believe them.
constexpr std::size_t witnesses_min = 3;

}  // namespace

void Announcer::set_roots(const std::vector<Cid>& roots) {
  std::map<Key, Cid> wanted;
  for (const Cid& root : roots) {
    if (ipld::is_identity(root) || root.multihash().size() > provider_key_bytes_max) continue;
    const Key key(as_text(root.multihash()));
    wanted.emplace(key, root);
    if (!roots_.contains(key)) due_.emplace(Instant::min(), key);
  }
  roots_ = std::move(wanted);
  std::erase_if(due_, [this](const auto& one) { return !roots_.contains(one.second); });
  std::erase_if(walks_, [this](const auto& one) { return !roots_.contains(one.first); });
  alarm_.ring();
}

void Announcer::set_circuits(std::vector<net::Multiaddr> circuits) {
  circuits_ = std::move(circuits);
  if (std::ranges::all_of(circuits_, [this](const net::Multiaddr& one) {
        return std::ranges::count(announced_addresses_, one) > 0;
      }))
    return;
  walks_.clear();
  due_.clear();
  for (const auto& [key, root] : roots_) due_.emplace(Instant::min(), key);
  announced_count_ = 0;
  paused_until_ = Instant::min();
  alarm_.ring();
}

void Announcer::advance(Instant now) {
  for (auto next = walks_.begin(); next != walks_.end();) {
    const Result<bool> outcome = advance_walk(next->first, next->second);
    if (outcome != false) handle_outcome(next->first, outcome, now);
    next = outcome == false ? std::next(next) : walks_.erase(next);
  }
  while (!due_.empty() && walks_.size() < walks_max) {
    if (const Instant start = std::max(due_.begin()->first, paused_until_); start > now) {
      alarm_.set(start);
      break;
    }
    const Key key = due_.extract(due_.begin()).value().second;
    walks_[key].lookup = std::make_unique<DhtLookup>(
        dht_, Question{Question::Kind::peer, roots_.at(key)}, alarm_.ringer(), now);
  }
  keep_neighbours(now);
  if (!walks_.empty() || announced_count_ == 0) return;
  config_.on_report(fmt::format("announced {} in {}, at {}",
                                count_of(std::exchange(announced_count_, 0), "root"), dht_->name(),
                                announced_addresses_.front().to_string()));
}

Result<bool> Announcer::advance_walk(const Key& key, Walk& walk) {
  if (walk.offers.empty()) {
    walk.lookup->take();
    if (!walk.lookup->is_done()) return false;
    const std::vector<Provider> closest = walk.lookup->closest();
    if (closest.empty()) return fail(ErrorCode::unreachable, "{}", walk.lookup->describe(""));
    if (!config_.is_allowed()) return fail(ErrorCode::rejected, "the roots are no longer open");
    announced_addresses_ = TRY(addresses_for(closest));
    const DhtMessage offer{.type = DhtMessage::Type::add_provider,
                           .key = to_bytes(as_bytes(key)),
                           .providers = {{dht_->self(), announced_addresses_}}};
    for (const Provider& peer : closest)
      walk.offers.push_back(dht_->messenger().send(peer, offer, alarm_.ringer()));
  }
  std::size_t taken = 0;
  for (const auto& offer : walk.offers) {
    if (!offer->reply) return false;
    if (*offer->reply) ++taken;
  }
  if (2 * taken >= walk.offers.size()) return true;
  return fail(ErrorCode::rejected, "only {} of {} in {} took a record", taken,
              count_of(walk.offers.size(), "peer"), dht_->name());
}

void Announcer::handle_outcome(const Key& key, const Result<bool>& outcome, Instant now) {
  if (outcome) {
    backoff_ = {};
    ++announced_count_;
    due_.emplace(now + renew_interval, key);
    return;
  }
  if (backoff_ == Duration())
    config_.on_report(fail("cannot announce, and will try again", outcome.error()));
  // Walks that ran side by side count as one failure.
  if (paused_until_ <= now || backoff_ == Duration()) {
    backoff_ = std::clamp(2 * backoff_, backoff_min, backoff_max);
    paused_until_ = now + backoff_;
  }
  due_.emplace(paused_until_, key);
}

void Announcer::keep_neighbours(Instant now) {
  if (roots_.empty()) return own_lookup_.reset();
  if (own_lookup_) {
    own_lookup_->take();
    if (!own_lookup_->is_done()) return;
    neighbours_.clear();
    for (const Provider& peer : own_lookup_->closest()) neighbours_.push_back(peer.peer);
    own_lookup_ = nullptr;
    neighbours_due_ = now + neighbours_interval;
    neighbours_check_due_ = now + neighbours_check_interval;
  }
  std::size_t connected = 0;
  for (const net::PeerId& peer : neighbours_) {
    const std::optional<net::ConnectionId> connection = dht_->host().find_connection(peer);
    if (connection) dht_->host().keep_open(*connection, now + 2 * neighbours_check_interval);
    if (connection) ++connected;
  }
  if (now < neighbours_check_due_) return alarm_.set(neighbours_check_due_);
  neighbours_check_due_ = now + neighbours_check_interval;
  if (now < neighbours_due_ && 2 * connected > neighbours_.size())
    return alarm_.set(neighbours_check_due_);
  own_lookup_ = std::make_unique<DhtLookup>(
      dht_, Question::about(Question::Kind::peer, dht_->self()), alarm_.ringer(), now);
}

Result<std::vector<net::Multiaddr>> Announcer::addresses_for(
    const std::vector<Provider>& peers) const {
  std::vector<net::Multiaddr> addresses = config_.addresses;
  if (dht_->is_public()) {
    std::erase_if(addresses, std::not_fn(net::may_be_public));
    // Behind a NAT, as on most cloud machines, only others know our address. The port is a guess.
    std::map<std::string, std::size_t> witnesses;
    for (const Provider& peer : peers) {
      const net::PeerInfo* info = dht_->host().address_book().find(peer.peer);
      if (info == nullptr || !info->observed || !info->observed->is_ip() ||
          !net::may_be_public(*info->observed))
        continue;
      const net::Multiaddr::Component& ip = info->observed->components.front();
      const auto is_alike = [&ip](const net::Multiaddr& one) {
        return one.starts_with(ip.code) && !net::is_loopback(one);
      };
      const auto listener = std::ranges::find_if(config_.addresses, is_alike);
      if (++witnesses[ip.value] == witnesses_min && listener != config_.addresses.end() &&
          std::ranges::none_of(addresses, is_alike))
        addresses.emplace_back(*listener).components.front() = ip;
    }
  }
  for (const net::Multiaddr& circuit : circuits_) {
    if (!dht_->is_public() || net::may_be_public(circuit)) addresses.push_back(circuit);
  }
  if (addresses.empty())
    return fail(ErrorCode::unreachable, "we listen on no public address, and have no relay");
  return addresses;
}

}  // namespace dagferry::routing
