#include "node/network.hpp"

#include "base/os/fork_guard.hpp"
#include "base/random.hpp"
#include "node/listener.hpp"
#include "runtime/curl_client.hpp"

namespace dagferry::detail {
namespace {

// More than there are cores on a small machine, because workers also wait for the disk.
std::size_t worker_count() { return std::clamp(std::thread::hardware_concurrency(), 4U, 8U); }

std::time_t unix_time() { return std::time(nullptr); }

routing::CalendarTime calendar_now() {
  return std::chrono::floor<routing::CalendarTime::duration>(std::chrono::system_clock::now());
}

}  // namespace

Network::Parts::Parts(net::PrivateKey key, graphsync::Config config,
                      datatransfer::Config transfer_config, RoutingOptions routing,
                      runtime::Loop::Machine& machine)
    : host(std::move(key)),
      identify(host, "dagferry/" DAGFERRY_VERSION),
      ping(host),
      nat(host, identify,
          {net::Credentials(host.key()), unix_time, [this] { return listen_on_any_port(host); }}),
      relay(host, identify, unix_time),
      router(host, std::bind_front(&Parts::http_client, this), {std::move(routing), calendar_now}),
      stack(host, std::move(config), std::move(transfer_config),
            std::bind_front(&Parts::http_client, this)),
      loop(host, machine) {
  host.add_protocol(identify);
  host.add_protocol(ping);
  host.add_protocol(receipts);
  stack.set_finder(router);
  router.set_resolver(loop.text_resolver());
}

net::HttpClient& Network::Parts::http_client() {
  if (!http) http = runtime::make_http_client(loop);
  return *http;
}

Network::Network(net::PrivateKey key, graphsync::Config config,
                 datatransfer::Config transfer_config, RoutingOptions routing)
    : peer_id_(key.public_key().peer_id()),
      parts_(std::move(key), with_runtime(std::move(config)),
             with_runtime(std::move(transfer_config)), std::move(routing), *this),
      workers_(std::make_unique<runtime::Workers>(worker_count())) {}

Result<std::shared_ptr<Network>> Network::start(net::PrivateKey key, graphsync::Config config,
                                                datatransfer::Config transfer_config,
                                                RoutingOptions routing) {
  const ForkGuard guard;
  const auto destroy = [](const Network* stopped) {
    const ForkGuard while_destroying;
    delete stopped;
  };
  std::shared_ptr<Network> network(new Network(std::move(key), std::move(config),
                                               std::move(transfer_config), std::move(routing)),
                                   destroy);
  TRY(network->workers_->start());
  TRY(network->journal_worker_->start());
  TRY(network->parts_.loop.start());
  return network;
}

void Network::stop() {
  parts_.loop.stop();
  workers_ = nullptr;
  journal_worker_ = nullptr;
}

graphsync::Config Network::with_runtime(graphsync::Config config) {
  config.run = [this](Job job) { submit(*workers_, std::move(job)); };
  config.uploads_at_once = worker_count();
  config.large_blocks_per_hashing = ipld::large_blocks_per_hashing();
  return config;
}

datatransfer::Config Network::with_runtime(datatransfer::Config config) {
  config.calendar = {std::chrono::steady_clock::now(), calendar_time()};
  std::array<std::uint8_t, sizeof config.seed> seed{};
  random_bytes(seed);
  config.seed = read_big_endian(seed);
  config.run = [this](Job job) { submit(*workers_, std::move(job)); };
  config.run_journal = [this](Job job) { submit(*journal_worker_, std::move(job)); };
  return config;
}

void Network::post(std::move_only_function<void(Parts&, Instant)> task) {
  parts_.loop.post([this, task = std::move(task)](Instant now) mutable { task(parts_, now); });
}

void Network::submit(runtime::Workers& workers, Job job) {
  if (!job.work) return finish_job(std::move(job));
  workers.submit([this, job = std::move(job)]() mutable {
    job.work();
    finish_job(std::move(job));
  });
}

void Network::finish_job(Job job) {
  job.work = nullptr;
  parts_.loop.post(std::move(job.done));
}

void Network::drain() {
  std::promise<void> promise;
  const std::future<void> drained = promise.get_future();
  post([this, promise = std::move(promise)](Parts& parts, Instant now) mutable {
    drained_ = std::move(promise);
    parts.stack.close(now);
  });
  drained.wait();
}

void Network::handle_timeout(Instant now) {
  parts_.router.handle_timeout(now);
  parts_.stack.handle_timeout(now);
  parts_.name_client.handle_timeout(now);
  parts_.name_server.handle_timeout(now);
}

Instant Network::poll_timeout() const {
  return std::min({parts_.router.poll_timeout(), parts_.stack.poll_timeout(),
                   parts_.name_client.poll_timeout(), parts_.name_server.poll_timeout()});
}

void Network::settle(Instant now) {
  parts_.stack.settle(now);
  if (!drained_ || !parts_.stack.is_closed()) return;
  drained_->set_value();
  drained_.reset();
}

}  // namespace dagferry::detail
