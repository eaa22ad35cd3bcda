#pragma once

#include "repo/spilling_set.hpp"
#include "storage/destination.hpp"

namespace dagferry::repo {

// A destination that leaves no record and no checkpoint, and is its own sink.
class TransientOutput : public storage::Destination, private storage::WalkSink {
 public:
  explicit TransientOutput(Repo& repo) : repo_(&repo) {}

  Result<storage::Earlier> open() final { return storage::Earlier{}; }
  std::unique_ptr<ipld::SeenSet> make_set() final { return std::make_unique<SpillingSet>(*repo_); }
  Result<storage::WalkSink*> begin_walk(bool /*from_checkpoint*/, ipld::SeenSet& /*seen*/) final {
    return static_cast<storage::WalkSink*>(this);
  }
  [[nodiscard]] bool save_is_due() const final { return false; }
  Result<void> save(ByteView /*checkpoint*/) final { return {}; }
  Result<void> close(ByteView /*checkpoint*/, bool /*walked_to_end*/) override { return {}; }

 private:
  Repo* repo_;
};

}  // namespace dagferry::repo
