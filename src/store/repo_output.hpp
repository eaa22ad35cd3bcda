#pragma once

#include "store/output.hpp"
#include "store/session.hpp"

namespace dagferry::store {

// What all outputs that are backed by a repo have in common: a session, the claim on their path,
// and their record in the catalog.
class RepoOutput : public ipld::Destination {
 public:
  RepoOutput(Repo& repo, OutputSpec spec)
      : spec_(std::move(spec)), session_(repo, spec_.sharing), repo_(&repo) {}

  ipld::BlockKeeper& store() final { return session_; }
  [[nodiscard]] bool may_hold_others() const final;
  std::unique_ptr<ipld::SeenSet> make_set() final;
  [[nodiscard]] bool save_is_due() const final { return session_.commit_is_due(); }
  Result<void> save(ByteView checkpoint) final;
  Result<void> close(ByteView checkpoint, bool walked_to_end) final;

 protected:
  // Claims the path, and fails if something is there that this request did not write. An output
  // that never calls this leaves no record, and always starts at the root.
  Result<void> claim(bool may_fill_empty_folder);
  // Ends any file that is being written, as it stands.
  virtual Result<void> park() { return {}; }
  // After a commit: adds what the checkpoint needs, and syncs names if `closing`.
  virtual Result<void> describe(OutputRecord& /*record*/, bool /*closing*/) { return {}; }

  [[nodiscard]] std::string staging_path(const std::string& path) const;
  // The record of `path` that vouches for the file as it is now, under either name.
  Result<std::optional<FileRecord>> sealed_record(const std::string& path,
                                                  const FileStatus& status);

  // We wrote it, nobody has since, and verification has found it damaged.
  Result<bool> has_rotted(const std::string& path, const FileStatus& status);

  [[nodiscard]] const OutputSpec& spec() const { return spec_; }
  Session& session() { return session_; }
  // As an earlier run left it.
  [[nodiscard]] const OutputRecord& earlier() const { return earlier_; }

 private:
  Result<void> commit(ByteView checkpoint, bool closing, bool walked_to_end);

  OutputSpec spec_;
  std::unique_ptr<Repo::Claim> claim_;
  Session session_;
  Repo* repo_;
  OutputRecord earlier_;
};

std::unexpected<Error> fail_exists(const std::string& path);

// The name under which a request writes `path` until it is whole. A DAG cannot contain it, because
// it is made from the DAG's own hash.
std::string staging_path_of(const std::string& path, const std::string& request);
// How that ends, unless the name is very long.
std::string staging_suffix_of(const std::string& request);
// Where a CAR's earlier part waits while a new one is written.
inline std::string aside_path_of(const std::string& staging) { return staging + ".old"; }
// Nothing is there under either name.
bool is_gone_from_disk(FileSystem& file_system, const OutputRecord& output);

}  // namespace dagferry::store
