#include "net/proof.hpp"

#include <fmt/format.h>
#include <sodium.h>

#include <array>

#include "base/text.hpp"

namespace dagferry::net {

std::string prove(std::string_view secret, std::string_view from, std::string_view to) {
  if (secret.empty()) return "";
  const std::string statement = fmt::format("dagferry/proof/1 {} {}", from, to);
  crypto_auth_hmacsha256_state state{};
  crypto_auth_hmacsha256_init(&state, as_bytes(secret).data(), secret.size());
  crypto_auth_hmacsha256_update(&state, as_bytes(statement).data(), statement.size());
  std::array<std::uint8_t, crypto_auth_hmacsha256_BYTES> mac{};
  crypto_auth_hmacsha256_final(&state, mac.data());
  return to_hex(mac);
}

bool is_proof_of(std::string_view proof, std::string_view secret, std::string_view from,
                 std::string_view to) {
  const std::string right = prove(secret, from, to);
  return !proof.empty() && proof.size() == right.size() &&
         sodium_memcmp(proof.data(), right.data(), right.size()) == 0;
}

}  // namespace dagferry::net
