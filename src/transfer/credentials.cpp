#include "transfer/credentials.hpp"

#include <arpa/inet.h>

#include "base/text.hpp"
#include "net/proof.hpp"
#include "transfer/addresses.hpp"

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

}  // namespace dagferry::transfer
