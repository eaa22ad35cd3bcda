#include "node/network.hpp"

namespace dagferry::detail {
namespace {

// More than there are cores on a small machine, because workers also wait for the disk.
std::size_t worker_count() { return std::clamp(std::thread::hardware_concurrency(), 4U, 8U); }

}  // namespace

Network::Parts::Parts(p2p::PrivateKey key, graphsync::Config config,
                      runtime::Loop::Machine& machine)
    : host(p2p::Credentials(std::move(key))),
      identify(host, "dagferry/" DAGFERRY_VERSION),
      ping(host),
      engine(host, std::move(config)),
      loop(host, machine),
      dialer(loop, host) {
  host.add_protocol(identify);
  host.add_protocol(ping);
}

Network::Network(p2p::PrivateKey key, graphsync::Config config)
    : peer_id_(key.public_key().peer_id()),
      parts_(std::move(key), with_workers(std::move(config)), *this),
      workers_(std::make_unique<runtime::Workers>(worker_count())) {}

void Network::stop() {
  parts_.loop.stop();
  workers_ = nullptr;
}

graphsync::Config Network::with_workers(graphsync::Config config) {
  config.run = [this](Job job) { run_on_worker(std::move(job)); };
  config.uploads_at_once = worker_count();
  return config;
}

void Network::post(std::move_only_function<void(Parts&, Instant)> task) {
  parts_.loop.post([this, task = std::move(task)](Instant now) mutable { task(parts_, now); });
}

void Network::run_on_worker(Job job) {
  workers_->submit([this, job = std::move(job)]() mutable {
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
    parts.engine.requester().interrupt_all(now);
  });
  drained.wait();
}

void Network::settle(Instant now) {
  parts_.engine.settle(now);
  if (!drained_ || parts_.engine.requester().size() > 0) return;
  drained_->set_value();
  drained_.reset();
}

}  // namespace dagferry::detail
