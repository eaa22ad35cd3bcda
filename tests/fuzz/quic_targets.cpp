// A guess never gets past QUIC's encryption. So the input steers two real hosts and the network
// between them, and can put any bytes on that network.
#include "fuzz/targets.hpp"
#include "net/quic/quic_transport.hpp"

namespace dagferry::fuzz {
namespace {

using Address = net::quic::Endpoint;

// Sends on each stream the low bytes of 0, 1, 2 and so on, and expects the same.
class Counter final : net::QuicTransport::Sockets, net::Protocol {
 public:
  explicit Counter(std::uint8_t number) : address{.ip = {10, 0, 0, number}, .port = 1} {
    host.set_limits({.handshakes = 4, .streams = 4});
    host.add_protocol(*this);
    std::ignore = host.listen(address.to_multiaddr());
  }

  void settle(Instant now) {
    host.handle_timeout(now);
    transport.handle_timeout(now);
    while (transport.flush(now)) host.handle_timeout(now);
  }

  void open_stream(const net::PeerId& peer) {
    const auto connection = host.find_connection(peer);
    if (const auto stream = host.open_stream(connection.value_or(0), *this)) streams_[*stream];
  }

  net::StreamRef pick_stream(std::size_t choice) {
    if (streams_.empty()) return {};
    return std::next(streams_.begin(), static_cast<int>(choice % streams_.size()))->first;
  }

  void write(net::StreamRef stream, std::size_t size) {
    Bytes bytes(size);
    std::uint8_t& next = streams_[stream].next_sent;
    for (std::uint8_t& byte : bytes) byte = next++;
    host.write(stream, SharedBytes(std::move(bytes)));
  }

  Address address;
  net::Host host{net::PrivateKey::generate()};
  net::QuicTransport transport{host, *this};
  std::deque<Bytes> outgoing;

 private:
  struct Counts {
    std::uint8_t next_sent = 0;
    std::uint8_t next_received = 0;
  };

  Result<Address> open(const Address& wanted) override { return wanted; }
  void close(const Address& /*socket*/) override {}
  Result<void> send(const Address& /*socket*/, const net::quic::Datagrams& datagrams) override {
    for (ByteView rest = datagrams.bytes; !rest.empty();)
      outgoing.push_back(to_bytes(take(rest, datagrams.size)));
    return {};
  }
  [[nodiscard]] bool is_full(const Address& /*socket*/) const override { return false; }
  [[nodiscard]] std::time_t calendar_time() const override { return std::time(nullptr); }

  [[nodiscard]] std::string_view name() const override { return "/count"; }
  void on_accepted(net::StreamRef stream, Instant /*now*/) override { streams_[stream]; }
  void on_data(net::StreamRef stream, ByteView data, Instant now) override {
    std::uint8_t& next = streams_[stream].next_received;
    for (const std::uint8_t byte : data) ensure(byte == next++, "a stream's bytes arrive intact");
    host.release_credit(stream, data.size(), now);
  }
  void on_ended(net::StreamRef /*stream*/, Instant /*now*/) override {}
  void on_failed(net::StreamRef stream, const Error& /*error*/, Instant /*now*/) override {
    streams_.erase(stream);
  }

  std::map<net::StreamRef, Counts> streams_;
};

enum class Step : std::uint8_t {
  dial,
  deliver,
  deliver_from_elsewhere,
  lose,
  repeat,
  reorder,
  damage,
  inject,
  wait,
  open,
  write,
  close,
  reset,
  disconnect,
  count
};

void carry(Counter& from, Counter& to, std::size_t count, std::uint16_t port, Instant now) {
  for (; count > 0 && !from.outgoing.empty(); --count, from.outgoing.pop_front()) {
    const Bytes& bytes = from.outgoing.front();
    const net::quic::Path path{to.address, {.ip = from.address.ip, .port = port}};
    to.transport.handle_datagrams(to.address, {path, bytes, bytes.size()}, now);
  }
}

void disturb(Step step, std::size_t value, std::deque<Bytes>& datagrams) {
  if (datagrams.empty()) return;
  Bytes& chosen = datagrams[value % datagrams.size()];
  if (step == Step::repeat) datagrams.push_back(chosen);
  if (step == Step::reorder) std::swap(chosen, datagrams.front());
  if (step == Step::damage && !chosen.empty()) chosen[value / 4 % chosen.size()] ^= 1U << value % 8;
  if (step == Step::lose) datagrams.pop_front();
}

// Each step has two bytes: who does what, and a value.
void run_quic(ByteView input) {
  Counter first(1);
  Counter second(2);
  Instant now = Instant() + std::chrono::hours(1);
  for (int steps = 0; input.size() >= 2 && steps < 300; ++steps) {
    const ByteView head = take(input, 2);
    Counter& actor = head[0] % 2 == 0 ? first : second;
    Counter& other = head[0] % 2 == 0 ? second : first;
    const net::PeerId peer = other.host.key().public_key().peer_id();
    const std::size_t value = head[1];
    switch (const auto step = static_cast<Step>(head[0] / 2 % std::to_underlying(Step::count))) {
      case Step::dial: {
        net::Multiaddr address = other.address.to_multiaddr();
        address.peer = peer;
        std::ignore = actor.host.connect(address, now);
        break;
      }
      case Step::deliver:
      case Step::deliver_from_elsewhere:
        carry(actor, other, value, step == Step::deliver ? 1 : 2, now);
        break;
      case Step::inject: {
        // Only a datagram of full size can start a connection.
        Bytes& datagram = actor.outgoing.emplace_front(to_bytes(take(input, value)));
        if (value % 2 == 1) datagram.resize(1200);
        break;
      }
      case Step::wait:
        now += std::chrono::milliseconds(value * value);
        break;
      case Step::open:
        actor.open_stream(peer);
        break;
      case Step::write:
        actor.write(actor.pick_stream(value), value * value);
        break;
      case Step::close:
        actor.host.close_stream(actor.pick_stream(value));
        break;
      case Step::reset:
        actor.host.reset_stream(actor.pick_stream(value));
        break;
      case Step::disconnect:
        actor.host.disconnect(actor.pick_stream(value).connection, {});
        break;
      default:
        disturb(step, value, actor.outgoing);
    }
    first.settle(now);
    second.settle(now);
  }
}

// Each of the steps, by the dialer, followed by a round trip.
Bytes quic_seed(std::initializer_list<Step> steps) {
  const auto by_dialer = [](Step step) {
    return static_cast<std::uint8_t>(2 * std::to_underlying(step));
  };
  const std::uint8_t there = by_dialer(Step::deliver);
  const std::uint8_t back = there | 1U;
  Bytes bytes;
  for (const Step step : steps)
    append(bytes, Bytes{by_dialer(step), 200, there, 255, by_dialer(Step::wait), 6, back, 255});
  return bytes;
}

}  // namespace

std::vector<Target> quic_targets() {
  using enum Step;
  return {{"quic",
           run_quic,
           {quic_seed({dial, deliver, open, write, lose, open, write, reorder, close, reset}),
            quic_seed({dial, dial, dial, dial, open, write, deliver_from_elsewhere, disconnect})}}};
}

}  // namespace dagferry::fuzz
