// The messages of Filecoin data-transfer 1.2.0, and how they ride on GraphSync.
#pragma once

#include "base/bytes.hpp"
#include "base/result.hpp"
#include "dagferry/channel.hpp"
#include "proto/graphsync/config.hpp"

namespace dagferry::datatransfer {

inline constexpr std::string_view protocol_name = "/fil/datatransfer/1.2.0";

// An initiator sends only requests, and a responder only responses, but for `restart_existing`.
struct Message {
  // The values are the wire's.
  enum class Type : std::uint8_t {
    open,
    update,
    cancel,
    complete,
    voucher,
    voucher_result,
    restart,
    restart_existing,
  };

  bool is_request = false;
  Type type = Type::update;
  std::uint64_t wire_id = 0;
  bool paused = false;
  bool accepted = false;
  // In a response, the voucher result.
  std::optional<Voucher> voucher;

  // Of a request to open or restart. The selector is canonical.
  bool is_pull = false;
  Cid root;
  DagCbor selector;
  // Of `restart_existing`: the multihashes of the two peer IDs.
  std::string initiator;
  std::string responder;

  [[nodiscard]] bool opens() const { return type == Type::open || type == Type::restart; }
  [[nodiscard]] bool is_from_initiator() const {
    return is_request && type != Type::restart_existing;
  }
  [[nodiscard]] bool is_opening() const { return is_request && opens(); }
  // A response whose `accepted` counts.
  [[nodiscard]] bool is_verdict() const {
    return !is_request && (opens() || type == Type::complete || type == Type::voucher_result);
  }
  bool operator==(const Message&) const = default;

  // The voucher and the selector must be valid DAG-CBOR.
  [[nodiscard]] Bytes encode() const;
  static Result<Message> decode(ByteView bytes);
};

// For a GraphSync request.
Extensions as_request_extensions(const Message& message);
// For the first response to a GraphSync request.
Extensions as_answer_extensions(const Message& message);
// Each once, although Go sends copies. Those that do not decode are left out.
std::vector<Message> messages_in(const Extensions& extensions);

// For a pull's request for a part. It names its channel by the opening, and by the ID alone once
// the peer has accepted that. A peer that does not know the extension sees a plain request.
Extensions as_part_extensions(const Message& opening);
Extensions as_part_extensions(std::uint64_t wire_id);
// Nothing if the extension is absent or malformed. A bare ID gives a message of the type `update`.
std::optional<Message> channel_of_part(const Extensions& extensions);

// Who decides on a GraphSync request with these extensions. With `takes_parts`, parts count to the
// channel that they name.
graphsync::Claim claim_of(const Extensions& extensions, bool takes_parts);

// The same value with its map keys in order, or nothing if it does not decode.
DagCbor canonical(ByteView dag_cbor);

}  // namespace dagferry::datatransfer
