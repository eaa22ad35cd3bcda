#include "proto/graphsync/inbox.hpp"

#include <ranges>

#include "proto/graphsync/compression.hpp"
#include "proto/graphsync/go_limits.hpp"

namespace dagferry::graphsync {
namespace {

// A peer needs one stream, and another while it replaces that one.
constexpr std::size_t streams_max = 4;
constexpr std::size_t batches_at_once = 2;
constexpr std::size_t batch_bytes_target = 512 << 10;
constexpr std::size_t unpacked_bytes_target = 1 << 20;
// So that a flood of tiny frames is charged what it costs.
constexpr std::size_t frame_overhead_bytes = 128;

// A block of the default profile.
constexpr std::size_t large_frame_bytes = 1 << 20;
// A large block waits this long for others, but not on a link that has gone quiet.
constexpr Duration gathering_time_max = std::chrono::milliseconds(25);
constexpr Duration gathering_quiet_max = std::chrono::milliseconds(4);

// Only a single block makes such a message.
bool is_large(const SharedBytes& frame) { return frame.size() > go::message_bytes_target * 3 / 2; }

}  // namespace

void Inbox::Batch::decode(bool awaits_responses) {
  if (messages.empty()) messages = decode_messages(frames);
  std::size_t unpacked_bytes = 0;
  for (Result<Message>& message : messages) {
    ++unpacked;
    if (!message || !is_compressed(*message)) continue;
    had_compressed = true;
    message = awaits_responses ? decompress_message(*message) : Message();
    if (!message) break;
    for (const Response& response : message->responses) unpacked_bytes += response.plain_bytes;
    if (unpacked_bytes >= unpacked_bytes_target) break;
  }
}

Inbox::Inbox(net::Host& host, net::RateLimiter& limiter, net::ConnectionId connection,
             std::size_t large_blocks_per_hashing)
    : host_(&host),
      limiter_(&limiter),
      connection_(connection),
      large_frames_wanted_(large_blocks_per_hashing),
      bytes_max_(std::max(held_bytes_max, (large_blocks_per_hashing + 1) * large_frame_bytes)) {}

bool Inbox::has_room(const Batch& batch) const {
  if (batch.state != Batch::State::waiting || !batch.messages.empty()) return false;
  if (batch.large_frames == 0) return batch.bytes < batch_bytes_target;
  return batch.large_frames < large_frames_wanted_ &&
         batch.bytes < large_frames_wanted_ * large_frame_bytes;
}

bool Inbox::open(net::StreamRef stream) {
  return streams_.size() < streams_max && streams_.try_emplace(stream).second;
}

Result<void> Inbox::handle_data(net::StreamRef stream, ByteView data, std::size_t frame_bytes_max,
                                Instant now) {
  const auto found = streams_.find(stream);
  if (found == streams_.end()) return fail(ErrorCode::protocol, "the peer wrote to our own stream");
  found->second.credit_owed += data.size();
  const std::size_t paid = std::min(data.size(), found->second.credit_paid);
  found->second.credit_paid -= paid;
  limiter_->charge(connection_, data.size() - paid);
  found->second.frames.set_limit(frame_bytes_max);
  const std::size_t size = data.size();
  while (auto frame = TRY(found->second.frames.read(data))) {
    if (batches_.empty() || !has_room(*batches_.back()))
      batches_.push_back(std::make_shared<Batch>(Batch{.since = now}));
    if (is_large(*frame)) ++batches_.back()->large_frames;
    batches_.back()->bytes += frame->size() + frame_overhead_bytes;
    batched_bytes_ += frame->size() + frame_overhead_bytes;
    batches_.back()->frames.push_back(*std::move(frame));
  }
  quiet_since_ = now;
  meter_.handle_data(size, found->second.frames.in_frame(), now);
  return {};
}

MutableBytes Inbox::room_for(net::StreamRef stream) {
  const auto found = streams_.find(stream);
  return found == streams_.end() ? MutableBytes() : found->second.frames.room();
}

bool Inbox::close(net::StreamRef stream) {
  meter_.stop_waiting();
  const auto closed = streams_.extract(stream);
  return !closed.empty() && closed.mapped().frames.in_frame();
}

Instant Inbox::gathers_until() const {
  if (batches_.empty() || !has_room(*batches_.back()) || !is_large(batches_.back()->frames.back()))
    return never;
  return std::min(batches_.back()->since + gathering_time_max, quiet_since_ + gathering_quiet_max);
}

std::shared_ptr<Inbox::Batch> Inbox::start_batch(Instant now) {
  if (is_full()) quiet_since_ = now;
  const bool is_gathering = gathers_until() != never && now < gathers_until();
  // Credit bounds what is on its way, but not what that unpacks to.
  if (has_met_compression_ && held_->used > bytes_max_) return nullptr;
  for (const std::shared_ptr<Batch>& batch : batches_ | std::views::take(batches_at_once)) {
    if (batch->state != Batch::State::waiting || (is_gathering && batch == batches_.back()))
      continue;
    batch->state = Batch::State::decoding;
    return batch;
  }
  return nullptr;
}

std::optional<std::vector<Result<Message>>> Inbox::take_decoded() {
  if (batches_.empty() || batches_.front()->state != Batch::State::decoded) return std::nullopt;
  Batch& batch = *batches_.front();
  has_met_compression_ = has_met_compression_ || batch.had_compressed;
  const auto end =
      batch.messages.begin() + static_cast<std::ptrdiff_t>(std::exchange(batch.unpacked, 0));
  std::vector messages(std::move_iterator(batch.messages.begin()), std::move_iterator(end));
  batch.messages.erase(batch.messages.begin(), end);
  for (const SharedBytes& frame : std::span(batch.frames).first(messages.size())) {
    batch.bytes -= frame.size() + frame_overhead_bytes;
    batched_bytes_ -= frame.size() + frame_overhead_bytes;
  }
  batch.frames.erase(batch.frames.begin(), batch.frames.begin() + std::ssize(messages));
  batch.state = Batch::State::waiting;
  if (batch.frames.empty()) batches_.pop_front();
  return messages;
}

bool Inbox::return_credit(Instant now) {
  if (is_full()) {
    meter_.stop_waiting();
    return true;
  }
  std::size_t owed = 0;
  for (const auto& one : streams_) owed += one.second.credit_owed;
  std::size_t allowed = limiter_->take(connection_, owed, now);
  for (auto& [ref, stream] : streams_) {
    const std::size_t bytes = std::min(allowed, stream.credit_owed);
    if (bytes == 0) continue;
    allowed -= bytes;
    stream.credit_owed -= bytes;
    stream.credit_paid += bytes;
    host_->release_credit(ref, bytes, now);
  }
  return false;
}

}  // namespace dagferry::graphsync
