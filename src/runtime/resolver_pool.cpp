#include "runtime/resolver_pool.hpp"

namespace dagferry::runtime {

ResolverPool::ResolverPool(Loop& loop, Lookup lookup)
    : shared_(std::make_shared<Shared>(std::move(lookup), &loop)) {}

void ResolverPool::resolve(const net::Multiaddr& name, Callback callback) {
  const std::string key = name.to_string();
  if (const auto same = waiting_.find(key); same != waiting_.end()) {
    return same->second.push_back(std::move(callback));
  }
  const Result<void> ready = waiting_.size() < names_max
                                 ? workers_.start()
                                 : fail(ErrorCode::busy, "too many look-ups are under way");
  if (!ready) {
    return shared_->loop->post(
        [error = fail(fmt::format("cannot resolve {}", name.host()), ready.error()),
         callback = std::move(callback)](Instant now) mutable { callback(error, now); });
  }
  waiting_[key].push_back(std::move(callback));
  workers_.submit([this, key, name, shared = shared_] {
    const Result<Addresses> found = shared->lookup(name);
    const std::scoped_lock lock(shared->mutex);
    if (shared->loop == nullptr) return;
    shared->loop->post([this, key, found](Instant now) {
      const auto done = waiting_.extract(key);
      for (Callback& waiter : done.mapped()) waiter(found, now);
    });
  });
}

void ResolverPool::stop() {
  workers_.abandon();
  const std::scoped_lock lock(shared_->mutex);
  shared_->loop = nullptr;
}

}  // namespace dagferry::runtime
