#include "net/relay/splicer.hpp"

namespace dagferry::net {
namespace {

std::size_t growth_of(std::uint32_t window) {
  return window - std::min(window, stream_window_bytes_initial);
}

}  // namespace

void Splicer::join(const std::array<End, 2>& ends, std::string account, CircuitLimit limit,
                   std::function<void()> on_end, Instant now) {
  const auto circuit = std::make_shared<Circuit>(
      std::move(account), limit, std::move(on_end),
      limit.seconds == 0 ? never : now + std::chrono::seconds(limit.seconds), now);
  ++circuit_count_;
  for (const std::size_t side : {0U, 1U}) {
    const End& from = ends.at(side);
    from.protocol->hand_over(from.stream, *this);
    host_->fix_window(from.stream, stream_window_bytes_initial);
    forward(flows_[from.stream] = {from, ends.at(1 - side).stream, circuit}, now);
  }
}

void Splicer::on_data(StreamRef stream, ByteView data, Instant now) {
  Flow& flow = flows_.at(stream);
  flow.received_bytes += data.size();
  const std::uint64_t limit = flow.circuit->limit.bytes;
  if (limit != 0 && flow.received_bytes > limit) return end(stream, false);
  if (rates_.client_rate() == 0 && flow.held.empty()) {
    flow.unsent += data.size();
    return host_->write(flow.to, SharedBytes(to_bytes(data)));
  }
  append(flow.held, data);
  forward(flow, now);
}

void Splicer::forward(Flow& flow, Instant now) {
  ByteView rest = flow.held;
  while (!rest.empty()) {
    if (flow.booking.bytes == 0)
      flow.booking = rates_.book(flow.circuit->account, rest.size(), now);
    if (now < flow.booking.at) break;
    const ByteView due = take(rest, std::exchange(flow.booking.bytes, 0));
    flow.unsent += due.size();
    host_->write(flow.to, SharedBytes(to_bytes(due)));
  }
  if (rest.size() < flow.held.size()) flow.held = to_bytes(rest);
  timers_.set(flow.from.stream,
              std::min({flow.held.empty() ? never : flow.booking.at, flow.circuit->ends_at,
                        flow.circuit->moved_at + idle_timeout}));
  alarm_.set(timers_.next());
}

void Splicer::on_sent(StreamRef stream, std::size_t bytes, Instant now) {
  const Flow& back = flows_.at(stream);
  Flow& flow = flows_.at(back.to);
  flow.unsent -= bytes;
  flow.circuit->moved_at = now;
  carried_bytes_ += bytes;
  resize_window(flow, bytes);
  host_->release_credit(flow.from.stream, bytes, now);
  if (flow.has_ended && flow.unsent == 0 && flow.held.empty()) end(stream, true);
}

// Credit cannot be taken back, so a window shrinks only by what has just been sent.
void Splicer::resize_window(Flow& flow, std::size_t by_at_most) {
  std::size_t share = std::min<std::size_t>(windows_bytes / circuit_count_, window_bytes_max);
  if (const std::uint64_t rate = rates_.client_rate()) share = std::min(share, rate / 2);
  grown_bytes_ -= growth_of(flow.window);
  const std::size_t largest = std::min(flow.window + by_at_most,
                                       stream_window_bytes_initial + windows_bytes - grown_bytes_);
  const std::size_t smallest = std::max<std::size_t>(
      flow.window - std::min<std::size_t>(flow.window, by_at_most), window_bytes_min);
  flow.window = static_cast<std::uint32_t>(std::clamp(share, smallest, largest));
  grown_bytes_ += growth_of(flow.window);
  host_->fix_window(flow.from.stream, flow.window);
}

// Neither secure channel can go on with one direction, so the first end closes the circuit, after
// the bytes that are on their way.
void Splicer::on_ended(StreamRef stream, Instant /*now*/) {
  Flow& flow = flows_.at(stream);
  flow.has_ended = true;
  if (flow.unsent == 0 && flow.held.empty()) return end(flow.to, true);
  if (flows_.at(flow.to).has_ended) end(stream, false);
}

void Splicer::on_failed(StreamRef stream, const Error& /*error*/, Instant now) {
  on_ended(stream, now);
}

// If it `is_clean`, all has been sent on `stream`, which is closed. The other is reset.
void Splicer::end(StreamRef stream, bool is_clean) {
  const std::shared_ptr<Circuit> circuit = flows_.at(stream).circuit;
  for (const StreamRef side : {stream, flows_.at(stream).to}) {
    const Flow flow = std::move(flows_.extract(side).mapped());
    const bool can_close = is_clean && side == stream;
    can_close ? flow.from.protocol->close(side) : flow.from.protocol->reset(side);
    rates_.refund(circuit->account, flow.booking.bytes);
    grown_bytes_ -= growth_of(flow.window);
    timers_.set(side, never);
  }
  --circuit_count_;
  circuit->on_end();
}

void Splicer::end_all() {
  while (!flows_.empty()) end(flows_.begin()->first, false);
}

void Splicer::advance(Instant now) {
  while (const std::optional<StreamRef> stream = timers_.pop_due(now)) {
    Flow& flow = flows_.at(*stream);
    if (std::min(flow.circuit->ends_at, flow.circuit->moved_at + idle_timeout) <= now) {
      end(*stream, false);
    } else {
      forward(flow, now);
    }
  }
  alarm_.set(timers_.next());
}

}  // namespace dagferry::net
