#include "runtime/udp_socket.hpp"

#include <linux/errqueue.h>
#include <netinet/udp.h>

namespace dagferry::runtime {
namespace {

// The kernel cuts it to net.core.rmem_max and wmem_max.
constexpr int udp_buffer_bytes = 8 << 20;
constexpr std::size_t kept_batches_max = 8;
// It covers a packet's connection ID.
constexpr std::size_t quoted_bytes = 32;
constexpr std::size_t errors_at_once_max = 64;

// The header of one message, with room for all that it points to but the payload.
struct UdpMessage {
  sockaddr_in6 name{};
  iovec payload{};
  alignas(cmsghdr) std::array<std::uint8_t, 160> control{};

  msghdr header(const void* data, std::size_t size) {
    payload = {const_cast<void*>(data), size};
    return {&name, sizeof name, &payload, 1, control.data(), control.size(), 0};
  }
};

template <typename T>
void add_control(msghdr& header, int level, int type, const T& value) {
  std::uint8_t* at = static_cast<std::uint8_t*>(header.msg_control) + header.msg_controllen;
  const cmsghdr control{CMSG_LEN(sizeof value), level, type};
  std::memcpy(at, &control, sizeof control);
  std::memcpy(at + CMSG_LEN(0), &value, sizeof value);
  header.msg_controllen += CMSG_SPACE(sizeof value);
}

template <typename T>
std::optional<T> find_control(msghdr& header, int level, int type) {
  for (cmsghdr* one = CMSG_FIRSTHDR(&header); one != nullptr; one = CMSG_NXTHDR(&header, one)) {
    if (one->cmsg_level != level || one->cmsg_type != type) continue;
    T value{};
    std::memcpy(&value, CMSG_DATA(one), sizeof value);
    return value;
  }
  return std::nullopt;
}

bool set_udp_option(int descriptor, int level, int name, int value) {
  return ::setsockopt(descriptor, level, name, &value, sizeof value) == 0;
}

}  // namespace

Result<void> UdpSocket::bind(const Endpoint& address) {
  using boost::asio::ip::udp;
  boost::system::error_code error;
  if (handle_.open(address.is_v6 ? udp::v6() : udp::v4(), error)) {
    return fail_system("cannot open a UDP socket", error.value());
  }
  const int descriptor = handle_.native_handle();
  // QUIC finds the path's MTU itself, for which no datagram may be fragmented.
  if (address.is_v6) {
    set_udp_option(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    set_udp_option(descriptor, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
    set_udp_option(descriptor, IPPROTO_IPV6, IPV6_RECVERR, 1);
    set_udp_option(descriptor, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE);
  } else {
    set_udp_option(descriptor, IPPROTO_IP, IP_PKTINFO, 1);
    set_udp_option(descriptor, IPPROTO_IP, IP_RECVERR, 1);
    set_udp_option(descriptor, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
  }
  set_udp_option(descriptor, SOL_SOCKET, SO_RCVBUF, udp_buffer_bytes);
  set_udp_option(descriptor, SOL_SOCKET, SO_SNDBUF, udp_buffer_bytes);
  set_udp_option(descriptor, IPPROTO_UDP, UDP_GRO, 1);
  can_segment_ = set_udp_option(descriptor, IPPROTO_UDP, UDP_SEGMENT, 0);

  udp::endpoint wanted;
  wanted.resize(address.to_socket_address(wanted.data()));
  if (handle_.bind(wanted, error)) return fail_system("cannot bind a UDP socket", error.value());
  address_ = Endpoint::of(handle_.local_endpoint(error).data());
  return {};
}

std::vector<UdpSocket::Datagrams> UdpSocket::receive(MutableBytes buffer) {
  std::array<UdpMessage, batches_max> messages;
  std::array<mmsghdr, batches_max> headers{};
  for (std::size_t at = 0; at < batches_max; ++at) {
    headers.at(at).msg_hdr = messages.at(at).header(&buffer[at * batch_bytes_max], batch_bytes_max);
  }
  const int count =
      ::recvmmsg(handle_.native_handle(), headers.data(), batches_max, MSG_DONTWAIT, nullptr);
  has_errors_ = has_errors_ || count < 0;
  std::vector<Datagrams> received;
  for (std::size_t at = 0; std::cmp_less(at, count); ++at) {
    msghdr& header = headers.at(at).msg_hdr;
    Datagrams& one =
        received.emplace_back(net::quic::Path{address_, Endpoint::of(header.msg_name)},
                              buffer.subspan(at * batch_bytes_max, headers.at(at).msg_len));
    one.size =
        static_cast<std::size_t>(find_control<int>(header, IPPROTO_UDP, UDP_GRO).value_or(0));
    if (one.size == 0) one.size = one.bytes.size();
    if (const auto v4 = find_control<in_pktinfo>(header, IPPROTO_IP, IP_PKTINFO)) {
      std::memcpy(one.path.local.ip.data(), &v4->ipi_addr, sizeof v4->ipi_addr);
    } else if (const auto v6 = find_control<in6_pktinfo>(header, IPPROTO_IPV6, IPV6_PKTINFO)) {
      std::memcpy(one.path.local.ip.data(), &v6->ipi6_addr, sizeof v6->ipi6_addr);
    }
  }
  return received;
}

std::vector<UdpSocket::Refusal> UdpSocket::take_refusals() {
  std::vector<Refusal> refusals;
  for (std::size_t count = 0; has_errors_ && count < errors_at_once_max; ++count) {
    UdpMessage message;
    Bytes quoted(quoted_bytes);
    msghdr header = message.header(quoted.data(), quoted.size());
    const ssize_t size = ::recvmsg(handle_.native_handle(), &header, MSG_ERRQUEUE | MSG_DONTWAIT);
    has_errors_ = size >= 0;
    if (size < 0) break;
    const auto error = address_.is_v6
                           ? find_control<sock_extended_err>(header, IPPROTO_IPV6, IPV6_RECVERR)
                           : find_control<sock_extended_err>(header, IPPROTO_IP, IP_RECVERR);
    if (!error || error->ee_errno != ECONNREFUSED) continue;
    quoted.resize(static_cast<std::size_t>(size));
    refusals.push_back({Endpoint::of(&message.name), std::move(quoted)});
  }
  return refusals;
}

Result<void> UdpSocket::send(const Datagrams& datagrams) {
  Datagrams rest = datagrams;
  const int error = is_full() ? EAGAIN : send_some(rest);
  if (error == EAGAIN && kept_.size() < kept_batches_max) {
    kept_.push_back({rest.path, to_bytes(rest.bytes), rest.size});
  }
  if (error != ENETUNREACH && error != EHOSTUNREACH && error != EADDRNOTAVAIL) return {};
  return std::unexpected(Error{ErrorCode::unreachable, std::system_category().message(error)});
}

void UdpSocket::send_kept() {
  for (; !kept_.empty(); kept_.pop_front()) {
    Kept& front = kept_.front();
    Datagrams rest{front.path, front.bytes, front.size};
    if (send_some(rest) != EAGAIN) continue;
    front.bytes = to_bytes(rest.bytes);
    return;
  }
}

int UdpSocket::send_some(Datagrams& datagrams) {
  if (can_segment_ && datagrams.bytes.size() > datagrams.size) {
    const int error = send_message(datagrams);
    // The first is a device that cannot segment, and the others a probe that exceeds its MTU.
    if (error != EIO && error != EINVAL && error != EMSGSIZE) return error;
    can_segment_ = error != EIO;
  }
  int error = 0;
  while (!datagrams.bytes.empty()) {
    ByteView rest = datagrams.bytes;
    error = send_message({datagrams.path, take(rest, datagrams.size), datagrams.size});
    if (error == EAGAIN) break;
    datagrams.bytes = rest;
  }
  return error;
}

int UdpSocket::send_message(const Datagrams& datagrams) {
  UdpMessage message;
  msghdr header = message.header(datagrams.bytes.data(), datagrams.bytes.size());
  header.msg_namelen = datagrams.path.remote.to_socket_address(&message.name);
  header.msg_controllen = 0;
  if (datagrams.bytes.size() > datagrams.size) {
    add_control(header, IPPROTO_UDP, UDP_SEGMENT, static_cast<std::uint16_t>(datagrams.size));
  }
  const Endpoint& local = datagrams.path.local;
  if (local != address_ && local.is_v6) {
    add_control(header, IPPROTO_IPV6, IPV6_PKTINFO, in6_pktinfo{std::bit_cast<in6_addr>(local.ip)});
  } else if (local != address_) {
    in_pktinfo source{};
    std::memcpy(&source.ipi_spec_dst, local.ip.data(), sizeof source.ipi_spec_dst);
    add_control(header, IPPROTO_IP, IP_PKTINFO, source);
  }
  // The first failure may be that of an earlier datagram, to any address.
  for (int attempt = 0; attempt < 2; ++attempt) {
    if (::sendmsg(handle_.native_handle(), &header, MSG_DONTWAIT) >= 0) return 0;
    if (errno == EAGAIN || errno == ENOBUFS) break;
    has_errors_ = true;
  }
  return errno;
}

}  // namespace dagferry::runtime
