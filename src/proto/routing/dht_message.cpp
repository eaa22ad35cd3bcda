#include "proto/routing/dht_message.hpp"

#include "base/protobuf.hpp"
#include "base/varint.hpp"

namespace dagferry::routing {
namespace {

enum DhtField : std::uint8_t {
  dht_type = 1,
  dht_key = 2,
  dht_record = 3,
  dht_closer = 8,
  dht_provider = 9,
};
enum DhtRecordField : std::uint8_t { dht_record_key = 1, dht_record_value };
enum DhtPeerField : std::uint8_t { dht_peer_id = 1, dht_peer_address };

constexpr std::size_t dht_address_bytes_max = 512;

Result<void> decode_dht_peer(ByteView bytes, std::vector<Provider>& peers) {
  if (peers.size() == DhtMessage::peers_max) return {};
  Provider peer;
  TRY(protobuf::for_each_field(bytes, [&](protobuf::Reader& field) -> Result<void> {
    if (field.tag() == dht_peer_id) {
      peer.peer = net::PeerId::from_multihash(protobuf::get_bytes(field)).value_or(net::PeerId());
    } else if (field.tag() == dht_peer_address) {
      const ByteView encoded = protobuf::get_bytes(field);
      if (peer.addresses.size() == DhtMessage::addresses_max) return {};
      if (encoded.size() > dht_address_bytes_max) return {};
      if (auto address = net::Multiaddr::decode(encoded))
        peer.addresses.push_back(*std::move(address));
    } else {
      field.skip();
    }
    return {};
  }));
  if (peer.peer != net::PeerId()) peers.push_back(std::move(peer));
  return {};
}

Result<void> decode_dht_record(ByteView bytes, Bytes& value) {
  return protobuf::for_each_field(bytes, [&](protobuf::Reader& field) -> Result<void> {
    if (field.tag() == dht_record_value) {
      value = to_bytes(protobuf::get_bytes(field));
    } else {
      field.skip();
    }
    return {};
  });
}

Bytes encode_dht_peer(const Provider& peer) {
  protobuf::Writer fields;
  fields.add_bytes(dht_peer_id, as_bytes(peer.peer.multihash()));
  for (const net::Multiaddr& address : peer.addresses)
    fields.add_bytes(dht_peer_address, address.encode());
  return fields.finish();
}

}  // namespace

Result<DhtMessage> DhtMessage::decode(ByteView bytes, bool is_cut) {
  DhtMessage message{.type = Type::put_value};
  const Result<void> read =
      protobuf::for_each_field(bytes, [&](protobuf::Reader& field) -> Result<void> {
        switch (field.tag()) {
          case dht_type:
            message.type = static_cast<Type>(protobuf::get_varint(field));
            return {};
          case dht_key:
            message.key = to_bytes(protobuf::get_bytes(field));
            return {};
          case dht_record:
            return decode_dht_record(protobuf::get_bytes(field), message.value);
          case dht_closer:
            return decode_dht_peer(protobuf::get_bytes(field), message.closer);
          case dht_provider:
            return decode_dht_peer(protobuf::get_bytes(field), message.providers);
          default:
            field.skip();
            return {};
        }
      });
  if (!read && !is_cut) return std::unexpected(read.error());
  return message;
}

Bytes DhtMessage::encode() const {
  protobuf::Writer fields;
  fields.add_varint(dht_type, std::to_underlying(type));
  fields.add_bytes(dht_key, key);
  if (!value.empty()) {
    protobuf::Writer record;
    record.add_bytes(dht_record_key, key);
    record.add_bytes(dht_record_value, value);
    fields.add_bytes(dht_record, record.finish());
  }
  for (const Provider& peer : closer) fields.add_bytes(dht_closer, encode_dht_peer(peer));
  for (const Provider& peer : providers) fields.add_bytes(dht_provider, encode_dht_peer(peer));
  return length_prefixed(fields.finish());
}

}  // namespace dagferry::routing
