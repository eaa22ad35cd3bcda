#pragma once

#include <ctime>

#include "net/keys.hpp"
#include "net/security/secure_channel.hpp"

struct ssl_ctx_st;

namespace dagferry::net {

inline constexpr std::string_view tls_protocol = "/tls/1.0.0";

// One certificate and one set of options for all of an identity's TLS connections. They are made
// for the first one, since many commands never connect.
class TlsContext {
 public:
  explicit TlsContext(PrivateKey identity) : identity_(std::move(identity)) {}

  // The peer's certificate must be valid at `calendar_time`.
  [[nodiscard]] std::unique_ptr<SecureChannel> make_channel(Side side,
                                                            std::time_t calendar_time) const;

 private:
  PrivateKey identity_;
  mutable std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace dagferry::net
