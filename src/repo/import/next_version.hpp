#pragma once

#include "repo/import/member_lister.hpp"
#include "repo/import/tree_importer.hpp"

namespace dagferry::repo {

struct NameSpec {
  // Empty if the import has none.
  std::string name;
  // How many to retain. By default as many as before, or else one.
  std::optional<std::uint32_t> versions;
  // The name's last profile, if it has one, takes the place of the import's.
  bool keeps_profile = false;
  // An empty version may follow one that is not.
  bool allows_empty = false;
  // Asked once the source has been read. An error keeps the version from being published.
  std::function<Result<void>()> confirm;
};

// Turns what an import has read into the next version of a name, which it claims for as long as it
// lives.
class NextVersion {
 public:
  // `settings` become those to read with. The references must outlive the object.
  static Result<NextVersion> begin(Repo& repo, const NameSpec& spec, ImportSettings& settings,
                                   const std::stop_token& stop);

  // May come several times, if the files change meanwhile. Returns what the tree lacks. The batch
  // and the lease must last until the next call, or until finish().
  Result<Missing> propose(const HashedTree& tree, WriteBatch& batch, Leases::Lease& lease,
                          bool doubts_packs);
  // Saves the last proposal as the newest version, unless it is that already. Of `like`, it takes
  // the path and the flags.
  Result<ShareRecord> finish(const ShareRecord& like);

 private:
  Result<void> check(const Cid& root);

  Repo* repo_ = nullptr;
  const NameSpec* spec_ = nullptr;
  std::stop_token stop_;
  std::unique_ptr<Repo::Claim> claim_;
  // Keeps a share that is not saved yet from the collector, also between two proposals.
  std::unique_ptr<Leases::Lease> lease_;
  ShareRecord share_;
  bool was_copied_ = false;
  int proposals_ = 0;
  RootRecord proposed_;
  std::unique_ptr<MemberLister> members_;
};

}  // namespace dagferry::repo
