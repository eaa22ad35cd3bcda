#pragma once

#include "ipld/block.hpp"
#include "proto/gateway/client.hpp"
#include "proto/gateway/client_quirks.hpp"

namespace dagferry::gateway {

// One HTTP request to a gateway, and the verified blocks of its response.
class Exchange {
 public:
  struct Target {
    Cid root;
    bool is_car = false;
    // Of a CAR: it also has the blocks under the root.
    bool is_subtree = false;
  };

  struct Progress {
    std::vector<ipld::Block> blocks;
    // Set in the last one.
    std::optional<Verdict> verdict;
  };

  // `wake` is called when poll() has something to do.
  Exchange(net::HttpClient& http, const Endpoint& endpoint, Target target,
           const std::function<void()>& wake);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  [[nodiscard]] const Target& target() const { return target_; }
  // Takes what the last job has decoded, and gives the next job what has arrived since. It adds
  // that to `received_bytes`. The gateway is held back while this is not called.
  Progress poll(const JobQueue& jobs, std::uint64_t& received_bytes);

 private:
  struct Body;

  std::optional<Verdict> read_error_page(const net::HttpHead& head);

  Target target_;
  bool sent_token_;
  std::unique_ptr<net::HttpResponse> response_;
  // Shared with the job that decodes it.
  std::shared_ptr<Body> body_;
  Bytes error_page_;
};

}  // namespace dagferry::gateway
