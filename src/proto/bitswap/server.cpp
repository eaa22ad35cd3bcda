#include "proto/bitswap/server.hpp"

#include <ranges>

#include "proto/bitswap/go_limits.hpp"

namespace dagferry::bitswap {
namespace {

constexpr std::size_t wants_per_batch = 512;
// A receiver can use nothing of a message before it has all of it.
constexpr std::size_t message_bytes_target = 128 << 10;

// Apart from the IDs of GraphSync requests, which count up from zero.
RequestId task_of(net::ConnectionId connection) { return connection | (RequestId{1} << 63U); }

}  // namespace

// One job's work: it answers the first wants, as far as the grant goes.
struct Server::Batch {
  std::vector<Want> wants;
  // Null if nothing is served.
  std::unique_ptr<storage::BlockSource> source;
  std::function<void(const Error&)> on_source_error;
  std::size_t bytes_left = 0;
  // The first block may be larger.
  bool may_exceed = false;
  bool has_presences = true;

  std::vector<Frame> frames;
  std::uint64_t blocks = 0;
  std::size_t wanted_bytes = 0;

  // Afterwards, `wants` has only those that were answered.
  void run() {
    AnswerWriter writer;
    wants.erase(std::ranges::find_if(wants, [&](const Want& one) { return !answer(one, writer); }),
                wants.end());
    if (writer.size() > 0) frames.push_back(writer.finish());
    source = nullptr;
  }

  // False if the answer does not fit.
  bool answer(const Want& want, AnswerWriter& writer) {
    const std::size_t overhead = AnswerWriter::overhead_bytes + want.cid.bytes().size();
    const std::size_t room = std::exchange(may_exceed, false) ? SIZE_MAX : bytes_left;
    if (room < overhead) {
      wanted_bytes = overhead;
      return false;
    }
    const bool is_have = want.is_have && has_presences;
    const std::size_t read_up_to =
        std::min(room - overhead, is_have ? go::small_block_bytes_max : storage::read_always);
    auto found = source ? source->find(want.cid, read_up_to) : std::nullopt;
    if (!found) {
      if (!ipld::is_identity(want.cid)) on_source_error(found.error());
      // Any other error may pass, so the peer is left to ask again.
      if (found.error().code != ErrorCode::source_changed) return true;
    }
    const std::optional<storage::Found> block = std::move(found).value_or(std::nullopt);
    if (block && !block->data && !is_have) {
      wanted_bytes = overhead + block->size;
      return false;
    }
    const std::size_t size = overhead + (block && block->data ? block->size : 0);
    if (writer.size() > 0 && writer.size() + size > message_bytes_target)
      frames.push_back(writer.finish());
    bytes_left -= std::min(bytes_left, size);
    if (block && block->data) {
      writer.add_block(want.cid, *block->data);
      ++blocks;
    } else if (has_presences && (block || want.send_dont_have)) {
      writer.add_presence({want.cid, block.has_value()});
    }
    return true;
  }
};

Server::Server(Wire& wire, const graphsync::Config& config, proto::SendScheduler& scheduler)
    : wire_(&wire), config_(&config), scheduler_(&scheduler) {
  wire.set_listener(Wire::Role::server, *this);
}

void Server::on_message(net::ConnectionId connection, const Message& message, Instant /*now*/) {
  const net::PeerId* id = wire_->attach(connection);
  if (id == nullptr || (message.wants.empty() && !message.is_full)) return;
  const auto [known, is_new] = peers_.try_emplace(connection, Peer{*id});
  // The gate only logs the refusal, once. It is make_source() that gives such a peer nothing.
  if (is_new && config_->gate) std::ignore = config_->gate(id->to_string(), "");
  Peer& peer = known->second;
  if (message.is_full) clear_wants(peer);
  for (const Want& want : message.wants)
    want.is_cancel ? remove_want(peer, want.cid) : add_want(peer, want);
  reconcile(connection);
}

void Server::add_want(Peer& peer, Want want) {
  if (const auto known = peer.ranks.find(want.cid); known != peer.ranks.end()) {
    Want& earlier = peer.queue.at(known->second);
    earlier.is_have = earlier.is_have && want.is_have;
    earlier.send_dont_have = earlier.send_dont_have || want.send_dont_have;
    return;
  }
  if (peer.queue.size() >= (want_count_ < wants_max ? wants_per_connection_max : wants_assured))
    return;
  const Rank rank{-std::int64_t{want.priority}, ++last_serial_};
  peer.ranks.emplace(want.cid, rank);
  peer.queue.emplace(rank, std::move(want));
  ++want_count_;
}

void Server::remove_want(Peer& peer, const Cid& cid) {
  if (const auto removed = peer.ranks.extract(cid))
    want_count_ -= peer.queue.erase(removed.mapped());
}

void Server::clear_wants(Peer& peer) {
  want_count_ -= peer.queue.size();
  peer.queue.clear();
  peer.ranks.clear();
}

void Server::on_send_failed(net::ConnectionId connection, const Error& /*error*/) {
  clear_wants(peers_.at(connection));
  reconcile(connection);
}

void Server::on_disconnected(net::ConnectionId connection, const Error& error) {
  const auto known = peers_.find(connection);
  if (known == peers_.end()) return;
  known->second.is_disconnected = true;
  on_send_failed(connection, error);
}

void Server::revoke(const graphsync::Gate& test) {
  for (auto& [connection, peer] : peers_) {
    if (!peer.has_task || peer.is_disconnected || test(peer.id.to_string(), "")) continue;
    clear_wants(peer);
    peer.is_revoked = peer.is_loading;
    wire_->drop_answers(connection);
    reconcile(connection);
  }
}

void Server::reconcile(net::ConnectionId connection) {
  Peer& peer = peers_.at(connection);
  const RequestId task = task_of(connection);
  if (peer.is_loading) return;
  if (!peer.queue.empty() && !peer.has_task) {
    peer.has_task = scheduler_->add(task, peer.id, 0, 0,
                                    [this, connection](proto::SendScheduler::Grant grant, Instant) {
                                      start_batch(connection, std::move(grant));
                                    });
    if (!peer.has_task) clear_wants(peer);
  }
  if (!peer.queue.empty()) return scheduler_->activate(task, peer.wanted_bytes);
  if (peer.has_task) scheduler_->suspend(task);
  if (wire_->backlog_bytes(connection, Wire::Role::server) > 0) return;
  if (std::exchange(peer.has_task, false)) scheduler_->remove(task);
  if (peer.is_disconnected) peers_.erase(connection);
}

void Server::start_batch(net::ConnectionId connection, proto::SendScheduler::Grant grant) {
  Peer& peer = peers_.at(connection);
  peer.is_loading = true;
  // A Policy decides on requests, and could be passed by with wants.
  const auto batch = std::make_shared<Batch>(
      Batch{.source = config_->policy ? nullptr : config_->make_source(peer.id.to_string(), ""),
            .on_source_error = config_->on_source_error,
            .bytes_left = grant.reservation.bytes(),
            .may_exceed = grant.may_exceed,
            .has_presences = wire_->has_presences(connection)});
  for (const auto& [rank, want] : peer.queue | std::views::take(wants_per_batch))
    batch->wants.push_back(want);
  config_->run({[batch] { batch->run(); },
                [this, connection, batch, grant = std::move(grant)](Instant now) mutable {
                  grant = {};
                  finish_batch(connection, std::move(*batch), now);
                }});
}

void Server::finish_batch(net::ConnectionId connection, Batch batch, Instant now) {
  Peer& peer = peers_.at(connection);
  peer.is_loading = false;
  peer.wanted_bytes = batch.wanted_bytes;
  if (std::exchange(peer.is_revoked, false)) return reconcile(connection);
  for (const Want& want : batch.wants) {
    // A want-have may have become a want-block while it was looked up.
    const auto known = peer.ranks.find(want.cid);
    if (known != peer.ranks.end() && (!want.is_have || peer.queue.at(known->second).is_have))
      remove_want(peer, want.cid);
  }
  peer.sent_blocks += batch.blocks;
  sent_blocks_ += batch.blocks;
  for (Frame& frame : batch.frames) {
    Reservation reservation = scheduler_->reserve(task_of(connection), frame.size);
    wire_->send(connection, Wire::Role::server, std::move(frame), std::move(reservation), now);
  }
  reconcile(connection);
}

BitswapStats Server::stats(net::ConnectionId connection) const {
  const auto known = peers_.find(connection);
  if (known == peers_.end()) return {};
  return {known->second.queue.size(), known->second.sent_blocks};
}

bool Server::is_answering(net::ConnectionId connection) const {
  const auto known = peers_.find(connection);
  return known != peers_.end() && known->second.has_task;
}

}  // namespace dagferry::bitswap
