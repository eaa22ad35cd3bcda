#include "net/quic/streams.hpp"

namespace dagferry::net::quic {
namespace {

constexpr WireId wire_id_step = 4;
// A StreamId holds no more.
constexpr WireId wire_id_max = WireId{1} << 32U;
constexpr std::uint64_t code_too_many_streams = 0x1002;
// A stream that we reset stays until the peer has answered that.
constexpr std::size_t unanswered_resets_max = 4096;
// When data stops, a NAT may have dropped our mapping, and only a packet of ours makes a new one.
constexpr Duration ping_after_data = std::chrono::milliseconds(500);

// The bit that marks a one-way stream is never set.
StreamId to_stream_id(WireId id) { return static_cast<StreamId>(id / wire_id_step * 2 + id % 2); }
WireId to_wire_id(StreamId id) { return WireId{id} / 2 * wire_id_step + id % 2; }

}  // namespace

Streams::Streams(Side side, std::size_t inbound_max)
    : next_id_(side == Side::dialer ? 0 : 1),
      next_to_open_(next_id_),
      inbound_max_(inbound_max),
      inbound_granted_(inbound_max) {}

Result<void> Streams::read(const Path& path, ByteView datagram, Instant now,
                           Session::Listener& listener) {
  listener_ = &listener;
  now_ = now;
  if (!TRY(connection_->read(path, datagram, now))) return {};
  keepalive_.handle_sign_of_life(now);
  const bool follows_data = data_at_ != Instant() && now < data_at_ + ping_after_data;
  connection_->set_ping_interval(follows_data ? ping_after_data : Duration());
  if (reset_count_ > unanswered_resets_max) {
    return fail(ErrorCode::protocol, "the peer does not end the streams that we reset");
  }
  if (!streams_.empty() && streams_.rbegin()->first >= wire_id_max) {
    return fail(ErrorCode::disconnected, "the connection has used up its streams");
  }
  open_waiting();
  return {};
}

void Streams::on_opened(WireId id) {
  Stream& stream = streams_[id];
  // Credit for streams cannot be taken back when allow_extra() lowers the limit.
  if (++inbound_count_ > inbound_max_ + extra_) return abandon(id, stream, code_too_many_streams);
  begin(id, stream);
  listener_->on_stream_opened(to_stream_id(id));
}

void Streams::begin(WireId id, Stream& stream) {
  stream.window = ReceiveWindow(now_);
  stream.send_limit = connection_->send_credit(id);
  connection_->grant_credit(id, stream_window_bytes_initial - opening_credit_bytes);
}

void Streams::on_data(WireId id, ByteView data, bool is_last) {
  data_at_ = now_;
  if (!data.empty() && find_live(id) != nullptr) listener_->on_stream_data(to_stream_id(id), data);
  Stream* stream = is_last ? find_live(id) : nullptr;
  if (stream == nullptr || std::exchange(stream->ended, true)) return;
  listener_->on_stream_ended(to_stream_id(id));
}

void Streams::on_reset(WireId id, std::uint64_t code) {
  Stream* stream = find_live(id);
  if (stream == nullptr) return;
  abandon(id, *stream, code);
  listener_->on_stream_reset(to_stream_id(id), static_cast<std::uint32_t>(code));
}

void Streams::on_acknowledged(WireId id, std::size_t bytes) {
  Stream* stream = find(id);
  if (stream == nullptr) return;
  stream->acknowledged_bytes += bytes;
  stats_.acknowledged_bytes += bytes;
  stats_.unacknowledged_bytes -= bytes;
  while (bytes > 0) {
    SharedBytes& front = stream->unacknowledged.front();
    const std::size_t size = std::min(bytes, front.size());
    front.remove_prefix(size);
    if (front.size() == 0) stream->unacknowledged.pop_front();
    bytes -= size;
  }
}

void Streams::on_credit(WireId id, std::uint64_t limit) {
  Stream* stream = find_live(id);
  if (stream == nullptr || limit <= stream->send_limit) return;
  stats_.credited_bytes += limit - std::exchange(stream->send_limit, limit);
  make_ready(id, *stream);
}

// Unless we ended our direction, the peer has asked us to stop. Go does that with code 0 when it
// merely closes a stream.
void Streams::on_closed(WireId id, std::uint64_t code) {
  Stream* stream = find(id);
  if (stream == nullptr) return;
  stats_.unacknowledged_bytes -= stream->sent_bytes - stream->acknowledged_bytes;
  stream->unacknowledged.clear();
  stream->is_forgotten = true;
  if (code != 0 && !stream->closed) on_reset(id, code);
  if (stream = find_live(id); stream != nullptr) drop_unsent(id, *stream);
  erase_if_done(id);
}

Result<std::size_t> Streams::write_datagram(MutableBytes out, std::uint64_t unacknowledged_max,
                                            Instant now) {
  using enum Connection::Written::Outcome;
  while (true) {
    Stream* stream = stats_.unacknowledged_bytes < unacknowledged_max ? next_ready() : nullptr;
    Connection::Offer offer;
    if (stream != nullptr) {
      offer = {.id = ready_.front(), .is_last = stream->closing && stream->unsent.size() <= 1};
      if (!stream->unsent.empty()) {
        offer.data = stream->unsent.front().view().subspan(stream->front_sent_bytes);
      }
    }
    const Connection::Written written = TRY(connection_->write(offer, out, now));
    if (stream == nullptr) return written.datagram_bytes;
    if (written.taken) {
      note_taken(offer.id, *stream, *written.taken);
      stream->closed = offer.is_last && *written.taken == offer.data.size();
    }
    if (written.outcome == done) return written.datagram_bytes;
    if (written.outcome == stopped) drop_unsent(offer.id, *stream);
    if (written.outcome == lacks_credit) {
      stream->is_ready = false;
      ready_.pop_front();
    }
  }
}

Streams::Stream* Streams::next_ready() {
  for (; !ready_.empty(); ready_.pop_front()) {
    Stream* stream = find_live(ready_.front());
    if (stream == nullptr) continue;
    const bool has_output = !stream->unsent.empty() || (stream->closing && !stream->closed);
    if (has_output && !stream->is_stopped) return stream;
    stream->is_ready = false;
  }
  return nullptr;
}

void Streams::note_taken(WireId id, Stream& stream, std::size_t bytes) {
  if (bytes == 0) return;
  if (stream.front_sent_bytes == 0) stream.unacknowledged.push_back(stream.unsent.front());
  stream.front_sent_bytes += bytes;
  if (stream.front_sent_bytes == stream.unsent.front().size()) {
    stream.unsent.pop_front();
    stream.front_sent_bytes = 0;
  }
  stream.sent_bytes += bytes;
  stats_.unacknowledged_bytes += bytes;
  note_sent(id, stream, bytes);
}

void Streams::note_sent(WireId id, Stream& stream, std::size_t bytes) {
  if (stream.unreported_bytes == 0 && bytes > 0) unreported_.push_back(id);
  stream.unreported_bytes += bytes;
}

// A peer that closes a stream behind its own message refuses our answer to its negotiation, and
// that must not fail the stream. So what it does not read counts as sent, up to a point.
void Streams::drop_unsent(WireId id, Stream& stream) {
  std::size_t bytes = 0;
  for (const SharedBytes& piece : stream.unsent) bytes += piece.size();
  bytes -= std::exchange(stream.front_sent_bytes, 0);
  stream.unsent.clear();
  stream.is_stopped = true;
  stream.dropped_bytes += bytes;
  note_sent(id, stream, bytes);
}

void Streams::end_burst(Instant now) {
  connection_->end_burst(now);
  if (ready_.size() < 2) return;
  ready_.push_back(ready_.front());
  ready_.pop_front();
}

void Streams::report(Session::Listener& listener) {
  for (const WireId id : std::exchange(unreported_, {})) {
    Stream* stream = find_live(id);
    if (stream == nullptr) continue;
    if (stream->dropped_bytes > stream_window_bytes_initial) {
      abandon(id, *stream, 0);
      listener.on_stream_reset(to_stream_id(id), 0);
    } else {
      listener.on_stream_sent(to_stream_id(id), std::exchange(stream->unreported_bytes, 0));
    }
    erase_if_done(id);
  }
}

StreamId Streams::open() {
  const WireId id = std::exchange(next_id_, next_id_ + wire_id_step);
  streams_[id];
  open_waiting();
  return to_stream_id(id);
}

void Streams::open_waiting() {
  while (next_to_open_ < next_id_ && connection_->open_stream()) {
    const WireId id = std::exchange(next_to_open_, next_to_open_ + wire_id_step);
    if (Stream* stream = find(id)) {
      begin(id, *stream);
      make_ready(id, *stream);
    } else {
      abandon(id, streams_[id], 0);
    }
  }
}

void Streams::make_ready(WireId id, Stream& stream) {
  if (!is_waiting(id) && !std::exchange(stream.is_ready, true)) ready_.push_back(id);
}

void Streams::write(StreamId id, SharedBytes data) {
  const WireId wire_id = to_wire_id(id);
  Stream* stream = find_live(wire_id);
  if (stream == nullptr || stream->closing || data.size() == 0) return;
  stream->unsent.push_back(std::move(data));
  if (stream->is_stopped) return drop_unsent(wire_id, *stream);
  make_ready(wire_id, *stream);
}

void Streams::close(StreamId id) {
  const WireId wire_id = to_wire_id(id);
  Stream* stream = find_live(wire_id);
  if (stream == nullptr) return;
  stream->closing = true;
  make_ready(wire_id, *stream);
  erase_if_done(wire_id);
}

void Streams::reset(StreamId id) {
  const WireId wire_id = to_wire_id(id);
  if (is_waiting(wire_id)) {
    streams_.erase(wire_id);
  } else if (Stream* stream = find_live(wire_id)) {
    abandon(wire_id, *stream, 0);
    erase_if_done(wire_id);
  }
}

// What was sent stays, because the library may send it again.
void Streams::abandon(WireId id, Stream& stream, std::uint64_t code) {
  stream.is_reset = true;
  stream.unsent.clear();
  ++reset_count_;
  if (!stream.is_forgotten) connection_->reset_stream(id, code);
}

void Streams::erase_if_done(WireId id) {
  const Stream* stream = find(id);
  if (stream == nullptr || !stream->is_forgotten) return;
  if (!stream->is_reset && (!stream->closing || stream->unreported_bytes > 0)) return;
  if (stream->is_reset) --reset_count_;
  streams_.erase(id);
  if (is_ours(id)) return;
  --inbound_count_;
  --inbound_granted_;
  grant_streams();
}

void Streams::allow_extra(std::size_t count) {
  extra_ = count;
  grant_streams();
}

void Streams::grant_streams() {
  const std::size_t wanted = inbound_max_ + extra_;
  if (inbound_granted_ >= wanted) return;
  connection_->grant_streams(wanted - std::exchange(inbound_granted_, wanted));
}

void Streams::release_credit(StreamId id, std::size_t bytes, Instant now) {
  Stream* stream = find_live(to_wire_id(id));
  if (stream == nullptr || stream->ended) return;
  const std::uint32_t credit = stream->window.release(bytes, connection_->round_trip(), now);
  if (credit > 0) connection_->grant_credit(to_wire_id(id), credit);
}

// The library holds back less credit than a step, so a smaller window could close for good.
void Streams::fix_window(StreamId id, std::uint32_t bytes) {
  if (Stream* stream = find_live(to_wire_id(id))) {
    stream->window.fix(std::max(bytes, opening_credit_bytes));
  }
}

std::size_t Streams::send_credit(StreamId id) const {
  const auto found = streams_.find(to_wire_id(id));
  if (found == streams_.end() || found->second.is_reset) return 0;
  // Writing to a stream that is stopped is what ends it.
  if (found->second.is_stopped) return stream_window_bytes_initial;
  return found->second.send_limit - found->second.sent_bytes;
}

bool Streams::is_delivered() const { return ready_.empty() && stats_.unacknowledged_bytes == 0; }

Streams::Stream* Streams::find(WireId id) {
  const auto found = streams_.find(id);
  return found == streams_.end() ? nullptr : &found->second;
}

Streams::Stream* Streams::find_live(WireId id) {
  Stream* stream = find(id);
  return stream == nullptr || stream->is_reset ? nullptr : stream;
}

}  // namespace dagferry::net::quic
