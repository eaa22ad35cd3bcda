#pragma once

#include <functional>

#include "net/host.hpp"

namespace dagferry::net {

// Tells peers who we are, and asks each new one. Their answers go into the host's address book.
class Identify final : public Protocol {
 public:
  using Callback = std::move_only_function<void(Result<PeerInfo>)>;

  Identify(Host& host, std::string agent) : host_(&host), agent_(std::move(agent)) {}

  [[nodiscard]] const std::vector<Multiaddr>& listen_addresses() const { return listening_; }
  void set_listen_addresses(std::vector<Multiaddr> addresses) { listening_ = std::move(addresses); }
  [[nodiscard]] const std::vector<Multiaddr>& circuits() const { return circuits_; }
  // Also tells the peers that are connected, because DHT servers pass our addresses on.
  void set_circuits(std::vector<Multiaddr> circuits);
  // Calls back exactly once, by Connection::closing_timeout and a keep-alive at the latest.
  void ask(ConnectionId connection, Callback callback);

  [[nodiscard]] std::string_view name() const override { return "/ipfs/id/1.0.0"; }
  [[nodiscard]] bool is_offered(bool /*is_limited*/) const override { return true; }
  void on_connected(ConnectionId connection, Instant now) override;
  void on_accepted(StreamRef stream, Instant now) override;
  void on_data(StreamRef stream, ByteView data, Instant now) override;
  void on_ended(StreamRef stream, Instant now) override;
  void on_failed(StreamRef stream, const Error& error, Instant now) override;

 private:
  struct Question {
    Callback callback;
    Bytes answer;
  };

  // We only send it, so it is not among the host's protocols.
  class Push final : public Protocol {
    [[nodiscard]] std::string_view name() const override { return "/ipfs/id/push/1.0.0"; }
    void on_accepted(StreamRef /*stream*/, Instant /*now*/) override {}
    void on_data(StreamRef /*stream*/, ByteView /*data*/, Instant /*now*/) override {}
    void on_ended(StreamRef /*stream*/, Instant /*now*/) override {}
    void on_failed(StreamRef /*stream*/, const Error& /*error*/, Instant /*now*/) override {}
  };

  void describe_self(StreamRef stream);

  Host* host_;
  std::string agent_;
  std::vector<Multiaddr> listening_;
  std::vector<Multiaddr> circuits_;
  Push push_;
  std::map<StreamRef, Question> questions_;
};

}  // namespace dagferry::net
