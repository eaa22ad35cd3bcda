#include "net/security/tls_certificate.hpp"

#include <openssl/ec.h>
#include <openssl/x509v3.h>

#include <array>
#include <optional>

#include "base/random.hpp"

namespace dagferry::net {
namespace {

using openssl::require;
using OctetString = openssl::Owned<ASN1_OCTET_STRING, ASN1_OCTET_STRING_free>;

void free_sequence(ASN1_SEQUENCE_ANY* sequence) { sk_ASN1_TYPE_pop_free(sequence, ASN1_TYPE_free); }
using Sequence = openssl::Owned<ASN1_SEQUENCE_ANY, free_sequence>;

const ASN1_OBJECT* extension_id() {
  static const ASN1_OBJECT* const id = OBJ_txt2obj("1.3.6.1.4.1.53594.1.1", 1);
  return id;
}

ByteView view_of(const ASN1_STRING* string) {
  return {ASN1_STRING_get0_data(string), static_cast<std::size_t>(ASN1_STRING_length(string))};
}

OctetString make_octet_string(ByteView bytes) {
  OctetString string(ASN1_OCTET_STRING_new());
  require(ASN1_OCTET_STRING_set(string.get(), bytes.data(), static_cast<int>(bytes.size())) == 1);
  return string;
}

Bytes signed_text(const X509* certificate) {
  Bytes text = to_bytes(as_bytes("libp2p-tls-handshake:"));
  append(text, openssl::to_der<X509_PUBKEY>(i2d_X509_PUBKEY, X509_get_X509_PUBKEY(certificate)));
  return text;
}

void add_extension(X509* certificate, const PrivateKey& identity) {
  const Sequence sequence(sk_ASN1_TYPE_new_null());
  for (const Bytes& part :
       {identity.public_key().encode(), identity.sign(signed_text(certificate))}) {
    ASN1_TYPE* element = ASN1_TYPE_new();
    ASN1_TYPE_set(element, V_ASN1_OCTET_STRING, make_octet_string(part).release());
    require(sk_ASN1_TYPE_push(sequence.get(), element) > 0);
  }
  const OctetString value =
      make_octet_string(openssl::to_der<ASN1_SEQUENCE_ANY>(i2d_ASN1_SEQUENCE_ANY, sequence.get()));
  const openssl::Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
      X509_EXTENSION_create_by_OBJ(nullptr, extension_id(), 0, value.get()));
  require(X509_add_ext(certificate, extension.get(), -1) == 1);
}

std::unexpected<Error> bad_certificate(std::string_view why) {
  ERR_clear_error();
  return fail(ErrorCode::protocol, "the peer's TLS certificate {}", why);
}

Result<ByteView> find_extension(const X509* certificate) {
  std::optional<ByteView> value;
  for (int at = 0; at < X509_get_ext_count(certificate); ++at) {
    X509_EXTENSION* extension = X509_get_ext(certificate, at);
    if (OBJ_cmp(X509_EXTENSION_get_object(extension), extension_id()) == 0) {
      if (value) return bad_certificate("names two identities");
      value = view_of(X509_EXTENSION_get_data(extension));
    } else if (X509_EXTENSION_get_critical(extension) != 0 &&
               X509_supported_extension(extension) == 0) {
      return bad_certificate("has an unknown critical extension");
    }
  }
  if (!value) return bad_certificate("has no libp2p identity");
  return *value;
}

}  // namespace

Certificate make_certificate(const PrivateKey& identity) {
  Certificate made{decltype(Certificate::x509)(X509_new()), openssl::Key(EVP_EC_gen("P-256"))};
  X509* x509 = made.x509.get();
  std::array<std::uint8_t, 7> serial{};
  random_bytes(serial);
  X509_NAME* name = X509_get_subject_name(x509);
  // Valid for so long that a wrong clock at either end does no harm.
  require(X509_set_version(x509, X509_VERSION_3) == 1 &&
          ASN1_INTEGER_set_uint64(X509_get_serialNumber(x509), read_big_endian(serial) + 1) == 1 &&
          ASN1_TIME_set_string_X509(X509_getm_notBefore(x509), "19700101000000Z") == 1 &&
          ASN1_TIME_set_string_X509(X509_getm_notAfter(x509), "40960101000000Z") == 1 &&
          X509_NAME_add_entry_by_txt(name, "O", MBSTRING_ASC, as_bytes("libp2p").data(), -1, -1,
                                     0) == 1 &&
          X509_set_issuer_name(x509, name) == 1 && X509_set_pubkey(x509, made.key.get()) == 1);
  add_extension(x509, identity);
  require(X509_sign(x509, made.key.get(), EVP_sha256()) > 0);
  return made;
}

Result<PeerId> verify_certificate(X509* certificate, std::time_t calendar_time) {
  if (X509_cmp_time(X509_get0_notBefore(certificate), &calendar_time) >= 0 ||
      X509_cmp_time(X509_get0_notAfter(certificate), &calendar_time) <= 0) {
    return bad_certificate("has expired or is not yet valid; check both clocks");
  }
  EVP_PKEY* own_key = X509_get0_pubkey(certificate);
  if (own_key == nullptr || X509_verify(certificate, own_key) != 1) {
    return bad_certificate("is not signed by its own key");
  }

  const ByteView der = TRY(find_extension(certificate));
  const unsigned char* in = der.data();
  const Sequence sequence(d2i_ASN1_SEQUENCE_ANY(nullptr, &in, std::ssize(der)));
  std::vector<ByteView> parts;
  for (int at = 0; sequence && at < sk_ASN1_TYPE_num(sequence.get()); ++at) {
    const ASN1_TYPE* element = sk_ASN1_TYPE_value(sequence.get(), at);
    if (ASN1_TYPE_get(element) != V_ASN1_OCTET_STRING) break;
    parts.push_back(view_of(element->value.octet_string));
  }
  if (parts.size() != 2) return bad_certificate("has a malformed libp2p identity");

  const PublicKey identity = TRY(PublicKey::decode(parts[0]));
  if (!identity.verify(signed_text(certificate), parts[1])) {
    return bad_certificate("is not vouched for by the identity that it names");
  }
  return identity.peer_id();
}

}  // namespace dagferry::net
