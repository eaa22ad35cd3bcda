#pragma once

#include <deque>

#include "transfer/config.hpp"

namespace dagferry::transfer {

// One dial for all the transfers that want the same addresses, and only so many dials at once.
class Dials {
 public:
  using Addresses = std::vector<std::string>;

  explicit Dials(const Config& config) : config_(&config) {}

  // Calls back once, and never at once. A dial that someone is waiting for goes first.
  void dial(const Addresses& addresses, bool attended, DialCallback callback);

  // The wait before an attempt, counted from 1. A peer's transfers share their jitter, so that
  // they share their dials.
  [[nodiscard]] Duration backoff(const std::string& peer, std::uint32_t attempt,
                                 Duration first) const;

 private:
  void start_next();

  const Config* config_;
  std::map<Addresses, std::vector<DialCallback>> wanted_;
  std::deque<Addresses> line_;
  std::size_t under_way_ = 0;
};

}  // namespace dagferry::transfer
