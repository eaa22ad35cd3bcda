#include "proto/bitswap/inbox.hpp"

#include "base/limits.hpp"
#include "proto/bitswap/go_limits.hpp"

namespace dagferry::bitswap {
namespace {

constexpr std::size_t batches_at_once = 2;
constexpr std::size_t batch_bytes_target = 512 << 10;
// So that a flood of tiny frames is charged what it costs.
constexpr std::size_t frame_overhead_bytes = 128;

}  // namespace

void Inbox::Batch::decode(bool with_blocks) {
  for (const SharedBytes& frame : std::exchange(frames, {}))
    messages.push_back(decode_message(frame, with_blocks));
}

void Inbox::open(net::StreamRef stream) {
  streams_.emplace(stream, Stream{FrameReader(limits::message_bytes)});
}

Result<void> Inbox::handle_data(net::StreamRef stream, ByteView data, bool expects_blocks,
                                Instant now) {
  const auto found = streams_.find(stream);
  if (found == streams_.end()) return fail(ErrorCode::protocol, "the peer wrote to our own stream");
  Stream& from = found->second;
  const std::size_t bytes_max = expects_blocks ? go::bytes_in_progress_max : limits::message_bytes;
  const std::size_t size = data.size();
  from.arrived_bytes += size;
  while (auto frame = TRY(from.frames.read(data))) {
    from.arrived_bytes = data.size();
    // Bitswap repeats a want that gets no answer, so a message may be dropped.
    if (batched_bytes_ > bytes_max) continue;
    if (batches_.size() == started_ || batches_.back()->bytes >= batch_bytes_target)
      batches_.push_back(std::make_shared<Batch>());
    batches_.back()->bytes += frame->size() + frame_overhead_bytes;
    batched_bytes_ += frame->size() + frame_overhead_bytes;
    batches_.back()->frames.push_back(*std::move(frame));
  }
  // A frame gets its credit as soon as its length is known. Otherwise a block on a new stream would
  // take several round trips.
  const std::size_t credited = std::exchange(from.due_bytes, from.frames.room().size());
  const std::size_t credit = size + from.due_bytes - credited;
  if (credit == 0) return {};
  if (bytes_in_progress() > bytes_max + limits::message_bytes / 2)
    return fail(ErrorCode::limit, "the peer sends too many messages at once");
  host_->release_credit(stream, credit, now);
  return {};
}

MutableBytes Inbox::room_for(net::StreamRef stream) {
  const auto found = streams_.find(stream);
  return found == streams_.end() ? MutableBytes() : found->second.frames.room();
}

std::shared_ptr<Inbox::Batch> Inbox::start_batch() {
  if (started_ == batches_.size() || started_ == batches_at_once) return nullptr;
  return batches_[started_++];
}

std::shared_ptr<Inbox::Batch> Inbox::take_decoded() {
  if (batches_.empty() || !batches_.front()->is_decoded) return nullptr;
  std::shared_ptr<Batch> batch = std::move(batches_.front());
  batches_.pop_front();
  --started_;
  batched_bytes_ -= batch->bytes;
  return batch;
}

std::size_t Inbox::bytes_in_progress() const {
  std::size_t bytes = 0;
  for (const auto& [ref, stream] : streams_) bytes += stream.arrived_bytes + stream.due_bytes;
  return bytes;
}

std::size_t Inbox::pending_bytes() const {
  std::size_t bytes = batched_bytes_;
  for (const auto& [ref, stream] : streams_) bytes += stream.arrived_bytes;
  return bytes;
}

}  // namespace dagferry::bitswap
