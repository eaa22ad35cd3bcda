#pragma once

#include "net/text_resolver.hpp"
#include "runtime/loop.hpp"
#include "runtime/resolver.hpp"
#include "runtime/workers.hpp"

namespace dagferry::runtime {

// Resolves names for a loop, on a few threads of its own, because the system's look-ups block.
class ResolverPool final : public net::Resolver, public net::TextResolver {
 public:
  using Addresses = std::vector<net::Multiaddr>;
  using Lookup = std::function<Result<Addresses>(const net::Multiaddr&)>;

  static constexpr std::size_t threads_max = 8;
  // Look-ups that hang outlast their dials, and would otherwise pile up.
  static constexpr std::size_t names_max = 1024;

  explicit ResolverPool(
      Loop& loop,
      Lookup lookup = [](const net::Multiaddr& name) { return runtime::resolve(name); });
  ~ResolverPool() override { stop(); }

  // Only on the loop's thread. Callers who want the same name share a look-up.
  void resolve(const net::Multiaddr& name, Callback callback) override;
  void look_up_text(const std::string& name, TextCallback callback) override;
  // After the loop has stopped. It does not wait for a look-up, which cannot be cancelled.
  void stop();

 private:
  // What a look-up's thread uses, since that may outlive the pool and the loop.
  struct Shared {
    Lookup lookup;
    Loop* loop;
    std::mutex mutex;
  };

  template <typename Found>
  using Waiting = std::map<std::string, std::vector<std::move_only_function<void(Found, Instant)>>>;

  // Runs `lookup` on a thread, unless one with the same key is under way.
  template <typename Found>
  void submit(Waiting<Found>& waiting, const std::string& key, std::string_view name,
              std::function<Found()> lookup,
              std::move_only_function<void(Found, Instant)> callback);

  std::shared_ptr<Shared> shared_;
  Waiting<Result<Addresses>> addresses_;
  Waiting<Result<std::vector<std::string>>> texts_;
  Workers workers_{threads_max};
};

}  // namespace dagferry::runtime
