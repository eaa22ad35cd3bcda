#include "proto/routing/system.hpp"

#include "ipld/cid.hpp"
#include "net/address.hpp"
#include "net/public_address.hpp"

namespace dagferry::routing {
namespace {

constexpr std::size_t usable_addresses_max = 8;
constexpr std::size_t address_bytes_max = 512;

bool is_usable(const net::Multiaddr& address, bool public_only) {
  if (address.to_string().size() > address_bytes_max) return false;
  if (public_only && !net::may_be_public(address)) return false;
  return address.is_http() ? address.to_url().has_value() : net::check_address(address).has_value();
}

}  // namespace

Question Question::about(Kind kind, const net::PeerId& peer) {
  Bytes bytes{1, ipld::codec::libp2p_key};
  append(bytes, as_bytes(peer.multihash()));
  return {kind, Cid::from_bytes(bytes).value_or(Cid())};
}

std::string Query::describe(std::string_view result) const {
  if (end_ && !*end_ && result.empty()) return subject() + ": " + end_->error().message;
  if (!result.empty()) return fmt::format("{} {}", subject(), result);
  return subject() + (end_ ? " knows none" : " has named none so far");
}

std::vector<std::unique_ptr<Query>> ask_all(const Systems& systems, const Question& question,
                                            const std::function<void()>& wake, Instant now) {
  std::vector<std::unique_ptr<Query>> queries;
  for (const std::shared_ptr<System>& system : systems) {
    if (auto query = system->ask(question, wake, now)) queries.push_back(std::move(query));
  }
  return queries;
}

void keep_usable(Provider& peer) {
  std::vector<net::Multiaddr> kept;
  for (net::Multiaddr& address : peer.addresses) {
    address.peer.reset();
    if (kept.size() < usable_addresses_max && is_usable(address, peer.public_only) &&
        std::ranges::find(kept, address) == kept.end())
      kept.push_back(std::move(address));
  }
  peer.addresses = std::move(kept);
}

}  // namespace dagferry::routing
