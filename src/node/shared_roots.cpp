#include "node/shared_roots.hpp"

#include "node/imports.hpp"
#include "repo/maintenance/maintenance.hpp"

namespace dagferry::detail {

Result<std::vector<Root>> list_roots(repo::Repo& repo,
                                     const std::vector<repo::ShareRecord>& shares) {
  std::vector<Root> roots;
  std::map<std::tuple<std::string, std::string, Root::Origin>, std::size_t> places;
  for (const repo::ShareRecord& share : shares) {
    for (Root& root : roots_of(share)) {
      // A grant on the root of a CAR or a push has made this share.
      if (share.is_private && !share.added && share.path.empty() &&
          std::ranges::count(roots, root.cid, &Root::cid) > 0)
        continue;
      if (!root.name.empty()) {
        roots.push_back(std::move(root));
        continue;
      }
      // Each peer that has pushed a root has a share of its own.
      const auto [place, is_new] = places.try_emplace(
          std::tuple(root.cid.to_string(), share.path, root.origin), roots.size());
      if (is_new) roots.emplace_back();
      if (roots[place->second].complete != true) roots[place->second] = std::move(root);
    }
  }
  for (const repo::OutputRecord& output : TRY(repo.catalog().outputs())) {
    if (!output.walked_to_end || output.was_pushed()) continue;
    roots.push_back({.cid = output.root,
                     .path = output.path,
                     .origin = Root::Origin::fetched,
                     .created = output.saved});
  }
  return roots;
}

Result<std::vector<SharedRoot>> list_shared_roots(repo::Repo& repo) {
  std::vector<SharedRoot> all;
  std::map<std::string, std::size_t> places;
  const std::vector<repo::ShareRecord> shares = TRY(repo.catalog().shares());
  std::set<std::string> cars;
  for (const repo::ShareRecord& share : shares) {
    if (is_from_car(share)) cars.insert(share.path);
  }
  for (Root& root : TRY(list_roots(repo, shares))) {
    std::string subject = root.name.empty() ? root.cid.to_string() : "@" + root.name;
    const auto [place, is_new] = places.try_emplace(subject, all.size());
    if (is_new) all.push_back({std::move(subject), {}, cars.contains(root.path)});
    all[place->second].roots.push_back(std::move(root));
  }
  std::ranges::stable_sort(all, std::greater(),
                           [](const SharedRoot& one) { return one.roots.front().created; });
  return all;
}

Audiences::Audiences(Node& node)
    : core_(&Core::of(node)), offers_(core_->served().offers()), grants_(Access(node).list()) {}

Result<Audience> Audiences::of(const Root& root) const {
  repo::Repo& repo = core_->repo();
  std::optional<repo::ShareRecord> named;
  if (!root.name.empty()) named = TRY(repo.catalog().find_share(repo::ShareKey::name(root.name)));
  Audience audience;
  // By its block, because a root is also served as a part of another.
  for (const auto& [rules, shares] : offers_) {
    if (audience.rules && !rules.is_open()) continue;
    if (!TRY(repo.index().is_shared(root.cid.multihash(), shares))) continue;
    audience.rules = rules;
    audience.has_name = named && shares.contains(named->id);
  }
  for (const GrantInfo& grant : grants_) {
    if (grant.name.empty() ? !repo::names_same_block(grant.root, root.cid)
                           : grant.name != root.name)
      continue;
    audience.grants.emplace_back(grant,
                                 !grant.is_expired && core_->served().offers_grant(grant.label));
  }
  return audience;
}

}  // namespace dagferry::detail
