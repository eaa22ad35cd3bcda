// Peers, gateways and buckets, as people write them.
#pragma once

#include "dagferry/error.hpp"

namespace dagferry {

// These give the form that dagferry prints, or fail with the mistake.
// A peer ID in base58 or as a CID.
Result<std::string> parse_peer_id(std::string_view text);
// A multiaddr for ServeOptions::listen.
Result<std::string> parse_listen_address(std::string_view text);
// One for ServeOptions::relays.
Result<std::string> parse_relay_address(std::string_view text);
// s3://BUCKET/PREFIX
Result<std::string> parse_object_url(std::string_view text);

// It starts with s3://.
bool is_object_url(std::string_view text);
// True for a URL or an HTTP multiaddr among the sources of a GetRequest, and false for a peer.
bool is_gateway(std::string_view source);

}  // namespace dagferry
