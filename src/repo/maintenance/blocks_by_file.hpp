#pragma once

#include <functional>
#include <stop_token>

#include "repo/repo.hpp"

namespace dagferry::repo {

// The blocks of chosen files, in the order in which they lie there. The index is sorted by hash, so
// this is a copy on the side, in a scratch file.
class BlocksByFile {
 public:
  struct Entry {
    std::string multihash;
    Location at;

    // The index knows no codec, and none is needed to check or to store a block.
    [[nodiscard]] Result<Cid> as_raw_cid() const;
  };
  using Choose = std::function<Result<bool>(const Entry&)>;
  using Visit = std::function<Result<void>(const Entry&)>;

  static Result<BlocksByFile> take(Repo& repo, const Choose& choose, const std::stop_token& stop);

  // Those that start after `begin`, and at `end` or before.
  Result<void> for_each_between(FileId file, std::int64_t begin, std::int64_t end,
                                const Visit& visit);
  Result<void> for_each_in(FileId file, const Visit& visit) {
    return for_each_between(file, -1, INT64_MAX, visit);
  }
  // From `end` down, until `visit` returns false.
  Result<void> for_each_backward(FileId file, std::uint64_t end, const Choose& visit);
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

 private:
  BlocksByFile(Database scratch, std::stop_token stop)
      : scratch_(std::move(scratch)), stop_(std::move(stop)) {}

  Database scratch_;
  std::stop_token stop_;
  std::uint64_t bytes_ = 0;
};

}  // namespace dagferry::repo
