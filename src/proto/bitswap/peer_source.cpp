#include "proto/bitswap/peer_source.hpp"

#include "proto/bitswap/go_limits.hpp"

namespace dagferry::bitswap {
namespace {

// Enough for 160 MB/s over a round trip of 100 ms.
constexpr std::uint64_t window_bytes_max = 16 << 20;
// Only blocks that are far larger than expected get this far. Further ones are asked for again.
constexpr std::size_t held_bytes_max = 2 * window_bytes_max;
constexpr std::size_t block_overhead_bytes = 256;
constexpr std::size_t want_overhead_bytes = 12;
constexpr std::uint64_t blocks_averaged = 8;

}  // namespace

std::string PeerSource::name() const {
  return options_.addresses.front().peer.value_or(net::PeerId()).to_string();
}

fetch::Capabilities PeerSource::capabilities() const { return {.in_flight_max = go::wants_max}; }

fetch::Activity PeerSource::activity() const {
  if (!connection_) return {};
  return {.link = client_->link_stats(*connection_),
          .data_is_due = !sent_.empty() || can_ask(),
          .held_back_by = sent_.empty() ? waiting_on() : std::nullopt};
}

std::optional<WaitingOn> PeerSource::waiting_on() const {
  if (!connection_ || unsent_.empty()) return std::nullopt;
  if (client_->is_rate_limited(*connection_)) return WaitingOn::rate_limit;
  return sent_.empty() && !can_ask() ? std::optional(WaitingOn::disk) : std::nullopt;
}

void PeerSource::connect(Instant /*now*/) {
  client_->host().dial(
      options_.addresses, options_.dial,
      [weak = weak_from_this(), dial = ++dials_](const Result<net::ConnectionId>& result, Instant) {
        if (const auto self = weak.lock(); self && self->dials_ == dial)
          self->handle_dialed(result);
      });
}

void PeerSource::handle_dialed(const Result<net::ConnectionId>& connection) {
  if (!connection) return emit(fetch::Failed{connection.error()});
  if (!client_->attach(*connection, *this))
    return emit(fetch::Failed{{ErrorCode::disconnected, "the peer closed the connection"}});
  connection_ = *connection;
  emit(fetch::Connected{});
}

void PeerSource::detach() {
  ++dials_;
  if (!connection_) return;
  while (!sent_.empty()) cancel(sent_.begin()->first, {});
  unsent_.clear();
  client_->detach(std::exchange(connection_, std::nullopt).value_or(0), *this);
}

void PeerSource::disconnect(const std::optional<Error>& stall, Instant /*now*/) {
  if (stall && connection_) client_->host().disconnect(*connection_, *stall);
  detach();
  events_.clear();
}

void PeerSource::handle_failure(fetch::Failed failure) {
  detach();
  if (failure.error.code == ErrorCode::unsupported && options_.is_fallback)
    failure.error.message = "the peer speaks neither GraphSync nor Bitswap";
  emit(std::move(failure));
}

void PeerSource::request(const fetch::Request& request, Instant /*now*/) {
  if (!connection_) return;
  if (const auto known = ipld::check_hash_supported(request.root); !known)
    return handle_failure({{ErrorCode::protocol, known.error().message}, false});
  unsent_[request.id] = {request.root, request.expected_bytes};
  client_->note_ready(*connection_);
}

void PeerSource::cancel(RequestId request, Instant /*now*/) {
  unsent_.erase(request);
  if (connection_ && sent_.contains(request))
    client_->cancel(*connection_, end_want(request).cid, *this, request);
}

void PeerSource::set_pace(std::uint64_t rate, bool /*has_reader*/, Instant /*now*/) {
  rate_ = rate;
}

std::uint64_t PeerSource::window_bytes() const {
  const std::uint64_t rate = net::lower_rate(rate_, client_->rate());
  return rate == 0 ? window_bytes_max : std::min(window_bytes_max, rate / 2 + 1);
}

bool PeerSource::can_ask() const {
  const std::uint64_t due = std::max(sent_expected_bytes_, sent_.size() * usual_block_bytes_);
  return !unsent_.empty() && due + memory_->used < window_bytes();
}

std::optional<std::pair<RequestId, Cid>> PeerSource::take_next_want() {
  if (!can_ask()) return std::nullopt;
  const auto& [request, wanted] = *sent_.insert(unsent_.extract(unsent_.begin())).position;
  sent_expected_bytes_ += wanted.expected_bytes;
  traffic_.sent_bytes = traffic_.queued_bytes += wanted.cid.bytes().size() + want_overhead_bytes;
  return std::pair(request, wanted.cid);
}

PeerSource::Wanted PeerSource::end_want(RequestId request) {
  Wanted wanted = std::move(sent_.extract(request).mapped());
  sent_expected_bytes_ -= wanted.expected_bytes;
  return wanted;
}

void PeerSource::handle_block(RequestId request, std::shared_ptr<const ipld::Block> block,
                              std::size_t wire_bytes) {
  Wanted wanted = end_want(request);
  usual_block_bytes_ = (usual_block_bytes_ * (blocks_averaged - 1) + wire_bytes) / blocks_averaged;
  if (memory_->used > held_bytes_max) {
    unsent_[request] = {wanted.cid, wire_bytes};
    return;
  }
  fetch::Blocks blocks{.request = request,
                       .wire_bytes = wire_bytes,
                       .memory = {memory_, wire_bytes + block_overhead_bytes}};
  blocks.entries.push_back({.cid = std::move(wanted.cid), .block = std::move(block)});
  emit(std::move(blocks));
  emit(fetch::Ended{request});
}

void PeerSource::handle_lack(RequestId request) {
  end_want(request);
  emit(fetch::Ended{request, fetch::Ended::How::dont_have});
}

void PeerSource::emit(fetch::Event event) {
  events_.push_back(std::move(event));
  wake();
}

std::optional<fetch::Event> PeerSource::poll(Instant /*now*/) {
  if (events_.empty()) {
    // The fetch may have released memory.
    if (connection_ && can_ask()) client_->note_ready(*connection_);
    return std::nullopt;
  }
  fetch::Event event = std::move(events_.front());
  events_.pop_front();
  return event;
}

}  // namespace dagferry::bitswap
