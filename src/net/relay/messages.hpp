// The messages of circuit relay v2 and of DCUtR, without the length in front.
#pragma once

#include "net/multiaddr.hpp"

namespace dagferry::net {

inline constexpr std::string_view hop_protocol = "/libp2p/circuit/relay/0.2.0/hop";
inline constexpr std::string_view stop_protocol = "/libp2p/circuit/relay/0.2.0/stop";
inline constexpr std::string_view punch_protocol = "/libp2p/dcutr";

// What a relay allows one circuit. Zero is no limit.
struct CircuitLimit {
  std::uint64_t seconds = 0;
  // In each direction.
  std::uint64_t bytes = 0;

  bool operator==(const CircuitLimit&) const = default;
};

// Peers send hop messages to a relay, and the relay sends stop messages to a circuit's target.
struct RelayMessage {
  enum class Kind : std::uint8_t { hop, stop };
  enum class Type : std::uint8_t { reserve, connect, status };
  // A peer may send any other number.
  enum class Status : std::uint16_t {
    none = 0,
    ok = 100,
    reservation_refused = 200,
    resource_limit = 201,
    denied = 202,
    connection_failed = 203,
    no_reservation = 204,
    malformed = 400,
    unexpected = 401,
  };

  static Result<RelayMessage> decode(Kind kind, ByteView bytes);
  [[nodiscard]] Bytes encode(Kind kind) const;
  // Fails, with the reason in words, unless it is the status `ok`.
  [[nodiscard]] Result<void> check_status() const;
  // Both of those, on what a stream has given.
  static Result<RelayMessage> read_answer(Kind kind, const Result<ByteView>& bytes);

  Type type = Type::status;
  Status status = Status::none;
  std::optional<PeerId> peer;
  // Of a reservation: its end in Unix seconds, and the relay's addresses, which are only written.
  std::optional<std::uint64_t> expiry;
  std::vector<Multiaddr> addresses;
  CircuitLimit limit;

  bool operator==(const RelayMessage&) const = default;
};

struct PunchMessage {
  enum class Type : std::uint16_t { connect = 100, sync = 300 };

  // Fails unless it has this type. Malformed addresses are skipped.
  static Result<PunchMessage> decode(Type type, ByteView bytes);
  [[nodiscard]] Bytes encode() const;

  Type type = Type::connect;
  std::vector<Multiaddr> addresses;
};

}  // namespace dagferry::net
