#include "dagferry/names.hpp"
#include "node/versions/asking.hpp"
#include "node/versions/following.hpp"
#include "repo/versions.hpp"

namespace dagferry {
namespace {

// Several peers may have the same version.
std::vector<NameVersion> in_listing_order(std::vector<NameVersion> versions) {
  std::ranges::stable_sort(versions, [](const NameVersion& a, const NameVersion& b) {
    return std::tie(a.name, b.sequence) < std::tie(b.name, a.sequence);
  });
  const auto is_same = [](const NameVersion& a, const NameVersion& b) {
    return a.name == b.name && a.sequence == b.sequence && a.root == b.root;
  };
  versions.erase(std::ranges::unique(versions, is_same).begin(), versions.end());
  return versions;
}

}  // namespace

Result<std::vector<NameVersion>> Names::list() const {
  std::vector<NameVersion> versions;
  for (const auto& share : TRY(detail::Core::of(*node_).repo().catalog().named_shares()))
    std::ranges::move(detail::versions_of(share), std::back_inserter(versions));
  return in_listing_order(std::move(versions));
}

Result<std::vector<NameVersion>> Names::list_remote(const GetRequest& request,
                                                    const Watch& watch) const {
  detail::Core& core = detail::Core::of(*node_);
  if (!TRY(detail::has_peer_sources(core, request))) return list();
  return in_listing_order(TRY(detail::ask_for_versions(core, request, watch)));
}

Result<NameVersion> Names::resolve(const GetRequest& request, const Watch& watch) const {
  return detail::ask_for_newest(detail::Core::of(*node_), request, request.target.peer_name(),
                                watch.stop);
}

Result<void> Names::remove(std::string_view name, const Watch& watch) const {
  detail::Core& core = detail::Core::of(*node_);
  const std::string checked = TRY(parse_peer_name(name));
  const Result<void> removed = repo::remove_name(core.repo(), checked, watch.stop);
  TRY(core.note_name(checked));
  TRY(core.served().forget_removed(core.repo().catalog()));
  return removed;
}

Result<void> Names::follow(const GetRequest& request, const FollowOptions& options,
                           const Watch& watch) const {
  return detail::follow_name(detail::Core::of(*node_), request, options, watch);
}

}  // namespace dagferry
