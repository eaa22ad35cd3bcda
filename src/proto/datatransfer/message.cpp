#include "proto/datatransfer/message.hpp"

#include "base/limits.hpp"
#include "ipld/dag_cbor.hpp"
#include "ipld/fields.hpp"
#include "proto/datatransfer/vouchers.hpp"

namespace dagferry::datatransfer {
namespace {

using ipld::Value;

constexpr const char* part_extension = "dagferry/part-of/1";
constexpr const char* main_extension = "fil/data-transfer/1.1";
constexpr const char* answer_extension = "fil/data-transfer/incoming-request/1.1";
constexpr const char* block_extension = "fil/data-transfer/outgoing-block/1.1";

Value inline_value(ByteView dag_cbor) { return ipld::dag_cbor::decode(dag_cbor).value_or(Value()); }

std::unexpected<Error> malformed(std::string_view key) {
  return fail(ErrorCode::protocol, "a data-transfer message lacks a valid {}", key);
}

template <typename T>
Result<T> required(const Value& map, std::string_view key) {
  if (auto field = ipld::find_field<T>(map, key)) return *std::move(field);
  return malformed(key);
}

// To Go, null and absent are the same.
DagCbor encoded_field(const Value& map, std::string_view key) {
  const Value* field = map.find(key);
  return field == nullptr || field->is_null() ? DagCbor() : ipld::dag_cbor::encode(*field);
}

Result<void> read_channel_to_restart(const Value& body, Message& message) {
  const Value* field = body.find("RestartChannel");
  const auto* channel = field != nullptr ? field->as<ipld::List>() : nullptr;
  const bool is_sound =
      channel != nullptr && channel->size() == 3 && from_value(channel->at(0), message.initiator) &&
      from_value(channel->at(1), message.responder) && from_value(channel->at(2), message.wire_id);
  return is_sound ? Result<void>() : malformed("RestartChannel");
}

}  // namespace

Bytes Message::encode() const {
  const bool names_channel = type == Type::restart_existing;
  ipld::Map body{{"Paus", Value(paused)},
                 {"Type", ipld::to_value(type)},
                 {"VTyp", Value(voucher ? voucher->type : "")},
                 {is_request ? "Vouch" : "VRes", voucher ? inline_value(voucher->value) : Value()},
                 {"XferID", ipld::to_value(names_channel ? 0 : wire_id)}};
  if (is_request) {
    const ipld::List channel{Value(initiator), Value(responder),
                             ipld::to_value(names_channel ? wire_id : 0)};
    body.insert(body.end(), {{"BCid", root.empty() ? Value() : Value(root)},
                             {"Part", Value(false)},
                             {"Pull", Value(is_pull)},
                             {"Stor", inline_value(selector)},
                             {"RestartChannel", Value(channel)}});
  } else {
    body.push_back({"Acpt", Value(accepted)});
  }
  return ipld::dag_cbor::encode(
      Value(ipld::Map{{"IsRq", Value(is_request)},
                      {is_request ? "Request" : "Response", Value(std::move(body))},
                      {is_request ? "Response" : "Request", Value()}}));
}

Result<Message> Message::decode(ByteView bytes) {
  if (bytes.size() > limits::channel_message_bytes) {
    return fail(ErrorCode::limit, "a data-transfer message has {} bytes", bytes.size());
  }
  const Value envelope = TRY(ipld::dag_cbor::decode(bytes));
  Message message{.is_request = TRY(required<bool>(envelope, "IsRq"))};
  const char* half = message.is_request ? "Request" : "Response";
  const Value* body = envelope.find(half);
  if (body == nullptr || body->as<ipld::Map>() == nullptr) return malformed(half);

  // As in Go, a number that is unknown, or that belongs to the other role, counts as an update.
  const std::uint64_t number = TRY(required<std::uint64_t>(*body, "Type"));
  if (number <= std::to_underlying(message.is_request ? Type::restart_existing : Type::restart)) {
    message.type = static_cast<Type>(number);
  }
  message.wire_id = TRY(required<std::uint64_t>(*body, "XferID"));
  message.paused = TRY(required<bool>(*body, "Paus"));
  Voucher voucher{TRY(required<std::string>(*body, "VTyp")),
                  encoded_field(*body, message.is_request ? "Vouch" : "VRes")};
  if (!voucher.type.empty() && !voucher.value.empty()) message.voucher = std::move(voucher);
  if (!message.is_request) {
    message.accepted = TRY(required<bool>(*body, "Acpt"));
    return message;
  }
  message.is_pull = TRY(required<bool>(*body, "Pull"));
  message.root = required<Cid>(*body, "BCid").value_or(Cid());
  message.selector = encoded_field(*body, "Stor");
  if (message.type == Type::restart_existing) TRY(read_channel_to_restart(*body, message));
  return message;
}

Extensions as_request_extensions(const Message& message) {
  return {{main_extension, message.encode()}};
}

Extensions as_answer_extensions(const Message& message) {
  const Bytes encoded = message.encode();
  return {{answer_extension, encoded}, {main_extension, encoded}};
}

std::vector<Message> messages_in(const Extensions& extensions) {
  std::vector<Message> messages;
  for (const char* name : {answer_extension, main_extension, block_extension}) {
    const auto found = extensions.find(name);
    if (found == extensions.end()) continue;
    auto message = Message::decode(found->second);
    if (message && std::ranges::find(messages, *message) == messages.end()) {
      messages.push_back(*std::move(message));
    }
  }
  return messages;
}

Extensions as_part_extensions(const Message& opening) {
  return {{part_extension, opening.encode()}};
}

Extensions as_part_extensions(std::uint64_t wire_id) {
  return {{part_extension, ipld::dag_cbor::encode(ipld::to_value(wire_id))}};
}

std::optional<Message> channel_of_part(const Extensions& extensions) {
  const auto found = extensions.find(part_extension);
  if (found == extensions.end()) return std::nullopt;
  if (Message named{.is_request = true}; from_value(inline_value(found->second), named.wire_id))
    return named;
  const auto opening = Message::decode(found->second);
  const bool is_sound = opening && opening->is_opening() && opening->is_pull && opening->voucher &&
                        opening->voucher->type == own_voucher_type;
  return is_sound ? std::optional(*opening) : std::nullopt;
}

graphsync::Claim claim_of(const Extensions& extensions, bool takes_parts) {
  if (takes_parts && channel_of_part(extensions)) return graphsync::Claim::policy_then_owner;
  if (!extensions.contains(main_extension)) return graphsync::Claim::policy;
  const std::vector<Message> messages = messages_in(extensions);
  const bool pulls = !messages.empty() && messages.front().is_from_initiator();
  return pulls ? graphsync::Claim::policy_then_owner : graphsync::Claim::owner;
}

DagCbor canonical(ByteView dag_cbor) {
  const auto value = ipld::dag_cbor::decode(dag_cbor);
  return value ? ipld::dag_cbor::encode(*value) : DagCbor();
}

}  // namespace dagferry::datatransfer
