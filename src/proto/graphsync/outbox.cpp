#include "proto/graphsync/outbox.hpp"

namespace dagferry::graphsync {
namespace {

// Enough to fill one write to the socket.
constexpr std::size_t in_stream_bytes_target = 512 << 10;

}  // namespace

void Outbox::push(OutgoingMessage parcel, bool urgent, Instant now) {
  backlog_bytes_ += parcel.frame.size;
  if (parcel.reservation.bytes() == 0) unreserved_bytes_ += parcel.frame.size;
  (urgent ? urgent_ : waiting_).push_back(std::move(parcel));
  feed(now);
}

void Outbox::feed(Instant now) {
  write_allowed(now);
  while (unwritten_.empty() && in_stream_bytes_ < in_stream_bytes_target &&
         !(urgent_.empty() && waiting_.empty())) {
    if (!stream_) {
      stream_ = host_->open_stream(connection_, *protocol_);
      opened_at_ = now;
    }
    // The connection is gone, and we are about to hear of it.
    if (!stream_) return;
    if (in_stream_.empty()) active_at_ = now;
    std::deque<OutgoingMessage>& source = urgent_.empty() ? waiting_ : urgent_;
    OutgoingMessage& parcel = in_stream_.emplace_back(std::move(source.front()));
    source.pop_front();
    in_stream_bytes_ += parcel.frame.size;
    unwritten_bytes_ = parcel.frame.size;
    std::ranges::move(std::exchange(parcel.frame.pieces, {}), std::back_inserter(unwritten_));
    write_allowed(now);
  }
}

void Outbox::write_allowed(Instant now) {
  if (unwritten_.empty()) return;
  std::size_t wanted = unwritten_bytes_;
  if (limiter_->rate_of(connection_) != 0) {
    // A peer that takes nothing must not save up its allowance in the stream.
    const std::size_t unsent = in_stream_bytes_ - unwritten_bytes_;
    wanted = std::min(wanted, in_stream_bytes_target - std::min(unsent, in_stream_bytes_target));
  }
  std::size_t allowed = wanted == 0 ? 0 : limiter_->take(connection_, wanted, now);
  unwritten_bytes_ -= allowed;
  for (; !unwritten_.empty() && unwritten_.front().size() <= allowed; unwritten_.pop_front()) {
    allowed -= unwritten_.front().size();
    host_->write(*stream_, std::move(unwritten_.front()));
  }
  if (allowed == 0) return;
  SharedBytes& piece = unwritten_.front();
  host_->write(*stream_, piece.share(piece.view().first(allowed)));
  piece.remove_prefix(allowed);
}

void Outbox::forget(const OutgoingMessage& parcel, std::size_t unsent_bytes) {
  backlog_bytes_ -= unsent_bytes;
  if (parcel.reservation.bytes() == 0) unreserved_bytes_ -= parcel.frame.size;
}

std::vector<OutgoingMessage> Outbox::withdraw(RequestId owner) {
  std::vector<OutgoingMessage> withdrawn;
  for (OutgoingMessage& parcel : std::exchange(waiting_, {})) {
    if (parcel.owner != owner) {
      waiting_.push_back(std::move(parcel));
      continue;
    }
    forget(parcel, parcel.frame.size);
    withdrawn.push_back(std::move(parcel));
  }
  return withdrawn;
}

std::vector<OutgoingMessage> Outbox::handle_sent(std::size_t bytes, Instant now) {
  active_at_ = now;
  backlog_bytes_ -= bytes;
  in_stream_bytes_ -= bytes;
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
  std::vector<OutgoingMessage> all;
  for (std::deque<OutgoingMessage>* queue : {&in_stream_, &urgent_, &waiting_}) {
    std::ranges::move(*queue, std::back_inserter(all));
    queue->clear();
  }
  unwritten_.clear();
  in_stream_bytes_ = unwritten_bytes_ = front_sent_bytes_ = backlog_bytes_ = unreserved_bytes_ = 0;
  return all;
}

bool Outbox::may_have_been_too_slow(Instant now) const {
  return backlog_bytes_ > 0 && now - opened_at_ >= std::chrono::seconds(9);
}

bool Outbox::is_out_of_credit() const {
  return stream_ && backlog_bytes_ > 0 && host_->send_credit(*stream_) == 0;
}

std::size_t Outbox::count_reserved_bytes() const {
  std::size_t total = 0;
  for (const std::deque<OutgoingMessage>* queue : {&in_stream_, &urgent_, &waiting_}) {
    for (const OutgoingMessage& parcel : *queue) total += parcel.reservation.bytes();
  }
  return total;
}

}  // namespace dagferry::graphsync
