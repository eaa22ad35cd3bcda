#include "proto/graphsync/inbox.hpp"

#include <ranges>

#include "proto/graphsync/compression.hpp"

namespace dagferry::graphsync {
namespace {

// A peer needs one stream, and another while it replaces that one.
constexpr std::size_t streams_max = 4;
constexpr std::size_t batches_at_once = 2;
constexpr std::size_t batch_bytes_target = 512 << 10;
constexpr std::size_t unpacked_bytes_target = 1 << 20;
// So that a flood of tiny frames is charged what it costs.
constexpr std::size_t frame_overhead_bytes = 128;

}  // namespace

void Inbox::Batch::decode(bool awaits_responses) {
  std::size_t unpacked_bytes = 0;
  for (const SharedBytes& frame : frames) {
    Result<Message>& message = messages.emplace_back(decode_message(frame));
    if (!message || !is_compressed(*message)) continue;
    had_compressed = true;
    message = awaits_responses ? decompress_message(*message) : Message();
    if (!message) break;
    for (const Response& response : message->responses) unpacked_bytes += response.plain_bytes;
    if (unpacked_bytes >= unpacked_bytes_target) break;
  }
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
    if (batches_.empty() || batches_.back()->state != Batch::State::waiting ||
        batches_.back()->bytes >= batch_bytes_target) {
      batches_.push_back(std::make_shared<Batch>());
    }
    batches_.back()->bytes += frame->size() + frame_overhead_bytes;
    batched_bytes_ += frame->size() + frame_overhead_bytes;
    batches_.back()->frames.push_back(*std::move(frame));
  }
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

std::shared_ptr<Inbox::Batch> Inbox::start_batch() {
  // Credit bounds what is on its way, but not what that unpacks to.
  if (has_met_compression_ && held_->used > held_bytes_max) return nullptr;
  for (const std::shared_ptr<Batch>& batch : batches_ | std::views::take(batches_at_once)) {
    if (batch->state != Batch::State::waiting) continue;
    batch->state = Batch::State::decoding;
    return batch;
  }
  return nullptr;
}

std::optional<std::vector<Result<Message>>> Inbox::take_decoded() {
  if (batches_.empty() || batches_.front()->state != Batch::State::decoded) return std::nullopt;
  Batch& batch = *batches_.front();
  has_met_compression_ = has_met_compression_ || batch.had_compressed;
  std::vector<Result<Message>> messages = std::exchange(batch.messages, {});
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
