#include "node/access/tickets.hpp"

#include "net/address.hpp"
#include "net/public_address.hpp"
#include "node/imports.hpp"
#include "node/listener.hpp"
#include "repo/private_roots.hpp"

namespace dagferry::detail {
namespace {

constexpr std::size_t ticket_addresses_max = 8;

}  // namespace

Result<Ticket> make_ticket(Core& core, const repo::GrantRecord& grant) {
  Ticket ticket{.peer = TRY(core.identity().peer_id()).to_string(),
                .target = {.root = grant.root, .name = grant.name.empty() ? "" : "@" + grant.name},
                .secret = grant.secret,
                .wants_receipt = grant.is_of_send};
  std::vector<net::Multiaddr> addresses = TRY(own_addresses(core));
  // Circuits are few, and may be all that a receiver can reach.
  const auto direct = std::ranges::stable_partition(addresses, net::is_circuit);
  // A receiver on this machine can use the others too.
  if (!std::ranges::all_of(direct, net::is_loopback) &&
      std::ranges::none_of(core.bound_addresses(), net::is_loopback))
    addresses.erase(std::ranges::remove_if(direct, net::is_loopback).begin(), addresses.end());
  addresses.resize(std::min(addresses.size(), ticket_addresses_max));
  for (const net::Multiaddr& address : addresses) ticket.addresses.push_back(address.to_string());
  return ticket;
}

Result<void> name_copy(repo::Repo& repo, Ticket& ticket) {
  const Cid& root = ticket.target.root;
  if (root.empty()) return {};
  ticket.is_car = root.codec() != ipld::codec::dag_pb && root.codec() != ipld::codec::raw;
  for (const repo::ShareRecord& share : TRY(repo.catalog().shares())) {
    if (share.path.empty() || !repo::has_root(share, root)) continue;
    ticket.file_name = std::filesystem::path(share.path).filename();
    ticket.is_car = is_from_car(share);
  }
  return {};
}

}  // namespace dagferry::detail
