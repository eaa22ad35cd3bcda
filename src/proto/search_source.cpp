#include "proto/search_source.hpp"

#include "base/text.hpp"
#include "net/address.hpp"

namespace dagferry::proto {
namespace {

// Most listed providers are dead, so several are tried at once, and none is waited for for long.
constexpr std::size_t providers_at_once = 8;
constexpr Duration provider_head_start = std::chrono::seconds(1);
constexpr std::size_t provider_dials_max = 32;
// More are tried only for a block that all of these lack.
constexpr std::size_t providers_enough = 6;
// A DAG may have a million holes, and each search takes seconds.
constexpr std::size_t fruitless_searches_max = 3;
constexpr Duration root_search_interval = std::chrono::minutes(2);

}  // namespace

void SearchSource::disconnect(const std::optional<Error>& /*stall*/, Instant /*now*/) {
  is_connecting_ = false;
  sought_.reset();
}

std::unique_ptr<routing::ProviderSearch> SearchSource::search_for(const Cid& cid, Instant now) {
  return finder_->find_providers(
      cid, transfer_->record().search.value_or(RoutingOptions()), [this] { wake(); }, now);
}

void SearchSource::request(const fetch::Request& request, Instant /*now*/) {
  sought_ = {request.id, request.root};
}

// Most providers announce only roots.
void SearchSource::search_for_root(Instant now) {
  root_search_due_ = now + root_search_interval;
  const RoutingOptions options = transfer_->record().search.value_or(RoutingOptions());
  if (!finder_->can_search(options)) return;
  if (const std::string notice = finder_->public_notice(options); !root_search_ && !notice.empty())
    transfer_->notify(notice);
  root_search_ = search_for(transfer_->record().info.root, now);
}

void SearchSource::cancel(RequestId request, Instant /*now*/) {
  if (!sought_ || sought_->request != request) return;
  if (sought_->search) fruitless_searches_ = 0;
  sought_.reset();
}

std::optional<fetch::Event> SearchSource::poll(Instant now) {
  if (std::exchange(is_connecting_, false)) return fetch::Connected{};
  std::erase_if(head_starts_, [now](const auto& one) { return one.second <= now; });
  if (sought_ && (!root_search_ || root_search_due_ <= now)) search_for_root(now);
  while (wants_more()) {
    std::optional<routing::Provider> provider = next_provider();
    if (!provider) break;
    try_provider(*std::move(provider), now);
  }
  if (!sought_) return std::nullopt;

  const bool has_own_search = root_search_ && sought_->cid != transfer_->record().info.root &&
                              fruitless_searches_ < fruitless_searches_max;
  if (has_own_search && !sought_->search) {
    if (head_starts_.empty()) sought_->search = search_for(sought_->cid, now);
    return std::nullopt;
  }
  if (!is_exhausted(*sought_)) return std::nullopt;
  fetch::Ended ended{sought_->request, fetch::Ended::How::dont_have, explain(*sought_)};
  if (sought_->search) ++fruitless_searches_;
  sought_.reset();
  return ended;
}

Instant SearchSource::poll_timeout() const {
  Instant due = sought_ ? root_search_due_ : never;
  for (const auto& [place, end] : head_starts_) due = std::min(due, end);
  return due;
}

bool SearchSource::wants_more() const {
  if (!root_search_ || transfer_->driver() == nullptr || transfer_->record().is_ending() ||
      head_starts_.size() >= providers_at_once || dials_ >= provider_dials_max)
    return false;
  const fetch::SourceSet::Census census = transfer_->sources().census();
  return census.room > dials_ && (sought_ || census.answering < providers_enough);
}

std::optional<routing::Provider> SearchSource::next_provider() {
  for (auto* search : {sought_ ? sought_->search.get() : nullptr, root_search_.get()}) {
    while (auto provider = search != nullptr ? search->poll() : std::nullopt) {
      if (tried_.insert(provider->peer).second) return provider;
    }
  }
  return std::nullopt;
}

void SearchSource::try_provider(routing::Provider provider, Instant now) {
  const Protocol protocol = transfer_->record().wanted_protocol;
  const auto http = std::ranges::find_if(provider.addresses, &net::Multiaddr::is_http);
  if (http != provider.addresses.end() && protocol == Protocol::automatic) {
    if (const Result<std::string> url = http->to_url()) {
      head_starts_[tried_.size()] = now + provider_head_start;
      join_(provider, *url);
    }
  }
  std::erase_if(provider.addresses, std::mem_fn(&net::Multiaddr::is_http));
  const bool is_only_gateway = provider.gateway && !provider.bitswap && !provider.filecoin;
  if (!provider.addresses.empty() && !is_only_gateway) dial(provider, now);
}

// Only a peer that answers takes a place among the sources. It joins with the address that
// answered, so that its name is not resolved again to one that `public_only` would rule out.
void SearchSource::dial(const routing::Provider& provider, Instant now) {
  std::vector<net::Multiaddr> addresses = provider.addresses;
  for (net::Multiaddr& address : addresses) address.peer = provider.peer;
  ++dials_;
  head_starts_[tried_.size()] = now + provider_head_start;
  host_->dial(std::move(addresses), {.public_only = provider.public_only, .background = true},
              [weak = weak_from_this(), provider, place = tried_.size()](
                  const Result<net::ConnectionId>& result, Instant) {
                if (const auto self = weak.lock()) self->handle_dialed(provider, place, result);
              });
}

void SearchSource::handle_dialed(const routing::Provider& provider, std::size_t place,
                                 const Result<net::ConnectionId>& result) {
  --dials_;
  wake();
  const net::Connection* connection = result ? host_->connection(*result) : nullptr;
  if (connection == nullptr) {
    head_starts_.erase(place);
    if (!result) dial_error_ = fail(provider.peer.to_string(), result.error()).error();
    return;
  }
  net::Multiaddr address = connection->remote();
  // An address that a hole punch has opened cannot be dialled again, so the circuit stands for it.
  const auto circuit = std::ranges::find_if(provider.addresses, [](const net::Multiaddr& one) {
    return one.is_ip() && net::is_circuit(one);
  });
  if (circuit != provider.addresses.end() &&
      std::ranges::count(provider.addresses, address.without_peer()) == 0)
    address = *circuit;
  address.peer = provider.peer;
  if (!transfer_->record().is_ending()) join_(provider, address.to_string());
}

bool SearchSource::is_exhausted(const Sought& sought) const {
  const fetch::SourceSet::Census census = transfer_->sources().census();
  const auto is_done = [](const auto& search) { return !search || search->is_done(); };
  // While all providers are down, the fetch waits anyway, and others may turn up.
  return dials_ == 0 && census.on_trial == 0 && (census.down == 0 || census.answering > 0) &&
         (census.room == 0 || (is_done(root_search_) && is_done(sought.search)));
}

Error SearchSource::explain(const Sought& sought) const {
  if (!root_search_) {
    return {ErrorCode::not_found,
            "it is not in the repo, and there is nobody to ask; name a source (--from), a router "
            "(--router) or a DHT peer (--bootstrap), or use --network public"};
  }
  const std::string asked = (sought.search ? sought.search : root_search_)->describe();
  if (tried_.empty()) return make_error(ErrorCode::not_found, "no provider was found: {}", asked);
  const std::optional<Error> error = transfer_->sources().census().last_error;
  const std::optional<Error>& example = error ? error : dial_error_;
  return make_error(
      ErrorCode::not_found, "{} found, and none gave it{}; {}",
      tried_.size() == 1 ? "1 provider was" : count_of(tried_.size(), "provider") + " were",
      example ? fmt::format(" (for one, {})", example->message) : "", asked);
}

}  // namespace dagferry::proto
