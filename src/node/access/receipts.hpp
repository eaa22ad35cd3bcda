#pragma once

#include "net/host.hpp"

namespace dagferry::detail {

// Lets a receiver tell a `send` that it has all of it. The sender cannot tell that by itself: the
// last blocks may be lost on their way, and a receiver asks only for what it lacks.
class Receipts final : public net::Protocol {
 public:
  // Returns whether the proof is that of a ticket which is being sent.
  using Handler = std::function<bool(const std::string& peer, const std::string& proof)>;
  using Callback = std::move_only_function<void(Result<void>)>;

  explicit Receipts(net::Host& host) : host_(&host) {}

  void set_handler(Handler handler) { handler_ = std::move(handler); }
  // Calls back exactly once, by Connection::closing_timeout and a keep-alive at the latest.
  void send(net::ConnectionId connection, const std::string& proof, Callback callback);

  [[nodiscard]] std::string_view name() const override { return "/dagferry/receipt/1.0.0"; }
  void on_accepted(net::StreamRef stream, Instant now) override;
  void on_data(net::StreamRef stream, ByteView data, Instant now) override;
  void on_ended(net::StreamRef stream, Instant now) override;
  void on_failed(net::StreamRef stream, const Error& error, Instant now) override;

 private:
  void finish(net::StreamRef stream, Result<void> result);

  net::Host* host_;
  Handler handler_;
  std::map<net::StreamRef, Callback> outgoing_;
  // What has come of each proof.
  std::map<net::StreamRef, std::string> incoming_;
};

}  // namespace dagferry::detail
