#include "runtime/resolver_pool.hpp"

namespace dagferry::runtime {

ResolverPool::ResolverPool(Loop& loop, Lookup lookup)
    : shared_(std::make_shared<Shared>(std::move(lookup), &loop)) {}

template <typename Found>
void ResolverPool::submit(Waiting<Found>& waiting, const std::string& key, std::string_view name,
                          std::function<Found()> lookup,
                          std::move_only_function<void(Found, Instant)> callback) {
  if (const auto same = waiting.find(key); same != waiting.end()) {
    return same->second.push_back(std::move(callback));
  }
  const Result<void> ready = waiting.size() < names_max
                                 ? workers_.start()
                                 : fail(ErrorCode::busy, "too many look-ups are under way");
  if (!ready) {
    return shared_->loop->post(
        [error = fail(fmt::format("cannot resolve {}", name), ready.error()),
         callback = std::move(callback)](Instant now) mutable { callback(error, now); });
  }
  waiting[key].push_back(std::move(callback));
  workers_.submit([&waiting, key, lookup = std::move(lookup), shared = shared_] {
    const Found found = lookup();
    const std::scoped_lock lock(shared->mutex);
    if (shared->loop == nullptr) return;
    shared->loop->post([&waiting, key, found](Instant now) {
      const auto done = waiting.extract(key);
      for (auto& waiter : done.mapped()) waiter(found, now);
    });
  });
}

void ResolverPool::resolve(const net::Multiaddr& name, Callback callback) {
  submit<Result<Addresses>>(
      addresses_, name.to_string(), name.host(),
      [name, shared = shared_] { return shared->lookup(name); }, std::move(callback));
}

void ResolverPool::look_up_text(const std::string& name, TextCallback callback) {
  submit<Result<std::vector<std::string>>>(
      texts_, name, name, [name] { return runtime::look_up_text(name); },
      [callback = std::move(callback)](auto found, Instant) mutable {
        callback(std::move(found));
      });
}

void ResolverPool::stop() {
  workers_.abandon();
  const std::scoped_lock lock(shared_->mutex);
  shared_->loop = nullptr;
}

}  // namespace dagferry::runtime
