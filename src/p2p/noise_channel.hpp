#pragma once

#include "p2p/keys.hpp"
#include "p2p/secure_channel.hpp"

namespace dagferry::p2p {

inline constexpr std::string_view noise_protocol = "/noise";

std::unique_ptr<SecureChannel> make_noise_channel(Side side, const PrivateKey& identity);

}  // namespace dagferry::p2p
