#pragma once

#include <cstdint>
#include <string_view>

#include "base/result.hpp"

namespace dagferry::unixfs {

// Stops a small DAG whose repeated blocks would unpack to a huge tree. It judges the part of the
// DAG that a walk has met so far.
class ExpansionGuard {
 public:
  // What one block unpacks to at one place, without what lies under it.
  struct Output {
    std::uint64_t entries = 0;
    std::uint64_t bytes = 0;
    // These become holes, and take no space.
    std::uint64_t zero_bytes = 0;
  };

  // Errors name `flag` as the way to lift the limits. If it is empty, there are none.
  explicit ExpansionGuard(std::string_view flag) : flag_(flag) {}

  void add_distinct(std::uint64_t block_bytes);
  // `copies` is the number of places at which the block's ancestors are known to put it, or zero
  // if the block was met before. So most such DAGs are refused before their first file.
  Result<void> add(Output output, std::uint64_t copies);
  [[nodiscard]] Result<void> check_file_size(std::uint64_t bytes) const;

 private:
  [[nodiscard]] std::unexpected<Error> refuse(std::string_view what) const;

  std::string_view flag_;
  std::uint64_t distinct_blocks_ = 0;
  std::uint64_t distinct_bytes_ = 0;
  Output walked_;
  Output foreseen_;
};

}  // namespace dagferry::unixfs
