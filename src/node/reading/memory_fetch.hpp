// Fetches whose blocks stay in memory, each on a thread of its own.
#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "node/core.hpp"
#include "node/reading/block_cache.hpp"

namespace dagferry::detail {

// It holds on to each block of its walk, so the cache cannot lose one before its reader comes. Safe
// to use from several threads.
class MemoryFetch {
 public:
  // It fails with `limit` once its walk has loaded more than `bytes_max`.
  MemoryFetch(BlockCache& cache, std::size_t bytes_max) : cache_(&cache), bytes_max_(bytes_max) {}

  Result<void> start(Core& core, GetRequest request);
  // Null if it has not come yet.
  CachedBlockPtr find(const Cid& cid);
  // Fails with the fetch's error if that ends without the block.
  Result<CachedBlockPtr> await(const Cid& cid, const std::stop_token& stop);
  void stop() { thread_.request_stop(); }
  // Its reader is done, so the blocks may go as soon as the walk is. The transfer ends by itself.
  void release();
  [[nodiscard]] bool has_ended();

 private:
  class Output;

  void hold(const CachedBlockPtr& block);
  Result<void> count(std::size_t bytes);
  void end_walk();

  BlockCache* cache_;
  std::size_t bytes_max_;
  // Only the walk uses it.
  std::size_t bytes_ = 0;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::unordered_map<Cid, CachedBlockPtr> blocks_;
  bool is_released_ = false;
  bool has_walked_ = false;
  std::optional<Result<void>> result_;
  // Declared last, so that it is joined first.
  std::jthread thread_;
};

// The cache, and the fetches that fill it. Safe to use from several threads.
class MemoryFetcher {
 public:
  // Destroying it waits for no peer. It must not outlive the fetcher.
  using Lease = std::shared_ptr<MemoryFetch>;

  MemoryFetcher(Core& core, std::size_t cache_bytes) : core_(&core), cache_(cache_bytes) {}

  BlockCache& cache() { return cache_; }
  // `wanted_bytes` is the size of the request's range.
  Result<Lease> start(GetRequest request, std::size_t wanted_bytes);

 private:
  void retire(std::unique_ptr<MemoryFetch> fetch);

  Core* core_;
  BlockCache cache_;
  std::mutex mutex_;
  // These have given their blocks, and are exchanging their last messages with their peers.
  std::deque<std::unique_ptr<MemoryFetch>> ending_;
};

}  // namespace dagferry::detail
