// Names and interfaces, as the system knows them. These functions may block.
#pragma once

#include <functional>

#include "net/multiaddr.hpp"

namespace dagferry::runtime {

using TextLookup = std::function<Result<std::vector<std::string>>(const std::string& name)>;

// A name's TXT records, which are none if it does not exist.
Result<std::vector<std::string>> look_up_text(const std::string& name);

// The IP addresses that an address stands for, at least one, each with its peer ID. Without a
// peer ID, a /dnsaddr name stands for all the peers that it lists.
Result<std::vector<net::Multiaddr>> resolve(const net::Multiaddr& address,
                                            const TextLookup& lookup = look_up_text);

// What peers can dial to reach these listeners. Loopback addresses come last.
std::vector<net::Multiaddr> dialable_addresses(const std::vector<net::Multiaddr>& listening);

}  // namespace dagferry::runtime
