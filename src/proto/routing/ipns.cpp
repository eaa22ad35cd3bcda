#include "proto/routing/ipns.hpp"

#include <map>

#include "base/numbers.hpp"
#include "base/protobuf.hpp"
#include "base/text.hpp"
#include "ipld/dag_cbor.hpp"
#include "ipld/fields.hpp"
#include "net/keys.hpp"

namespace dagferry::routing {
namespace {

enum IpnsField : std::uint8_t {
  ipns_value = 1,
  ipns_old_signature,
  ipns_validity_type,
  ipns_validity,
  ipns_sequence,
  ipns_ttl,
  ipns_public_key,
  ipns_signature,
  ipns_data,
};

struct SignedFields {
  Bytes value;
  Bytes validity;
  std::uint64_t validity_type = 0;
  std::uint64_t sequence = 0;
  std::uint64_t ttl = 0;

  bool operator==(const SignedFields&) const = default;
};

void list_fields(SignedFields& data, auto&& field) {
  field("Value", data.value);
  field("Validity", data.validity);
  field("ValidityType", data.validity_type);
  field("Sequence", data.sequence);
  field("TTL", data.ttl);
}

// Reads "YYYY-MM-DDThh:mm:ss", any decimals, and "Z" or an offset.
std::optional<CalendarTime> parse_rfc3339(std::string_view text) {
  using namespace std::chrono;
  bool is_valid = true;
  const auto number = [&](std::size_t digits, unsigned most, std::string_view separator = "") {
    const auto value = parse_number<unsigned>(text.substr(0, digits));
    is_valid = is_valid && text.size() >= digits && value && *value <= most &&
               text.substr(digits).starts_with(separator);
    text.remove_prefix(is_valid ? digits + separator.size() : 0);
    return is_valid ? *value : 0;
  };
  const year_month_day date{year(static_cast<int>(number(4, 9999, "-"))), month(number(2, 12, "-")),
                            day(number(2, 31, "T"))};
  if (!date.ok()) return std::nullopt;
  CalendarTime time = sys_days(date) + hours(number(2, 23, ":"));
  time += minutes(number(2, 59, ":"));
  time += seconds(number(2, 60));
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    for (microseconds unit(100'000); is_valid && text.find_first_of("Z+-") != 0; unit /= 10)
      time += unit * number(1, 9);
  }
  if (text == "Z" && is_valid) return time;
  if (text.find_first_of("+-") != 0) return std::nullopt;
  const bool is_east = text.front() == '+';
  text.remove_prefix(1);
  minutes offset = hours(number(2, 23, ":"));
  offset += minutes(number(2, 59));
  if (!is_valid || !text.empty()) return std::nullopt;
  return is_east ? time - offset : time + offset;
}

Result<net::PublicKey> key_of_name(const net::PeerId& name, ByteView embedded) {
  const ByteView multihash = as_bytes(name.multihash());
  if (embedded.empty() && multihash.front() != ipld::hash::identity)
    return fail(ErrorCode::corrupt, "it lacks the public key");
  auto key = net::PublicKey::decode(embedded.empty() ? multihash.subspan(2) : embedded);
  if (!key || key->peer_id() != name) return fail(ErrorCode::corrupt, "its key is not the name's");
  return key;
}

}  // namespace

Result<IpnsRecord> IpnsRecord::verify(const net::PeerId& name, ByteView bytes, CalendarTime now) {
  if (bytes.size() > bytes_max)
    return fail(ErrorCode::corrupt, "it is larger than {}", format_size(bytes_max));
  std::map<std::uint32_t, ByteView> strings;
  std::map<std::uint32_t, std::uint64_t> numbers;
  TRY(protobuf::for_each_field(bytes, [&](protobuf::Reader& field) -> Result<void> {
    const std::uint32_t tag = field.tag();
    if (protobuf::is_bytes(field)) {
      strings[tag] = protobuf::get_bytes(field);
    } else if (protobuf::is_varint(field)) {
      numbers[tag] = protobuf::get_varint(field);
    } else {
      field.skip();
    }
    return {};
  }));

  Bytes message = to_bytes(as_bytes("ipns-signature:"));
  append(message, strings[ipns_data]);
  if (!TRY(key_of_name(name, strings[ipns_public_key])).verify(message, strings[ipns_signature]))
    return fail(ErrorCode::corrupt, "its signature is wrong");
  SignedFields data;
  const Result<ipld::Value> decoded = ipld::dag_cbor::decode(strings[ipns_data]);
  if (!decoded || !ipld::from_value(*decoded, data) || data.validity_type != 0)
    return fail(ErrorCode::corrupt, "its data is malformed");
  const SignedFields legacy{to_bytes(strings[ipns_value]), to_bytes(strings[ipns_validity]),
                            numbers[ipns_validity_type], numbers[ipns_sequence], numbers[ipns_ttl]};
  if ((!legacy.value.empty() || !strings[ipns_old_signature].empty()) && legacy != data)
    return fail(ErrorCode::corrupt, "its unsigned fields differ from the signed ones");

  const std::optional<CalendarTime> expiry = parse_rfc3339(as_text(data.validity));
  if (!expiry) return fail(ErrorCode::corrupt, "its expiry is malformed");
  if (*expiry < now)
    return fail(ErrorCode::corrupt, "it expired at {}", escape(as_text(data.validity)));
  return IpnsRecord{data.sequence, *expiry, to_bytes(bytes), std::string(as_text(data.value))};
}

}  // namespace dagferry::routing
