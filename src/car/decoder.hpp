#pragma once

#include <optional>

#include "base/varint.hpp"
#include "ipld/block.hpp"

namespace dagferry::car {

struct Section {
  ipld::Block block;
  // Of the block's bytes, from the start of the file.
  std::uint64_t offset;
};

// Decodes CARv1 and CARv2 from bytes that arrive in pieces of any size. Every block is checked
// against its hash. An error gives the offset at which the bad section starts.
class Decoder {
 public:
  // True if step() cannot go on before commit().
  [[nodiscard]] bool needs_input() const { return buffered_.size() < needed_ && !input_ended_; }
  // Where the next input goes, while it needs some. `available` keeps a short CAR's buffer small.
  MutableBytes space(std::size_t available = SIZE_MAX);
  // That many bytes were written to space(). Zero ends the input.
  void commit(std::size_t count);

  // Decodes the next field, and gives a section if that completes one.
  Result<std::optional<Section>> step();

  [[nodiscard]] bool has_headers() const { return field_ >= Field::section_length; }
  // At the end of the data, or at the zeros that pad a Filecoin piece.
  [[nodiscard]] bool has_ended() const { return field_ == Field::end; }
  [[nodiscard]] int version() const { return version_; }
  [[nodiscard]] const std::vector<Cid>& roots() const { return roots_; }
  // Where the latest section or header starts.
  [[nodiscard]] std::uint64_t section_offset() const { return section_offset_; }

 private:
  enum class Field : std::uint8_t {
    header_length,
    header,
    v2_header,
    v2_padding,
    section_length,
    section,
    end,
  };

  Result<std::optional<Section>> read_field();
  Result<void> read_header_length();
  Result<void> read_header();
  Result<void> read_v2_header();
  Result<void> read_section_length();
  Result<Section> read_section();
  Result<std::optional<std::uint64_t>> read_length();
  Result<SharedBytes> read_exactly(std::size_t size);
  void expect(Field field, std::size_t size);
  void expect_v2_data();
  void expect_section();

  Field field_ = Field::header_length;
  std::size_t needed_ = varint_bytes_max;
  int version_ = 1;
  std::vector<Cid> roots_;
  SharedBytes buffered_;
  // The rest of the buffer that `buffered_` lies in.
  MutableBytes space_;
  bool input_ended_ = false;
  std::uint64_t offset_ = 0;
  std::uint64_t section_offset_ = 0;
  // Where a CARv2's data starts, and where it ends and the index begins.
  std::uint64_t data_start_ = 0;
  std::optional<std::uint64_t> data_end_;
};

}  // namespace dagferry::car
