#include "proto/names/message.hpp"

#include "base/text.hpp"
#include "base/varint.hpp"
#include "ipld/dag_cbor.hpp"
#include "ipld/fields.hpp"

// NOLINTBEGIN(misc-use-internal-linkage): they are found through their argument's namespace.
namespace dagferry {

void list_fields(NameVersion& version, auto&& field) {
  field("name", version.name);
  field("sequence", version.sequence);
  field("root", version.root);
  field("created", version.created);
  field("bytes", version.bytes);
  field("profile", version.profile);
  field("attributes", version.has_attributes);
  field("omissions", version.has_omissions);
  field("private", version.is_private);
}

namespace names {

void list_fields(Question& question, auto&& field) {
  field("name", question.name);
  field("proof", question.proof);
  field("after", question.after);
}

void list_fields(Answer& answer, auto&& field) {
  field("versions", answer.versions);
  field("refusal", answer.refusal);
}
// NOLINTEND(misc-use-internal-linkage)

namespace {

constexpr std::size_t name_bytes_max = 64;
constexpr Time latest_time = std::chrono::sys_days(std::chrono::year(9999) / 12 / 31);

bool is_name(std::string_view text) {
  const auto is_letter_or_digit = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
  };
  return !text.empty() && text.size() <= name_bytes_max && is_letter_or_digit(text.front()) &&
         std::ranges::all_of(text, [&](char c) {
           return is_letter_or_digit(c) || std::string_view("._-").contains(c);
         });
}

bool is_sound(const NameVersion& version) {
  return is_name(version.name) && (version.profile.empty() || is_name(version.profile)) &&
         !version.root.empty() && version.sequence > 0 && version.sequence < INT64_MAX &&
         version.bytes <= INT64_MAX && version.created >= Time() && version.created <= latest_time;
}

Bytes frame_of(const ipld::Value& message) {
  return length_prefixed(ipld::dag_cbor::encode(message));
}

template <typename Message>
std::optional<Message> message_in(ByteView frame) {
  const Result<ipld::Value> value = ipld::dag_cbor::decode(frame);
  Message message;
  if (value && ipld::from_value(*value, message)) return message;
  return std::nullopt;
}

}  // namespace

Bytes Question::encode() const { return frame_of(ipld::to_value(*this)); }

Result<Question> Question::decode(ByteView frame) {
  std::optional<Question> question = message_in<Question>(frame);
  if (question && (question->name.empty() ? !question->after : is_name(question->name)))
    return *std::move(question);
  return fail(ErrorCode::protocol, "the question about names is malformed");
}

Bytes Answer::encode() const { return frame_of(ipld::to_value(*this)); }

Result<Answer> Answer::decode(ByteView frame) {
  std::optional<Answer> answer = message_in<Answer>(frame);
  if (answer && answer->versions.size() <= versions_listed_max &&
      std::ranges::all_of(answer->versions, is_sound))
    return *std::move(answer);
  return fail(ErrorCode::protocol, "the peer's answer about its names is malformed");
}

}  // namespace names

Result<std::string> parse_peer_name(std::string_view text) {
  std::string_view name = trim(text);
  if (name.starts_with('@')) name.remove_prefix(1);
  if (names::is_name(name)) return std::string(name);
  return fail(ErrorCode::invalid_argument,
              "{} is not a name, which has 1 to {} ASCII letters, digits and '._-', and starts "
              "with a letter or a digit",
              quote(text), names::name_bytes_max);
}

}  // namespace dagferry
