// A name is one share, whose roots are the versions that it retains. A new version adds only the
// members that the share lacks, so those of dropped versions stay until the share is pruned.
#pragma once

#include "repo/repo.hpp"
#include "storage/block_source.hpp"
#include "unixfs/profile.hpp"

namespace dagferry::repo {

inline constexpr std::size_t names_max = 4096;
inline constexpr std::uint32_t versions_max = 1000;

// The sole right to change a name's members and versions. It waits for the last holder.
Result<std::unique_ptr<Repo::Claim>> claim_name(Repo& repo, std::string_view name,
                                                const std::stop_token& stop);
// The name's share, or one without an ID. Fails with `limit` if there is no room for another name.
Result<ShareRecord> share_of_name(Repo& repo, std::string_view name);
// A file without bytes, or folders with nothing but folders. A block that is gone may have more.
bool is_empty_tree(storage::BlockSource& blocks, const Cid& root);
// Null if this release does not know it.
const unixfs::Profile* profile_called(std::string_view name);
// Null if the share has none yet.
const RootRecord* newest_version(const ShareRecord& share);
// Makes it the newest, and drops those that are no longer retained. It does not save the share.
void add_version(ShareRecord& share, RootRecord version);

// Takes out the members that none of a name's versions needs. The name must be claimed. It does
// nothing while a lost block hides what they need.
Result<void> prune_share(Repo& repo, const ShareRecord& share, const std::stop_token& stop);
// The same for each name that has dropped versions, and is not being changed.
Result<void> prune_names(Repo& repo, const std::stop_token& stop);

// Drops the versions that have this root, and returns whether there were any. Fails with `busy` if
// one is a name's newest, since followers never go back.
Result<bool> remove_versions(Repo& repo, const Cid& root);
// Fails with `not_found` if the repo knows nothing of the name.
Result<void> remove_name(Repo& repo, std::string_view name, const std::stop_token& stop);

}  // namespace dagferry::repo
