#include "net/security/tls_channel.hpp"

#include <openssl/ssl.h>

#include "net/security/tls_certificate.hpp"
#include "net/security/tls_records.hpp"

namespace dagferry::net {
namespace {

using openssl::require;

// Each name follows its length. "libp2p" leaves the muxer to multistream-select.
constexpr std::string_view offered_protocols = "\014/yamux/1.0.0\006libp2p";

// OpenSSL shakes hands, and then gives its secrets to our record layer.
class TlsChannel final : public SecureChannel {
 public:
  TlsChannel(SSL_CTX* context, Side side, std::time_t calendar_time)
      : ssl_(SSL_new(context)), calendar_time_(calendar_time) {
    BIO* bio = BIO_new(bio_method());
    require(ssl_ && bio != nullptr);
    BIO_set_data(bio, this);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl_.get(), bio, bio);
    if (side == Side::listener) {
      SSL_set_accept_state(ssl_.get());
    } else {
      SSL_set_connect_state(ssl_.get());
      SSL_do_handshake(ssl_.get());
    }
  }

  // OpenSSL holds our address.
  TlsChannel(const TlsChannel&) = delete;
  TlsChannel& operator=(const TlsChannel&) = delete;

  Result<ByteView> open(ByteView& input, MutableBytes room) override {
    if (!records_) TRY(shake_hands(input));
    return records_ ? records_->open(input, room) : ByteView();
  }

  void flush(Bytes& out) override { append(out, std::exchange(output_, {})); }

  Result<void> seal(ByteView plaintext, Bytes& out) override {
    if (!records_) return fail(ErrorCode::protocol, "the TLS handshake has not ended");
    records_->seal(plaintext, out);
    return {};
  }

  [[nodiscard]] std::size_t record_bytes() const override { return tls::plaintext_bytes_max; }
  [[nodiscard]] const Secured* secured() const override { return secured_ ? &*secured_ : nullptr; }

  // Stands in for chain verification: libp2p has no authorities.
  static int verify_peer(X509_STORE_CTX* store, void* /*unused*/) {
    const auto* ssl =
        static_cast<SSL*>(X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx()));
    TlsChannel& channel = of(SSL_get_rbio(ssl));
    channel.peer_ =
        sk_X509_num(X509_STORE_CTX_get0_untrusted(store)) == 1
            ? verify_certificate(X509_STORE_CTX_get0_cert(store), channel.calendar_time_)
            : fail(ErrorCode::protocol, "the peer sent more than one TLS certificate");
    if (channel.peer_) return 1;
    X509_STORE_CTX_set_error(store, X509_V_ERR_CERT_REJECTED);
    return 0;
  }

  // The line is "LABEL RANDOM SECRET", in hex. OpenSSL 3.0 has no other way to tell.
  static void take_secret(const SSL* ssl, const char* line) {
    const std::string_view text = line;
    const bool is_servers = text.starts_with("SERVER_TRAFFIC_SECRET_0 ");
    if (!is_servers && !text.starts_with("CLIENT_TRAFFIC_SECRET_0 ")) return;
    TlsChannel& channel = of(SSL_get_rbio(ssl));
    const bool is_ours = is_servers == (SSL_is_server(ssl) == 1);
    Bytes& secret = is_ours ? channel.writing_secret_ : channel.reading_secret_;
    const std::size_t start = text.rfind(' ') + 1;
    secret.resize((text.size() - start) / 2);
    require(OPENSSL_hexstr2buf_ex(secret.data(), secret.size(), nullptr, &text[start], '\0') == 1);
  }

 private:
  static TlsChannel& of(BIO* bio) { return *static_cast<TlsChannel*>(BIO_get_data(bio)); }

  // OpenSSL reads no further than the handshake's last record, and we have it send no tickets. So
  // it has used neither secret.
  Result<void> shake_hands(ByteView& input) {
    input_ = input;
    const int status = SSL_do_handshake(ssl_.get());
    input = std::exchange(input_, {});
    if (status != 1 && SSL_get_error(ssl_.get(), status) == SSL_ERROR_WANT_READ) return {};
    if (status != 1 || !peer_) return std::unexpected(last_error(status));

    const unsigned char* protocol = nullptr;
    unsigned length = 0;
    SSL_get0_alpn_selected(ssl_.get(), &protocol, &length);
    secured_ = {*peer_, as_text({protocol, length}) == yamux_protocol};
    const SSL_CIPHER* chosen = SSL_get_current_cipher(ssl_.get());
    require(!reading_secret_.empty() && !writing_secret_.empty());
    records_.emplace(tls::Suite{EVP_get_cipherbynid(SSL_CIPHER_get_cipher_nid(chosen)),
                                SSL_CIPHER_get_handshake_digest(chosen)},
                     std::move(reading_secret_), std::move(writing_secret_));
    ssl_ = nullptr;
    return {};
  }

  // Lets OpenSSL read from and write to our buffers directly.
  static const BIO_METHOD* bio_method() {
    static const BIO_METHOD* const method = [] {
      BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "dagferry");
      BIO_meth_set_read_ex(made, [](BIO* bio, char* to, std::size_t wanted, std::size_t* size) {
        const ByteView part = take(of(bio).input_, wanted);
        copy_bytes(part, {reinterpret_cast<std::uint8_t*>(to), wanted});
        *size = part.size();
        BIO_clear_retry_flags(bio);
        if (part.empty()) BIO_set_retry_read(bio);
        return part.empty() ? 0 : 1;
      });
      BIO_meth_set_write_ex(made,
                            [](BIO* bio, const char* from, std::size_t size, std::size_t* written) {
                              append(of(bio).output_, as_bytes({from, size}));
                              *written = size;
                              return 1;
                            });
      BIO_meth_set_ctrl(
          made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
      return made;
    }();
    return method;
  }

  [[nodiscard]] Error last_error(int status) const {
    const bool closed = SSL_get_error(ssl_.get(), status) == SSL_ERROR_ZERO_RETURN;
    const std::string reason = openssl::take_error();
    if (closed) return make_error(ErrorCode::disconnected, "the peer closed the connection");
    if (!peer_ && !peer_.error().message.empty()) return peer_.error();
    return make_error(ErrorCode::protocol, "TLS failed: {}", reason);
  }

  openssl::Owned<SSL, SSL_free> ssl_;
  std::time_t calendar_time_;
  // An error without a message until the peer's certificate has been judged.
  Result<PeerId> peer_ = std::unexpected(Error{ErrorCode::protocol});
  std::optional<Secured> secured_;
  ByteView input_;
  Bytes output_;
  Bytes reading_secret_;
  Bytes writing_secret_;
  std::optional<tls::RecordLayer> records_;
};

int choose_protocol(SSL* /*ssl*/, const unsigned char** chosen, unsigned char* chosen_size,
                    const unsigned char* offer, unsigned offer_size, void* /*unused*/) {
  for (ByteView rest(offer, offer_size); !rest.empty();) {
    const ByteView name = take(rest, take(rest, 1).front());
    if (as_text(name) != yamux_protocol && as_text(name) != "libp2p") continue;
    *chosen = name.data();
    *chosen_size = static_cast<unsigned char>(name.size());
    return SSL_TLSEXT_ERR_OK;
  }
  return SSL_TLSEXT_ERR_ALERT_FATAL;
}

std::shared_ptr<SSL_CTX> make_context(const PrivateKey& identity) {
  std::shared_ptr<SSL_CTX> made(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  SSL_CTX* context = made.get();
  const Certificate certificate = make_certificate(identity);
  require(SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
          SSL_CTX_set_ciphersuites(context,
                                   "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:"
                                   "TLS_CHACHA20_POLY1305_SHA256") == 1 &&
          SSL_CTX_use_certificate(context, certificate.x509.get()) == 1 &&
          SSL_CTX_use_PrivateKey(context, certificate.key.get()) == 1 &&
          SSL_CTX_set_num_tickets(context, 0) == 1 &&
          SSL_CTX_set_alpn_protos(context, as_bytes(offered_protocols).data(),
                                  offered_protocols.size()) == 0);
  // Go's order. The first decides what a handshake costs, and a system's default may be P-384,
  // which takes ten times as long. The hybrid is known from OpenSSL 3.5 on.
  require(SSL_CTX_set1_groups_list(context, OPENSSL_VERSION_PREREQ(3, 5)
                                                ? "*X25519MLKEM768:*X25519:P-256:P-384:P-521"
                                                : "X25519:P-256:P-384:P-521") == 1);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  SSL_CTX_set_cert_verify_callback(context, TlsChannel::verify_peer, nullptr);
  SSL_CTX_set_keylog_callback(context, TlsChannel::take_secret);
  SSL_CTX_set_alpn_select_cb(context, choose_protocol, nullptr);
  return made;
}

}  // namespace

std::unique_ptr<SecureChannel> TlsContext::make_channel(Side side,
                                                        std::time_t calendar_time) const {
  if (!context_) context_ = make_context(identity_);
  return std::make_unique<TlsChannel>(context_.get(), side, calendar_time);
}

}  // namespace dagferry::net
