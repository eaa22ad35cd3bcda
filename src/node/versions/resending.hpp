#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "node/core.hpp"

namespace dagferry::detail {

// Reads the source of a `send` again when a receiver has found it changed, and offers the result
// under the same grant. The receiver learns of it through the name that is the ticket's root.
class Resending {
 public:
  // `spec` has led to `first`, which is on offer under `grant`.
  static Result<std::unique_ptr<Resending>> start(Core& core, repo::ImportSpec spec,
                                                  const repo::GrantRecord& grant, NameVersion first,
                                                  std::function<void(std::string_view)> on_notice);
  Resending() = default;
  Resending(const Resending&) = delete;
  Resending& operator=(const Resending&) = delete;
  ~Resending();

  // What the name of a `send` stands for, if this is its import.
  static NameVersion version_of(const repo::Import& imported);

 private:
  void run(const std::stop_token& stop);
  Result<void> read_again(const std::stop_token& stop);
  void offer();

  Core* core_ = nullptr;
  repo::ImportSpec spec_;
  repo::GrantRecord grant_;
  NameVersion version_;
  std::function<void(std::string_view)> on_notice_;
  // The latest, which receivers may still be fetching.
  std::deque<repo::Import> imports_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  // The sequence number that a receiver wants to get past.
  std::uint64_t stale_sequence_ = 0;
  std::jthread thread_;
};

}  // namespace dagferry::detail
