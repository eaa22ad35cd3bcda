#pragma once

#include <boost/asio/ip/udp.hpp>
#include <deque>

#include "net/quic/path.hpp"

namespace dagferry::runtime {

// A UDP socket that never blocks, and moves many datagrams in one system call.
class UdpSocket {
 public:
  using Endpoint = net::quic::Endpoint;
  using Datagrams = net::quic::Datagrams;

  // Room for the most that one receive() gives.
  static constexpr std::size_t batch_bytes_max = 64 << 10;
  static constexpr std::size_t batches_max = 8;

  // An ICMP message that a port is closed, with the start of what we sent there.
  struct Refusal {
    Endpoint remote;
    Bytes quoted;
  };

  explicit UdpSocket(boost::asio::io_context& context) : handle_(context) {}

  Result<void> bind(const Endpoint& address);
  // With the real port.
  [[nodiscard]] const Endpoint& address() const { return address_; }
  boost::asio::ip::udp::socket& handle() { return handle_; }

  // What has arrived, which lies in `buffer`.
  std::vector<Datagrams> receive(MutableBytes buffer);
  std::vector<Refusal> take_refusals();

  // Keeps a little of what the kernel has no room for. Fails if there is no way to the address.
  Result<void> send(const Datagrams& datagrams);
  // Whether send() kept something, which send_kept() must send once the socket is writable.
  [[nodiscard]] bool is_full() const { return !kept_.empty(); }
  void send_kept();

 private:
  struct Kept {
    net::quic::Path path;
    Bytes bytes;
    std::size_t size;
  };

  // Both return an errno. The first leaves in `datagrams` what it did not send.
  int send_some(Datagrams& datagrams);
  int send_message(const Datagrams& datagrams);

  boost::asio::ip::udp::socket handle_;
  Endpoint address_;
  std::deque<Kept> kept_;
  bool can_segment_ = false;
  // A call has failed, which is how the kernel says that its queue of errors has an entry.
  bool has_errors_ = false;
};

}  // namespace dagferry::runtime
