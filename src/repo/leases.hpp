#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <set>
#include <stop_token>
#include <vector>

#include "dagferry/progress.hpp"
#include "ipld/seen.hpp"
#include "repo/storage_types.hpp"

namespace dagferry::repo {

// What work in progress relies on, and no record shows yet. Garbage collection must leave that
// alone. Safe to use from several threads.
class Leases {
 public:
  // A download's. All under its root stays, and so does each block that it has looked for since its
  // last commit, whose parent a collector cannot see yet. An import has no root until its end, so
  // its lease has an empty one.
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

  // Those who check the repo must not see blocks move, so they and the collector take turns. Turns
  // go in the order in which they were asked for, so that neither kind can starve the other.
  Result<Turn> keep_collector_out(const Watch& watch);
  Result<Turn> begin_collecting(const Watch& watch);

  // Keeps the share with this key from being dropped as outdated, while it is on offer.
  Turn hold_share(const ShareKey& key);
  // No share is taken hold of until `work` returns.
  Result<void> with_held_shares(
      const std::function<Result<void>(const std::multiset<ShareKey>& keys)>& work);

  // No lease is taken until `work` returns.
  Result<void> with_roots(const std::function<Result<void>(std::vector<Cid>)>& work);
  bool has_import();
  // Gives what was noted since the last call, or since before the collection. Nothing is noted
  // until `work` returns, so no download comes to rely on what it deletes.
  Result<void> with_notes(const std::function<Result<void>(std::vector<ipld::SeenKey>)>& work);

 private:
  enum class Party : std::uint8_t { checker, collector };

  Result<Turn> wait_for_turn(Party party, const Watch& watch);

  std::mutex shares_mutex_;
  std::multiset<ShareKey> held_shares_;
  // Taken before `mutex_`.
  std::mutex gate_;
  std::mutex mutex_;
  std::condition_variable_any turn_ended_;
  std::set<Lease*> leases_;
  // Those who have their turn, and then those who wait.
  std::list<Party> queue_;
  bool collecting_ = false;
  std::vector<ipld::SeenKey> noted_for_collector_;
};

}  // namespace dagferry::repo
