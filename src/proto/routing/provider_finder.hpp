// What a fetch needs of routing. routing::Router implements it, and tests can script it.
#pragma once

#include <functional>

#include "base/time.hpp"
#include "dagferry/cid.hpp"
#include "dagferry/routing.hpp"
#include "net/multiaddr.hpp"

namespace dagferry::routing {

// A peer that is said to have a block. Nothing of it is proven.
struct Provider {
  net::PeerId peer;
  // At least one, without /p2p. Each can be dialled, or is for HTTP.
  std::vector<net::Multiaddr> addresses;
  // If none is set, nobody said, and identify decides.
  bool bitswap = false;
  bool gateway = false;
  bool filecoin = false;
  // A public router or peer named it. Pass this on to dials and HTTP requests.
  bool public_only = false;

  [[nodiscard]] bool names_a_protocol() const { return bitswap || gateway || filecoin; }
};

// Destroying it cancels it. It must not outlive its finder.
class ProviderSearch {
 public:
  static constexpr Duration timeout = std::chrono::seconds(45);
  static constexpr std::size_t providers_max = 128;

  virtual ~ProviderSearch() = default;

  // Each peer comes once, and we ourselves never.
  virtual std::optional<Provider> poll() = 0;
  // The search has ended, and poll() has nothing left.
  [[nodiscard]] virtual bool is_done() const = 0;
  // Who was asked and what came of it, like "the router URL knows none; 31 DHT peers know none".
  [[nodiscard]] virtual std::string describe() const = 0;
};

class ProviderFinder {
 public:
  virtual ~ProviderFinder() = default;

  // False if there is nobody to ask.
  [[nodiscard]] virtual bool can_search(const RoutingOptions& options) const = 0;
  // What to tell the user when a search starts. Empty unless it uses the public network.
  [[nodiscard]] virtual std::string public_notice(const RoutingOptions& /*options*/) const {
    return "";
  }
  // `wake` is called when poll() or is_done() has something new: never from within a call to the
  // finder or the search, and never once the search is destroyed.
  virtual std::unique_ptr<ProviderSearch> find_providers(const Cid& cid,
                                                         const RoutingOptions& options,
                                                         std::function<void()> wake,
                                                         Instant now) = 0;
};

}  // namespace dagferry::routing
