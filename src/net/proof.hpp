#pragma once

#include <string>

namespace dagferry::net {

// Shows the peer `to` that the peer `from` knows `secret`, and is of no use between any other two.
// The IDs are in base58. The result is hex, or empty if the secret is. docs/reference/extensions.md
// specifies it.
std::string prove(std::string_view secret, std::string_view from, std::string_view to);
// The time that this takes says nothing of the right proof.
bool is_proof_of(std::string_view proof, std::string_view secret, std::string_view from,
                 std::string_view to);

}  // namespace dagferry::net
