#include "base/varint.hpp"
#include "net/public_address.hpp"
#include "net/url.hpp"
#include "proto/routing/content_path.hpp"
#include "proto/routing/dht_message.hpp"
#include "proto/routing/ipns.hpp"
#include "proto/routing/peer_record_reader.hpp"
#include "support/check.hpp"
#include "support/ipns.hpp"

namespace dagferry::test {
namespace {

using routing::IpnsRecord;

TEST(PublicAddress, ExcludesEachWayToWriteAPrivateOne) {
  const auto judge = [](const std::string& host) {
    return must(net::Url::parse("http://" + host + ":80/")).may_be_public;
  };
  for (const char* host : {"127.0.0.1",
                           "0.0.0.0",
                           "10.1.2.3",
                           "172.31.255.255",
                           "192.168.0.1",
                           "169.254.1.1",
                           "100.64.0.1",
                           "224.0.0.1",
                           "255.255.255.255",
                           "2130706433",
                           "0x7f.1",
                           "[::1]",
                           "[::]",
                           "[fe80::1]",
                           "[fd00::1]",
                           "[::ffff:10.0.0.1]",
                           "[64:ff9b::a00:1]",
                           "[2002:7f00:1::]",
                           "localhost",
                           "a.LOCALHOST.",
                           "printer.local",
                           "intranet"})
    EXPECT_FALSE(judge(host)) << host;
  for (const char* host :
       {"11.0.0.1", "172.32.0.1", "100.128.0.1", "[2600::1]", "[64:ff9b::b00:1]", "a.example"})
    EXPECT_TRUE(judge(host)) << host;
}

TEST(PeerRecords, AreReadFromEitherFormatInPiecesOfAnySize) {
  const std::string id = net::PeerId::of_key(as_bytes("key")).to_string();
  const auto record = [&id](std::string_view schema, std::string_view rest) {
    return fmt::format(R"({{"Schema":"{}","ID":"{}"{}}})", schema, id, rest);
  };
  const std::vector<std::string> records{
      record("peer", R"(,"Addrs":["/ip4/11.0.0.1/tcp/1","/new/1",7],"Note":"}]\"\\")"),
      record("future", ""),
      record("peer", R"(,"Protocols":["transport-future"])"),
      record("peer", fmt::format(R"(,"Note":"{:x>40000}")", "")),
      R"({"Schema":"peer","ID":"nonsense"})",
      record("bitswap", R"(,"Protocol":"transport-bitswap","Addrs":null)"),
      record("peer",
             R"(,"Protocols":["transport-ipfs-gateway-http","transport-graphsync-filecoinv1"])")};
  std::string lines = "{\"broken\r\n";
  std::string list;
  for (const std::string& one : records) {
    lines += one + "\r\n";
    list += (list.empty() ? "" : ",\n  ") + one;
  }
  for (const bool is_ndjson : {true, false}) {
    for (const std::size_t piece : {1, 1 << 20}) {
      const std::string text = is_ndjson ? lines : "{\"Providers\": [\n" + list + "]}";
      routing::PeerRecordReader reader(is_ndjson);
      std::vector<routing::Provider> peers;
      for (ByteView rest = as_bytes(text); !rest.empty();)
        std::ranges::move(reader.read(take(rest, piece)), std::back_inserter(peers));
      ASSERT_EQ(peers.size(), 3U);
      EXPECT_EQ(peers[0].addresses, std::vector{net::Multiaddr::tcp("11.0.0.1", 1)});
      EXPECT_FALSE(peers[0].names_a_protocol());
      EXPECT_TRUE(peers[1].bitswap && !peers[1].gateway);
      EXPECT_TRUE(peers[2].gateway && peers[2].filecoin && !peers[2].bitswap);
    }
  }
}

TEST(DhtMessage, ThatIsCutKeepsItsWholeFields) {
  const routing::Provider peer{net::PeerId::of_key(as_bytes("key")),
                               {net::Multiaddr::tcp("11.0.0.1", 1)}};
  const Bytes framed = routing::DhtMessage{.closer = {peer}, .providers = {peer, peer}}.encode();
  ByteView message = framed;
  read_varint(message);
  EXPECT_EQ(must(routing::DhtMessage::decode(message)).providers.size(), 2U);
  const ByteView cut = message.first(message.size() - 1);
  EXPECT_EQ(error_of(routing::DhtMessage::decode(cut)).code, ErrorCode::corrupt);
  const routing::DhtMessage read = must(routing::DhtMessage::decode(cut, true));
  EXPECT_EQ(read.providers.size(), 1U);
  EXPECT_EQ(read.closer.at(0).addresses, peer.addresses);
}

class IpnsRecords : public testing::Test {
 protected:
  Result<IpnsRecord> verify(const Bytes& record) const {
    using namespace std::chrono;
    return IpnsRecord::verify(key.public_key().peer_id(), record, sys_days(year(2030) / 1 / 1));
  }

  static Bytes with_field(Bytes record, std::uint32_t tag, ByteView value) {
    protobuf::Writer field;
    field.add_bytes(tag, value);
    append(record, field.finish());
    return record;
  }

  net::PrivateKey key = net::PrivateKey::generate();
};

TEST_F(IpnsRecords, NeedTheSignatureOfTheirName) {
  const Bytes good = sign_ipns_record(key, "/ipfs/bafkqaaa", 7);
  EXPECT_EQ(must(verify(good)).value, "/ipfs/bafkqaaa");
  for (std::size_t at = 0; at < good.size(); ++at) {
    Bytes changed = good;
    changed[at] ^= 1U;
    EXPECT_FALSE(verify(changed)) << at;
  }
  const net::PrivateKey other = net::PrivateKey::generate();
  const Bytes forged = sign_ipns_record(other, "/ipfs/bafkqaaa");
  const auto refusal = [this](const Bytes& record) { return error_of(verify(record)).message; };
  EXPECT_EQ(refusal(forged), "its signature is wrong");
  EXPECT_EQ(refusal(with_field(forged, 7, other.public_key().encode())),
            "its key is not the name's");
  EXPECT_THAT(refusal(with_field(good, 1, as_bytes("/ipfs/other"))), testing::HasSubstr("differ"));
  EXPECT_THAT(refusal(with_field(good, 20, Bytes(10 << 10))), testing::HasSubstr("larger"));
}

TEST_F(IpnsRecords, ExpireAndAreOrderedBySequenceAndThenByExpiry) {
  const auto until = [this](std::string_view expiry, int sequence = 0) {
    return verify(sign_ipns_record(key, "/ipfs/bafkqaaa", sequence, expiry));
  };
  for (const char* past : {"2029-12-31T23:59:59.999999999Z", "2030-01-01T00:59:00+01:00"})
    EXPECT_THAT(error_of(until(past)), is_error(ErrorCode::corrupt, "expired"));
  for (const char* wrong :
       {"", "2031-02-30T00:00:00Z", "2031-01-01T00:00:00", "2031-01-01T00:00:00.",
        "2031-01-01T25:00:00Z", "2031-01-01T00:00:00+01"})
    EXPECT_THAT(error_of(until(wrong)), is_error(ErrorCode::corrupt, "malformed")) << wrong;
  EXPECT_TRUE(must(until("2029-12-31T23:30:00-01:00")) < must(until("2030-01-01T00:30:00.5Z")));
  EXPECT_TRUE(must(until("9999-12-31T23:59:59Z")) < must(until("2031-01-01T00:00:00Z", 1)));
}

TEST(DnsLink, IsTheFirstValidRecordInSortedOrder) {
  const Target target = must(routing::parse_dnslink(
      {"v=spf1", "dnslink=/ipns/b.example", "dnslink=/ipns/A.example/x/y ", "dnslink=/ipfs/bad"}));
  EXPECT_EQ(target.name, "a.example");
  EXPECT_THAT(target.path, testing::ElementsAre("x", "y"));
  EXPECT_EQ(error_of(routing::parse_dnslink({"v=spf1"})).code, ErrorCode::not_found);
}

TEST(RoutingOptions, AreReadAsPeopleWriteThem) {
  EXPECT_EQ(must(parse_router_url(" https://a.example/routing/v1/\n")), "https://a.example");
  for (const char* url : {"a.example", "ftp://a.example", "https://a.example/?x"})
    EXPECT_EQ(error_of(parse_router_url(url)).code, ErrorCode::invalid_argument);
  EXPECT_THAT(error_of(check_options(RoutingOptions{.bootstrap = {"/ip4/127.0.0.1/tcp/1"}})),
              is_error(ErrorCode::invalid_argument, "lacks its peer ID"));
}

}  // namespace
}  // namespace dagferry::test
