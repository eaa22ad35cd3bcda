// What was added to a store, pushed to it and fetched through it.
#pragma once

#include "dagferry/channel.hpp"
#include "storage/block_index.hpp"
#include "storage/share_key.hpp"

namespace dagferry::storage {

struct RootRecord {
  Cid cid;
  // The size of the blocks that are present. A repeated subtree counts at each place.
  std::uint64_t bytes = 0;
  bool complete = false;
  // The catalog sets it when it first saves the root. Unknown for a root of format 1.
  std::optional<Time> created;

  // Only for the version of a name, as in NameVersion.
  std::uint64_t sequence = 0;
  Cid attributes;
  bool has_omissions = false;
};

// How a name's members stand to its roots. Stored, so the values stay.
enum class Members : std::uint8_t {
  exact,
  // Those of earlier versions are left too.
  surplus,
  // Not all that lies under a member is sure to be one.
  doubtful,
};

// A set of blocks that can be served: one import of a path or a stream, or one push.
struct ShareRecord {
  ShareId id = 0;
  ShareKey key;
  std::string path;
  // The user added it, and did not only serve it. A push is added once it has walked to the end.
  bool added = false;
  std::vector<RootRecord> roots;
  // The root of the DAG of its tree's modes and dates, or empty. Those blocks need not be members.
  Cid attributes;
  // It is served only under a grant.
  bool is_private = false;

  // Only for a name, whose roots are the versions that it retains, newest first.
  std::string profile;
  std::uint32_t versions = 1;
  // The packs have all blocks of the newest version.
  bool is_copied = false;
  Members members = Members::exact;

  [[nodiscard]] std::string_view name() const { return key.name(); }
  [[nodiscard]] bool was_pushed() const { return key.kind() == ShareKey::Kind::push; }
  [[nodiscard]] bool is_unfinished_push() const { return was_pushed() && !added; }
  // A serve without paths offers it. What was pushed into an inbox has a path, and is not offered.
  [[nodiscard]] bool is_published() const {
    return added && !is_private && (!was_pushed() || path.empty());
  }
};

// A destination that is being written or was written, and how far that got.
struct OutputRecord {
  // Empty for blocks that go to the store.
  std::string path;
  // A hash of the root, the selector and the kind of output, or the result of request_of_push().
  std::string request;
  Cid root;
  Bytes checkpoint;
  // Of a CAR: its length at the checkpoint, and its fingerprint if it was closed there.
  std::uint64_t position = 0;
  std::string fingerprint;
  bool walked_to_end = false;
  // The root of the modes and dates that came beside the DAG, if any did.
  Cid attributes;
  // The catalog sets it at each save. Unknown for an output of format 1.
  std::optional<Time> saved;

  static std::string request_of_push(std::string_view scope) {
    return std::string(scope) + " push";
  }
  [[nodiscard]] bool was_pushed() const { return request.ends_with(request_of_push({})); }
  [[nodiscard]] bool is_unfinished_push() const { return was_pushed() && !walked_to_end; }
};

struct AttributedTree {
  Cid root;
  Cid attributes;
  // Zero for an output.
  ShareId share = 0;
  bool was_pushed = false;
};

// Lets one peer, or whoever knows a secret, read the blocks under one root or of one name.
struct GrantRecord {
  std::string label;
  Cid root;
  // One of the two is empty.
  std::string peer;
  std::string secret;
  Time created;
  std::optional<Time> expires;
  // It holds only while the `send` that made it runs.
  bool is_of_send = false;
  // In place of the root.
  std::string name;

  [[nodiscard]] bool has_expired(Time now) const { return expires && *expires <= now; }
};

// Unlike a BlockIndex, it cannot be rebuilt. Safe to use from several threads. Calls may block, and
// changes are atomic and durable on return.
class Catalog {
 public:
  virtual ~Catalog() = default;

  virtual Result<std::optional<std::int64_t>> setting(std::string_view name) = 0;
  virtual Result<void> set_setting(std::string_view name, std::int64_t value) = 0;

  // A share is begun, given its members in the index, and then saved. Until then only
  // abandoned_shares() lists it. An ID is never reused.
  virtual Result<ShareId> begin_share() = 0;
  // New shares get higher IDs than this.
  virtual Result<void> skip_share_ids(ShareId up_to) = 0;
  // Gives the share an ID if it has none. A share that was added, or is private, stays so.
  virtual Result<void> save_share(ShareRecord& share) = 0;
  virtual Result<void> make_private(ShareId id) = 0;
  virtual Result<void> remove_share(ShareId id) = 0;
  // Returns whether it is gone. Another node may have finished the push meanwhile.
  virtual Result<bool> remove_unless_added(ShareId id) = 0;

  virtual Result<std::optional<ShareRecord>> find_share(const ShareKey& key) = 0;
  // In the order of their IDs.
  virtual Result<std::vector<ShareRecord>> shares() = 0;
  virtual Result<std::vector<ShareRecord>> named_shares() = 0;
  virtual Result<Shares> published_shares() = 0;
  virtual Result<Shares> private_shares() = 0;
  virtual Result<Shares> shares_pushed_by(std::string_view peer) = 0;
  // The one saved last comes first.
  virtual Result<std::vector<AttributedTree>> attributed_shares() = 0;
  // A version that a name has dropped keeps its attributes, for the fetches that are under way,
  // until the name's members are next set.
  virtual Result<std::vector<AttributedTree>> former_versions(const Cid& root) = 0;
  virtual Result<void> set_members(ShareId id, Members members) = 0;
  // Those that were begun and not saved.
  virtual Result<Shares> abandoned_shares() = 0;
  // The shares of this path that were only served, are no names, and whose keys are not in use.
  virtual Result<Shares> outdated_shares(std::string_view path,
                                         const std::multiset<ShareKey>& in_use) = 0;

  // The highest sequence number that the copy of a name at a path has reached, or zero. An empty
  // path stands for the repo's own name, after that was removed.
  virtual Result<std::uint64_t> sequence(std::string_view name, std::string_view path) = 0;
  virtual Result<void> set_sequence(std::string_view name, std::string_view path,
                                    std::uint64_t sequence) = 0;
  // Forgets those of all copies, and returns whether there were any.
  virtual Result<bool> forget_copies(std::string_view name) = 0;

  // In the order of their labels.
  virtual Result<std::vector<GrantRecord>> grants() = 0;
  virtual Result<void> add_grant(const GrantRecord& grant) = 0;
  virtual Result<void> remove_grant(std::string_view label) = 0;

  // Other requests for the same path then count as unfinished. Their records stay until their
  // parts are gone, but a push's goes at once, since the files are no longer the push's to delete.
  virtual Result<void> save_output(const OutputRecord& output) = 0;
  virtual Result<void> remove_output(const OutputRecord& output) = 0;
  virtual Result<std::optional<OutputRecord>> output(std::string_view path,
                                                     std::string_view request) = 0;
  // In both, the one saved last comes last.
  virtual Result<std::vector<OutputRecord>> outputs() = 0;
  virtual Result<std::vector<OutputRecord>> outputs_at(std::string_view path) = 0;
};

}  // namespace dagferry::storage
