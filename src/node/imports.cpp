#include "node/imports.hpp"

namespace dagferry::detail {
namespace {

const unixfs::Profile& profile_of(Profile profile) {
  if (profile == Profile::sync) return unixfs::profile_sync;
  return profile == Profile::unixfs_v0_2015 ? unixfs::profile_v0 : unixfs::profile_v1;
}

}  // namespace

repo::ImportSpec import_spec(const AddRequest& request, bool add) {
  const ImportOptions& options = request.options;
  const bool has_name = !request.name.empty();
  const Profile profile =
      options.profile.value_or(has_name ? Profile::sync : Profile::unixfs_v1_2025);
  return {.path = request.descriptor < 0 ? request.path.string() : "",
          .descriptor = request.descriptor,
          .settings = {profile_of(profile), options.copy, options.preserve,
                       options.exclude.patterns, options.exclude.obeys_gitignore},
          .as_file = options.as_file,
          .add = add,
          .is_private = request.is_private,
          .free_space_floor = request.free_space_floor,
          .name = {.name = parse_peer_name(request.name).value_or(request.name),
                   .versions = request.versions,
                   .keeps_profile = !options.profile,
                   .allows_empty = request.allow_empty}};
}

std::vector<Root> roots_of(const repo::ShareRecord& share) {
  std::vector<Root> roots;
  roots.reserve(share.roots.size());
  const Root::Origin imported = share.added ? Root::Origin::added : Root::Origin::served;
  for (const repo::RootRecord& root : share.roots) {
    roots.push_back({root.cid, share.path, share.was_pushed() ? Root::Origin::pushed : imported,
                     root.complete, root.bytes, share.is_private, root.created,
                     std::string(share.name()), root.sequence});
  }
  return roots;
}

std::vector<Root> newest_roots_of(const repo::ShareRecord& share) {
  std::vector<Root> roots = roots_of(share);
  if (!share.name().empty() && !roots.empty()) roots.resize(1);
  return roots;
}

bool is_from_car(const repo::ShareRecord& share) {
  return share.key.is_car_file() || (!share.key.is_tree_or_name() && share.path.ends_with(".car"));
}

}  // namespace dagferry::detail
