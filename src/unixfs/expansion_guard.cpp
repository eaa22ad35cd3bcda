#include "unixfs/expansion_guard.hpp"

#include "base/numbers.hpp"
#include "base/text.hpp"

namespace dagferry::unixfs {
namespace {

constexpr std::uint64_t unpacked_entries_max = 100'000;
constexpr std::uint64_t unpacked_bytes_max = std::uint64_t{1} << 30U;
constexpr std::uint64_t expansion_ratio_max = 100;
// The largest file of ext4. Holes are free on our disk, but not to a program that reads them.
constexpr std::uint64_t zero_bytes_max = std::uint64_t{16} << 40U;
// Blocks that unpack to nothing still take time to walk.
constexpr std::uint64_t bytes_per_block_min = 256;

void add_copies(ExpansionGuard::Output& sum, const ExpansionGuard::Output& one,
                std::uint64_t copies) {
  sum.entries = saturating_add(sum.entries, saturating_multiply(one.entries, copies));
  sum.bytes = saturating_add(sum.bytes, saturating_multiply(one.bytes, copies));
  sum.zero_bytes = saturating_add(sum.zero_bytes, saturating_multiply(one.zero_bytes, copies));
}

}  // namespace

void ExpansionGuard::add_distinct(std::uint64_t block_bytes) {
  ++distinct_blocks_;
  distinct_bytes_ = saturating_add(distinct_bytes_, std::max(block_bytes, bytes_per_block_min));
}

Result<void> ExpansionGuard::add(Output output, std::uint64_t copies) {
  if (flag_.empty()) return {};
  output.bytes = std::max(output.bytes, bytes_per_block_min);
  add_copies(walked_, output, 1);
  add_copies(foreseen_, output, copies);
  const std::uint64_t entries = std::max(walked_.entries, foreseen_.entries);
  if (entries > unpacked_entries_max && entries / expansion_ratio_max > distinct_blocks_)
    return refuse(fmt::format("at least {} files and folders", entries));
  const std::uint64_t bytes = std::max(walked_.bytes, foreseen_.bytes);
  if (bytes > unpacked_bytes_max && bytes / expansion_ratio_max > distinct_bytes_)
    return refuse("at least " + format_size(bytes));
  const std::uint64_t zeros = std::max(walked_.zero_bytes, foreseen_.zero_bytes);
  if (zeros > zero_bytes_max)
    return refuse(fmt::format("at least {} of zeros", format_size(zeros)));
  return {};
}

Result<void> ExpansionGuard::check_file_size(std::uint64_t bytes) const {
  if (flag_.empty() || bytes <= zero_bytes_max) return {};
  return fail(ErrorCode::limit, "the DAG has a file of {}; if that is meant, allow it with {}",
              format_size(bytes), flag_);
}

std::unexpected<Error> ExpansionGuard::refuse(std::string_view what) const {
  return fail(ErrorCode::limit,
              "{} of the DAG would unpack to {}; if that is meant, allow it with {}",
              count_of(distinct_blocks_, "block"), what, flag_);
}

}  // namespace dagferry::unixfs
