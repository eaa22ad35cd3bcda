#include "node/versions/shared_copy.hpp"

#include "base/text.hpp"
#include "repo/versions.hpp"

namespace dagferry::detail {

Result<SharedCopy> SharedCopy::begin(Core& core, const GetRequest& request, const std::string& path,
                                     const std::optional<NameVersion>& version,
                                     const std::stop_token& stop) {
  repo::Repo& repo = core.repo();
  if (repo.fleet() != nullptr)
    return fail(ErrorCode::invalid_argument,
                "a fleet cannot share a copy on one node's disk; get it, and then add it");
  const Cid& root = request.target.root;
  // Only files are read again from a share's path, if the index is lost.
  const std::string files = request.destination.kind == Destination::Kind::files ? path : "";
  SharedCopy copy;
  copy.core_ = &core;
  copy.lease_ = std::make_unique<repo::Leases::Lease>(repo.leases(), Cid());
  repo::ShareRecord& share = copy.share_;
  if (version && !request.is_of_send) {
    copy.version_ = version;
    copy.claim_ = TRY(repo::claim_name(repo, version->name, stop));
    share = TRY(repo::share_of_name(repo, version->name));
    if (share.id != 0 && share.path != files) {
      return fail(ErrorCode::exists, "this repo has another @{0}; 'dagferry rm @{0}' forgets that",
                  version->name);
    }
    if (const repo::RootRecord* own = repo::newest_version(share);
        own != nullptr && own->sequence > version->sequence) {
      return fail(ErrorCode::source_changed,
                  "this repo offers version {1} of @{0}, and the source has only version {2}",
                  version->name, own->sequence, version->sequence);
    }
    if (request.is_private || version->is_private) TRY(core.grants().make_private(version->name));
  } else {
    const repo::ShareKey key = repo::ShareKey::tree(root, files);
    share = TRY(repo.catalog().find_share(key)).value_or(repo::ShareRecord{.key = key});
    if (request.is_private) TRY(core.grants().make_private(std::vector{root}, {}));
  }
  share.path = files;
  if (share.id == 0) share.id = TRY(repo.catalog().begin_share());

  repo::Shares visible = TRY(repo.catalog().published_shares());
  visible.insert(share.id);
  copy.sharing_ = {share.id, std::make_shared<const repo::Shares>(std::move(visible)), path};
  return copy;
}

Result<void> SharedCopy::finish(const Outcome& outcome) {
  repo::Catalog& catalog = core_->repo().catalog();
  repo::RootRecord root{.cid = outcome.root, .bytes = outcome.progress.bytes, .complete = true};
  share_.attributes = {};
  for (const repo::OutputRecord& output : TRY(catalog.outputs_at(share_.path))) {
    if (output.root == root.cid && !output.attributes.empty())
      share_.attributes = output.attributes;
  }
  if (version_) {
    root.bytes = version_->bytes;
    root.created = version_->created;
    root.sequence = version_->sequence;
    root.attributes = share_.attributes;
    root.has_omissions = version_->has_omissions;
    share_.profile = version_->profile;
    share_.versions = 1;
    share_.is_copied = false;
    // A fetch lists a block before those under it.
    share_.members = repo::Members::doubtful;
    repo::add_version(share_, root);
  } else {
    share_.roots = {root};
  }
  share_.added = true;
  TRY(catalog.save_share(share_));
  TRY(core_->grants().note_share(share_));
  core_->served().add_to_repo({share_.id});
  return core_->note_name(share_.name());
}

}  // namespace dagferry::detail
