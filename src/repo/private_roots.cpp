#include "repo/private_roots.hpp"

#include <ranges>

#include "base/text.hpp"
#include "repo/dag_stats.hpp"
#include "repo/maintenance/maintenance.hpp"
#include "repo/reader.hpp"
#include "repo/write_batch.hpp"

namespace dagferry::repo {
namespace {

std::string privacy_mark_of(const Cid& root) {
  return "private/" + to_hex(ipld::sha256(root.multihash()));
}

// Hashed, since the disk may ignore case.
std::string privacy_mark_of(std::string_view name) {
  return "private/@" + to_hex(ipld::sha256(as_bytes(name)));
}

// Any of them makes the share private.
std::vector<std::string> privacy_marks_of(const ShareRecord& share) {
  std::vector<std::string> marks;
  if (!share.name().empty()) marks.push_back(privacy_mark_of(share.name()));
  for (const RootRecord& root : share.roots) marks.push_back(privacy_mark_of(root.cid));
  return marks;
}

}  // namespace

Result<void> mark_as_private(Repo& repo, const Cid& root) {
  return repo.set_mark(privacy_mark_of(root));
}

Result<void> mark_as_private(Repo& repo, std::string_view name) {
  return repo.set_mark(privacy_mark_of(name));
}

Result<bool> is_marked(Repo& repo, std::string_view name) {
  return repo.has_mark(privacy_mark_of(name));
}

Result<bool> must_be_private(Repo& repo, const ShareRecord& share) {
  if (share.is_private) return true;
  for (const std::string& mark : privacy_marks_of(share)) {
    if (TRY(repo.has_mark(mark))) return true;
  }
  return false;
}

Result<std::vector<ShareRecord>> private_shares(Repo& repo) {
  std::vector<ShareRecord> found;
  const std::set<std::string> marks = TRY(repo.marks_in("private"));
  if (marks.empty() && TRY(repo.catalog().private_shares()).empty()) return found;
  const auto is_set = [&marks](const std::string& mark) { return marks.contains(mark); };
  for (ShareRecord& share : TRY(repo.catalog().shares())) {
    if (!share.is_private && std::ranges::none_of(privacy_marks_of(share), is_set)) continue;
    if (!std::exchange(share.is_private, true)) TRY(repo.catalog().make_private(share.id));
    found.push_back(std::move(share));
  }
  return found;
}

bool has_root(const ShareRecord& share, const Cid& root) {
  return std::ranges::any_of(
      share.roots, [&root](const RootRecord& one) { return names_same_block(one.cid, root); });
}

Result<void> share_as_tree(Repo& repo, const Cid& root, const std::stop_token& stop) {
  ShareRecord tree{.key = ShareKey::tree(root, ""), .is_private = true};
  Shares visible;
  for (const ShareRecord& share : TRY(repo.catalog().shares())) {
    if (!has_root(share, root) || share.is_unfinished_push()) continue;
    if (share.key.kind() == ShareKey::Kind::tree && share.roots.front().complete) return {};
    if (share.key == tree.key) tree.id = share.id;
    if (!share.attributes.empty() && share.name().empty()) tree.attributes = share.attributes;
    for (const RootRecord& version : std::views::reverse(share.roots)) {
      if (version.cid == root && !version.attributes.empty()) tree.attributes = version.attributes;
    }
    visible.insert(share.id);
  }
  if (visible.empty()) {
    return fail(ErrorCode::not_found,
                "{} is not a root that was added to this repo; 'dagferry add --private PATH' adds "
                "one",
                root.to_string());
  }
  visible.merge(TRY(repo.catalog().published_shares()));
  const auto only = std::make_shared<const Shares>(std::move(visible));
  // As for an import, the collector then leaves the unsaved share alone.
  const Leases::Lease lease(repo.leases(), Cid());
  if (tree.id == 0) tree.id = TRY(repo.catalog().begin_share());
  WriteBatch batch(repo, std::nullopt, WriteBatch::Floor::ignored);
  Reader reader(repo, {.only = only});
  const auto add_member = [&](const Cid& cid) -> Result<void> {
    if (TRY(repo.index().is_shared(cid.multihash(), *only))) batch.add_member(cid, tree.id);
    return batch.commit_is_due() ? batch.commit() : Result<void>();
  };
  const DagStats found = TRY(DagMeasurer(repo, stop).measure_dag(root, reader, add_member));
  TRY(batch.commit());
  tree.roots = {{root, found.bytes, found.complete}};
  return repo.catalog().save_share(tree);
}

}  // namespace dagferry::repo
