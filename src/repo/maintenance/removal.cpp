// Takes roots out of the catalog. Their blocks are left for the collector.

#include <algorithm>

#include "repo/maintenance/abandoned.hpp"
#include "repo/maintenance/blocks_by_file.hpp"
#include "repo/maintenance/maintenance.hpp"
#include "repo/maintenance/marker.hpp"
#include "repo/output/repo_output.hpp"
#include "repo/private_roots.hpp"
#include "repo/spilling_set.hpp"
#include "repo/versions.hpp"

namespace dagferry::repo {
namespace {

// The CAR's other roots stay, with only the blocks that they lead to.
Result<void> remove_from_share(Repo& repo, ShareRecord share, const Cid& root) {
  std::erase_if(share.roots,
                [&](const RootRecord& one) { return names_same_block(one.cid, root); });
  if (share.roots.empty()) return repo.remove_shares({share.id});

  std::vector<Cid> kept;
  std::ranges::transform(share.roots, std::back_inserter(kept), &RootRecord::cid);
  SpillingSet needed(repo);
  TRY(mark_dags(repo, kept, needed, {}));

  const ShareId old_id = share.id;
  share.id = TRY(repo.catalog().begin_share());
  share.key = ShareKey::remainder(share.id);
  WriteBatch batch(repo, std::nullopt, WriteBatch::Floor::ignored);
  TRY(repo.index().for_each_member(old_id, [&](ByteView multihash) -> Result<void> {
    if (!TRY(needed.find(Leases::key_of(multihash)))) return {};
    batch.add_member(TRY(BlocksByFile::Entry{std::string(as_text(multihash))}.as_raw_cid()),
                     share.id);
    return batch.commit_is_due() ? batch.commit() : Result<void>();
  }));
  TRY(batch.commit());
  // Under its old ID, so that it stays on offer.
  const ShareId new_members = std::exchange(share.id, old_id);
  TRY(repo.index().restrict_share(old_id, new_members));
  TRY(repo.catalog().save_share(share));
  return repo.remove_shares({new_members});
}

Result<bool> remove_outputs(Repo& repo, const Cid& root) {
  bool found = false;
  for (const OutputRecord& output : TRY(repo.catalog().outputs())) {
    if (!names_same_block(output.root, root)) continue;
    found = true;
    if (output.is_unfinished_push()) {
      TRY(discard_push_output(repo, output));
    } else {
      if (!output.walked_to_end) TRY(remove_parts(repo, output));
      TRY(repo.catalog().remove_output(output));
    }
  }
  return found;
}

// A CAR that names no root goes by any of its blocks.
Result<std::vector<ShareRecord>> shares_known_by(Repo& repo, const Cid& root) {
  std::vector<ShareRecord> named;
  for (ShareRecord& share : TRY(repo.catalog().shares())) {
    if (!share.name().empty()) continue;
    if (has_root(share, root) ||
        (share.roots.empty() && TRY(repo.index().is_shared(root.multihash(), {share.id}))))
      named.push_back(std::move(share));
  }
  return named;
}

}  // namespace

Result<void> remove_root(Repo& repo, const Cid& root, const FindLiveRoots& find_live) {
  const Reserve::Loan loan = repo.reserve().borrow();
  const bool was_version = TRY(remove_versions(repo, root));
  TRY(repo.leases().with_roots([&](std::vector<Cid> in_use) -> Result<void> {
    std::ranges::move(TRY(find_live()).receiving, std::back_inserter(in_use));
    if (std::ranges::any_of(in_use, [&](const Cid& one) { return names_same_block(one, root); })) {
      return fail(ErrorCode::busy,
                  "a transfer is writing {}; let it finish, or end it with 'dagferry transfers "
                  "cancel'",
                  root.to_string());
    }
    const bool had_outputs = TRY(remove_outputs(repo, root));
    const std::vector<ShareRecord> shares = TRY(shares_known_by(repo, root));
    for (const ShareRecord& share : shares) TRY(remove_from_share(repo, share, root));
    if (was_version || had_outputs || !shares.empty()) return {};
    return fail(ErrorCode::not_found, "{} is not a root of this repo; 'dagferry ls' lists them",
                root.to_string());
  }));
  return repo.empty_logs();
}

}  // namespace dagferry::repo
