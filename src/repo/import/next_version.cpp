#include "repo/import/next_version.hpp"

#include "dagferry/name_version.hpp"
#include "repo/private_roots.hpp"
#include "repo/versions.hpp"

namespace dagferry::repo {

Result<NextVersion> NextVersion::begin(Repo& repo, const NameSpec& spec, ImportSettings& settings,
                                       const std::stop_token& stop) {
  TRY(parse_peer_name(spec.name));
  if (spec.versions && (*spec.versions == 0 || *spec.versions > versions_max))
    return fail(ErrorCode::invalid_argument, "a name retains 1 to {} versions", versions_max);
  NextVersion next;
  next.repo_ = &repo;
  next.spec_ = &spec;
  next.stop_ = stop;
  next.claim_ = TRY(claim_name(repo, spec.name, stop));
  ShareRecord& share = next.share_ = TRY(share_of_name(repo, spec.name));

  next.lease_ = std::make_unique<Leases::Lease>(repo.leases(), Cid());
  if (const auto* last = profile_called(share.profile); last != nullptr && spec.keeps_profile)
    settings.profile = *last;
  share.versions = spec.versions.value_or(share.versions);
  // A block cannot be copied once its file has changed, and any may change.
  settings.copy = settings.copy || share.versions > 1;
  if (share.id != 0 && settings.copy && !share.is_copied) share.members = Members::doubtful;
  next.was_copied_ = std::exchange(share.is_copied, settings.copy);
  share.profile = settings.profile.name;
  return next;
}

Result<void> NextVersion::check(const Cid& root) {
  if (spec_->confirm) TRY(spec_->confirm());
  const RootRecord* newest = newest_version(share_);
  if (newest == nullptr || newest->cid == root) return {};
  // The share is on offer, so its new members would be served at once.
  if (!TRY(must_be_private(*repo_, share_)) && TRY(must_be_private(*repo_, {.roots = {{root}}}))) {
    return fail(ErrorCode::rejected,
                "the new version of @{} would be the private root {}; 'dagferry add --private' "
                "makes the name private too",
                spec_->name, root.to_string());
  }
  Reader blocks(*repo_, {});
  if (spec_->allows_empty || !is_empty_tree(blocks, root) || is_empty_tree(blocks, newest->cid))
    return {};
  return fail(ErrorCode::source_changed,
              "the source of @{} is empty, and may not be mounted, so version {} stays the newest; "
              "to empty its mirrors too, give --allow-empty",
              spec_->name, newest->sequence);
}

Result<Missing> NextVersion::propose(const HashedTree& tree, WriteBatch& batch,
                                     Leases::Lease& lease, bool doubts_packs) {
  TRY(check(tree.cid));
  const bool is_new = share_.id == 0;
  if (is_new) share_.id = TRY(repo_->catalog().begin_share());
  if (doubts_packs && !is_new) share_.members = Members::doubtful;
  ++proposals_;
  members_ = std::make_unique<MemberLister>(
      batch, lease,
      MemberLister::Options{.share = share_.id,
                            .trusts_members = share_.members != Members::doubtful,
                            .is_new = is_new,
                            .needs_copies = share_.is_copied},
      stop_);
  const RootRecord* newest = newest_version(share_);
  TRY(members_->add_dag(tree.cid, newest != nullptr ? newest->cid : Cid(), tree.one_block_files));
  if (!tree.attributes.empty()) TRY(members_->add_dag(tree.attributes));
  proposed_ = {.cid = tree.cid,
               .bytes = tree.bytes,
               .complete = members_->missing().count == 0,
               .attributes = tree.attributes,
               .has_omissions = tree.skipped.count > 0};
  return members_->missing();
}

Result<ShareRecord> NextVersion::finish(const ShareRecord& like) {
  TRY(members_->add_held_back());
  if (members_->lacks_inner_block()) share_.members = Members::doubtful;

  const RootRecord* newest = newest_version(share_);
  const bool is_same = newest != nullptr && newest->cid == proposed_.cid &&
                       newest->attributes == proposed_.attributes &&
                       newest->has_omissions == proposed_.has_omissions;
  const std::uint64_t last =
      newest != nullptr ? newest->sequence : TRY(repo_->catalog().sequence(spec_->name, ""));
  // Followers that met the gaps of a version must hear that they are filled.
  if (is_same && (newest->complete || !proposed_.complete)) {
    proposed_.sequence = last;
    proposed_.created = newest->created;
  } else {
    proposed_.sequence = last + 1;
  }
  if (proposals_ > 1 || (newest != nullptr && !is_same) || share_.roots.size() > share_.versions)
    share_.members = std::max(share_.members, Members::surplus);
  // Without a copy, an earlier version has lost the blocks that changed.
  if (!was_copied_) share_.roots.clear();
  add_version(share_, proposed_);

  share_.path = like.path;
  share_.added = share_.added || like.added;
  share_.is_private = share_.is_private || like.is_private;
  TRY(repo_->catalog().save_share(share_));
  // It only spares later versions a whole walk.
  if (share_.members == Members::doubtful) std::ignore = prune_share(*repo_, share_, stop_);
  return share_;
}

}  // namespace dagferry::repo
