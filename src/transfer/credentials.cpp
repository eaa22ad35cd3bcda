#include "transfer/credentials.hpp"

#include <arpa/inet.h>

#include "base/text.hpp"
#include "ipld/block.hpp"
#include "ipld/dag_cbor.hpp"
#include "net/proof.hpp"
#include "transfer/sources.hpp"
#include "transfer/vouchers.hpp"

namespace dagferry::transfer {
namespace {

// No name counts but "localhost", which libcurl never looks up.
bool is_loopback_host(const std::string& host) {
  in_addr v4{};
  in6_addr v6{};
  if (::inet_pton(AF_INET, host.c_str(), &v4) == 1)
    return ntohl(v4.s_addr) >> unsigned{IN_CLASSA_NSHIFT} == IN_LOOPBACKNET;
  if (::inet_pton(AF_INET6, host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return host == "localhost";
}

// Whether nobody but the gateway can read what is sent to it.
bool is_confidential_url(std::string_view url) {
  const std::string name = lower_case(name_of_source(url));
  if (name.starts_with("https://")) return true;
  const std::string rest = name.substr(name.find("//") + 2);
  return is_loopback_host(rest.starts_with('[') ? rest.substr(1, rest.find(']') - 1)
                                                : rest.substr(0, rest.find_first_of(":/")));
}

}  // namespace

Result<std::vector<Credential>> make_credentials(
    const std::vector<std::string>& addresses, const std::string& self, const std::string& token,
    const std::map<std::string, std::string>& gateway_tokens) {
  std::vector<Credential> credentials;
  for (const SourceAddresses& source : group_sources(addresses)) {
    const std::string name = name_of_source(source.front());
    if (!is_gateway_url(source.front())) {
      if (!token.empty()) credentials.push_back({name, net::prove(token, self, name)});
      continue;
    }
    const auto own = gateway_tokens.find(name);
    if (own == gateway_tokens.end()) continue;
    if (!is_confidential_url(source.front())) {
      return fail(ErrorCode::invalid_argument,
                  "the token for {} would cross the network unencrypted; use https://, or a tunnel "
                  "that starts on this machine",
                  name);
    }
    credentials.push_back({name, own->second});
  }
  return credentials;
}

Bytes replace_stored_tokens(const storage::JournalRow& row, const std::string& self) {
  auto record = Record::from_row(row);
  // It stays damaged, without the token that it may hold.
  if (!record) return {};
  TransferInfo& info = record->info;
  for (Voucher& voucher : info.vouchers) {
    voucher = info.is_initiator ? without_token(voucher, self, info.peer)
                                : without_token(voucher, info.peer, self);
  }
  const ipld::Value body = ipld::dag_cbor::decode(row.body).value_or(ipld::Value());
  const ipld::Value* field = body.find("token");
  if (const auto* token = field != nullptr ? field->as<std::string>() : nullptr) {
    std::map<std::string, std::string> for_gateway;
    if (!token->empty() && record->addresses.size() == 1)
      for_gateway.emplace(name_of_source(record->addresses.front()), *token);
    record->credentials = make_credentials(record->addresses, self, *token, for_gateway)
                              .value_or(std::vector<Credential>());
  }
  // An incoming push keeps the name of its output, which did not depend on its peer.
  if (!info.is_initiator && !info.is_pull) {
    record->output_name =
        to_hex(ipld::sha256(as_bytes(info.root.to_string() + to_hex(info.selector))));
  }
  return record->to_row().body;
}

}  // namespace dagferry::transfer
