#pragma once

#include "repo/output/output.hpp"
#include "repo/output/part_names.hpp"
#include "repo/write_batch.hpp"

namespace dagferry::repo {

// What all outputs that are backed by a repo have in common: a batch, the claim on their path,
// and their record in the catalog.
class RepoOutput : public storage::Destination {
 public:
  RepoOutput(Repo& repo, OutputSpec spec);

  storage::BlockKeeper& store() final { return batch_; }
  [[nodiscard]] bool may_hold_others() const final;
  Result<void> use_attributes(const Cid& attribute_root) final;
  std::unique_ptr<ipld::SeenSet> make_set() final;
  [[nodiscard]] bool save_is_due() const override { return batch_.commit_is_due(); }
  Result<void> save(ByteView checkpoint) final;
  Result<void> close(ByteView checkpoint, bool walked_to_end) final;

 protected:
  // Claims the path, and fails if something is there that this request did not write. An output
  // that never calls this leaves no record, and always starts at the root.
  Result<void> claim(bool may_fill_empty_folder);
  [[nodiscard]] bool is_claimed() const { return claim_ != nullptr; }
  // Comes before the first write to the path, so that a crash leaves nothing that we would not own.
  Result<void> record_output();
  // At the walk's end: deletes the parts that other requests have left beside the path, and forgets
  // those requests if this one is `complete`.
  Result<void> retire_other_requests(bool complete);

  // Ends any file that is being written, as it stands.
  virtual Result<void> suspend_file() { return {}; }
  virtual Result<void> commit_batch() { return batch_.commit(); }
  // After each commit: gives their names to the files that are whole. Unless the output is closing,
  // that may go on until the next commit_batch().
  virtual Result<void> install(bool /*closing*/, bool /*walked_to_end*/) { return {}; }
  // After that: adds what the checkpoint needs.
  virtual Result<void> describe(OutputRecord& /*record*/, bool /*closing*/) { return {}; }
  // Comes last, also after a failure.
  virtual void leave() {}

  [[nodiscard]] std::string staging_path(const std::string& path) const {
    return staging_path_of(path, spec_.request);
  }
  [[nodiscard]] const OutputSpec& spec() const { return spec_; }
  // Only before claim().
  void set_path(std::string path) { spec_.path = std::move(path); }
  WriteBatch& batch() { return batch_; }
  [[nodiscard]] FileSystem& file_system() const { return repo_->file_system(); }
  // As an earlier run left it.
  [[nodiscard]] const OutputRecord& earlier() const { return earlier_; }
  // Of other fetches to the same path.
  [[nodiscard]] const std::vector<OutputRecord>& others() const { return others_; }
  // Empty if no modes and dates have come.
  [[nodiscard]] const Cid& attribute_root() const { return attribute_root_; }

 private:
  Result<void> check_outside_repo();
  Result<void> commit(ByteView checkpoint, bool closing, bool walked_to_end);

  OutputSpec spec_;
  std::unique_ptr<Repo::Claim> claim_;
  File lock_;
  WriteBatch batch_;
  Repo* repo_;
  OutputRecord earlier_;
  std::vector<OutputRecord> others_;
  Cid attribute_root_;
  bool is_recorded_ = false;
};

std::unexpected<Error> fail_exists(const std::string& path);

// Nothing is there under either name.
bool is_gone_from_disk(FileSystem& file_system, const OutputRecord& output);

// Deletes the parts that an unfinished fetch has left, in its destination and beside it.
Result<void> remove_parts(Repo& repo, const OutputRecord& output);

}  // namespace dagferry::repo
