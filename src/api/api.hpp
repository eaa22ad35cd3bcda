// What the program needs of the admin API, beside dagferry/http.hpp.
#pragma once

#include <mutex>

#include "dagferry/http.hpp"

namespace dagferry::api {

// The admin API on Unix sockets, whose clients it trusts. Its threads start with the first client.
class SocketApi {
 public:
  explicit SocketApi(Node& node) : node_(&node) {}

  // Serves a copy of the connected socket, and returns at once. Safe to call from several threads.
  Result<void> adopt(int socket);

 private:
  Node* node_;
  std::mutex mutex_;
  std::shared_ptr<detail::HttpLoop> loop_;
};

// Runs "pause", "resume", "restart" or "cancel", and returns the transfer as it then stands.
Result<TransferInfo> apply_action(const Transfers& transfers, std::string_view action,
                                  const TransferId& id);

}  // namespace dagferry::api
