#pragma once

#include <ctime>

#include "p2p/keys.hpp"
#include "p2p/secure_channel.hpp"

struct ssl_ctx_st;

namespace dagferry::p2p {

inline constexpr std::string_view tls_protocol = "/tls/1.0.0";

// One certificate and one set of options for all of an identity's TLS connections.
class TlsContext {
 public:
  explicit TlsContext(const PrivateKey& identity);

  // The peer's certificate must be valid at `calendar_time`.
  [[nodiscard]] std::unique_ptr<SecureChannel> make_channel(Side side,
                                                            std::time_t calendar_time) const;

 private:
  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace dagferry::p2p
