#pragma once

#include "dagferry/progress.hpp"
#include "repo/repo.hpp"
#include "storage/block_source.hpp"

namespace dagferry::repo {

struct DagStats {
  // Each CID once, without identity blocks.
  std::uint64_t blocks = 0;
  // Of the blocks that are there, a repeated subtree at each place.
  std::uint64_t bytes = 0;
  bool complete = true;
};

// Walks whole DAGs, to learn their sizes and what they lack. It reads no leaf.
class DagMeasurer {
 public:
  using OnLink = std::function<Result<void>(const Cid&)>;
  using OnMissing = std::function<Result<void>(const Cid&, const ipld::Walker&)>;

  DagMeasurer(const Repo& repo, std::stop_token stop);

  Result<DagStats> measure_dag(const Cid& root, storage::BlockSource& source,
                               const OnLink& on_link = {});
  // Nothing if the walk meets a block that we cannot decode.
  Result<std::optional<DagStats>> measure_if_walkable(const Cid& root, storage::BlockSource& source,
                                                      const OnLink& on_link = {});
  // Hears of each missing block once.
  void on_missing(OnMissing handler) { on_missing_ = std::move(handler); }
  void stop_at_first_gap() { stops_at_gap_ = true; }
  // Of all its walks together.
  Missing& missing() { return missing_; }

 private:
  const Repo* repo_;
  std::stop_token stop_;
  std::unique_ptr<ipld::SeenSet> missing_cids_;
  Missing missing_;
  OnMissing on_missing_;
  bool stops_at_gap_ = false;
  bool met_undecodable_ = false;
};

}  // namespace dagferry::repo
