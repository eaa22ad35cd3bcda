#include "net/quic/quic_transport.hpp"

#include "base/random.hpp"
#include "net/address.hpp"
#include "net/public_address.hpp"

namespace dagferry::net {
namespace {

using quic::Datagrams;
using quic::Endpoint;

// Linux segments at most 64 datagrams at once, which must fit into one of the largest size.
constexpr std::size_t batch_bytes_max = 65'000;
constexpr std::size_t batch_datagrams_max = 64;
// From here on a peer must show that its address is real, which costs it a round trip.
constexpr std::size_t unvalidated_handshakes_max = 32;
constexpr std::size_t answers_to_strangers_per_second = 2000;
// TCP's last bytes are delivered by the kernel after a close. QUIC's need us to stay.
constexpr Duration leaving_time = std::chrono::seconds(1);
// A NAT may refuse what comes just before a punch, or just after it has dropped a mapping.
constexpr Duration refusals_ignored_in_handshake = std::chrono::milliseconds(500);
constexpr Duration refusals_ignored_after_silence = std::chrono::seconds(2);
// ngtcp2 lets a packet go this much ahead of its pace, so finer timers would only cost time.
constexpr Duration timer_granularity = std::chrono::milliseconds(1);
constexpr std::size_t punches_max = 64;
constexpr std::size_t punch_bytes = 64;
constexpr Duration punch_interval = std::chrono::milliseconds(100);

constexpr std::uint8_t long_header_bit = 0x80;

// For a connection that the host has no session for.
class NoListener final : public Session::Listener {
  void on_stream_opened(StreamId /*id*/) override {}
  void on_stream_data(StreamId /*id*/, ByteView /*data*/) override {}
  void on_stream_ended(StreamId /*id*/) override {}
  void on_stream_reset(StreamId /*id*/, std::uint32_t /*code*/) override {}
};

}  // namespace

QuicTransport::QuicTransport(Host& host, Sockets& sockets, quic::MemoryLimits limits)
    : host_(&host), sockets_(&sockets), memory_(limits) {
  host.add_transport(*this);
}

Result<void> QuicTransport::check(const Multiaddr& address) const {
  if (is_quic_address(address)) return quic::check_built_in();
  return fail(ErrorCode::invalid_argument, "no transport takes such an address");
}

quic::Library& QuicTransport::library() {
  if (!library_) {
    library_ = quic::make_library(host_->key());
    output_.resize(batch_bytes_max);
  }
  return *library_;
}

// A socket that still carries connections can listen again.
Result<Multiaddr> QuicTransport::listen(const Multiaddr& address) {
  Endpoint socket = Endpoint::of(address);
  const auto known = open_sockets_.find(socket);
  if (known == open_sockets_.end() || known->second.is_listening) {
    const Result<Endpoint> opened = sockets_->open(socket);
    if (!opened) return fail("cannot listen on " + address.to_string(), opened.error());
    socket = *opened;
  }
  open_sockets_[socket].is_listening = true;
  return socket.to_multiaddr();
}

void QuicTransport::stop_listening() {
  for (auto& [address, socket] : open_sockets_) socket.is_listening = false;
  punches_.clear();
  close_unused_sockets();
}

void QuicTransport::close_unused_sockets() {
  std::erase_if(open_sockets_, [this](const auto& one) {
    const bool is_unused = !one.second.is_listening && one.second.link_count == 0;
    if (is_unused) sockets_->close(one.first);
    return is_unused;
  });
}

// A wildcard sorts first. Nothing leaves the machine from a loopback address.
std::optional<Endpoint> QuicTransport::listener_for(const Endpoint& remote) const {
  for (const auto& [address, socket] : open_sockets_) {
    if (socket.is_listening && address.is_v6 == remote.is_v6 &&
        (!is_loopback(address.to_multiaddr()) || is_loopback(remote.to_multiaddr()))) {
      return address;
    }
  }
  return std::nullopt;
}

Result<Endpoint> QuicTransport::socket_for(const Endpoint& remote) {
  if (const auto listener = listener_for(remote)) return *listener;
  for (const auto& [address, socket] : open_sockets_) {
    if (address.is_wildcard() && address.is_v6 == remote.is_v6) return address;
  }
  return sockets_->open({.is_v6 = remote.is_v6});
}

quic::Library::Setup QuicTransport::make_setup(const quic::Path& path, quic::Streams& streams) {
  return {++last_tag_, path, &streams, host_->limits().streams, sockets_->calendar_time()};
}

std::unique_ptr<Session> QuicTransport::make_session(quic::Tag tag, ConnectionId id) {
  Link& link = links_.at(tag);
  link.id = id;
  active_.insert(tag);
  Carrier& carrier = *this;
  return std::make_unique<QuicSession>(tag, carrier, link.streams);
}

std::unique_ptr<Session> QuicTransport::dial(ConnectionId id, const Multiaddr& address) {
  const Endpoint remote = Endpoint::of(address);
  const Result<Endpoint> socket = socket_for(remote);
  Link link{socket.value_or(Endpoint{.is_v6 = remote.is_v6}),
            std::make_shared<quic::Streams>(Side::dialer, host_->limits().streams)};
  if (socket) ++open_sockets_[*socket].link_count;
  if (!socket) link.failure = {ErrorCode::unreachable, socket.error().message};
  const quic::Library::Setup setup = make_setup({link.socket, remote}, *link.streams);
  link.streams->attach(library().connect(setup, address.peer.value_or(PeerId())));
  links_.emplace(setup.tag, std::move(link));
  return make_session(setup.tag, id);
}

void QuicTransport::punch(const Multiaddr& address, Instant now) {
  const Endpoint remote = Endpoint::of(address);
  const std::optional<Endpoint> socket = listener_for(remote);
  if (!socket || punches_.size() >= punches_max) return;
  punches_[remote] = {*socket, now, now + punch_time};
  send_punches(now);
}

void QuicTransport::send_punches(Instant now) {
  std::erase_if(punches_, [now](const auto& one) { return one.second.until <= now; });
  for (auto& [remote, punch] : punches_) {
    if (punch.next_at > now) continue;
    punch.next_at = now + punch_interval;
    std::array<std::uint8_t, punch_bytes> noise{};
    random_bytes(noise);
    // Without this bit it cannot be taken for the start of a handshake.
    noise.front() &= static_cast<std::uint8_t>(~long_header_bit);
    send_one(punch.socket, {punch.socket, remote}, noise);
  }
}

void QuicTransport::send_one(const Endpoint& socket, const quic::Path& path, ByteView datagram) {
  if (datagram.empty() || !open_sockets_.contains(socket)) return;
  std::ignore = sockets_->send(socket, {path, datagram, datagram.size()});
}

void QuicTransport::handle_datagrams(const Endpoint& socket, Datagrams datagrams, Instant now) {
  ByteView rest = datagrams.bytes;
  const auto route_next = [&] {
    return library().route(rest.first(std::min(rest.size(), datagrams.size)));
  };
  while (!rest.empty() && open_sockets_.contains(socket)) {
    const ByteView start = rest;
    const std::optional<quic::Tag> tag = route_next();
    take(rest, datagrams.size);
    while (tag && route_next() == tag) take(rest, datagrams.size);
    datagrams.bytes = start.first(start.size() - rest.size());
    if (tag) {
      const auto found = links_.find(*tag);
      if (found != links_.end() && found->second.socket == socket) read(*tag, datagrams, now);
    } else if ((start.front() & long_header_bit) != 0) {
      admit(socket, datagrams, now);
    } else {
      // Also without the fixed bit, which ngtcp2 clears on half of its connections.
      handle_stray(socket, datagrams, now);
    }
  }
}

void QuicTransport::read(quic::Tag tag, const Datagrams& datagrams, Instant now) {
  Link& link = links_.at(tag);
  if (link.failure) return;
  active_.insert(tag);
  const auto input = [&](Session::Listener& listener) -> Result<void> {
    for (ByteView rest = datagrams.bytes; !rest.empty() && !link.failure;) {
      const auto done =
          link.streams->read(datagrams.path, take(rest, datagrams.size), now, listener);
      if (!done) link.failure = done.error();
    }
    const std::size_t held_bytes = link.streams->connection().held_bytes();
    if (!memory_.count_held(link.memory, held_bytes) && !link.failure) {
      link.failure = {ErrorCode::disconnected, "the peer's packets take too much memory"};
    }
    if (link.failure) return std::unexpected(*link.failure);
    return {};
  };
  if (NoListener nobody; !link.id) {
    std::ignore = input(nobody);
    return;
  }
  host_->handle_input(*link.id, now, input);
  if (link.streams->connection().peer() != nullptr && unvalidated_.erase(tag) > 0) {
    punches_.erase(datagrams.path.remote);
  }
}

// The host makes room for a new connection by closing another, which no forged address may cause.
bool QuicTransport::is_under_load() const {
  const Limits& limits = host_->limits();
  return unvalidated_.size() >= std::min(unvalidated_handshakes_max, limits.handshakes / 2) ||
         host_->connection_count() >= limits.connections;
}

void QuicTransport::admit(const Endpoint& socket, const Datagrams& first, Instant now) {
  if (!open_sockets_.at(socket).is_listening) return;
  Link link{socket, std::make_shared<quic::Streams>(Side::listener, host_->limits().streams)};
  const quic::Library::Setup setup = make_setup(first.path, *link.streams);
  quic::Library::Admission admission = library().admit(setup, first.bytes, is_under_load(), now);
  if (!admission.connection) return send_one(socket, first.path, admission.reply);
  link.streams->attach(std::move(admission.connection));

  // The host hears of it only if the datagram is more than noise.
  NoListener nobody;
  const bool is_sound = link.streams->read(first.path, first.bytes, now, nobody).has_value();
  if (link.streams->heard_at() != now) return;
  const std::shared_ptr<quic::Streams> streams = link.streams;
  const auto make = [&](ConnectionId id) {
    links_.emplace(setup.tag, std::move(link));
    ++open_sockets_.at(socket).link_count;
    if (!admission.is_validated) unvalidated_.insert(setup.tag);
    return make_session(setup.tag, id);
  };
  if (is_sound && host_->accept(first.path.remote.to_multiaddr(), now, make)) return;
  const std::size_t size = streams->connection().write_close(true, output_, now);
  send_one(socket, first.path, ByteView(output_).first(size));
}

// It is either the peer's stateless reset, which looks like any packet, or it deserves ours.
void QuicTransport::handle_stray(const Endpoint& socket, const Datagrams& stray, Instant now) {
  if (!may_answer_stranger(now)) return;
  for (const auto& [tag, link] : links_) {
    if (link.socket != socket || link.streams->connection().remote() != stray.path.remote) continue;
    read(tag, stray, now);
    if (link.failure) return;
  }
  send_one(socket, stray.path, library().stateless_reset(stray.bytes));
}

bool QuicTransport::may_answer_stranger(Instant now) {
  if (now >= answering_since_ + std::chrono::seconds(1)) {
    answering_since_ = now;
    answer_count_ = 0;
  }
  return ++answer_count_ <= answers_to_strangers_per_second;
}

void QuicTransport::handle_refusal(const Endpoint& remote, ByteView quoted, Instant now) {
  if (!may_answer_stranger(now)) return;
  for (auto& [tag, link] : links_) {
    const quic::Connection& connection = link.streams->connection();
    if (link.failure || connection.remote() != remote || !connection.has_sent(quoted)) continue;
    if (connection.peer() == nullptr) {
      if (now - refusals_ignored_in_handshake < link.started_at) continue;
      link.failure = {ErrorCode::unreachable, "Connection refused"};
    } else {
      if (link.id && now < link.streams->heard_at() + refusals_ignored_after_silence) continue;
      link.failure = {ErrorCode::disconnected, "the peer's port is closed"};
    }
    active_.insert(tag);
  }
}

void QuicTransport::handle_timeout(Instant now) {
  send_punches(now);
  while (const std::optional<quic::Tag> tag = timers_.pop_due(now)) {
    Link& link = links_.at(*tag);
    active_.insert(*tag);
    if (link.failure) continue;
    if (auto alive = link.streams->connection().handle_timeout(now); !alive) {
      link.failure = alive.error();
    }
  }
}

Instant QuicTransport::poll_timeout() const {
  Instant earliest = timers_.next();
  for (const auto& [remote, punch] : punches_) earliest = std::min(earliest, punch.next_at);
  return earliest;
}

bool QuicTransport::flush(Instant now) {
  bool has_more = false;
  for (const quic::Tag tag : std::exchange(active_, {})) {
    const auto found = links_.find(tag);
    if (found != links_.end()) has_more = flush(tag, found->second, now) || has_more;
  }
  return has_more;
}

bool QuicTransport::flush(quic::Tag tag, Link& link, Instant now) {
  link.started_at = std::min(link.started_at, now);
  if (link.is_leaving) link.leave_by = std::min(link.leave_by, now + leaving_time);
  bool has_more = false;
  const bool is_wanted = link.id || link.is_leaving;
  if (is_wanted && !link.failure) {
    const Result<bool> sent = send_burst(link, now);
    if (!sent) link.failure = sent.error();
    has_more = sent.value_or(false);
  }
  const bool has_left = link.is_leaving && (link.streams->is_delivered() || link.leave_by <= now);
  if (link.failure || has_left || !is_wanted) {
    end(tag, link.failure.value_or(Error{ErrorCode::disconnected, "we closed the connection"}),
        now);
    return true;
  }
  if (has_more || sockets_->is_full(link.socket)) active_.insert(tag);
  const Instant due = std::min(link.streams->connection().poll_timeout(), link.leave_by);
  timers_.set(tag, std::max(due, now + timer_granularity));
  if (!link.id || !link.streams->has_report()) return has_more;
  host_->handle_input(*link.id, now, [&](Session::Listener& listener) {
    link.streams->report(listener);
    return Result<void>();
  });
  return true;
}

// Datagrams of one size and path go to the socket together. True if more may be waiting.
Result<bool> QuicTransport::send_burst(Link& link, Instant now) {
  if (sockets_->is_full(link.socket)) return false;
  quic::Connection& connection = link.streams->connection();
  const MutableBytes buffer = MutableBytes(output_).first(
      std::clamp(connection.burst_bytes(), quic::datagram_bytes_max, batch_bytes_max));
  std::uint64_t allowance =
      memory_.count_unacknowledged(link.memory, link.streams->stats().unacknowledged_bytes);
  // The probes of a dead link repeat old bytes. New ones would look like progress.
  if (connection.is_unanswered()) allowance = 1;
  Datagrams batch;
  const auto send_batch = [&]() -> Result<void> {
    if (batch.bytes.empty()) return {};
    const Result<void> sent = sockets_->send(link.socket, std::exchange(batch, {}));
    // Later, a route that is gone may come back, and until then the datagrams count as lost.
    return connection.peer() == nullptr ? sent : Result<void>();
  };
  std::size_t used = 0;
  std::size_t size = 0;
  for (std::size_t count = 0;
       count < batch_datagrams_max && used + quic::datagram_bytes_max <= buffer.size(); ++count) {
    const MutableBytes room = buffer.subspan(used, quic::datagram_bytes_max);
    size = TRY(link.streams->write_datagram(room, allowance, now));
    if (size == 0) break;
    const quic::Path path = connection.written_path();
    if (size > batch.size || path != batch.path) TRY(send_batch());
    if (batch.bytes.empty()) batch = {path, room.first(0), size};
    batch.bytes = {batch.bytes.data(), batch.bytes.size() + size};
    used += size;
    if (size < batch.size) TRY(send_batch());
    if (sockets_->is_full(link.socket)) break;
  }
  TRY(send_batch());
  link.streams->end_burst(now);
  memory_.count_unacknowledged(link.memory, link.streams->stats().unacknowledged_bytes);
  return size > 0;
}

void QuicTransport::end(quic::Tag tag, const Error& error, Instant now) {
  if (const std::optional<ConnectionId> id = links_.at(tag).id) {
    host_->handle_closed(*id, error, now);
  }
  const auto removed = links_.extract(tag);
  const Link& link = removed.mapped();
  quic::Connection& connection = link.streams->connection();
  if (const std::size_t size = connection.write_close(false, output_, now); size > 0) {
    send_one(link.socket, connection.written_path(), ByteView(output_).first(size));
  }
  timers_.set(tag, never);
  unvalidated_.erase(tag);
  memory_.forget(link.memory);
  if (const auto found = open_sockets_.find(link.socket); found != open_sockets_.end()) {
    --found->second.link_count;
  }
  close_unused_sockets();
}

void QuicTransport::on_go_away(quic::Tag tag) {
  links_.at(tag).is_leaving = true;
  active_.insert(tag);
}

void QuicTransport::on_close(quic::Tag tag) {
  links_.at(tag).id.reset();
  active_.insert(tag);
}

void QuicTransport::say_goodbye() {
  stop_listening();
  for (auto& [tag, link] : links_) {
    link.is_leaving = link.streams->connection().peer() != nullptr;
    on_close(tag);
  }
}

}  // namespace dagferry::net
