#include "net/yamux/yamux.hpp"

namespace dagferry::net {
namespace {

constexpr std::size_t header_size = 12;
// With its header, a frame is 64 KiB, which is a whole number of records.
constexpr std::size_t payload_bytes_usual = (64 << 10) - header_size;
// Only a fast link earns the credit for larger frames, which are cheaper to seal and to open.
constexpr std::size_t payload_bytes_max = 240 << 10;
// Answers pile up only if the peer provokes them and does not read them.
constexpr std::size_t control_bytes_max = 1 << 20;
constexpr std::uint32_t code_resource_limit = 0x1002;
// The first answer also waits for the peer to finish its handshake, so we ask a few times.
constexpr std::uint32_t round_trip_samples = 3;

std::unexpected<Error> violation(std::string_view what) {
  return fail(ErrorCode::protocol, "the peer broke the yamux protocol: {}", what);
}

}  // namespace

void Yamux::Header::append_to(Bytes& out) const {
  append_big_endian(out, type, 2);
  append_big_endian(out, flags, 2);
  append_big_endian(out, id, 4);
  append_big_endian(out, length, 4);
}

Yamux::Yamux(Side side, std::size_t inbound_streams_max, Instant now)
    : inbound_streams_max_(inbound_streams_max),
      next_id_(side == Side::dialer ? 1 : 2),
      keepalive_(now) {
  send_ping(now);
}

Result<void> Yamux::handle_bytes(ByteView input, Instant now, Listener& listener) {
  while (!input.empty()) {
    if (payload_left_ == 0) {
      append(header_bytes_, take(input, header_size - header_bytes_.size()));
      if (header_bytes_.size() < header_size) break;
      TRY(begin_frame(now, listener));
    }
    const ByteView payload = take(input, payload_left_);
    payload_left_ -= static_cast<std::uint32_t>(payload.size());
    // Frames for a stream that we have forgotten are normal.
    const auto stream = streams_.find(frame_.id);
    if (!payload.empty() && stream != streams_.end() && !stream->second.ended) {
      listener.on_stream_data(frame_.id, payload);
    }
    if (payload_left_ == 0) end_frame(listener);
    if (control_.size() > control_bytes_max) return violation("it does not read our answers");
  }
  return {};
}

Result<void> Yamux::begin_frame(Instant now, Listener& listener) {
  const ByteView bytes = header_bytes_;
  if (bytes[0] != 0 || bytes[1] > type_go_away) return violation("unknown version or frame type");
  frame_ = {bytes[1], static_cast<std::uint16_t>(read_big_endian(bytes.subspan(2, 2))),
            static_cast<StreamId>(read_big_endian(bytes.subspan(4, 4))),
            static_cast<std::uint32_t>(read_big_endian(bytes.subspan(8, 4)))};
  header_bytes_.clear();

  if (frame_.type == type_go_away) {
    if (frame_.length == 0) return fail(ErrorCode::disconnected, "the peer closed the connection");
    return fail(ErrorCode::disconnected, "the peer closed the connection with code {:#x}",
                frame_.length);
  }
  if (frame_.type == type_ping) {
    handle_ping(now);
    frame_ = {};
    return {};
  }
  if (frame_.has(flag_syn)) TRY(accept_stream(now, listener));
  if (frame_.type == type_data) payload_left_ = frame_.length;
  if (frame_.type == type_window && !frame_.has(flag_rst)) credit_granted_ += frame_.length;

  const auto found = streams_.find(frame_.id);
  if (found == streams_.end()) {
    // The payload has passed no check of credit, so it must not reach a stream that we open later.
    frame_ = {};
    return {};
  }
  Stream& stream = found->second;
  if (frame_.type == type_window) {
    if (!frame_.has(flag_rst)) stream.send_credit += frame_.length;
  } else if (frame_.length > stream.receive_credit) {
    return violation("it sent more than its credit");
  } else {
    stream.receive_credit -= frame_.length;
  }
  return {};
}

Result<void> Yamux::accept_stream(Instant now, Listener& listener) {
  if (frame_.id == 0 || is_ours(frame_.id) || streams_.contains(frame_.id)) {
    return violation("it opened a stream with a wrong ID");
  }
  const auto inbound =
      std::ranges::count_if(streams_, [this](const auto& one) { return !is_ours(one.first); });
  if (static_cast<std::size_t>(inbound) >= inbound_streams_max_ + extra_streams_) {
    Header{type_window, flag_rst, frame_.id, code_resource_limit}.append_to(control_);
    return {};
  }
  streams_[frame_.id].window = ReceiveWindow(now);
  Header{type_window, flag_ack, frame_.id, 0}.append_to(control_);
  listener.on_stream_opened(frame_.id);
  return {};
}

void Yamux::handle_ping(Instant now) {
  if (frame_.has(flag_syn)) {
    Header{type_ping, flag_ack, 0, frame_.length}.append_to(control_);
  } else if (frame_.length == ping_id_) {
    // Later pings wait behind data, and would make the window grow because it is large.
    round_trip_ = pongs_ == 0 ? now - pinged_at_ : std::min(round_trip_, now - pinged_at_);
    ++ping_id_;
    if (++pongs_ < round_trip_samples) send_ping(now);
  }
}

void Yamux::end_frame(Listener& listener) {
  const auto found = streams_.find(frame_.id);
  if (found == streams_.end()) return;
  if (frame_.has(flag_rst)) {
    streams_.erase(found);
    listener.on_stream_reset(frame_.id, frame_.type == type_window ? frame_.length : 0);
  } else if (frame_.has(flag_fin) && !std::exchange(found->second.ended, true)) {
    if (found->second.closed) streams_.erase(found);
    listener.on_stream_ended(frame_.id);
  }
}

Result<void> Yamux::handle_timeout(Instant now) {
  if (TRY(keepalive_.handle_timeout(now))) send_ping(now);
  return {};
}

void Yamux::send_ping(Instant now) {
  pinged_at_ = now;
  Header{type_ping, flag_syn, 0, ++ping_id_}.append_to(control_);
}

Yamux::Output Yamux::poll_transmit(std::size_t bytes_max) {
  Output out;
  if (!control_.empty()) out.pieces.emplace_back(std::exchange(control_, {}));
  // One frame for each stream in turn, until a whole round has nothing to send.
  std::size_t total = 0;
  for (std::size_t idle = 0; idle < streams_.size() && total < bytes_max;) {
    auto next = streams_.upper_bound(last_served_);
    if (next == streams_.end()) next = streams_.begin();
    last_served_ = next->first;
    const std::size_t size = transmit_frame(next->first, next->second, out);
    if (next->second.closed && next->second.ended) streams_.erase(next);
    total += size;
    idle = size == 0 ? idle + 1 : 0;
  }
  return out;
}

std::size_t Yamux::transmit_frame(StreamId id, Stream& stream, Output& out) {
  Header header{.id = id};
  const std::size_t header_at = out.pieces.size();
  const std::size_t room = stream.send_credit > 2 * std::size_t{stream_window_bytes_initial}
                               ? payload_bytes_max
                               : std::min<std::size_t>(stream.send_credit, payload_bytes_usual);
  if (stream.queue.empty() && stream.closing && !stream.closed) {
    // On a frame of its own: Go applies a frame's flags before it takes in the payload.
    header = {type_window, flag_fin, id, 0};
    stream.closed = true;
  } else if (stream.queue.empty() || room == 0) {
    return 0;
  }
  out.pieces.emplace_back();
  while (!stream.queue.empty() && header.length < room) {
    SharedBytes& front = stream.queue.front();
    const std::size_t size = std::min(front.size(), room - header.length);
    out.pieces.push_back(front.share(front.view().first(size)));
    header.length += static_cast<std::uint32_t>(size);
    front.remove_prefix(size);
    if (front.size() == 0) stream.queue.pop_front();
  }
  stream.send_credit -= header.length;
  if (header.length > 0) out.sent.push_back({id, header.length});
  Bytes encoded;
  encoded.reserve(header_size);
  header.append_to(encoded);
  out.pieces[header_at] = SharedBytes(std::move(encoded));
  return header_size + header.length;
}

StreamId Yamux::open() {
  const StreamId id = std::exchange(next_id_, next_id_ + 2);
  streams_[id].window = ReceiveWindow(heard_at());
  Header{type_window, flag_syn, id, 0}.append_to(control_);
  return id;
}

void Yamux::write(StreamId id, SharedBytes data) {
  const auto found = streams_.find(id);
  if (found == streams_.end() || found->second.closing || data.size() == 0) return;
  found->second.queue.push_back(std::move(data));
}

void Yamux::close(StreamId id) {
  if (const auto found = streams_.find(id); found != streams_.end()) found->second.closing = true;
}

void Yamux::reset(StreamId id) {
  if (streams_.erase(id) > 0) Header{type_window, flag_rst, id, 0}.append_to(control_);
}

void Yamux::release_credit(StreamId id, std::size_t bytes, Instant now) {
  const auto found = streams_.find(id);
  if (found == streams_.end() || found->second.ended) return;
  Stream& stream = found->second;
  const std::uint32_t credit = stream.window.release(bytes, round_trip_, now);
  if (credit == 0) return;
  Header{type_window, flag_none, id, credit}.append_to(control_);
  stream.receive_credit += credit;
}

void Yamux::fix_window(StreamId id, std::uint32_t bytes) {
  if (const auto found = streams_.find(id); found != streams_.end())
    found->second.window.fix(bytes);
}

std::size_t Yamux::send_credit(StreamId id) const {
  const auto found = streams_.find(id);
  return found == streams_.end() ? 0 : found->second.send_credit;
}

void Yamux::go_away() { Header{type_go_away, flag_none, 0, 0}.append_to(control_); }

}  // namespace dagferry::net
