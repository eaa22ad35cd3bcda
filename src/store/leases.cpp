#include "store/leases.hpp"

#include <algorithm>

#include "store/pipe.hpp"

namespace dagferry::store {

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

Result<Leases::Turn> Leases::keep_collector_out(const std::stop_token& stop) {
  Turn turn(nullptr, [this](void*) {
    const std::scoped_lock ending(mutex_);
    --kept_out_by_;
    turn_ended_.notify_all();
  });
  std::unique_lock lock(mutex_);
  // Before the wait, or one collection after another could keep us out for ever.
  ++kept_out_by_;
  if (!turn_ended_.wait(lock, stop, [this] { return !collecting_; })) return fail_interrupted();
  return turn;
}

Result<Leases::Turn> Leases::begin_collecting(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (!turn_ended_.wait(lock, stop, [this] { return !collecting_ && kept_out_by_ == 0; }))
    return fail_interrupted();
  collecting_ = true;
  for (const Lease* lease : leases_)
    std::ranges::copy(lease->noted_, std::back_inserter(noted_for_collector_));
  return Turn(nullptr, [this](void*) {
    const std::scoped_lock ending(mutex_);
    collecting_ = false;
    noted_for_collector_ = std::vector<ipld::SeenKey>();
    turn_ended_.notify_all();
  });
}

Leases::Turn Leases::hold_share(const std::string& key) {
  const std::scoped_lock lock(shares_mutex_);
  return {nullptr, [this, held = held_shares_.insert(key)](void*) {
            const std::scoped_lock ending(shares_mutex_);
            held_shares_.erase(held);
          }};
}

Result<void> Leases::with_held_shares(
    const std::function<Result<void>(const std::multiset<std::string>& keys)>& work) {
  const std::scoped_lock lock(shares_mutex_);
  return work(held_shares_);
}

Result<void> Leases::with_roots(const std::function<Result<void>(std::vector<Cid>)>& work) {
  const std::scoped_lock closed(gate_);
  std::vector<Cid> roots;
  std::unique_lock lock(mutex_);
  roots.reserve(leases_.size());
  for (const Lease* lease : leases_) roots.push_back(lease->root_);
  lock.unlock();
  return work(std::move(roots));
}

Result<void> Leases::with_notes(
    const std::function<Result<void>(std::vector<ipld::SeenKey>)>& work) {
  const std::scoped_lock lock(mutex_);
  return work(std::exchange(noted_for_collector_, {}));
}

}  // namespace dagferry::store
