#pragma once

#include <functional>

#include "car/decoder.hpp"

namespace dagferry::car {

// Fills as much of the span as the input has left, and says how much that was. A Reader also takes
// one that returns what has arrived so far, and zero only at the end.
using ReadFunction = std::function<Result<std::size_t>(MutableBytes)>;

// Whether the first bytes of a file are those of a CAR, even a broken one.
inline constexpr std::size_t sniff_bytes = 32;
bool looks_like_car(ByteView start);

// A Decoder that reads its own input, from front to back, so a pipe will do.
class Reader {
 public:
  static Result<Reader> open(ReadFunction read);

  [[nodiscard]] int version() const { return decoder_.version(); }
  [[nodiscard]] const std::vector<Cid>& roots() const { return decoder_.roots(); }
  // Nothing at the end of the data, or at the zeros that pad a Filecoin piece.
  Result<std::optional<Section>> next();

 private:
  explicit Reader(ReadFunction read) : read_(std::move(read)) {}

  Result<std::optional<Section>> step();

  ReadFunction read_;
  Decoder decoder_;
};

}  // namespace dagferry::car
