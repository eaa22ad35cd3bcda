// Trustless gateways on the simulator's clock, and the HTTP client that reaches them.
#pragma once

#include <map>

#include "net/http_client.hpp"
#include "support/simulation.hpp"

namespace dagferry::test {

// Serves a DAG as raw blocks and CARs. A CAR breaks off at the first block that is missing.
class SimulatedGateway {
 public:
  struct Request {
    Cid root;
    bool is_car = false;
    bool is_subtree = false;
    std::string token;
    Instant at;
  };

  struct Reply {
    enum class End : std::uint8_t { whole, broken, frozen };

    static Reply text(int status, std::string_view body = "", Duration retry_after = {});
    static Reply car(Dag& dag, const Cid& root, std::span<const Cid> cids);

    net::HttpHead head;
    Bytes body;
    End end = End::whole;
    // Before the first byte.
    Duration delay = 1ms;
  };

  explicit SimulatedGateway(Dag& dag) : dag_(&dag) {}

  // May change each reply.
  std::function<void(const Request&, Reply&)> fault;
  // A request beyond this many open ones is answered with 429 and `retry_after`.
  std::size_t open_max = SIZE_MAX;
  Duration retry_after{};
  // A body arrives in pieces of up to this size, one in each `piece_time`.
  std::size_t piece_bytes_max = 256 << 10;
  Duration piece_time = 100us;

  std::vector<Request> requests;
  std::size_t refused = 0;
  // Responses that are neither cancelled nor sent to their end.
  [[nodiscard]] std::size_t open() const { return open_.use_count() - 1; }

 private:
  friend class SimulatedHttp;

  Reply answer(const Request& request);

  Dag* dag_;
  std::shared_ptr<const void> open_ = std::make_shared<char>();
};

// The HTTP client of one endpoint. A URL without a gateway is unreachable.
class SimulatedHttp final : public net::HttpClient {
 public:
  SimulatedHttp(Simulation& simulation, Endpoint& endpoint)
      : simulation_(&simulation), endpoint_(&endpoint) {}

  std::unique_ptr<net::HttpResponse> get(const net::HttpRequest& request,
                                         std::function<void()> wake) override;

  // By their URLs, like "http://gateway.test".
  std::map<std::string, SimulatedGateway*> gateways;

 private:
  Simulation* simulation_;
  Endpoint* endpoint_;
};

}  // namespace dagferry::test
