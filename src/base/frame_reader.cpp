#include "base/frame_reader.hpp"

#include "base/varint.hpp"

namespace dagferry {

Result<std::optional<SharedBytes>> FrameReader::read(ByteView& input) {
  while (!frame_) {
    if (input.empty()) return std::nullopt;
    prefix_.push_back(take(input, 1).front());
    if (prefix_.back() >= 0x80 && prefix_.size() < varint_bytes_max) continue;

    ByteView prefix = prefix_;
    const auto size = read_varint(prefix);
    if (!size) return fail(ErrorCode::protocol, "a message has a malformed length");
    if (*size > frame_bytes_max_) {
      return fail(ErrorCode::protocol, "a message of {} bytes is over the limit of {}", *size,
                  frame_bytes_max_);
    }
    prefix_.clear();
    frame_.emplace(*size);
    filled_ = 0;
  }
  const ByteView part = take(input, frame_->size() - filled_);
  if (part.data() != room().data()) copy_bytes(part, room());
  filled_ += part.size();
  if (filled_ < frame_->size()) return std::nullopt;

  SharedBytes frame = std::move(*frame_).freeze();
  frame_.reset();
  return frame;
}

}  // namespace dagferry
