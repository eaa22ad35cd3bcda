// What routers, relays, DHT peers and DNS servers send.
#include <sodium.h>

#include "base/text.hpp"
#include "base/varint.hpp"
#include "dagferry/ticket.hpp"
#include "fuzz/targets.hpp"
#include "ipld/block.hpp"
#include "ipld/multibase.hpp"
#include "net/address.hpp"
#include "net/public_address.hpp"
#include "net/relay/messages.hpp"
#include "proto/names/message.hpp"
#include "proto/routing/content_path.hpp"
#include "proto/routing/dht_message.hpp"
#include "proto/routing/ipns.hpp"
#include "proto/routing/peer_record_reader.hpp"
#include "proto/routing/system.hpp"
#include "support/ipns.hpp"

namespace dagferry::fuzz {
namespace {

// A fixed Ed25519 key, so that the seeds of an earlier run stay valid.
const net::PrivateKey& publisher() {
  static const net::PrivateKey key = [] {
    Bytes encoded{0x08, 0x01, 0x12, 0x40};
    encoded.resize(encoded.size() + 64);
    const std::array<std::uint8_t, 32> secret{};
    std::array<std::uint8_t, 32> public_half{};
    crypto_sign_ed25519_seed_keypair(public_half.data(), &encoded[4], secret.data());
    return net::PrivateKey::decode(encoded).value();
  }();
  return key;
}

void check_filter(routing::Provider peer) {
  peer.public_only = true;
  routing::keep_usable(peer);
  ensure(std::ranges::all_of(peer.addresses, net::may_be_public), "no private address is kept");
}

void run_router(ByteView input) {
  for (const bool is_ndjson : {true, false}) {
    const std::vector<routing::Provider> peers = routing::PeerRecordReader(is_ndjson).read(input);
    std::ranges::for_each(peers, check_filter);
    routing::PeerRecordReader reader(is_ndjson);
    std::size_t count = 0;
    for (ByteView rest = input; !rest.empty();) count += reader.read(take(rest, 1)).size();
    ensure(count == peers.size(), "an answer reads the same in pieces");
  }
}

Bytes without_length(const Bytes& framed) {
  ByteView message = framed;
  std::ignore = read_varint(message);
  return to_bytes(message);
}

void run_dht(ByteView input) {
  const routing::DhtMessage message = routing::DhtMessage::decode(input, true).value();
  std::ranges::for_each(message.closer, check_filter);
  const Bytes encoded = message.encode();
  ensure(routing::DhtMessage::decode(without_length(encoded)).value().encode() == encoded,
         "a DHT message reads back as it was written");
}

void run_relay(ByteView input) {
  using net::RelayMessage;
  for (const auto kind : {RelayMessage::Kind::hop, RelayMessage::Kind::stop}) {
    const Result<RelayMessage> message = RelayMessage::decode(kind, input);
    if (!message) continue;
    std::ignore = message->check_status();
    const Bytes encoded = message->encode(kind);
    ensure(RelayMessage::decode(kind, encoded).value().encode(kind) == encoded,
           "a relay's message reads back as it was written");
  }
}

void run_punch(ByteView input) {
  const auto type = net::PunchMessage::Type::connect;
  const Result<net::PunchMessage> message = net::PunchMessage::decode(type, input);
  if (!message) return;
  for (const net::Multiaddr& address : message->addresses) {
    if (net::is_circuit(address) && net::check_address(address))
      ensure(!net::is_circuit(net::relay_of(address)), "a relay has a direct address");
  }
  ensure(net::PunchMessage::decode(type, message->encode()).value().addresses == message->addresses,
         "a punch's addresses read back as they were written");
}

void run_ipns(ByteView input) {
  const net::PeerId name = publisher().public_key().peer_id();
  std::ignore = routing::IpnsRecord::verify(name, input, {});
  // Anyone can sign for a name of their own, so the signed fields are hostile too.
  std::ignore = routing::IpnsRecord::verify(
      name, test::sign_ipns_record(publisher(), "", 0, as_text(input)), {});
  Bytes message = seed("ipns-signature:");
  append(message, input);
  protobuf::Writer fields;
  fields.add_bytes(8, publisher().sign(message));
  fields.add_bytes(9, input);
  std::ignore = routing::IpnsRecord::verify(name, fields.finish(), {});
}

void run_dnslink(ByteView input) {
  const std::vector<std::string_view> lines = split(as_text(input), "\n");
  const auto target = routing::parse_dnslink({lines.begin(), lines.end()});
  if (!target || target->name.empty()) return;
  ensure(routing::parse_name(target->name) == target->name, "a name has one form");
}

void check_ticket(std::string_view text) {
  const Result<Ticket> ticket = Ticket::parse(text);
  if (!ticket) return;
  ensure(Ticket::resembles(text), "a ticket is recognised");
  const Result<Ticket> again = Ticket::parse(ticket->encode().value_or(""));
  ensure(!again || again->secret == ticket->secret, "a ticket keeps its secret");
  const std::string name = ticket->copy_name().value_or("name");
  ensure(!name.starts_with('.') && !name.contains('/'), "a copy stays in its folder");
  GetRequest request;
  std::ignore = ticket->apply_to(request);
}

// The input is also given a checksum, or its fields would never be read.
void run_ticket(ByteView input) {
  check_ticket(as_text(input));
  Bytes body = to_bytes(input);
  append(body, ByteView(ipld::sha256(input)).first(4));
  check_ticket("dagferry" + multibase::encode_bare(multibase::base32, body));
}

std::vector<Bytes> ticket_seeds(const net::PeerId& peer) {
  const Ticket ticket{.peer = peer.to_string(),
                      .addresses = {"/ip4/10.0.0.1/tcp/1", "/ip6/::1/udp/1/quic-v1/p2p-circuit"},
                      .target = {Cid::parse("bafkqaaa").value_or(Cid())},
                      .file_name = "photos",
                      .secret = "secret"};
  const std::string word = ticket.encode().value_or("");
  Bytes body = multibase::decode_bare(multibase::base32, word.substr(8)).value_or(Bytes());
  body.resize(body.size() - 4);
  return {seed("'" + word + "/a/b'"), body};
}

template <typename Message>
void check_names_message(ByteView input) {
  const Result<Message> message = Message::decode(input);
  if (!message) return;
  const Result<Message> again = Message::decode(without_length(message->encode()));
  ensure(again && *again == *message, "a message about names is read as it was written");
}

void run_names(ByteView input) {
  check_names_message<names::Question>(input);
  check_names_message<names::Answer>(input);
  for (const NameVersion& one : names::Answer::decode(input).value_or(names::Answer()).versions) {
    ensure(!one.name.starts_with('.') && !one.name.contains('/') && escape(one.name) == one.name,
           "a name can be printed, and can name a copy");
  }
}

std::vector<Bytes> names_seeds() {
  const NameVersion version{"photos", 7, Cid::parse("bafkqaaa").value_or(Cid()), {}, 5, "sync"};
  return {without_length(names::Question{"photos", "proof", 6}.encode()),
          without_length(names::Answer{{version}}.encode()),
          without_length(names::Answer{.refusal = "no"}.encode())};
}

}  // namespace

std::vector<Target> routing_targets() {
  const net::PeerId id = publisher().public_key().peer_id();
  const std::string record =
      fmt::format(R"({{"Schema":"peer","ID":"{}","Protocols":["transport-bitswap"],)"
                  R"("Addrs":["/ip6/2002:a00:1::1/tcp/1","/dns/a.example/tcp/443/https"]}})",
                  id.to_string());
  const routing::Provider peer{id, {net::Multiaddr::tcp("10.0.0.1", 1)}};
  const routing::DhtMessage reply{
      .key = seed("key"), .value = seed("value"), .closer = {peer}, .providers = {peer}};
  return {
      {"router", run_router, {seed(record + "\n"), seed(R"({"Providers":[)" + record + "]}")}},
      {"relay",
       run_relay,
       {net::RelayMessage{
           .status = net::RelayMessage::Status::ok, .peer = id, .expiry = 1, .limit = {1, 2}}
            .encode(net::RelayMessage::Kind::hop)}},
      {"punch",
       run_punch,
       {net::PunchMessage{.addresses = {peer.addresses[0],
                                        net::circuit_through({peer.addresses[0].components, id})}}
            .encode()}},
      {"ticket", run_ticket, ticket_seeds(id)},
      {"names", run_names, names_seeds()},
      {"dht", run_dht, {without_length(reply.encode())}},
      {"ipns",
       run_ipns,
       {test::sign_ipns_record(publisher(), "/ipfs/bafkqaaa"),
        seed("2100-01-01T00:00:00.123456789+01:30")}},
      {"dnslink",
       run_dnslink,
       {seed("dnslink=/ipfs/bafkqaaa/a\ndnslink=/ipns/a.example"),
        seed("dnslink=/ipns/" + id.to_string())}}};
}

}  // namespace dagferry::fuzz
