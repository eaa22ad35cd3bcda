// Our record layer, against OpenSSL's.

#include <openssl/ssl.h>

#include "net/security/tls_certificate.hpp"
#include "net/security/tls_channel.hpp"
#include "support/check.hpp"

namespace dagferry::test {
namespace {

using namespace net;

class TlsRecords : public testing::TestWithParam<std::tuple<const char*, Side>> {
 protected:
  void SetUp() override {
    const net::Certificate certificate = make_certificate(PrivateKey::generate());
    SSL_set_ciphersuites(ssl(), std::get<0>(GetParam()));
    SSL_use_certificate(ssl(), certificate.x509.get());
    SSL_use_PrivateKey(ssl(), certificate.key.get());
    SSL_set_bio(ssl(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    // As a server it sends two tickets.
    (std::get<1>(GetParam()) == Side::dialer ? SSL_set_accept_state : SSL_set_connect_state)(ssl());
    for (int turn = 0; turn < 3; ++turn) {
      Bytes out;
      ours->flush(out);
      deliver(out);
      SSL_do_handshake(ssl());
      must(we_read());
    }
    ASSERT_NE(ours->secured(), nullptr);
  }

  SSL* ssl() { return theirs.get(); }
  void deliver(ByteView bytes) {
    BIO_write(SSL_get_rbio(ssl()), bytes.data(), static_cast<int>(bytes.size()));
  }

  void they_write(std::string_view text) {
    ASSERT_EQ(SSL_write(ssl(), text.data(), text.size()), text.size());
  }

  Result<std::string> open_all(ByteView bytes) {
    std::string text;
    for (ByteView part = TRY(ours->open(bytes, {})); !part.empty();
         part = TRY(ours->open(bytes, {})))
      text += as_text(part);
    return text;
  }

  Bytes take_their_output() {
    Bytes bytes(BIO_ctrl_pending(SSL_get_wbio(ssl())));
    BIO_read(SSL_get_wbio(ssl()), bytes.data(), static_cast<int>(bytes.size()));
    return bytes;
  }

  Result<std::string> we_read() {
    const Bytes bytes = take_their_output();
    std::string text;
    for (ByteView rest = bytes; !rest.empty();) text += TRY(open_all(take(rest, 20'011)));
    return text;
  }

  // Returns the bytes that it took on the wire.
  std::size_t expect_they_read(std::string_view text) {
    Bytes out;
    must(ours->seal(as_bytes(text), out));
    deliver(out);
    std::string read;
    std::array<char, 4096> part{};
    for (std::size_t size = 0; SSL_read_ex(ssl(), part.data(), part.size(), &size) == 1;)
      read.append(part.data(), size);
    EXPECT_TRUE(read == text);
    return out.size();
  }

  TlsContext context{PrivateKey::generate()};
  std::unique_ptr<SecureChannel> ours =
      context.make_channel(std::get<1>(GetParam()), std::time(nullptr));
  openssl::Owned<SSL_CTX, SSL_CTX_free> their_context{SSL_CTX_new(TLS_method())};
  openssl::Owned<SSL, SSL_free> theirs{SSL_new(their_context.get())};
};

TEST_P(TlsRecords, CarryDataBothWaysAcrossPaddingAndKeyUpdates) {
  const std::string text = std::string(100'000, 'x') + std::string(9, '\0');
  const std::size_t plain_size = expect_they_read(text);
  for (const int kind : {SSL_KEY_UPDATE_NOT_REQUESTED, SSL_KEY_UPDATE_REQUESTED}) {
    SSL_key_update(ssl(), kind);
    they_write(text);
    EXPECT_TRUE(must(we_read()) == text);
    EXPECT_EQ(expect_they_read(text) > plain_size, kind == SSL_KEY_UPDATE_REQUESTED);
    SSL_set_block_padding(ssl(), 512);
  }
  SSL_shutdown(ssl());
  EXPECT_THAT(error_of(we_read()), is_error(ErrorCode::disconnected, "closed"));
}

TEST_P(TlsRecords, CarryEverySizeAndRefuseAChange) {
  for (std::size_t size = 1; size < 17'000; size += size < 1200 ? 1 : 97) {
    const std::string text(size, static_cast<char>(size));
    expect_they_read(text);
    they_write(text);
    ASSERT_TRUE(must(we_read()) == text) << size;
  }
  they_write("changed");
  Bytes record = take_their_output();
  record.at(6) ^= 1U;
  EXPECT_THAT(error_of(open_all(record)), is_error(ErrorCode::protocol, "not authentic"));
}

TEST_P(TlsRecords, RefuseAReplay) {
  they_write("once");
  const Bytes record = take_their_output();
  EXPECT_EQ(must(open_all(record)), "once");
  EXPECT_THAT(error_of(open_all(record)), is_error(ErrorCode::protocol, "not authentic"));
}

TEST_P(TlsRecords, RefuseWhatIsNotSealed) {
  for (const char* hex : {"15 0303 0002 0100", "14 0303 0001 01", "17 0303 0000", "17 0303 4012"})
    EXPECT_EQ(error_of(open_all(from_hex(hex))).code, ErrorCode::protocol) << hex;
}

TEST_P(TlsRecords, RefuseAFloodOfKeyUpdates) {
  for (int count = 0; count < 40; ++count) {
    SSL_key_update(ssl(), SSL_KEY_UPDATE_REQUESTED);
    SSL_do_handshake(ssl());
  }
  EXPECT_THAT(error_of(we_read()), is_error(ErrorCode::protocol, "no data"));
}

INSTANTIATE_TEST_SUITE_P(Suites, TlsRecords,
                         testing::Combine(testing::Values("TLS_AES_128_GCM_SHA256",
                                                          "TLS_AES_256_GCM_SHA384",
                                                          "TLS_CHACHA20_POLY1305_SHA256"),
                                          testing::Values(Side::dialer, Side::listener)));

}  // namespace
}  // namespace dagferry::test
