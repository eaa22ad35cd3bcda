#pragma once

#include <future>

#include "net/protocols/identify.hpp"
#include "net/protocols/ping.hpp"
#include "net/relay/nat_traversal.hpp"
#include "net/relay/relay_server.hpp"
#include "node/access/receipts.hpp"
#include "proto/names/client.hpp"
#include "proto/names/server.hpp"
#include "proto/routing/router.hpp"
#include "proto/stack.hpp"
#include "runtime/loop.hpp"
#include "runtime/workers.hpp"

namespace dagferry::detail {

// The state machines of one identity, on a running loop with its workers.
class Network final : private runtime::Loop::Machine {
 public:
  // What tasks on the loop's thread may use.
  struct Parts {
    Parts(net::PrivateKey key, graphsync::Config config, datatransfer::Config transfer_config,
          RoutingOptions routing, runtime::Loop::Machine& machine);

    net::HttpClient& http_client();

    net::Host host;
    net::Identify identify;
    net::Ping ping;
    net::NatTraversal nat;
    net::RelayServer relay;
    Receipts receipts{host};
    names::Client name_client{host};
    names::Server name_server{host};
    routing::Router router;
    proto::Stack stack;
    graphsync::Engine& engine = stack.engine();
    transfer::Manager& transfers = stack.transfers();
    runtime::Loop loop;
    // Made when a gateway or a router is first used.
    std::unique_ptr<net::HttpClient> http;
  };

  // Fills in what the configurations need of a runtime.
  Network(net::PrivateKey key, graphsync::Config config, datatransfer::Config transfer_config,
          RoutingOptions routing);
  ~Network() override { stop(); }

  // Makes one, and starts its threads.
  static Result<std::shared_ptr<Network>> start(net::PrivateKey key, graphsync::Config config,
                                                datatransfer::Config transfer_config,
                                                RoutingOptions routing);

  // All from any thread.
  [[nodiscard]] const net::PeerId& peer_id() const { return peer_id_; }
  void post(std::move_only_function<void(Parts&, Instant now)> task);
  // For a job whose work was done elsewhere.
  void finish_job(Job job);

  // Waits for the task's result. Not from the loop's own thread.
  template <typename Task>
  auto call(Task task) {
    std::packaged_task<std::invoke_result_t<Task, Parts&, Instant>(Parts&, Instant)> packaged(
        std::move(task));
    auto result = packaged.get_future();
    post(std::move(packaged));
    return result.get();
  }

  // Interrupts every transfer, and waits until all are saved.
  void drain();
  // Ends the threads. Tasks that come later are never run.
  void stop();

 private:
  void settle(Instant now) override;
  void handle_timeout(Instant now) override;
  [[nodiscard]] Instant poll_timeout() const override;
  graphsync::Config with_runtime(graphsync::Config config);
  datatransfer::Config with_runtime(datatransfer::Config config);
  void submit(runtime::Workers& workers, Job job);

  net::PeerId peer_id_;
  Parts parts_;
  std::optional<std::promise<void>> drained_;
  std::unique_ptr<runtime::Workers> workers_;
  std::unique_ptr<runtime::Workers> journal_worker_ = std::make_unique<runtime::Workers>(1);
};

}  // namespace dagferry::detail
