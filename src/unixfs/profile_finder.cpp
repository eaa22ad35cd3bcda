#include "unixfs/profile_finder.hpp"

#include <unordered_set>

#include "unixfs/node.hpp"

namespace dagferry::unixfs {

const Profile* find_profile(storage::BlockSource& store, const Cid& root) {
  if (root.version() == 0) return &profile_v0;
  // A file of one block is the same in both other profiles, if `sync` leaves it whole.
  bool saw_all = root.codec() == ipld::codec::dag_pb;
  std::unordered_set<Cid> seen;
  for (std::vector<Cid> pending{root}; !pending.empty();) {
    const Cid cid = std::move(pending.back());
    pending.pop_back();
    if (cid.codec() != ipld::codec::dag_pb || !seen.insert(cid).second) continue;
    const Result<storage::Found> block = store.load(cid);
    const auto node = block ? ipld::dag_pb::decode(block->view()) : std::unexpected(block.error());
    const auto data = node ? decode(*node) : std::unexpected(node.error());
    saw_all = saw_all && data;
    if (!data) continue;
    for (const ipld::dag_pb::Link& link : node->links) {
      if (link.cid.codec() != ipld::codec::raw) {
        pending.push_back(link.cid);
      } else if (link.total_size > profile_sync.chunk_bytes) {
        return &profile_v1;
      } else if (data->is_file() && node->links.size() > 1) {
        return &profile_sync;
      }
    }
  }
  return saw_all ? &profile_v1 : nullptr;
}

}  // namespace dagferry::unixfs
