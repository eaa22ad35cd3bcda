#pragma once

#include "net/keys.hpp"
#include "net/security/secure_channel.hpp"

namespace dagferry::net {

inline constexpr std::string_view noise_protocol = "/noise";

std::unique_ptr<SecureChannel> make_noise_channel(Side side, const PrivateKey& identity);

}  // namespace dagferry::net
