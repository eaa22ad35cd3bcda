#include "transfer/addresses.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/result.hpp"
#include "base/text.hpp"

namespace dagferry::transfer {

bool is_gateway_url(std::string_view source) {
  const std::string start = lower_case(source.substr(0, 8));
  return start.starts_with("http://") || start.starts_with("https://");
}

bool has_user_or_password(std::string_view address) {
  return is_gateway_url(address) && name_of_source(address) != address;
}

std::string name_of_source(std::string_view address) {
  if (!is_gateway_url(address)) return std::string(address.substr(address.rfind('/') + 1));
  const std::size_t host_at = address.find("//") + 2;
  const std::size_t user_end = address.substr(0, address.find('/', host_at)).rfind('@');
  return escape(user_end == std::string_view::npos ? std::string(address)
                                                   : fmt::format("{}{}", address.substr(0, host_at),
                                                                 address.substr(user_end + 1)));
}

std::vector<SourceAddresses> group_sources(const std::vector<std::string>& addresses) {
  std::vector<SourceAddresses> groups;
  for (const std::string& address : addresses) {
    const auto group =
        std::ranges::find(groups, name_of_source(address),
                          [](const SourceAddresses& one) { return name_of_source(one.front()); });
    if (group == groups.end()) {
      groups.push_back({address});
    } else if (!is_gateway_url(address)) {
      group->push_back(address);
    }
  }
  return groups;
}

}  // namespace dagferry::transfer
