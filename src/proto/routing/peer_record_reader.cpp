#include "proto/routing/peer_record_reader.hpp"

#include "base/text.hpp"
#include "ipld/dag_json.hpp"

namespace dagferry::routing {
namespace {

// The strings of a member that is one string, or a list.
std::vector<std::string> strings_in(const ipld::Value& record, std::string_view key) {
  const ipld::Value* member = record.find(key);
  if (member == nullptr) return {};
  const auto* list = member->as<ipld::List>();
  std::vector<std::string> strings;
  for (const ipld::Value& one : list != nullptr ? std::span(*list) : std::span(member, 1)) {
    if (const auto* text = one.as<std::string>()) strings.push_back(*text);
  }
  return strings;
}

std::optional<Provider> decode_peer_record(std::string_view json) {
  // Decoding base58 takes quadratic time.
  constexpr std::size_t text_bytes_max = 512;
  const Result<ipld::Value> record = ipld::dag_json::decode(json);
  if (!record) return std::nullopt;
  const std::vector<std::string> schema = strings_in(*record, "Schema");
  const std::vector<std::string> id = strings_in(*record, "ID");
  if (schema.size() != 1 || id.size() != 1 || id[0].size() > text_bytes_max) return std::nullopt;
  const bool is_legacy = schema[0] == "bitswap" || schema[0] == "graphsync-filecoinv1";
  const Result<net::PeerId> peer = net::PeerId::parse(id[0]);
  if (!peer || (schema[0] != "peer" && !is_legacy)) return std::nullopt;

  Provider provider{*peer};
  bool is_unknown = false;
  const std::vector<std::string> protocols =
      strings_in(*record, is_legacy ? "Protocol" : "Protocols");
  for (const std::string& protocol : protocols) {
    const std::string name = lower_case(protocol);
    provider.bitswap |= name == "transport-bitswap";
    provider.gateway |= name == "transport-ipfs-gateway-http";
    provider.filecoin |= name == "transport-graphsync-filecoinv1";
    is_unknown |= name == "unknown";
  }
  if (!protocols.empty() && !is_unknown && !provider.names_a_protocol()) return std::nullopt;
  for (const std::string& text : strings_in(*record, "Addrs")) {
    if (text.size() > text_bytes_max) continue;
    if (auto address = net::Multiaddr::parse(text))
      provider.addresses.push_back(*std::move(address));
  }
  return provider;
}

}  // namespace

std::vector<Provider> PeerRecordReader::read(ByteView input) {
  std::vector<Provider> peers;
  for (const char c : as_text(input)) {
    const bool was_in_record = depth_ > record_depth_;
    const bool ends_record = scan(c);
    if (!was_in_record) record_.clear();
    if (record_.size() < record_bytes_max) record_ += c;
    if (!ends_record) continue;
    if (auto peer = decode_peer_record(record_)) peers.push_back(*std::move(peer));
  }
  return peers;
}

bool PeerRecordReader::scan(char c) {
  if (c == '\n' && record_depth_ == 0) {
    // A malformed line must not spoil the next.
    depth_ = 0;
    is_in_string_ = is_escaped_ = false;
  } else if (is_in_string_) {
    is_in_string_ = is_escaped_ || c != '"';
    is_escaped_ = !is_escaped_ && c == '\\';
  } else if (c == '"') {
    is_in_string_ = true;
  } else if (c == '{' || c == '[') {
    ++depth_;
  } else if ((c == '}' || c == ']') && depth_ > 0) {
    return --depth_ == record_depth_;
  }
  return false;
}

}  // namespace dagferry::routing
