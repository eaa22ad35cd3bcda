#pragma once

#include <optional>

#include "base/bytes.hpp"
#include "base/result.hpp"

namespace dagferry {

// Cuts a byte stream into frames that each follow a varint length.
class FrameReader {
 public:
  explicit FrameReader(std::size_t frame_bytes_max) : frame_bytes_max_(frame_bytes_max) {}

  // Consumes `input` up to the end of the next frame, and returns that frame once it is whole.
  Result<std::optional<SharedBytes>> read(ByteView& input);
  // The unfilled part of the frame in progress. Input that already lies at its start is not copied.
  [[nodiscard]] MutableBytes room() {
    return frame_ ? frame_->span().subspan(filled_) : MutableBytes();
  }
  void set_limit(std::size_t frame_bytes_max) { frame_bytes_max_ = frame_bytes_max; }
  [[nodiscard]] bool in_frame() const { return frame_.has_value() || !prefix_.empty(); }

 private:
  std::size_t frame_bytes_max_;
  Bytes prefix_;
  std::optional<Buffer> frame_;
  std::size_t filled_ = 0;
};

}  // namespace dagferry
