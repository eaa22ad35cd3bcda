#pragma once

#include <mutex>

#include "api/message.hpp"
#include "api/views.hpp"

namespace dagferry::api {

// The admin API, the metrics and the dashboard of a node, which must outlive it. It trusts whoever
// asks. docs/openapi.yaml describes it. Safe to use from several threads.
class Api {
 public:
  // What only `serve` knows.
  struct Daemon {
    std::vector<std::string> addresses;
    // For the transfers that are started here.
    MonitorOptions monitor;
  };

  explicit Api(Node& node) : node_(&node), started_(calendar_now()) {}

  void set_daemon(Daemon daemon);
  Response handle(const Request& request);

 private:
  struct Call {
    const Request& request;
    // What stands for "{...}" in the route.
    std::string id;
  };
  struct Route {
    std::string_view method;
    std::string_view path;
    // The names that its query may have.
    std::vector<std::string_view> parameters;
    Result<Response> (Api::*answer)(const Call&);
  };

  static const std::vector<Route>& routes();
  Daemon daemon();

  Result<Response> get_dashboard(const Call& call);
  Result<Response> get_health(const Call& call);
  Result<Response> get_metrics(const Call& call);
  Result<Response> get_index(const Call& call);
  Result<Response> get_description(const Call& call);
  Result<Response> get_node(const Call& call);
  Result<Response> get_roots(const Call& call);
  Result<Response> get_peers(const Call& call);
  Result<Response> get_peer(const Call& call);
  Result<Response> get_audit(const Call& call);
  Result<Response> get_events(const Call& call);

  Result<Response> get_transfers(const Call& call);
  Result<Response> get_transfer(const Call& call);
  Result<Response> start_transfer(const Call& call);
  Result<Response> change_transfer(const Call& call);
  Result<Response> prune_transfers(const Call& call);

  Node* node_;
  Time started_;
  std::mutex mutex_;
  Daemon daemon_;
};

Response json_response(const Json& body, int status = 200);
// The last value, or empty.
std::string query_value(const Request& request, const std::string& name);

// Runs "pause", "resume", "restart" or "cancel", and returns the transfer as it then stands.
Result<TransferInfo> apply_action(const Transfers& transfers, std::string_view action,
                                  const TransferId& id);

}  // namespace dagferry::api
