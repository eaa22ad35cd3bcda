#pragma once

#include "store/catalog.hpp"
#include "store/file.hpp"
#include "store/journal.hpp"

namespace dagferry::store {

// A repo's folder, owned by this process for as long as the object lives. Safe to use from several
// threads.
class Repo {
 public:
  // The sole right to write one path, within this process.
  class Claim {
   public:
    Claim(Repo& repo, std::string path) : repo_(&repo), path_(std::move(path)) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

   private:
    Repo* repo_;
    std::string path_;
  };

  // Makes the repo on first use. Fails with `repo_in_use` if another process owns it.
  static Result<std::unique_ptr<Repo>> open(const std::string& folder);

  [[nodiscard]] const std::string& folder() const { return folder_; }
  [[nodiscard]] std::string path_of(std::string_view name) const;
  Index& index() { return *index_; }
  Catalog& catalog() { return *catalog_; }
  Journal& journal() { return *journal_; }

  // Null if someone else has it.
  std::unique_ptr<Claim> claim(const std::string& path);
  Result<void> remove_shares(const Shares& shares);

  // A little space is set aside, so that on a full disk what was verified can still be recorded.
  void keep_spare_space() const;
  void release_spare_space() const;

  // Empty if there is none yet.
  [[nodiscard]] Result<Bytes> read_identity() const;
  [[nodiscard]] Result<void> write_identity(ByteView key) const;

 private:
  std::string folder_;
  // Declared first, so that it is released after the databases have closed.
  File lock_;
  std::unique_ptr<Catalog> catalog_;
  std::unique_ptr<Index> index_;
  std::unique_ptr<Journal> journal_;
  std::mutex mutex_;
  std::set<std::string> claimed_;
};

}  // namespace dagferry::store
