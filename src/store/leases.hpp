#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <stop_token>
#include <vector>

#include "ipld/seen.hpp"

namespace dagferry::store {

// What work in progress relies on, and no record shows yet. Garbage collection must leave that
// alone. Safe to use from several threads.
class Leases {
 public:
  // A download's. All under its root stays, and so does each block that it has looked for since its
  // last commit, whose parent a collector cannot see yet.
  class Lease {
   public:
    Lease(Leases& leases, Cid root);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    // Before the look-up.
    void note(const Cid& cid);
    void note_commit();

   private:
    friend class Leases;

    Leases* leases_;
    Cid root_;
    std::vector<ipld::SeenKey> noted_;
  };

  // Held until it is destroyed.
  using Turn = std::shared_ptr<void>;

  static ipld::SeenKey key_of(ByteView multihash) {
    return ipld::SeenKey::of(ipld::seen_block, multihash);
  }

  // An import has no root until its end, so it and the collector take turns. Both wait.
  Result<Turn> keep_collector_out(const std::stop_token& stop);
  Result<Turn> begin_collecting(const std::stop_token& stop);

  // Keeps the share with this key from being dropped as outdated, while it is on offer.
  Turn hold_share(const std::string& key);
  // No share is taken hold of until `work` returns.
  Result<void> with_held_shares(
      const std::function<Result<void>(const std::multiset<std::string>& keys)>& work);

  // No lease is taken until `work` returns.
  Result<void> with_roots(const std::function<Result<void>(std::vector<Cid>)>& work);
  // Gives what was noted since the last call, or since before the collection. Nothing is noted
  // until `work` returns, so no download comes to rely on what it deletes.
  Result<void> with_notes(const std::function<Result<void>(std::vector<ipld::SeenKey>)>& work);

 private:
  std::mutex shares_mutex_;
  std::multiset<std::string> held_shares_;
  // Taken before `mutex_`.
  std::mutex gate_;
  std::mutex mutex_;
  std::condition_variable_any turn_ended_;
  std::set<Lease*> leases_;
  std::size_t kept_out_by_ = 0;
  bool collecting_ = false;
  std::vector<ipld::SeenKey> noted_for_collector_;
};

}  // namespace dagferry::store
