// Names and interfaces, as the system knows them. These functions may block.
#pragma once

#include <functional>

#include "p2p/address.hpp"

namespace dagferry::runtime {

using TextLookup = std::function<Result<std::vector<std::string>>(const std::string& name)>;

// A name's TXT records.
Result<std::vector<std::string>> look_up_text(const std::string& name);

// The IP addresses that an address stands for, at least one, each with its peer ID.
Result<std::vector<p2p::Address>> resolve(const p2p::Address& address,
                                          const TextLookup& lookup = look_up_text);

// What peers can dial to reach these listeners. Loopback addresses come last.
std::vector<p2p::Address> dialable_addresses(const std::vector<p2p::Address>& listening);

}  // namespace dagferry::runtime
