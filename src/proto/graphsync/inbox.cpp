#include "proto/graphsync/inbox.hpp"

namespace dagferry::graphsync {
namespace {

// A peer needs one stream, and another while it replaces that one.
constexpr std::size_t streams_max = 4;
constexpr std::size_t batches_at_once = 2;
constexpr std::size_t batch_bytes_target = 512 << 10;
// So that a flood of tiny frames is charged what it costs.
constexpr std::size_t frame_overhead_bytes = 128;

}  // namespace

void Inbox::Batch::decode() {
  for (const SharedBytes& frame : std::exchange(frames, {})) {
    messages.push_back(decode_message(frame));
  }
}

bool Inbox::open(net::StreamRef stream) {
  return streams_.size() < streams_max && streams_.try_emplace(stream).second;
}

Result<void> Inbox::handle_data(net::StreamRef stream, ByteView data, std::size_t frame_bytes_max) {
  const auto found = streams_.find(stream);
  if (found == streams_.end()) return fail(ErrorCode::protocol, "the peer wrote to our own stream");
  found->second.credit_owed += data.size();
  const std::size_t paid = std::min(data.size(), found->second.credit_paid);
  found->second.credit_paid -= paid;
  limiter_->charge(connection_, data.size() - paid);
  found->second.frames.set_limit(frame_bytes_max);
  while (auto frame = TRY(found->second.frames.read(data))) {
    if (batches_.size() == started_ || batches_.back()->bytes >= batch_bytes_target) {
      batches_.push_back(std::make_shared<Batch>());
    }
    batches_.back()->bytes += frame->size() + frame_overhead_bytes;
    batched_bytes_ += frame->size() + frame_overhead_bytes;
    batches_.back()->frames.push_back(*std::move(frame));
  }
  return {};
}

MutableBytes Inbox::room_for(net::StreamRef stream) {
  const auto found = streams_.find(stream);
  return found == streams_.end() ? MutableBytes() : found->second.frames.room();
}

bool Inbox::close(net::StreamRef stream) {
  const auto closed = streams_.extract(stream);
  return !closed.empty() && closed.mapped().frames.in_frame();
}

std::shared_ptr<Inbox::Batch> Inbox::start_batch() {
  if (started_ == batches_.size() || started_ == batches_at_once) return nullptr;
  return batches_[started_++];
}

std::shared_ptr<Inbox::Batch> Inbox::take_decoded() {
  if (batches_.empty() || !batches_.front()->decoded) return nullptr;
  std::shared_ptr<Batch> batch = std::move(batches_.front());
  batches_.pop_front();
  --started_;
  batched_bytes_ -= batch->bytes;
  return batch;
}

bool Inbox::return_credit(Instant now) {
  if (is_full()) return true;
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
