#include "store/repo_output.hpp"
#include "store/spilling_set.hpp"

namespace dagferry::store {
namespace {

class BlockOutput final : public RepoOutput, private ipld::WalkSink {
 public:
  using RepoOutput::RepoOutput;

  Result<ipld::Earlier> open() override {
    TRY(claim(false));
    return ipld::Earlier{earlier().checkpoint, true, earlier().walked_to_end, earlier().attributes};
  }

  // They are kept for a later export.
  [[nodiscard]] bool wants_attributes() const override { return true; }

  Result<ipld::WalkSink*> begin_walk(bool /*from_checkpoint*/, ipld::SeenSet& /*seen*/) override {
    return static_cast<ipld::WalkSink*>(this);
  }

 private:
  Result<void> on_block(const ipld::Visit& visit) override {
    if (visit.fresh != nullptr) TRY(session().keep(*visit.fresh));
    return {};
  }
};

// We cannot know that the store is the one of an earlier run, so no checkpoint is kept.
class ApplicationOutput final : public ipld::Destination, private ipld::WalkSink {
 public:
  ApplicationOutput(Repo& repo, std::shared_ptr<BlockStore> store)
      : repo_(&repo), store_(std::move(store)) {}

  Result<ipld::Earlier> open() override { return ipld::Earlier{}; }
  ipld::BlockKeeper& store() override { return store_; }
  std::unique_ptr<ipld::SeenSet> make_set() override {
    return std::make_unique<SpillingSet>(*repo_);
  }
  Result<ipld::WalkSink*> begin_walk(bool /*from_checkpoint*/, ipld::SeenSet& /*seen*/) override {
    return static_cast<ipld::WalkSink*>(this);
  }
  [[nodiscard]] bool save_is_due() const override { return false; }
  Result<void> save(ByteView /*checkpoint*/) override { return {}; }
  Result<void> close(ByteView /*checkpoint*/, bool /*walked_to_end*/) override { return {}; }

 private:
  Result<void> on_block(const ipld::Visit& visit) override {
    if (visit.fresh != nullptr) TRY(store_.keep(*visit.fresh));
    return {};
  }

  Repo* repo_;
  ipld::ApplicationStore store_;
};

}  // namespace

std::unique_ptr<ipld::Destination> make_block_output(Repo& repo, OutputSpec spec) {
  return std::make_unique<BlockOutput>(repo, std::move(spec));
}

std::unique_ptr<ipld::Destination> make_application_output(Repo& repo,
                                                           std::shared_ptr<BlockStore> store) {
  return std::make_unique<ApplicationOutput>(repo, std::move(store));
}

}  // namespace dagferry::store
