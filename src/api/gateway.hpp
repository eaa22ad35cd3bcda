#pragma once

#include "api/gateway_request.hpp"
#include "api/server.hpp"

namespace dagferry::api {

// A trustless gateway for what the node shares, as in
// specs.ipfs.tech/http-gateways/trustless-gateway.
class Gateway {
 public:
  // `node` must outlive it. Clients are told to come back until start().
  static Result<std::unique_ptr<Gateway>> open(const Endpoint& endpoint, Node& node);
  explicit Gateway(Node& node) : exporter_(node) {}

  void start() { is_started_ = true; }
  [[nodiscard]] const Endpoint& endpoint() const { return server_->endpoint(); }

 private:
  // Counts one client's request for as long as it lives.
  using Seat = std::shared_ptr<void>;

  Response handle(const Request& request);
  Result<Response> answer(const Request& request, const detail::Grant& grant, const Seat& seat);
  // Null if there are too many.
  Seat take_seat(const std::string& client);
  Result<void> send_car(Stream& stream, const Request& request, const detail::Grant& grant,
                        const detail::Exporter::Selection& selection, const Cid& root) const;
  Result<void> send(Stream& stream, const Request& request, ByteView bytes) const;

  detail::Exporter exporter_;
  std::atomic<bool> is_started_ = false;
  std::mutex mutex_;
  std::map<std::string, std::size_t> seats_;
  std::size_t seat_count_ = 0;
  std::unique_ptr<Server> server_;
};

}  // namespace dagferry::api
