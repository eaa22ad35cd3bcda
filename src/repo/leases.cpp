#include "repo/leases.hpp"

#include <algorithm>

#include "base/os/pipe.hpp"

namespace dagferry::repo {

Leases::Lease::Lease(Leases& leases, Cid root) : leases_(&leases), root_(std::move(root)) {
  const std::scoped_lock wait_at_gate(leases.gate_);
  const std::scoped_lock lock(leases.mutex_);
  leases.leases_.insert(this);
}

Leases::Lease::~Lease() {
  const std::scoped_lock lock(leases_->mutex_);
  leases_->leases_.erase(this);
}

void Leases::Lease::note(const Cid& cid) {
  const ipld::SeenKey key = key_of(cid.multihash());
  const std::scoped_lock lock(leases_->mutex_);
  noted_.push_back(key);
  if (leases_->collecting_) leases_->noted_for_collector_.push_back(key);
}

void Leases::Lease::note_commit() {
  const std::scoped_lock lock(leases_->mutex_);
  noted_ = std::vector<ipld::SeenKey>();
}

Result<Leases::Turn> Leases::wait_for_turn(Party party, const Watch& watch) {
  std::unique_lock lock(mutex_);
  const auto place = queue_.insert(queue_.end(), party);
  const auto is_our_turn = [&] {
    return party == Party::collector ? place == queue_.begin()
                                     : std::find(queue_.begin(), place, Party::collector) == place;
  };
  const bool must_wait = !is_our_turn();
  lock.unlock();
  Turn turn(nullptr, [this, place](void*) {
    const std::scoped_lock ending(mutex_);
    queue_.erase(place);
    turn_ended_.notify_all();
  });
  if (!must_wait) return turn;
  if (watch.on_notice) watch.on_notice("waiting for an earlier gc, verify or doctor to end");
  std::unique_lock waiting(mutex_);
  if (!turn_ended_.wait(waiting, watch.stop, is_our_turn)) return fail_interrupted();
  return turn;
}

Result<Leases::Turn> Leases::keep_collector_out(const Watch& watch) {
  return wait_for_turn(Party::checker, watch);
}

Result<Leases::Turn> Leases::begin_collecting(const Watch& watch) {
  Turn turn = TRY(wait_for_turn(Party::collector, watch));
  const std::scoped_lock lock(mutex_);
  collecting_ = true;
  for (const Lease* lease : leases_)
    std::ranges::copy(lease->noted_, std::back_inserter(noted_for_collector_));
  return Turn(nullptr, [this, turn = std::move(turn)](void*) {
    const std::scoped_lock ending(mutex_);
    collecting_ = false;
    noted_for_collector_ = std::vector<ipld::SeenKey>();
  });
}

Leases::Turn Leases::hold_share(const ShareKey& key) {
  const std::scoped_lock lock(shares_mutex_);
  return {nullptr, [this, held = held_shares_.insert(key)](void*) {
            const std::scoped_lock ending(shares_mutex_);
            held_shares_.erase(held);
          }};
}

Result<void> Leases::with_held_shares(
    const std::function<Result<void>(const std::multiset<ShareKey>& keys)>& work) {
  const std::scoped_lock lock(shares_mutex_);
  return work(held_shares_);
}

Result<void> Leases::with_roots(const std::function<Result<void>(std::vector<Cid>)>& work) {
  const std::scoped_lock closed(gate_);
  std::vector<Cid> roots;
  std::unique_lock lock(mutex_);
  roots.reserve(leases_.size());
  for (const Lease* lease : leases_) {
    if (!lease->root_.empty()) roots.push_back(lease->root_);
  }
  lock.unlock();
  return work(std::move(roots));
}

bool Leases::has_import() {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(leases_, [](const Lease* lease) { return lease->root_.empty(); });
}

Result<void> Leases::with_notes(
    const std::function<Result<void>(std::vector<ipld::SeenKey>)>& work) {
  const std::scoped_lock lock(mutex_);
  return work(std::exchange(noted_for_collector_, {}));
}

}  // namespace dagferry::repo
