#include "support/udp_network.hpp"

namespace dagferry::test {

// One endpoint's machine, which has one IP address.
class UdpNetwork::Sockets final : net::QuicTransport::Sockets {
 public:
  Sockets(UdpNetwork& network, Endpoint& of, Address at)
      : transport(of.host, *this, network.memory),
        endpoint(&of),
        inside(at),
        outside(at),
        network_(&network) {}

  bool flush() {
    const bool has_more = transport.flush(simulation().now());
    const Instant due = std::max(simulation().now(), transport.poll_timeout());
    if (due >= timer_due_) return has_more;
    timer_due_ = due;
    simulation().schedule(due - simulation().now(), *endpoint, [this, due] {
      if (timer_due_ != due) return;
      timer_due_ = never;
      transport.handle_timeout(due);
    });
    return has_more;
  }

  void receive(const Datagram& datagram) {
    const Address local{.ip = inside.ip, .port = datagram.to.port};
    if (const auto found = sockets_.find(local.port); found != sockets_.end()) {
      return transport.handle_datagrams(
          found->second, {{local, datagram.from}, datagram.bytes, datagram.bytes.size()},
          simulation().now());
    }
    for (const auto& [id, sender] : network_->machines_) {
      if (sender->outside.ip != datagram.from.ip) continue;
      simulation().schedule(network_->weather.delay, *sender->endpoint, [sender, datagram] {
        sender->transport.handle_refusal(datagram.to, datagram.bytes, sender->simulation().now());
      });
    }
  }

  net::QuicTransport transport;
  Endpoint* endpoint;
  // They differ behind a NAT.
  Address inside;
  Address outside;

 private:
  Result<Address> open(const Address& wanted) override {
    Address address = wanted;
    if (address.port == 0) address.port = ++last_port_;
    return sockets_[address.port] = address;
  }
  void close(const Address& socket) override { sockets_.erase(socket.port); }

  Result<void> send(const Address& socket, const net::quic::Datagrams& datagrams) override {
    const UdpWeather& weather = network_->weather;
    const Instant now = simulation().now();
    for (ByteView rest = datagrams.bytes; !rest.empty();) {
      const Datagram datagram{{.ip = outside.ip, .port = socket.port},
                              datagrams.path.remote,
                              to_bytes(take(rest, datagrams.size))};
      if (network_->filter && !network_->filter(datagram)) continue;
      if (busy_until_ > now + weather.queue_time) continue;
      busy_until_ = std::max(busy_until_, now);
      if (weather.bytes_per_second != 0)
        busy_until_ += Duration(1s) * datagram.bytes.size() / weather.bytes_per_second;
      network_->send_after(busy_until_ - now, datagram);
    }
    return {};
  }

  [[nodiscard]] bool is_full(const Address& /*socket*/) const override { return false; }
  [[nodiscard]] std::time_t calendar_time() const override { return std::time(nullptr); }
  [[nodiscard]] Simulation& simulation() const { return *network_->simulation_; }

  UdpNetwork* network_;
  std::map<std::uint16_t, Address> sockets_;
  std::uint16_t last_port_ = 50'000;
  Instant timer_due_ = never;
  Instant busy_until_;
};

void UdpNetwork::plug_in(Endpoint& endpoint) {
  Sockets*& known = machines_[endpoint.id];
  const auto sockets =
      std::make_shared<Sockets>(*this, endpoint, known != nullptr ? known->inside : new_address());
  known = sockets.get();
  endpoint.flush = [sockets] { return sockets->flush(); };
  endpoint.location = endpoint.host.listen(sockets->inside.to_multiaddr()).value().to_string();
}

UdpNetwork::Address UdpNetwork::new_address() {
  return {.ip = {10, 0, 0, ++last_host_}, .port = listening_port};
}

net::Transport& UdpNetwork::transport_of(const Endpoint& endpoint) {
  return machines_.at(endpoint.id)->transport;
}

UdpNetwork::Address UdpNetwork::address_of(const Endpoint& endpoint) const {
  return machines_.at(endpoint.id)->outside;
}

void UdpNetwork::move(const Endpoint& endpoint, const Address& to) {
  machines_.at(endpoint.id)->outside = to;
}

void UdpNetwork::send(const Datagram& datagram) { send_after({}, datagram); }

void UdpNetwork::send_after(Duration delay, const Datagram& datagram) {
  if ((datagram.bytes.front() & 0x80U) == 0) {
    const std::string id(as_text(datagram.bytes).substr(1, 8));
    if (silenced_ids_.contains(id)) return;
    seen_ids_.insert(id);
  }
  const auto happens = [this](std::size_t percent) { return simulation_->pick(100) < percent; };
  if (datagram.bytes.size() > weather.datagram_bytes_max || happens(weather.lost_percent)) return;
  for (const auto& [id, receiver] : machines_) {
    if (receiver->outside.ip != datagram.to.ip) continue;
    for (int copies = happens(weather.repeated_percent) ? 2 : 1; copies > 0; --copies) {
      simulation_->schedule(delay + weather.delay + simulation_->up_to(weather.jitter),
                            *receiver->endpoint,
                            [receiver, datagram] { receiver->receive(datagram); });
    }
  }
}

}  // namespace dagferry::test
