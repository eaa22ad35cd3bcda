// A transport whose sessions do as a test says, for what a host does with any transport.
#pragma once

#include "net/host.hpp"

namespace dagferry::test {

class FakeSession final : public net::Session {
 public:
  explicit FakeSession(std::function<void()> on_close) : on_close_(std::move(on_close)) {}

  // Set once established.
  std::optional<net::PeerId> remote;
  net::LinkStats link;
  std::map<net::StreamId, Bytes> written;

  [[nodiscard]] bool established() const override { return remote.has_value(); }
  void close() override { on_close_(); }
  [[nodiscard]] const net::PeerId& peer() const override { return remote.value(); }
  [[nodiscard]] std::string_view security() const override { return "none"; }
  [[nodiscard]] net::LinkStats stats() const override { return link; }
  [[nodiscard]] Instant heard_at() const override { return {}; }
  Result<void> handle_timeout(Instant /*now*/) override { return {}; }
  [[nodiscard]] Instant poll_timeout() const override { return never; }
  void shorten_keepalive(Duration /*patience*/, Instant /*until*/) override {}
  void allow_extra_streams(std::size_t /*count*/) override {}
  void go_away() override {}
  net::StreamId open_stream() override { return ++last_stream_; }
  void write(net::StreamId id, SharedBytes data) override { append(written[id], data.view()); }
  void close_stream(net::StreamId /*id*/) override {}
  void reset_stream(net::StreamId /*id*/) override {}
  void release_credit(net::StreamId /*id*/, std::size_t /*bytes*/, Instant /*now*/) override {}
  [[nodiscard]] std::size_t send_credit(net::StreamId /*id*/) const override { return 0; }

 private:
  std::function<void()> on_close_;
  net::StreamId last_stream_ = 0;
};

// Takes the addresses that end in /quic-v1.
class FakeTransport final : public net::Transport {
 public:
  explicit FakeTransport(net::Host& host) : host_(&host) { host.add_transport(*this); }

  std::map<net::ConnectionId, FakeSession*> sessions;
  std::vector<std::pair<net::ConnectionId, net::Multiaddr>> dialed;
  std::vector<net::ConnectionId> closed;

  std::optional<net::ConnectionId> accept(const net::Multiaddr& remote, Instant now) {
    return host_->accept(remote, now, [this](net::ConnectionId id) { return make_session(id); });
  }

  void establish(net::ConnectionId id, const net::PeerId& peer, Instant now) {
    host_->handle_input(id, now, [&](net::Session::Listener&) {
      sessions.at(id)->remote = peer;
      return Result<void>();
    });
  }

  [[nodiscard]] Result<void> check(const net::Multiaddr& address) const override {
    if (address.components.back().code == net::Multiaddr::Code::quic_v1) return {};
    return fail(ErrorCode::invalid_argument, "it is not QUIC");
  }
  std::unique_ptr<net::Session> dial(net::ConnectionId id, const net::Multiaddr& address) override {
    dialed.emplace_back(id, address);
    return make_session(id);
  }
  Result<net::Multiaddr> listen(const net::Multiaddr& address) override { return address; }
  void stop_listening() override {}

 private:
  std::unique_ptr<net::Session> make_session(net::ConnectionId id) {
    auto session = std::make_unique<FakeSession>([this, id] {
      sessions.erase(id);
      closed.push_back(id);
    });
    sessions[id] = session.get();
    return session;
  }

  net::Host* host_;
};

}  // namespace dagferry::test
