#pragma once

#include "dagferry/progress.hpp"
#include "ipld/block_source.hpp"
#include "store/repo.hpp"

namespace dagferry::store {

struct Survey {
  // Each CID once, without identity blocks.
  std::uint64_t blocks = 0;
  // Of the blocks that are there, a repeated subtree at each place.
  std::uint64_t bytes = 0;
  bool complete = true;
};

// Walks whole DAGs, to learn their sizes and what they lack. It reads no leaf.
class Surveyor {
 public:
  using OnLink = std::function<Result<void>(const Cid&)>;

  Surveyor(const Repo& repo, std::stop_token stop);

  Result<Survey> survey(const Cid& root, ipld::BlockSource& source, const OnLink& on_link = {});
  // Of all its surveys together.
  Missing& missing() { return missing_; }

 private:
  const Repo* repo_;
  std::stop_token stop_;
  std::unique_ptr<ipld::SeenSet> missing_cids_;
  Missing missing_;
};

}  // namespace dagferry::store
