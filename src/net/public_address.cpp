#include "net/public_address.hpp"

#include "base/text.hpp"

namespace dagferry::net {
namespace {

// The first 32 bits of a block of addresses, and how many of them count.
struct IpBlock {
  std::uint32_t first;
  unsigned bits;

  [[nodiscard]] bool holds(ByteView ip) const {
    return (read_big_endian(ip.first(4)) ^ first) >> (32 - bits) == 0;
  }
};

// IANA's special-purpose blocks that are not globally reachable.
constexpr auto reserved_ip4_blocks = std::to_array<IpBlock>({
    {0x00000000, 8},   // this network
    {0x0A000000, 8},   // private
    {0x64400000, 10},  // carrier-grade NAT
    {0x7F000000, 8},   // loopback
    {0xA9FE0000, 16},  // link-local
    {0xAC100000, 12},  // private
    {0xC0000000, 24},  // protocol assignments
    {0xC0000200, 24},  // documentation
    {0xC0586300, 24},  // 6to4 relays
    {0xC0A80000, 16},  // private
    {0xC6120000, 15},  // benchmarks
    {0xC6336400, 24},  // documentation
    {0xCB007100, 24},  // documentation
    {0xE0000000, 3},   // multicast, reserved and broadcast
});

constexpr IpBlock global_ip6{0x20000000, 3};
constexpr IpBlock teredo{0x20010000, 32};
constexpr IpBlock documentation_ip6{0x20010DB8, 32};
constexpr IpBlock six_to_four{0x20020000, 16};
constexpr IpBlock nat64{0x0064FF9B, 32};

}  // namespace

bool is_public_ip(ByteView ip) {
  if (ip.size() == 4) {
    return std::ranges::none_of(reserved_ip4_blocks,
                                [ip](const IpBlock& block) { return block.holds(ip); });
  }
  if (nat64.holds(ip)) return is_all_zeros(ip.subspan(4, 8)) && is_public_ip(ip.last(4));
  if (six_to_four.holds(ip)) return is_public_ip(ip.subspan(2, 4));
  return global_ip6.holds(ip) && !teredo.holds(ip) && !documentation_ip6.holds(ip);
}

bool may_be_public(const Multiaddr& address) {
  // The binary form of either kind of IP address starts with a code of one byte.
  if (address.is_ip())
    return is_public_ip(ByteView(Multiaddr{{address.components.front()}}.encode()).subspan(1));
  const std::string name = lower_case(address.host());
  const std::vector<std::string_view> labels = split(name, ".");
  return labels.size() > 1 && labels.back() != "localhost" && labels.back() != "local" &&
         labels.back() != "internal";
}

bool is_loopback(const Multiaddr& address) {
  return address.is_ip() && (address.host().starts_with("127.") || address.host() == "::1");
}

}  // namespace dagferry::net
