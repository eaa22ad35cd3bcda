#include "net/address.hpp"
#include "support/check.hpp"

namespace dagferry::test {
namespace {

using net::Multiaddr;

constexpr std::string_view relay_suffix = "/p2p/QmYyQSo1c1Ym7orWxLYvCrM2EmxFTANf8wXmmE7DWjhx5N";

TEST(Multiaddr, ReadsWhatUsersPaste) {
  const std::string peer(relay_suffix);
  for (const std::string& text :
       {"/ip4/127.0.0.1/tcp/4001" + peer, "/ip6/::1/tcp/1" + peer,
        "/dns4/example.org/tcp/443" + peer, "/dnsaddr/example.org" + peer}) {
    EXPECT_EQ(must(net::parse_address(text + "/\n")).to_string(), text);
  }
  EXPECT_EQ(must(Multiaddr::parse("/ip6/0:0::A/tcp/1/ipfs" + peer.substr(4))).to_string(),
            "/ip6/::a/tcp/1" + peer);
}

TEST(Multiaddr, HasTheBinaryFormOfTheSpecification) {
  const std::map<std::string, std::string> forms{
      {"/ip4/127.0.0.1/tcp/4001", "04 7f000001 06 0fa1"},
      {"/ip6/::1/udp/1234/quic-v1", "29 00000000000000000000000000000001 9102 04d2 cd03"},
      {"/dns4/ab/tcp/443/tls/http", "36 02 6162 06 01bb c003 e003"},
      {"/dns/a/https/http-path/b%2Fc", "35 01 61 bb03 e103 03 622f63"},
      {fmt::format("/p2p-circuit{}", relay_suffix),
       "a202 a503 22 1220 9dff3b17d74cf4d38a50d8b6383e92d181a10395a5e73a726dcccbd21bf6f0b9"}};
  for (const auto& [text, hex] : forms) {
    EXPECT_EQ(must(Multiaddr::parse(text)).encode(), from_hex(hex)) << text;
    EXPECT_EQ(must(Multiaddr::decode(from_hex(hex))).to_string(), text);
  }
  for (const char* hex :
       {"", "04 7f0000", "ff7f", "35 05 61", "35 00", "35 01 2f", "a503 02 1200"}) {
    EXPECT_EQ(error_of(Multiaddr::decode(from_hex(hex))).code, ErrorCode::invalid_argument) << hex;
  }
}

TEST(Multiaddr, KeepsTheRelayApartFromThePeerThatItLeadsTo) {
  const net::PeerId target = net::PeerId::of_key(as_bytes("key"));
  const std::string way = fmt::format("/ip4/127.0.0.1/tcp/1{}/p2p-circuit", relay_suffix);
  const Multiaddr address = must(Multiaddr::parse(way + "/p2p/" + target.to_string()));
  EXPECT_EQ(address.peer, target);
  EXPECT_EQ(address.without_peer().to_string(), way);
}

TEST(Multiaddr, GivesTheUrlOfAnHttpServer) {
  const std::map<std::string, std::string> urls{
      {"/ip4/127.0.0.1/tcp/8080/http", "http://127.0.0.1:8080"},
      {"/ip6/::1/tcp/8443/tls/http", "https://[::1]:8443"},
      {fmt::format("/dns4/example.org/tcp/443/https{}", relay_suffix), "https://example.org:443"},
      {"/dns/example.org/tls/sni/example.org/http/http-path/%2Fa%2Fb%3F",
       "https://example.org/a/b%3F"}};
  for (const auto& [text, url] : urls) EXPECT_EQ(must(must(Multiaddr::parse(text)).to_url()), url);
  for (const char* text : {"/ip4/127.0.0.1/tcp/1", "/ip4/127.0.0.1/udp/1/quic-v1/http", "/http",
                           "/dnsaddr/a/https", "/ip4/127.0.0.1/tcp/1/tls/sni/other/http"}) {
    EXPECT_THAT(error_of(must(Multiaddr::parse(text)).to_url()),
                is_error(ErrorCode::invalid_argument, "should look like"));
  }
}

TEST(Multiaddr, SaysWhatIsWrongWithAMistypedOne) {
  const std::map<std::string, std::string> complaints{
      {"127.0.0.1:4001", "should look like"},
      {"/ip5/127.0.0.1", "not 'ip5'"},
      {"/tcp/1", "must start with /ip4"},
      {"/ip4/127.0.0.300/tcp/1", "not a valid ip4 host"},
      {"/ip6/[::1]/tcp/1", "not a valid ip6 host"},
      {"/dns/user@host/tcp/1", "not a valid dns host"},
      {"/ip4/127.0.0.1", "/tcp or /udp is missing"},
      {"/ip4/127.0.0.1/tcp", "the port is missing"},
      {"/ip4/127.0.0.1/tcp/70000", "a port from 0 to 65535"},
      {"/ip4/127.0.0.1/tcp/1/tcp/2", "one /tcp too many"},
      {"/ip4/127.0.0.1/udp/1", "/quic-v1 is missing"},
      {"/ip4/127.0.0.1/tcp/1/quic-v1", "one /quic-v1 too many"},
      {"/ip4/127.0.0.1/udp/1/quic", "unsupported transport 'quic'"},
      {"/ip4/127.0.0.1/udp/1/quic-v1/webtransport", "unsupported transport 'webtransport'"},
      {"/dns/a/tcp/443/wss", "unsupported transport 'wss'"},
      {"/ip4/127.0.0.1/tcp/1/p2p/12D3Koo", "is not a peer ID"},
      {fmt::format("/ip4/127.0.0.1/tcp/1{0}/p2p-circuit{0}/p2p-circuit", relay_suffix),
       "a relay cannot be reached through another"}};
  for (const auto& [text, complaint] : complaints) {
    EXPECT_THAT(error_of(net::parse_address(text)),
                is_error(ErrorCode::invalid_argument, complaint));
  }
}

}  // namespace
}  // namespace dagferry::test
