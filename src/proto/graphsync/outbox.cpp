#include "proto/graphsync/outbox.hpp"

#include <ranges>

#include "proto/graphsync/go_limits.hpp"

namespace dagferry::graphsync {
namespace {

// Under a rate limit, a peer that takes nothing must not save up more than this for a burst.
constexpr std::size_t burst_bytes_max = 512 << 10;

}  // namespace

void Outbox::push(OutgoingMessage message, bool urgent, Instant now) {
  if (backlog_bytes_ == 0) active_at_ = now;
  backlog_bytes_ += message.frame.size;
  if (!message.is_from_walk()) unreserved_bytes_ += message.frame.size;
  ++last_serial_;
  if (!urgent) by_owner_.emplace(message.owner, last_serial_);
  waiting_.emplace(Position{!urgent, last_serial_}, std::move(message));
  feed(now);
}

void Outbox::feed(Instant now) {
  if (awaits_credit()) {
    if (!stream_) {
      stream_ = host_->open_stream(connection_, *protocol_);
      opened_at_ = now;
    }
    // Without a stream the connection is gone, and we are about to hear of it.
    if (stream_ && !is_out_of_credit()) start_messages();
  }
  write_allowed(now);
}

// Small messages start together, as one write, if the credit lets all of them go at once.
void Outbox::start_messages() {
  const std::size_t bytes_max =
      limiter_->rate_of(connection_) != 0
          ? 0
          : std::min(go::message_bytes_target, host_->send_credit(*stream_));
  while (
      !waiting_.empty() &&
      (in_stream_.empty() || unwritten_bytes_ + waiting_.begin()->second.frame.size <= bytes_max)) {
    auto next = waiting_.extract(waiting_.begin());
    OutgoingMessage& message = in_stream_.emplace_back(std::move(next.mapped()));
    by_owner_.erase({message.owner, next.key().serial});
    unwritten_bytes_ += message.frame.size;
    for (SharedBytes& piece : std::exchange(message.frame.pieces, {}))
      unwritten_.push_back(std::move(piece));
  }
}

void Outbox::write_allowed(Instant now) {
  std::size_t wanted = unwritten_bytes_;
  if (limiter_->rate_of(connection_) != 0)
    wanted = std::min(wanted, burst_bytes_max - std::min(written_bytes_, burst_bytes_max));
  if (wanted == 0 || !stream_) return;
  std::size_t allowed = limiter_->take(connection_, wanted, now);
  unwritten_bytes_ -= allowed;
  written_bytes_ += allowed;
  for (; !unwritten_.empty() && unwritten_.front().size() <= allowed; unwritten_.pop_front()) {
    allowed -= unwritten_.front().size();
    host_->write(*stream_, std::move(unwritten_.front()));
  }
  if (allowed == 0) return;
  SharedBytes& piece = unwritten_.front();
  host_->write(*stream_, piece.share(piece.view().first(allowed)));
  piece.remove_prefix(allowed);
}

void Outbox::forget(const OutgoingMessage& message, std::size_t unsent_bytes) {
  backlog_bytes_ -= unsent_bytes;
  if (!message.is_from_walk()) unreserved_bytes_ -= message.frame.size;
}

std::vector<OutgoingMessage> Outbox::withdraw(RequestId owner, Which which) {
  std::vector<OutgoingMessage> withdrawn;
  for (auto at = by_owner_.lower_bound({owner, 0}); at != by_owner_.end() && at->first == owner;) {
    const auto found = waiting_.find({true, at->second});
    if (which == Which::from_walk && !found->second.is_from_walk()) {
      ++at;
      continue;
    }
    forget(found->second, found->second.frame.size);
    withdrawn.push_back(std::move(waiting_.extract(found).mapped()));
    at = by_owner_.erase(at);
  }
  return withdrawn;
}

std::vector<OutgoingMessage> Outbox::handle_sent(std::size_t bytes, Instant now) {
  active_at_ = now;
  backlog_bytes_ -= bytes;
  written_bytes_ -= bytes;
  front_sent_bytes_ += bytes;
  std::vector<OutgoingMessage> sent;
  while (!in_stream_.empty() && front_sent_bytes_ >= in_stream_.front().frame.size) {
    front_sent_bytes_ -= in_stream_.front().frame.size;
    forget(in_stream_.front(), 0);
    sent.push_back(std::move(in_stream_.front()));
    in_stream_.pop_front();
  }
  feed(now);
  return sent;
}

void Outbox::handle_quiet(Instant now) {
  if (!stream_ || backlog_bytes_ > 0) return;
  if (pins_ > 0) return push({.frame = encode_empty_message()}, false, now);
  host_->close_stream(*stream_);
  stream_.reset();
}

std::vector<OutgoingMessage> Outbox::abandon() {
  if (stream_) host_->reset_stream(*stream_);
  stream_.reset();
  for (OutgoingMessage& message : std::views::values(waiting_))
    in_stream_.push_back(std::move(message));
  std::vector<OutgoingMessage> all;
  std::ranges::move(in_stream_, std::back_inserter(all));
  in_stream_.clear();
  waiting_.clear();
  by_owner_.clear();
  unwritten_.clear();
  front_sent_bytes_ = unwritten_bytes_ = written_bytes_ = backlog_bytes_ = unreserved_bytes_ = 0;
  return all;
}

bool Outbox::has_waiting(RequestId owner) const {
  const auto first = by_owner_.lower_bound({owner, 0});
  return first != by_owner_.end() && first->first == owner;
}

bool Outbox::is_out_of_credit() const {
  return stream_ && backlog_bytes_ > 0 && host_->send_credit(*stream_) == 0;
}

bool Outbox::may_have_been_too_slow(Instant now) const {
  return backlog_bytes_ > 0 && now - opened_at_ >= go::read_timeout_min;
}

std::size_t Outbox::count_reserved_bytes() const {
  std::size_t total = 0;
  for (const OutgoingMessage& message : in_stream_) total += message.reservation.bytes();
  for (const auto& [position, message] : waiting_) total += message.reservation.bytes();
  return total;
}

}  // namespace dagferry::graphsync
