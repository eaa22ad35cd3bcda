#include "proto/send_scheduler.hpp"

#include "base/limits.hpp"
#include "net/rate_limiter.hpp"

namespace dagferry::proto {
namespace {

// A block of the default profile with its framing.
constexpr std::size_t shared_batch_bytes = (1 << 20) + (4 << 10);
// Selectors and extensions that one peer may have us hold.
constexpr std::size_t request_bytes_max = 4 * limits::message_bytes;
// A peer's paused requests may hold this many times its send budget.
constexpr std::size_t held_budgets_per_peer = 4;

bool has_slot(SendScheduler::State state) { return state >= SendScheduler::State::ready; }

}  // namespace

bool SendScheduler::add(RequestId id, const net::PeerId& peer_id, std::int32_t priority,
                        std::size_t bytes, Load load) {
  auto peer = peers_.find(peer_id);
  if (peer == peers_.end()) {
    peer = peers_
               .emplace(peer_id, Peer{std::make_shared<Account>(0, total_),
                                      std::make_shared<Account>(0, total_held_)})
               .first;
  } else if (peer->second.requests >= limits_->waiting_per_peer + limits_->running_per_peer ||
             peer->second.request_bytes + bytes > request_bytes_max ||
             tasks_.size() >= limits_->waiting + limits_->running) {
    return false;
  }
  ++peer->second.requests;
  peer->second.request_bytes += bytes;
  tasks_.emplace(id, Task{peer,
                          {-std::int64_t{priority}, 0, id},
                          bytes,
                          std::move(load),
                          std::make_shared<Account>(0, peer->second.account)});
  return true;
}

void SendScheduler::remove(RequestId id) {
  Task& task = tasks_.at(id);
  move(task, State::suspended);
  task.peer->second.request_bytes -= task.bytes;
  if (--task.peer->second.requests == 0) peers_.erase(task.peer);
  tasks_.erase(id);
}

void SendScheduler::activate(RequestId id, std::size_t wanted_bytes) {
  Task& task = tasks_.at(id);
  task.wanted_bytes = wanted_bytes;
  move(task, has_slot(task.state) ? State::ready : State::waiting);
}

void SendScheduler::suspend(RequestId id) { move(tasks_.at(id), State::suspended); }

void SendScheduler::move(Task& task, State state) {
  Peer& peer = task.peer->second;
  peer.waiting.erase(task.rank);
  peer.ready.erase(task.rank);
  peer.loading.erase(task.rank);
  if (has_slot(state) && !has_slot(task.state)) {
    ++running_;
    if (peer.running++ == 0) ++running_peers_;
  } else if (!has_slot(state) && has_slot(task.state)) {
    --running_;
    if (--peer.running == 0) --running_peers_;
  }
  task.state = state;
  task.rank.serial = ++serial_;
  if (state == State::waiting) peer.waiting.insert(task.rank);
  if (state == State::ready) peer.ready.insert(task.rank);
  if (state == State::loading) peer.loading.insert(task.rank);
  enqueue(task.peer);
}

void SendScheduler::enqueue(Peers::iterator peer) {
  if (peer->second.waiting.empty() && peer->second.ready.empty()) return;
  if (!std::exchange(peer->second.is_enqueued, true)) round_robin_.push_back(peer->first);
}

void SendScheduler::fill_slots(Peer& peer) {
  while (!peer.waiting.empty() && (peer.running == 0 || (peer.running < limits_->running_per_peer &&
                                                         running_ < limits_->running))) {
    move(tasks_.at(peer.waiting.begin()->id), State::ready);
  }
}

void SendScheduler::dispatch(Instant now) {
  while (batches_->used < batches_max_) {
    std::optional<Grant> grant = next_grant();
    if (!grant) return;
    const Load& load = tasks_.at(grant->id).load;
    load(*std::move(grant), now);
  }
}

// A peer that is passed over has something reserved, so the end of that reservation wakes it.
std::optional<SendScheduler::Grant> SendScheduler::next_grant() {
  while (!round_robin_.empty()) {
    const auto found = peers_.find(round_robin_.front());
    round_robin_.pop_front();
    if (found == peers_.end()) continue;
    Peer& peer = found->second;
    fill_slots(peer);
    peer.is_enqueued = false;
    // Parallel batches would give a peer with many requests a larger share of the disk.
    if (peer.ready.empty() || (!peer.loading.empty() && running_peers_ > 1)) continue;
    Task& task = tasks_.at(peer.ready.begin()->id);
    const auto bytes = allowance(task);
    if (!bytes) continue;
    const bool may_exceed = peer.account->used == 0;
    move(task, State::loading);
    return Grant{task.rank.id, {task.account, *bytes}, may_exceed, {batches_, 1}};
  }
  return std::nullopt;
}

std::optional<std::size_t> SendScheduler::allowance(const Task& task) const {
  const auto left = [](std::size_t limit, std::size_t used) {
    return limit - std::min(limit, used);
  };
  const std::size_t used = task.peer->second.account->used;
  std::size_t share = std::min(limits_->send_budget_per_peer,
                               limits_->send_budget / std::max<std::size_t>(running_peers_, 1));
  // A new request's blocks wait behind what is queued, so that is kept to a second's worth.
  for (const std::uint64_t rate :
       {rate_of_(task.peer->first), limits_->send_rate, limits_->send_rate_per_peer})
    share = net::lower_rate(share, rate);
  // Each batch costs two thread switches, so a peer that has no rival gets longer ones.
  const std::size_t batch_bytes = shared_batch_bytes * (running_peers_ > 1 ? 1 : 2);
  const std::size_t room = std::min(left(share, used), left(limits_->send_budget, total_->used));
  const std::size_t bytes = std::min(room, std::max(batch_bytes, task.wanted_bytes));
  if (used == 0) return std::max<std::size_t>(bytes, 1);
  // While a higher priority loads, the room for its next batch is kept free.
  const std::set<Rank>& loading = task.peer->second.loading;
  if (!loading.empty() && loading.begin()->negated_priority < task.rank.negated_priority &&
      room < bytes + batch_bytes)
    return std::nullopt;
  // A batch of a few bytes would cost more than it sends.
  const std::size_t worthwhile = std::clamp<std::size_t>(share / 4, 1024, batch_bytes);
  if (room < std::max(worthwhile, task.wanted_bytes)) return std::nullopt;
  return bytes;
}

Reservation SendScheduler::reserve(RequestId id, std::size_t bytes) const {
  return {tasks_.at(id).account, bytes};
}

bool SendScheduler::can_hold(RequestId id, std::size_t bytes) const {
  const std::size_t of_peer = tasks_.at(id).peer->second.held->used + bytes;
  return of_peer / held_budgets_per_peer <= limits_->send_budget_per_peer &&
         total_held_->used + bytes <= limits_->send_budget;
}

Reservation SendScheduler::reserve_held(RequestId id, std::size_t bytes) const {
  return {tasks_.at(id).peer->second.held, bytes};
}

bool SendScheduler::is_out_of_budget(RequestId id) const { return !allowance(tasks_.at(id)); }

std::size_t SendScheduler::reserved_bytes(const net::PeerId& peer) const {
  const auto found = peers_.find(peer);
  return found == peers_.end() ? 0 : found->second.account->used;
}

void SendScheduler::check(std::vector<std::string>& faults) const {
  std::size_t running = 0;
  std::size_t reserved = 0;
  for (const auto& [id, task] : tasks_) {
    reserved += task.account->used;
    const Peer& peer = task.peer->second;
    running += has_slot(task.state) ? 1U : 0U;
    if (peer.waiting.contains(task.rank) != (task.state == State::waiting) ||
        peer.ready.contains(task.rank) != (task.state == State::ready)) {
      faults.push_back(fmt::format("request {} is in the wrong queue", id));
    }
    const bool wants_grant = task.state == State::waiting || task.state == State::ready;
    if (wants_grant && !peer.is_enqueued && peer.account->used == 0) {
      faults.push_back(fmt::format("request {} wants to load, and nothing will wake it", id));
    }
  }
  if (reserved != total_->used) {
    faults.push_back(
        fmt::format("{} bytes are reserved, and requests account for {}", total_->used, reserved));
  }
  if (running != running_) {
    faults.push_back(fmt::format("{} slots are taken by {} requests", running_, running));
  }
}

}  // namespace dagferry::proto
