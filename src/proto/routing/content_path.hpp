// The paths that IPNS records and DNSLinks point to.
#pragma once

#include "dagferry/transfer.hpp"

namespace dagferry::routing {

// A key as a CID in base36, or a domain in lower case. Fails with `invalid_argument`.
Result<std::string> parse_name(std::string_view text);
// Reads "/ipfs/CID/a/b" or "/ipns/NAME/a/b".
Result<Target> parse_content_path(std::string_view text);
// Of the TXT records of _dnslink.DOMAIN, the first valid one in their sorted order.
Result<Target> parse_dnslink(std::vector<std::string> records);

}  // namespace dagferry::routing
