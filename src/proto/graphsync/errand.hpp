// An errand is a request for one part of a DAG, to one of a download's sources. Many are under way
// at once, over GraphSync or HTTP.
#pragma once

#include "proto/graphsync/notices.hpp"

namespace dagferry::graphsync {

using ErrandId = std::uint64_t;
// A source's place in its download's list.
using SourceId = std::size_t;

struct Errand {
  enum class Reach : std::uint8_t {
    block,
    // As much of the subtree as a stock Go responder agrees to walk.
    near,
    subtree,
  };

  ErrandId id = 0;
  SourceId source = 0;
  Cid root;
  Reach reach = Reach::block;
  // The turns that lead to it from the download's root, if they are known.
  std::optional<std::vector<std::uint32_t>> path;
};

// News of an errand. A terminal status ends it, and a failure all errands to its source. A failure
// with the code `interrupted` is our own doing, and is not held against the source.
struct Delivery {
  ErrandId errand = 0;
  Response response;
  std::optional<Setback> failure;
};

struct SourceState {
  enum class Link : std::uint8_t { down, up, gone };

  Link link = Link::down;
  std::size_t errands_max = 0;
};

// Runs errands somewhere other than over GraphSync. Its deliveries come on the owner's thread, and
// stop when it is destroyed.
class Courier {
 public:
  // No more comes while too many of the `held` objects are alive.
  using Deliver = std::function<void(Delivery, std::shared_ptr<void> held, Instant now)>;

  virtual ~Courier() = default;

  virtual void start(const Errand& errand) = 0;
  virtual void recall(ErrandId errand) = 0;
  // In bytes a second. Zero is no limit.
  virtual void limit_rate(std::uint64_t rate) = 0;
  [[nodiscard]] virtual std::size_t errands_max() const = 0;
  [[nodiscard]] virtual std::uint64_t received_bytes() const = 0;
  // It is we who keep the source waiting.
  [[nodiscard]] virtual bool is_holding_back() const = 0;
};

}  // namespace dagferry::graphsync
