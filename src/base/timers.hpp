#pragma once

#include <map>
#include <optional>
#include <set>

#include "base/time.hpp"

namespace dagferry {

// At most one time for each key.
template <typename Key>
class Timers {
 public:
  // `never` removes it.
  void set(const Key& key, Instant at) {
    if (const auto before = by_key_.extract(key)) by_time_.erase({before.mapped(), key});
    if (at == never) return;
    by_key_.emplace(key, at);
    by_time_.emplace(at, key);
  }

  [[nodiscard]] Instant get(const Key& key) const {
    const auto found = by_key_.find(key);
    return found == by_key_.end() ? never : found->second;
  }

  [[nodiscard]] Instant next() const { return by_time_.empty() ? never : by_time_.begin()->first; }

  std::optional<Key> pop_due(Instant now) {
    if (next() > now) return std::nullopt;
    Key key = by_time_.begin()->second;
    set(key, never);
    return key;
  }

 private:
  std::map<Key, Instant> by_key_;
  std::set<std::pair<Instant, Key>> by_time_;
};

}  // namespace dagferry
