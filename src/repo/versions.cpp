#include "repo/versions.hpp"

#include <thread>
#include <unordered_set>

#include "ipld/selector_syntax.hpp"
#include "ipld/walker.hpp"
#include "repo/maintenance/maintenance.hpp"
#include "repo/private_roots.hpp"
#include "repo/spilling_set.hpp"
#include "repo/write_batch.hpp"
#include "unixfs/node.hpp"
#include "unixfs/views.hpp"

namespace dagferry::repo {
namespace {

constexpr std::chrono::milliseconds name_claim_interval{10};

// No path starts with '@'.
Result<std::unique_ptr<Repo::Claim>> try_claim_name(Repo& repo, std::string_view name) {
  return repo.claim_everywhere(fmt::format("@{}", name));
}

// Copies the members under a root to the share `kept`. Gives nothing if a block with links is lost.
Result<std::optional<Members>> keep_members(WriteBatch& batch, const Cid& root, ShareId share,
                                            ShareId kept, ipld::SeenSet& seen,
                                            const std::stop_token& stop) {
  Reader reader(batch.repo(), {});
  Members members = Members::exact;
  ipld::Walker walker(root, ipld::Query::whole_dag().selector, unixfs::views(), {&seen});
  while (const ipld::Step* step = walker.step()) {
    if (stop.stop_requested()) return fail_interrupted();
    const bool is_member = step->repeat || ipld::is_identity(step->cid) ||
                           TRY(batch.repo().index().is_shared(step->cid.multihash(), {share}));
    if (!is_member && step->depth > 0) members = Members::doubtful;
    if (step->repeat || !is_member) {
      TRY(walker.skip_repeat());
      continue;
    }
    batch.add_member(step->cid, kept);
    if (batch.commit_is_due()) TRY(batch.commit());
    const auto found = ipld::needs_block(*step) ? TRY(storage::find_if_intact(reader, *step))
                                                : std::optional(storage::Found());
    if (!found) return std::nullopt;
    TRY(walker.supply(found->view(), found->size));
  }
  return members;
}

}  // namespace

Result<std::unique_ptr<Repo::Claim>> claim_name(Repo& repo, std::string_view name,
                                                const std::stop_token& stop) {
  while (true) {
    if (auto claim = TRY(try_claim_name(repo, name))) return claim;
    if (stop.stop_requested()) return fail_interrupted();
    std::this_thread::sleep_for(name_claim_interval);
  }
}

Result<ShareRecord> share_of_name(Repo& repo, std::string_view name) {
  const ShareKey key = ShareKey::name(name);
  if (auto known = TRY(repo.catalog().find_share(key))) return *std::move(known);
  if (TRY(repo.catalog().named_shares()).size() < names_max) return ShareRecord{.key = key};
  return fail(ErrorCode::limit, "a repo may have {} names; remove some", names_max);
}

bool is_empty_tree(storage::BlockSource& blocks, const Cid& root) {
  if (root.codec() == ipld::codec::raw) return ipld::Block::verify(root, {}).has_value();
  std::unordered_set<Cid> seen;
  for (std::vector<Cid> pending{root}; !pending.empty();) {
    const Cid cid = std::move(pending.back());
    pending.pop_back();
    const auto block = blocks.load(cid);
    const auto node = block ? ipld::dag_pb::decode(block->view()) : std::unexpected(block.error());
    const auto data = node ? unixfs::decode(*node) : std::unexpected(node.error());
    if (!data) return false;
    if (!data->is_directory()) return cid == root && data->is_file() && data->file_size == 0U;
    for (const ipld::dag_pb::Link& link : node->links) {
      if (link.cid.codec() != ipld::codec::dag_pb) return false;
      if (seen.insert(link.cid).second) pending.push_back(link.cid);
    }
  }
  return true;
}

const unixfs::Profile* profile_called(std::string_view name) {
  for (const auto* one : {&unixfs::profile_v0, &unixfs::profile_v1, &unixfs::profile_sync}) {
    if (one->name == name) return one;
  }
  return nullptr;
}

const RootRecord* newest_version(const ShareRecord& share) {
  return share.roots.empty() ? nullptr : &share.roots.front();
}

void add_version(ShareRecord& share, RootRecord version) {
  std::erase_if(share.roots,
                [&version](const RootRecord& one) { return one.sequence >= version.sequence; });
  share.attributes = version.attributes;
  share.roots.insert(share.roots.begin(), std::move(version));
  share.roots.resize(std::min<std::size_t>(share.roots.size(), share.versions));
}

// The members to keep are listed under another ID, so that the share stays on offer under its own.
Result<void> prune_share(Repo& repo, const ShareRecord& share, const std::stop_token& stop) {
  // As for an import, the collector then leaves the unsaved share alone.
  const Leases::Lease lease(repo.leases(), Cid());
  const ShareId kept = TRY(repo.catalog().begin_share());
  WriteBatch batch(repo, std::nullopt, WriteBatch::Floor::ignored);
  SpillingSet seen(repo);
  Members members = Members::exact;
  for (const RootRecord& version : share.roots) {
    for (const Cid& root : {version.cid, version.attributes}) {
      if (root.empty()) continue;
      const auto found = TRY(keep_members(batch, root, share.id, kept, seen, stop));
      if (!found) return repo.remove_shares({kept});
      members = std::max(members, *found);
    }
  }
  TRY(batch.commit());
  // A crash can leave a block without those under it.
  TRY(repo.catalog().set_members(share.id, Members::doubtful));
  TRY(repo.index().restrict_share(share.id, kept));
  TRY(repo.catalog().set_members(share.id, members));
  return repo.remove_shares({kept});
}

Result<void> prune_names(Repo& repo, const std::stop_token& stop) {
  for (const ShareRecord& listed : TRY(repo.catalog().named_shares())) {
    const auto claim =
        listed.members == Members::exact ? nullptr : TRY(try_claim_name(repo, listed.name()));
    // It may have got a new version before the claim.
    const auto share = claim ? TRY(repo.catalog().find_share(listed.key)) : std::nullopt;
    const Result<void> pruned = share ? prune_share(repo, *share, stop) : Result<void>();
    // The rest of the collection may make room.
    if (!pruned && pruned.error().code != ErrorCode::disk_full) return pruned;
  }
  return {};
}

Result<bool> remove_versions(Repo& repo, const Cid& root) {
  bool found = false;
  const auto is_it = [&root](const RootRecord& one) { return names_same_block(one.cid, root); };
  for (const ShareRecord& listed : TRY(repo.catalog().named_shares())) {
    if (!has_root(listed, root)) continue;
    const auto claim = TRY(try_claim_name(repo, listed.name()));
    if (!claim)
      return fail(ErrorCode::busy, "@{} is getting a new version; try again", listed.name());
    ShareRecord share = TRY(share_of_name(repo, listed.name()));
    if (!has_root(share, root)) continue;
    if (is_it(share.roots.front())) {
      return fail(ErrorCode::busy,
                  "{0} is the newest version of @{1}; add another, or forget them all with "
                  "'dagferry rm @{1}'",
                  root.to_string(), share.name());
    }
    std::erase_if(share.roots, is_it);
    share.members = std::max(share.members, Members::surplus);
    TRY(repo.catalog().save_share(share));
    TRY(prune_share(repo, share, {}));
    found = true;
  }
  return found;
}

Result<void> remove_name(Repo& repo, std::string_view name, const std::stop_token& stop) {
  const auto claim = TRY(claim_name(repo, name, stop));
  const Reserve::Loan loan = repo.reserve().borrow();
  const std::optional<ShareRecord> share = TRY(repo.catalog().find_share(ShareKey::name(name)));
  if (!TRY(repo.catalog().forget_copies(name)) && !share) {
    return fail(ErrorCode::not_found, "@{} is not a name of this repo; 'dagferry ls' lists them",
                name);
  }
  // If the name comes back, its followers must get higher numbers.
  if (const RootRecord* newest = share ? newest_version(*share) : nullptr)
    TRY(repo.catalog().set_sequence(name, "", newest->sequence));
  if (share) TRY(repo.remove_shares({share->id}));
  return repo.empty_logs();
}

}  // namespace dagferry::repo
