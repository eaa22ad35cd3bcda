#include "net/relay/messages.hpp"

#include "base/protobuf.hpp"

namespace dagferry::net {
namespace {

// Stop messages lack the type `reserve` and the reservation, and the numbers after these move up.
struct RelayLayout {
  std::uint32_t first_type;
  std::uint32_t reservation;
  std::uint32_t limit;
  std::uint32_t status;

  static RelayLayout of(RelayMessage::Kind kind) {
    return kind == RelayMessage::Kind::hop ? RelayLayout{0, 3, 4, 5} : RelayLayout{1, 0, 3, 4};
  }
};

// In every message, and in each of its parts.
constexpr std::uint32_t first_field = 1;
constexpr std::uint32_t second_field = 2;

Result<std::array<std::uint64_t, 2>> read_two_numbers(ByteView part, bool has_second) {
  std::array<std::uint64_t, 2> numbers{};
  TRY(protobuf::for_each_field(part, [&](protobuf::Reader& field) -> Result<void> {
    if (field.tag() == first_field || (has_second && field.tag() == second_field)) {
      numbers.at(field.tag() - 1) = protobuf::get_varint(field);
    } else {
      field.skip();
    }
    return {};
  }));
  return numbers;
}

Result<std::optional<PeerId>> read_relay_peer(ByteView part) {
  std::optional<PeerId> peer;
  TRY(protobuf::for_each_field(part, [&](protobuf::Reader& field) -> Result<void> {
    if (field.tag() == first_field) {
      peer = TRY(PeerId::from_multihash(protobuf::get_bytes(field)));
    } else {
      field.skip();
    }
    return {};
  }));
  return peer;
}

}  // namespace

Result<RelayMessage> RelayMessage::decode(Kind kind, ByteView bytes) {
  const RelayLayout layout = RelayLayout::of(kind);
  RelayMessage message{static_cast<Type>(layout.first_type)};
  TRY(protobuf::for_each_field(bytes, [&](protobuf::Reader& field) -> Result<void> {
    if (field.tag() == first_field) {
      const std::uint64_t type = protobuf::get_varint(field);
      if (type > std::to_underlying(Type::status) - layout.first_type)
        return fail(ErrorCode::protocol, "a relay message has the unknown type {}", type);
      message.type = static_cast<Type>(type + layout.first_type);
    } else if (field.tag() == second_field) {
      message.peer = TRY(read_relay_peer(protobuf::get_bytes(field)));
    } else if (field.tag() == layout.reservation) {
      message.expiry = TRY(read_two_numbers(protobuf::get_bytes(field), false)).front();
    } else if (field.tag() == layout.limit) {
      const auto [seconds, size] = TRY(read_two_numbers(protobuf::get_bytes(field), true));
      message.limit = {seconds, size};
    } else if (field.tag() == layout.status) {
      message.status =
          static_cast<Status>(std::min<std::uint64_t>(protobuf::get_varint(field), UINT16_MAX));
    } else {
      field.skip();
    }
    return {};
  }));
  return message;
}

Bytes RelayMessage::encode(Kind kind) const {
  const RelayLayout layout = RelayLayout::of(kind);
  protobuf::Writer fields;
  fields.add_varint(first_field, std::to_underlying(type) - layout.first_type);
  if (peer) {
    protobuf::Writer part;
    part.add_bytes(first_field, as_bytes(peer->multihash()));
    fields.add_bytes(second_field, part.finish());
  }
  if (expiry) {
    protobuf::Writer part;
    part.add_varint(first_field, *expiry);
    for (const Multiaddr& address : addresses) part.add_bytes(second_field, address.encode());
    fields.add_bytes(layout.reservation, part.finish());
  }
  // Go takes even an empty limit for one.
  if (limit != CircuitLimit()) {
    protobuf::Writer part;
    part.add_varint(first_field, limit.seconds);
    part.add_varint(second_field, limit.bytes);
    fields.add_bytes(layout.limit, part.finish());
  }
  if (status != Status::none) fields.add_varint(layout.status, std::to_underlying(status));
  return fields.finish();
}

Result<RelayMessage> RelayMessage::read_answer(Kind kind, const Result<ByteView>& bytes) {
  if (!bytes && bytes.error().code == ErrorCode::unsupported)
    return fail(ErrorCode::rejected, "it is not a relay");
  RelayMessage answer = TRY(decode(kind, TRY(bytes)));
  TRY(answer.check_status());
  return answer;
}

Result<void> RelayMessage::check_status() const {
  if (type != Type::status) return fail(ErrorCode::protocol, "its answer has no status");
  switch (status) {
    case Status::ok:
      return {};
    case Status::reservation_refused:
    case Status::resource_limit:
      return fail(ErrorCode::busy, "it has no room");
    case Status::denied:
      return fail(ErrorCode::rejected, "it does not allow us");
    case Status::connection_failed:
      return fail(ErrorCode::unreachable, "the peer does not answer it");
    case Status::no_reservation:
      return fail(ErrorCode::unreachable, "the peer is not connected to it, and may have stopped");
    default:
      return fail(ErrorCode::protocol, "it answered with the status {}",
                  std::to_underlying(status));
  }
}

Result<PunchMessage> PunchMessage::decode(Type type, ByteView bytes) {
  PunchMessage message{type};
  std::uint64_t found = 0;
  TRY(protobuf::for_each_field(bytes, [&](protobuf::Reader& field) -> Result<void> {
    if (field.tag() == first_field) {
      found = protobuf::get_varint(field);
    } else if (field.tag() != second_field) {
      field.skip();
    } else if (auto address = Multiaddr::decode(protobuf::get_bytes(field))) {
      message.addresses.push_back(*std::move(address));
    }
    return {};
  }));
  if (found == std::to_underlying(type)) return message;
  return fail(ErrorCode::protocol, "a hole punch has the unexpected message {}", found);
}

Bytes PunchMessage::encode() const {
  protobuf::Writer fields;
  fields.add_varint(first_field, std::to_underlying(type));
  for (const Multiaddr& address : addresses) fields.add_bytes(second_field, address.encode());
  return fields.finish();
}

}  // namespace dagferry::net
