#include "runtime/resolver.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <resolv.h>

#include <array>

#include "net/address.hpp"
#include "net/public_address.hpp"

namespace dagferry::runtime {
namespace {

using net::Multiaddr;
using Addresses = std::vector<Multiaddr>;

constexpr std::size_t dnsaddr_depth_max = 4;
constexpr std::size_t lookups_max = 32;
constexpr std::size_t addresses_max = 100;

std::optional<Multiaddr> numeric_address(const sockaddr* socket_address, const Multiaddr& like) {
  if (socket_address == nullptr) return std::nullopt;
  const bool is_v4 = socket_address->sa_family == AF_INET;
  std::array<char, NI_MAXHOST> host{};
  if (::getnameinfo(socket_address, is_v4 ? sizeof(sockaddr_in) : sizeof(sockaddr_in6), host.data(),
                    host.size(), nullptr, 0, NI_NUMERICHOST) != 0) {
    return std::nullopt;
  }
  // A link-local address needs its zone, which means nothing on another machine.
  if (std::string_view(host.data()).contains('%')) return std::nullopt;
  Multiaddr address = like;
  address.components.front() = {is_v4 ? Multiaddr::Code::ip4 : Multiaddr::Code::ip6, host.data()};
  return address;
}

Result<void> resolve_host(const Multiaddr& address, Addresses& out) {
  addrinfo hints{.ai_socktype = SOCK_STREAM};
  if (address.starts_with(Multiaddr::Code::dns4)) hints.ai_family = AF_INET;
  if (address.starts_with(Multiaddr::Code::dns6)) hints.ai_family = AF_INET6;
  addrinfo* first = nullptr;
  if (const int status =
          ::getaddrinfo(std::string(address.host()).c_str(), nullptr, &hints, &first);
      status != 0) {
    return fail(ErrorCode::unreachable, "cannot resolve {}: {}", address.host(),
                ::gai_strerror(status));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned(first, ::freeaddrinfo);
  for (const addrinfo* one = first; one != nullptr; one = one->ai_next) {
    if (auto numeric = numeric_address(one->ai_addr, address)) out.push_back(*std::move(numeric));
  }
  return {};
}

struct Resolution {
  const TextLookup* lookup;
  Addresses found;
  std::size_t lookups = 0;
  // The first failure of a listed name.
  Result<void> listed_names;

  Result<void> add(const Multiaddr& address, std::size_t depth) {
    if (address.is_ip()) {
      found.push_back(address);
      return {};
    }
    if (++lookups > lookups_max || depth > dnsaddr_depth_max) {
      return fail(ErrorCode::unreachable,
                  "{} is beyond the limit of {} look-ups or {} nested lists", address.host(),
                  lookups_max, dnsaddr_depth_max);
    }
    if (!address.starts_with(Multiaddr::Code::dnsaddr)) return resolve_host(address, found);

    constexpr std::string_view prefix = "dnsaddr=";
    for (const std::string& record : TRY((*lookup)(fmt::format("_dnsaddr.{}", address.host())))) {
      if (!record.starts_with(prefix) || found.size() >= addresses_max) continue;
      // The list may hold other transports and other peers, and names that no longer resolve.
      auto listed = net::parse_address(std::string_view(record).substr(prefix.size()));
      if (!listed || (address.peer && listed->peer && listed->peer != address.peer)) continue;
      if (address.peer) listed->peer = address.peer;
      if (auto added = add(*listed, depth + 1); listed_names) listed_names = std::move(added);
    }
    return {};
  }
};

}  // namespace

Result<std::vector<std::string>> look_up_text(const std::string& name) {
  Bytes answer(NS_MAXMSG);
  const int size = ::res_query(name.c_str(), ns_c_in, ns_t_txt, answer.data(), NS_MAXMSG);
  if (size < 0 && (h_errno == HOST_NOT_FOUND || h_errno == NO_DATA))
    return std::vector<std::string>();
  ns_msg message{};
  if (size < 0 || ::ns_initparse(answer.data(), std::min(size, NS_MAXMSG), &message) != 0) {
    return fail(ErrorCode::unreachable, "cannot resolve {}: {}", name, ::hstrerror(h_errno));
  }
  std::vector<std::string> records;
  ns_rr record{};
  for (int at = 0; ::ns_parserr(&message, ns_s_an, at, &record) == 0; ++at) {
    if (record.type != ns_t_txt) continue;
    std::string& text = records.emplace_back();
    for (ByteView parts(record.rdata, record.rdlength); !parts.empty();) {
      text += as_text(take(parts, take(parts, 1).front()));
    }
  }
  return records;
}

Result<Addresses> resolve(const Multiaddr& address, const TextLookup& lookup) {
  Resolution resolution{&lookup};
  TRY(resolution.add(address, 0));
  if (!resolution.found.empty()) return std::move(resolution.found);
  const std::string none = fmt::format("{} lists no usable address for this peer", address.host());
  if (!resolution.listed_names) return fail(none, resolution.listed_names.error());
  return fail(ErrorCode::unreachable, "{}", none);
}

Addresses dialable_addresses(const Addresses& listening) {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return listening;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owned(first, ::freeifaddrs);
  Addresses dialable;
  for (const Multiaddr& listener : listening) {
    if (listener.host() != "0.0.0.0" && listener.host() != "::") {
      dialable.push_back(listener);
      continue;
    }
    for (const ifaddrs* one = first; one != nullptr; one = one->ifa_next) {
      auto address = numeric_address(one->ifa_addr, listener);
      if (address && address->starts_with(listener.components.front().code) &&
          (one->ifa_flags & IFF_RUNNING) != 0) {
        dialable.push_back(*std::move(address));
      }
    }
  }
  std::ranges::stable_sort(dialable, {}, net::is_loopback);
  return dialable;
}

}  // namespace dagferry::runtime
