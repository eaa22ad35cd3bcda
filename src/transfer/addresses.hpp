// The addresses of a transfer's sources, as its record keeps them.
#pragma once

#include <string>
#include <vector>

namespace dagferry::transfer {

// Several addresses of one peer are one source. A gateway has its URL alone.
using SourceAddresses = std::vector<std::string>;
std::vector<SourceAddresses> group_sources(const std::vector<std::string>& addresses);
bool is_gateway_url(std::string_view source);
bool has_user_or_password(std::string_view address);
// The peer's ID, or the gateway's URL without a password. Safe to print.
std::string name_of_source(std::string_view address);

}  // namespace dagferry::transfer
