#include "proto/bitswap/client.hpp"

#include "proto/bitswap/go_limits.hpp"
#include "proto/bitswap/peer_source.hpp"

namespace dagferry::bitswap {
namespace {

// Either side may drop a want or an answer, so wants are repeated after a silence, which doubles.
constexpr Duration quiet_time_min = std::chrono::seconds(2);
constexpr std::uint32_t quiet_doublings_max = 4;
// A peer that speaks only 1.1.0 says by its silence that it lacks a block.
constexpr std::uint32_t repeats_before_lack = 2;
constexpr std::uint32_t send_failures_max = 3;
constexpr std::size_t excused_max = 8 * go::wants_max;
// No more wants are queued for a peer that does not read them.
constexpr std::size_t backlog_bytes_max = 256 << 10;

}  // namespace

Client::Client(net::Host& host, Wire& wire, net::RateLimiter& receiving)
    : host_(&host), wire_(&wire), receiving_(&receiving) {
  wire.set_listener(Wire::Role::client, *this);
}

bool Client::attach(net::ConnectionId connection, PeerSource& source) {
  const net::PeerId* id = wire_->attach(connection);
  if (id == nullptr) return false;
  Peer& peer = peers_.try_emplace(connection, Peer{id->to_string()}).first->second;
  peer.sources.push_back(&source);
  wire_->set_expects_blocks(connection, true);
  return true;
}

void Client::detach(net::ConnectionId connection, PeerSource& source) {
  Peer& peer = peers_.at(connection);
  std::erase(peer.sources, &source);
  wire_->set_expects_blocks(connection, !peer.sources.empty());
}

void Client::cancel(net::ConnectionId connection, const Cid& cid, const PeerSource& source,
                    RequestId request) {
  Peer& peer = peers_.at(connection);
  std::vector<Waiter>& waiters = peer.asked.at(cid).waiters;
  std::erase_if(waiters,
                [&](const Waiter& one) { return one.source == &source && one.request == request; });
  note_ready(connection);
  if (!waiters.empty()) return;
  withdraw(peer, cid);
  excuse(peer, cid);
}

void Client::withdraw(Peer& peer, const Cid& cid) {
  peer.cancels.push_back({.cid = cid, .is_cancel = true});
  peer.asked.erase(peer.cancels.back().cid);
}

void Client::excuse(Peer& peer, const Cid& cid) {
  if (peer.excused.size() == excused_max) peer.excused.clear();
  ++peer.excused[cid];
}

// Go keeps a want that it could not answer, so that is cancelled.
void Client::report_lack(Peer& peer, const Cid& cid) {
  for (const Waiter& waiter : peer.asked.at(cid).waiters)
    waiter.source->handle_lack(waiter.request);
  withdraw(peer, cid);
}

void Client::fail_sources(Peer& peer, const Error& error, bool is_retryable) {
  while (!peer.sources.empty()) peer.sources.back()->handle_failure({error, is_retryable});
}

void Client::on_message(net::ConnectionId connection, const Message& message, Instant now) {
  const auto known = peers_.find(connection);
  if (known == peers_.end()) return;
  Peer& peer = known->second;
  const bool has_blocks = take_blocks(peer, message);
  if (!take_presences(peer, message) && !has_blocks) return;
  peer.quiet = {now};
  peer.answered_bytes += message.wire_bytes;
  pay(peer, message.wire_bytes, now);
  note_ready(connection);
}

bool Client::take_blocks(Peer& peer, const Message& message) {
  std::vector<std::pair<const ipld::Block*, Asked>> wanted;
  std::size_t other_bytes = message.wire_bytes;
  bool has_late_block = false;
  for (const ipld::Block& block : message.blocks) {
    if (auto asked = peer.asked.extract(block.cid())) {
      wanted.emplace_back(&block, std::move(asked.mapped()));
      other_bytes -= block.data().size();
    } else if (const auto late = peer.excused.find(block.cid()); late != peer.excused.end()) {
      if (--late->second == 0) peer.excused.erase(late);
      has_late_block = true;
    } else {
      peer.quiet.has_stray_block = true;
    }
  }
  peer.received_blocks += wanted.size();
  received_blocks_ += wanted.size();
  for (const auto& [block, asked] : wanted) {
    // A block keeps its whole message in memory, so the wanted ones pay for the rest.
    const std::size_t bytes = block->data().size() + (other_bytes / wanted.size());
    const auto shared = std::make_shared<const ipld::Block>(*block);
    for (const Waiter& waiter : asked.waiters)
      waiter.source->handle_block(waiter.request, shared, bytes);
  }
  return has_late_block || !wanted.empty();
}

bool Client::take_presences(Peer& peer, const Message& message) {
  bool has_answered = false;
  for (const Presence& presence : message.presences) {
    if (!peer.asked.contains(presence.cid)) continue;
    // Go answers a want for an empty block with a have. The fetch makes such a block itself.
    if (presence.has_block && !ipld::Block::verify(presence.cid, {})) continue;
    report_lack(peer, presence.cid);
    has_answered = true;
  }
  return has_answered;
}

void Client::pay(Peer& peer, std::size_t bytes, Instant now) {
  while (bytes > 0 && rate() != 0) {
    const net::RateLimiter::Booking booking = receiving_->book(peer.id, bytes, now);
    bytes -= booking.bytes;
    peer.paid_at = booking.at;
  }
}

void Client::on_malformed(net::ConnectionId connection, const Error& error) {
  if (peers_.contains(connection)) fail_sources(peers_.at(connection), error, false);
}

void Client::on_send_failed(net::ConnectionId connection, const Error& error) {
  Peer& peer = peers_.at(connection);
  note_ready(connection);
  if (error.code == ErrorCode::unsupported)
    return fail_sources(peer, {error.code, "the peer does not speak Bitswap"}, false);
  peer.repeats_wants = true;
  if (!peer.asked.empty() && ++peer.quiet.send_failures >= send_failures_max)
    fail_sources(peer, fail("cannot send our wants", error).error(), true);
}

void Client::on_disconnected(net::ConnectionId connection, const Error& error) {
  const auto known = peers_.find(connection);
  if (known == peers_.end()) return;
  fail_sources(known->second, fail("lost the connection to the peer", error).error(), true);
  peers_.erase(known);
}

// The sources take turns, so that each gets its part of the peer's wantlist.
std::vector<Want> Client::gather_wants(Peer& peer) {
  std::vector<Want> wants;
  if (std::exchange(peer.repeats_wants, false)) {
    for (const auto& [cid, asked] : peer.asked) {
      wants.push_back({.cid = cid, .priority = asked.priority, .send_dont_have = true});
      excuse(peer, cid);
    }
  }
  for (std::size_t idle = 0;
       idle < peer.sources.size() && peer.asked.size() < go::wants_max && !peer.paid_at;) {
    std::ranges::rotate(peer.sources, peer.sources.begin() + 1);
    const auto next = peer.sources.back()->take_next_want();
    idle = next ? 0 : idle + 1;
    if (!next) continue;
    const auto& [request, cid] = *next;
    const auto [asked, is_new] = peer.asked.try_emplace(cid, Asked{peer.next_priority});
    asked->second.waiters.push_back({peer.sources.back(), request});
    if (!is_new) continue;
    wants.push_back({.cid = cid, .priority = peer.next_priority, .send_dont_have = true});
    peer.next_priority = peer.next_priority > 1 ? peer.next_priority - 1 : INT32_MAX;
  }
  return wants;
}

void Client::dispatch(Instant now) {
  for (const net::ConnectionId connection : std::exchange(ready_, {})) {
    const auto known = peers_.find(connection);
    if (known == peers_.end()) continue;
    Peer& peer = known->second;
    if (peer.paid_at && *peer.paid_at <= now) peer.paid_at.reset();
    if (peer.asked.empty()) peer.quiet = {now};
    if (wire_->backlog_bytes(connection, Wire::Role::client) <= backlog_bytes_max) {
      // Go counts a message's wants against its limit before it looks at the cancels.
      for (const std::vector<Want>& wants : {std::exchange(peer.cancels, {}), gather_wants(peer)}) {
        if (!wants.empty())
          wire_->send(connection, Wire::Role::client, encode_wants(wants), {}, now);
      }
    }
    wake_at_ = std::min({wake_at_, quiet_deadline(peer), peer.paid_at.value_or(never)});
  }
}

Instant Client::quiet_deadline(const Peer& peer) {
  if (peer.asked.empty()) return never;
  return peer.quiet.since +
         quiet_time_min * (1U << std::min(peer.quiet.repeats, quiet_doublings_max));
}

void Client::handle_timeout(Instant now) {
  if (now < wake_at_) return;
  wake_at_ = never;
  for (auto& [connection, peer] : peers_) {
    if (quiet_deadline(peer) <= now) handle_quiet(connection, peer, now);
    note_ready(connection);
  }
}

// A block has no CID on the wire, so wrong bytes show only as blocks that nobody wanted. If the
// peer has sent good ones, they may also be answers to wants that we have forgotten.
void Client::handle_quiet(net::ConnectionId connection, Peer& peer, Instant now) {
  peer.quiet.since = now;
  if (peer.quiet.has_stray_block && peer.quiet.repeats > 0) {
    return fail_sources(
        peer, {ErrorCode::corrupt, "the peer sends blocks that do not match what we asked for"},
        peer.received_blocks > 0);
  }
  // A large block is still on its way.
  if (!peer.quiet.has_stray_block && wire_->pending_bytes(connection) > 0) return;
  if (peer.quiet.repeats++ < repeats_before_lack || wire_->has_presences(connection)) {
    peer.repeats_wants = true;
    return;
  }
  peer.quiet.repeats = 0;
  while (!peer.asked.empty()) report_lack(peer, peer.asked.begin()->first);
}

// The peer's own wants are left out, since they do not show that it works on ours.
net::LinkStats Client::link_stats(net::ConnectionId connection) const {
  net::LinkStats stats = host_->link_stats(connection);
  stats.received_bytes = peers_.at(connection).answered_bytes + wire_->pending_bytes(connection);
  return stats;
}

bool Client::is_rate_limited(net::ConnectionId connection) const {
  return peers_.at(connection).paid_at.has_value();
}

std::vector<const PeerSource*> Client::sources_on(net::ConnectionId connection) const {
  const auto known = peers_.find(connection);
  if (known == peers_.end()) return {};
  return {known->second.sources.begin(), known->second.sources.end()};
}

std::uint64_t Client::received_blocks(net::ConnectionId connection) const {
  const auto known = peers_.find(connection);
  return known == peers_.end() ? 0 : known->second.received_blocks;
}

}  // namespace dagferry::bitswap
