// What a transfer presents to each of its sources.
#pragma once

#include <map>

#include "transfer/record.hpp"

namespace dagferry::transfer {

// A proof of `token` for each peer among `addresses`, and for each gateway the token that
// `gateway_tokens` has for its name. Fails with `invalid_argument` if that would cross a network
// unencrypted.
Result<std::vector<Credential>> make_credentials(
    const std::vector<std::string>& addresses, const std::string& self, const std::string& token,
    const std::map<std::string, std::string>& gateway_tokens);

}  // namespace dagferry::transfer
