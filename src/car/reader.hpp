#pragma once

#include <functional>
#include <optional>

#include "ipld/block.hpp"

namespace dagferry::car {

// Fills as much of the span as the input has left, and says how much that was. A Reader also takes
// one that returns what has arrived so far, and zero only at the end.
using ReadFunction = std::function<Result<std::size_t>(MutableBytes)>;

// Whether the first bytes of a file are those of a CAR, even a broken one.
inline constexpr std::size_t sniff_bytes = 32;
bool looks_like_car(ByteView start);

struct Section {
  ipld::Block block;
  // Of the block's bytes, from the start of the file.
  std::uint64_t offset;
};

// Reads CARv1 and CARv2 from front to back, so a pipe will do. Every block is checked against its
// hash. An error gives the offset at which the bad section starts.
class Reader {
 public:
  static Result<Reader> open(ReadFunction read);

  [[nodiscard]] int version() const { return version_; }
  [[nodiscard]] const std::vector<Cid>& roots() const { return roots_; }
  // Nothing at the end of the data, or at the zeros that pad a Filecoin piece.
  Result<std::optional<Section>> next();

 private:
  explicit Reader(ReadFunction read) : read_(std::move(read)) {}

  Result<void> read_headers();
  Result<std::int64_t> read_header();
  Result<void> enter_v2_data();
  Result<std::optional<Section>> read_section();
  Result<std::optional<std::uint64_t>> read_length();
  Result<SharedBytes> read_exactly(std::size_t size);
  // Returns the bytes in hand: `size` of them or more, unless the input ends first.
  Result<ByteView> fill(std::size_t size);
  [[nodiscard]] std::unexpected<Error> at_section(const Error& cause) const;

  ReadFunction read_;
  int version_ = 1;
  std::vector<Cid> roots_;
  SharedBytes buffered_;
  bool input_ended_ = false;
  std::uint64_t offset_ = 0;
  std::uint64_t section_offset_ = 0;
  // Where a CARv2's data ends and its index begins.
  std::optional<std::uint64_t> data_end_;
};

}  // namespace dagferry::car
