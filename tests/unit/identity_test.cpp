#include <nlohmann/json.hpp>

#include "net/security/noise_handshake.hpp"
#include "net/security/tls_certificate.hpp"
#include "runtime/resolver.hpp"
#include "support/check.hpp"

namespace dagferry::test {
namespace {

using namespace net;
using nlohmann::json;

constexpr std::time_t year_2026 = 1'780'000'000;
constexpr const char* some_peer = "12D3KooWD3eckifWpRn9wQpMG9R9hX3sD158z7EqHWmweQAJU5SA";

Bytes bytes_of(const json& hex) { return from_hex(hex.get<std::string>()); }

TEST(PeerIdFixtures, KeysOfAllFourTypes) {
  REQUIRE_FIXTURES();
  const json cases = json::parse(read_file(fixtures() / "libp2p-specs/peer-id-keys.json"));
  ASSERT_EQ(cases["keys"].size(), 4U);
  for (const json& one : cases["keys"]) {
    SCOPED_TRACE(one["type"]);
    const PrivateKey private_key = must(PrivateKey::decode(bytes_of(one["private_key_hex"])));
    const PublicKey public_key = must(PublicKey::decode(bytes_of(one["public_key_hex"])));
    EXPECT_EQ(private_key.public_key().encode(), bytes_of(one["public_key_hex"]));
    EXPECT_EQ(one["derived_peer_id"], public_key.peer_id().to_string());
    EXPECT_EQ(must(PeerId::parse(one.value("derived_peer_id_cid", ""))), public_key.peer_id());
    const Bytes signature = private_key.sign(as_bytes("message"));
    EXPECT_TRUE(public_key.verify(as_bytes("message"), signature));
    EXPECT_FALSE(public_key.verify(as_bytes("massage"), signature));
  }
  for (const std::string text : cases["peer_id_strings"]) EXPECT_TRUE(PeerId::parse(text)) << text;
}

TEST(Keys, ThePointAtInfinityIsMalformed) {
  const Bytes ecdsa_public = from_hex(
      "0803121b"
      "3019301306072a8648ce3d020106082a8648ce3d030107"
      "03020000");
  EXPECT_THAT(error_of(PublicKey::decode(ecdsa_public)), is_error(ErrorCode::corrupt, "malformed"));
  const Bytes secp256k1_zero = from_hex("08021220" + std::string(64, '0'));
  EXPECT_THAT(error_of(PrivateKey::decode(secp256k1_zero)),
              is_error(ErrorCode::corrupt, "malformed"));
}

TEST(TlsFixtures, CertificatesNameTheirPeers) {
  REQUIRE_FIXTURES();
  const json cases = json::parse(read_file(fixtures() / "libp2p-specs/tls-certificates.json"));
  ASSERT_EQ(cases["certificates"].size(), 4U);
  for (const json& one : cases["certificates"]) {
    const Bytes der = bytes_of(one["certificate_der_hex"]);
    const unsigned char* in = der.data();
    const decltype(net::Certificate::x509) certificate(d2i_X509(nullptr, &in, std::ssize(der)));
    const auto peer = verify_certificate(certificate.get(), year_2026);
    EXPECT_EQ(peer ? json(peer->to_string()) : json(), one["peer_id"]) << one["name"];
    EXPECT_THAT(error_of(verify_certificate(certificate.get(), 0)),
                is_error(ErrorCode::protocol, "not yet valid"));
  }
}

TEST(NoiseFixtures, EveryMessageHasItsCiphertext) {
  REQUIRE_FIXTURES();
  for (const char* source : {"noise-cacophony", "noise-snow"}) {
    const json vector = json::parse(
        read_file(fixtures() / source / "Noise_XX_25519_ChaChaPoly_SHA256.json"))["vectors"][0];
    const auto key = [&](const char* name) {
      noise::Key bytes{};
      copy_bytes(bytes_of(vector[name]), bytes);
      return bytes;
    };
    std::array ends{noise::Handshake(Side::dialer, bytes_of(vector["init_prologue"]),
                                     key("init_static"), key("init_ephemeral")),
                    noise::Handshake(Side::listener, bytes_of(vector["resp_prologue"]),
                                     key("resp_static"), key("resp_ephemeral"))};
    const json& messages = vector["messages"];
    for (std::size_t at = 0; at < 3; ++at) {
      const Bytes sent = must(ends.at(at % 2).write(bytes_of(messages[at]["payload"])));
      EXPECT_EQ(sent, bytes_of(messages[at]["ciphertext"]));
      EXPECT_EQ(must(ends.at(1 - (at % 2)).read(sent)), bytes_of(messages[at]["payload"]));
    }
    if (vector.contains("handshake_hash")) {
      EXPECT_EQ(ends[0].hash(), key("handshake_hash"));
    }
    std::array transports{ends[0].split(), ends[1].split()};
    ASSERT_GT(messages.size(), 3U);
    for (std::size_t at = 3; at < messages.size(); ++at) {
      Bytes sent;
      Bytes received;
      transports.at(at % 2).sending.encrypt({}, bytes_of(messages[at]["payload"]), sent);
      EXPECT_EQ(sent, bytes_of(messages[at]["ciphertext"]));
      must(transports.at(1 - (at % 2)).receiving.decrypt({}, sent, received));
      EXPECT_EQ(received, bytes_of(messages[at]["payload"]));
    }
  }
}

TEST(Resolver, FollowsDnsaddrListsForTheWantedPeerOnly) {
  const std::string suffix = fmt::format("/p2p/{}", some_peer);
  const std::map<std::string, std::vector<std::string>> records{
      {"_dnsaddr.top", {"dnsaddr=/dnsaddr/inner" + suffix, "dnsaddr=/dnsaddr/loop", "other=text"}},
      {"_dnsaddr.loop", {"dnsaddr=/dnsaddr/loop"}},
      {"_dnsaddr.inner",
       {"dnsaddr=/ip4/127.0.0.1/udp/1/quic" + suffix, "dnsaddr=/ip4/127.0.0.2/tcp/2" + suffix,
        "dnsaddr=/ip4/127.0.0.3/tcp/3/p2p/QmYyQSo1c1Ym7orWxLYvCrM2EmxFTANf8wXmmE7DWjhx5N"}}};
  const auto lookup = [&](const std::string& name) { return records.at(name); };
  EXPECT_EQ(must(runtime::resolve(must(Multiaddr::parse("/dnsaddr/top" + suffix)), lookup)),
            std::vector{must(Multiaddr::parse("/ip4/127.0.0.2/tcp/2" + suffix))});
  EXPECT_EQ(
      error_of(runtime::resolve(must(Multiaddr::parse("/dnsaddr/loop" + suffix)), lookup)).code,
      ErrorCode::unreachable);
}

TEST(Resolver, SaysWhyAListedNameGaveNoAddress) {
  const auto lookup = [](const std::string& name) -> Result<std::vector<std::string>> {
    if (name == "_dnsaddr.inner") return fail(ErrorCode::unreachable, "the server is down");
    return std::vector<std::string>{name == "_dnsaddr.top" ? "dnsaddr=/dnsaddr/inner"
                                                           : "dnsaddr=/dnsaddr/loop"};
  };
  EXPECT_THAT(error_of(runtime::resolve(must(Multiaddr::parse("/dnsaddr/top")), lookup)),
              is_error(ErrorCode::unreachable, "the server is down"));
  EXPECT_THAT(error_of(runtime::resolve(must(Multiaddr::parse("/dnsaddr/loop")), lookup)),
              is_error(ErrorCode::unreachable, "4 nested lists"));
}

}  // namespace
}  // namespace dagferry::test
