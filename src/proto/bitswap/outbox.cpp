#include "proto/bitswap/outbox.hpp"

namespace dagferry::bitswap {
namespace {

// Under a rate limit, a peer that takes nothing must not save up more than this for a burst.
constexpr std::size_t burst_bytes_max = 512 << 10;

}  // namespace

void Outbox::push(net::Protocol& protocol, Frame frame, Reservation reservation, Instant now) {
  if (!stream_) stream_ = host_->open_stream(connection_, protocol);
  // Without a stream the connection is gone, and its users are about to hear of that.
  if (!stream_) return;
  if (backlog_bytes() == 0) active_at_ = now;
  messages_.push_back({frame.size, std::move(reservation)});
  unwritten_bytes_ += frame.size;
  std::ranges::move(frame.pieces, std::back_inserter(unwritten_));
  write(now);
}

void Outbox::write(Instant now) {
  while (unwritten_bytes_ > 0) {
    if (limiter_ == nullptr || limiter_->client_rate() == 0) {
      booking_ = {unwritten_bytes_, now};
    } else if (!booking_ && written_bytes_ < burst_bytes_max) {
      booking_ = limiter_->book(client_, unwritten_bytes_, now);
    }
    if (!booking_ || booking_->at > now) return;
    const std::size_t bytes = booking_->bytes;
    booking_.reset();
    write_pieces(bytes);
  }
}

void Outbox::write_pieces(std::size_t bytes) {
  unwritten_bytes_ -= bytes;
  written_bytes_ += bytes;
  while (bytes > 0) {
    SharedBytes& piece = unwritten_.front();
    const std::size_t size = std::min(bytes, piece.size());
    host_->write(stream_.value_or(net::StreamRef()), piece.share(piece.view().first(size)));
    bytes -= size;
    piece.remove_prefix(size);
    if (piece.size() == 0) unwritten_.pop_front();
  }
}

void Outbox::handle_sent(std::size_t bytes, Instant now) {
  active_at_ = now;
  written_bytes_ -= bytes;
  for (; !messages_.empty() && messages_.front().bytes <= bytes; messages_.pop_front())
    bytes -= messages_.front().bytes;
  if (bytes > 0) messages_.front().bytes -= bytes;
  write(now);
}

void Outbox::close() {
  if (!stream_) return;
  backlog_bytes() == 0 ? host_->close_stream(*stream_) : host_->reset_stream(*stream_);
  if (booking_) limiter_->refund(client_, booking_->bytes);
  *this = Outbox(*host_, connection_, limiter_, client_);
}

}  // namespace dagferry::bitswap
