// libp2p's TLS certificates: self-signed for a throwaway key, which the identity key vouches for.
#pragma once

#include <openssl/x509.h>

#include <ctime>

#include "net/keys.hpp"
#include "net/openssl.hpp"

namespace dagferry::net {

struct Certificate {
  openssl::Owned<X509, X509_free> x509;
  openssl::Key key;
};

Certificate make_certificate(const PrivateKey& identity);

// Returns the peer that vouches for the certificate.
Result<PeerId> verify_certificate(X509* certificate, std::time_t calendar_time);

}  // namespace dagferry::net
