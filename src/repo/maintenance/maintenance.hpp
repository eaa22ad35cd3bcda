// Forgetting, collecting and checking what a repo holds, beside running transfers.
#pragma once

#include <functional>

#include "dagferry/upkeep.hpp"
#include "repo/repo.hpp"

namespace dagferry::repo {

// The roots that the journal's live transfers need. One that is stored has no lease.
struct LiveRoots {
  std::vector<Cid> receiving;
  std::vector<Cid> pushing;
  // What nodes of the fleet were receiving when they fell silent.
  std::vector<Cid> suspended;
};
using FindLiveRoots = std::function<Result<LiveRoots>()>;

Result<void> remove_root(Repo& repo, const Cid& root, const FindLiveRoots& find_live);

// What becomes of unfinished pushes, and of the records of downloads that are gone from the disk.
enum class Abandoned : std::uint8_t { discarded, kept };

Result<Collected> collect_garbage(Repo& repo, const FindLiveRoots& find_live, const Watch& watch,
                                  Abandoned abandoned = Abandoned::discarded);

Result<Verified> verify(Repo& repo, const std::optional<Cid>& root, const Watch& watch);
// A quick look, at the roots of these shares. Of file data, it hashes only what seems to have
// changed.
Result<Verified> inspect(Repo& repo, const Shares& shares, const Watch& watch);
Result<void> forget_lost_attributes(Repo& repo, const Watch& watch);
// The catalog's shares, with each root complete only if all of it can be read now.
Result<std::vector<ShareRecord>> current_shares(Repo& repo, const std::stop_token& stop);

// The entry of `tops` that is `path` or a folder above it, or the end.
template <typename Tops>
auto find_covering(const Tops& tops, std::string path) {
  while (!path.empty() && !tops.contains(path))
    path.resize(path.contains('/') ? path.rfind('/') : 0);
  return path.empty() ? tops.end() : tops.find(path);
}

// The index knows blocks by their hashes alone.
inline bool names_same_block(const Cid& a, const Cid& b) {
  return equal(a.multihash(), b.multihash());
}

}  // namespace dagferry::repo
