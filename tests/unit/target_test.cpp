#include "net/peer_id.hpp"
#include "node/addresses.hpp"
#include "support/check.hpp"

namespace dagferry::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view linked_cid =
    "bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e";

// Puts a real CID in the place of the word CID.
Result<Target> parse_link(std::string link) {
  if (link.contains("CID")) link.replace(link.find("CID"), 3, linked_cid);
  return Target::parse(link);
}

TEST(GatewayLink, GivesItsGatewayAndItsPath) {
  struct Case {
    std::string link;
    std::string gateway;
    std::vector<std::string> path;
  };
  for (const auto& [link, gateway, path] : std::vector<Case>{
           {"https://a.example/ipfs/CID", "https://a.example", {}},
           {" HTTPS://a.example/ipfs/CID/ \r\n", "https://a.example", {}},
           {"http://[::1]:8080/ipfs/CID/a//b?format=car#top", "http://[::1]:8080", {"a", "b"}},
           {"https://a.example/ipfs/CID?filename=a/b.txt", "https://a.example", {}},
           {"https://a.example/ipfs/CID/a%20b/c%2Fd/%3F+%25",
            "https://a.example",
            {"a b", "c/d", "?+%"}},
           {"https://a.example/ipfs/CID/a b/café/100%",
            "https://a.example",
            {"a b", "café", "100%"}},
           {"https://me:pw@a.example/in/ipfs/CID/ipfs/a",
            "https://me:pw@a.example/in",
            {"ipfs", "a"}},
           {"https://gateway.ipfs.example/ipfs/CID/a", "https://gateway.ipfs.example", {"a"}},
           {"https://CID.ipfs.a.example", "https://a.example", {}},
           {"http://CID.IPFS.localhost:8080/ipfs/a%20b?filename=c",
            "http://localhost:8080",
            {"ipfs", "a b"}}}) {
    SCOPED_TRACE(link);
    const Target target = must(parse_link(link));
    EXPECT_EQ(target.root.to_string(), linked_cid);
    EXPECT_EQ(target.gateway, gateway);
    EXPECT_EQ(target.path, path);
  }
}

TEST(NamedTarget, IsReadInEachFormThatPeoplePaste) {
  const std::string key = "k51qzi5uqu5dhdmyb9bd18pypu2wp5lpv2xnskfmrqa4lb5knqryrotb05e7or";
  const std::string base58 = must(net::PeerId::parse(key)).to_string();
  for (const auto& [text, name, gateway] : std::vector<std::array<std::string, 3>>{
           {"ipns://" + key + "/a%20b?x#y", key, ""},
           {"/ipns/" + base58 + "/a b", key, ""},
           {"ipns://Docs.Example.org./a b/", "docs.example.org", ""},
           {"https://g.example/in/ipns/docs.example/a%20b", "docs.example", "https://g.example/in"},
           {"https://gateway.ipns.example/ipns/a.example/a b", "a.example",
            "https://gateway.ipns.example"},
           {"https://" + key + ".ipns.g.example/a%20b", key, "https://g.example"},
           {"https://en-on--ipfs-org.ipns.g.example/a b", "en.on-ipfs.org", "https://g.example"},
           {"http://docs.example.ipns.localhost:80/a b", "docs.example", "http://localhost:80"}}) {
    SCOPED_TRACE(text);
    const Target target = must(Target::parse(text));
    EXPECT_TRUE(target.root.empty());
    EXPECT_EQ(target.name, name);
    EXPECT_EQ(target.gateway, gateway);
    EXPECT_THAT(target.path, ElementsAre("a b"));
  }
  for (const char* text : {"ipns://", "/ipns/CID", "ipns://a..example", "ipns://a b.example"})
    EXPECT_THAT(error_of(parse_link(text)).message, HasSubstr("neither an IPNS key")) << text;
}

TEST(GatewayLink, AMistakeIsNamedWithoutThePassword) {
  for (const auto& [link, complaint] : std::map<std::string, std::string>{
           {"https://me:secret@a.example/", "has no CID"},
           {"https://me:secret@a.example/ipns/example", "neither an IPNS key"},
           {"https://me:secret@a.example/?from=/ipfs/CID", "has no CID"},
           {"https://me:secret@a.example/ipfs/bafy", "is not a CID"},
           {"https://me:secret@bafy.ipfs.a.example/", "is not a CID"},
           {"https://me:secret@CID.ipfs./", "names no gateway"},
           {"https://me:secret@a.example:port/ipfs/CID", "is not a URL"}}) {
    SCOPED_TRACE(link);
    const Result<Target> target = parse_link(link);
    ASSERT_FALSE(target);
    EXPECT_EQ(target.error().code, ErrorCode::invalid_argument);
    EXPECT_THAT(target.error().message, HasSubstr(complaint));
    EXPECT_FALSE(target.error().message.contains("secret"));
  }
}

TEST(GatewaySources, MultiaddrsAndTheLinkBecomeUrls) {
  const std::string id = "/p2p/12D3KooWD3eckifWpRn9wQpMG9R9hX3sD158z7EqHWmweQAJU5SA";
  const std::string peer = "/ip4/127.0.0.1/tcp/1" + id;
  const GetRequest request = must(detail::normalize_sources(
      {.target = must(parse_link("https://a.example/ipfs/CID")),
       .sources = {peer, "/dns/a.example/tcp/443/https", "/dns4/b.example/tcp/80/tls/http" + id,
                   " /ip6/::1/tcp/80/http\n"},
       .gateway_tokens = {{"/dns/a.example/tcp/443/tls/http", "token"}}}));
  EXPECT_THAT(request.sources,
              ElementsAre(peer, "https://a.example", "https://b.example:80", "http://[::1]"));
  EXPECT_THAT(request.gateway_tokens, ElementsAre(testing::Pair("https://a.example", "token")));
}

}  // namespace
}  // namespace dagferry::test
