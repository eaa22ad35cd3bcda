#pragma once

#include "node/core.hpp"

namespace dagferry::detail {

// Puts what a fetch brings on offer, under its name if it has one. The fetch takes no block from
// elsewhere in the repo that is not on offer already, or a source could have us serve private data
// by linking to it.
class SharedCopy {
 public:
  // The request's target has its root, and `path` is where its destination resolves to.
  static Result<SharedCopy> begin(Core& core, const GetRequest& request, const std::string& path,
                                  const std::optional<NameVersion>& version,
                                  const std::stop_token& stop);

  [[nodiscard]] const repo::WriteBatch::Sharing& sharing() const { return sharing_; }
  // All under this root has joined the share.
  [[nodiscard]] bool has(const Cid& root) const {
    return !share_.roots.empty() && share_.roots.front().cid == root;
  }
  // After a fetch that completed.
  Result<void> finish(const Outcome& outcome);

 private:
  Core* core_ = nullptr;
  std::unique_ptr<repo::Repo::Claim> claim_;
  // Keeps a share that is not saved yet from the collector.
  std::unique_ptr<repo::Leases::Lease> lease_;
  repo::ShareRecord share_;
  repo::WriteBatch::Sharing sharing_;
  std::optional<NameVersion> version_;
};

}  // namespace dagferry::detail
