#pragma once

#include "proto/graphsync/errand.hpp"
#include "runtime/workers.hpp"

namespace dagferry::runtime {

// Runs errands at trustless gateways. Each has a thread while it runs, which also hashes its
// blocks.
class GatewayClient {
 public:
  // Runs a task on the loop's thread.
  using Post = std::function<void(std::move_only_function<void(Instant now)>)>;

  explicit GatewayClient(Post post) : post_(std::move(post)) {}
  GatewayClient(const GatewayClient&) = delete;
  GatewayClient& operator=(const GatewayClient&) = delete;
  ~GatewayClient() { stop(); }

  // On the loop's thread. The courier must not start an errand after stop().
  Result<std::shared_ptr<graphsync::Courier>> open(const std::string& url, const std::string& token,
                                                   const std::string& ca_file,
                                                   graphsync::Courier::Deliver deliver);
  // Ends every errand, and waits for the threads.
  void stop();

 private:
  static constexpr std::size_t threads_max = 64;

  Post post_;
  std::stop_source stopping_;
  std::unique_ptr<Workers> workers_ = std::make_unique<Workers>(threads_max);
};

}  // namespace dagferry::runtime
