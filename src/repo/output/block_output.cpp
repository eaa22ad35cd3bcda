#include "repo/output/repo_output.hpp"
#include "repo/output/transient_output.hpp"

namespace dagferry::repo {
namespace {

class BlockOutput final : public RepoOutput, private storage::WalkSink {
 public:
  using RepoOutput::RepoOutput;

  Result<storage::Earlier> open() override {
    TRY(claim(false));
    return storage::Earlier{earlier().checkpoint, true, earlier().walked_to_end,
                            earlier().attributes};
  }

  // Modes and dates are kept for a later export.
  [[nodiscard]] bool wants_attributes() const override { return true; }

  Result<storage::WalkSink*> begin_walk(bool /*from_checkpoint*/,
                                        ipld::SeenSet& /*seen*/) override {
    return static_cast<storage::WalkSink*>(this);
  }

 private:
  Result<void> on_block(const storage::Visit& visit) override {
    if (visit.fresh != nullptr) TRY(batch().keep(*visit.fresh));
    return {};
  }
};

// We cannot know that the store is the one of an earlier run, so no checkpoint is kept.
class ApplicationOutput final : public TransientOutput {
 public:
  ApplicationOutput(Repo& repo, std::shared_ptr<BlockStore> store)
      : TransientOutput(repo), store_(std::move(store)) {}

  storage::BlockKeeper& store() override { return store_; }

 private:
  Result<void> on_block(const storage::Visit& visit) override {
    if (visit.fresh != nullptr) TRY(store_.keep(*visit.fresh));
    return {};
  }

  storage::ApplicationStore store_;
};

}  // namespace

std::unique_ptr<storage::Destination> make_block_output(Repo& repo, OutputSpec spec) {
  return std::make_unique<BlockOutput>(repo, std::move(spec));
}

std::unique_ptr<storage::Destination> make_application_output(Repo& repo,
                                                              std::shared_ptr<BlockStore> store) {
  return std::make_unique<ApplicationOutput>(repo, std::move(store));
}

}  // namespace dagferry::repo
