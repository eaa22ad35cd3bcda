#pragma once

#include "repo/db/manifest.hpp"
#include "repo/index/index.hpp"

namespace dagferry::repo {

struct RootRecord {
  Cid cid;
  // Of the blocks that are there, a repeated subtree at each place.
  std::uint64_t bytes = 0;
  bool complete = false;
};

// A set of blocks that can be served: one import of a path or a stream, or one push.
struct ShareRecord {
  ShareId id = 0;
  // Equal for two imports of the same content from the same place.
  std::string key;
  std::string path;
  // By `add`, and not only served.
  bool added = false;
  std::vector<RootRecord> roots;
  // The root of the modes and dates of its one tree, if it has them. Their blocks need not be
  // members.
  Cid attributes;

  static constexpr std::string_view push_key_prefix = "push ";
  // It came over the wire. It counts as added once its transfer has walked to the end.
  [[nodiscard]] bool was_pushed() const { return key.starts_with(push_key_prefix); }
  [[nodiscard]] bool is_unfinished_push() const { return was_pushed() && !added; }
  // A serve without paths offers it. What was pushed into an inbox has a path, and is not offered.
  [[nodiscard]] bool is_published() const { return added && (!was_pushed() || path.empty()); }
};

// A destination that this repo writes or wrote, and how far that got.
struct OutputRecord {
  // Empty for blocks that go to the repo.
  std::string path;
  // A hash of the root, the selector and the kind of output.
  std::string request;
  Cid root;
  Bytes checkpoint;
  // Of a CAR: its length at the checkpoint, and its fingerprint if it was closed there.
  std::uint64_t position = 0;
  std::string fingerprint;
  bool walked_to_end = false;
  // The root of the modes and dates that came beside the DAG, if any did.
  Cid attributes;

  static constexpr std::string_view push_suffix = " push";
  [[nodiscard]] bool was_pushed() const { return request.ends_with(push_suffix); }
  [[nodiscard]] bool is_unfinished_push() const { return was_pushed() && !walked_to_end; }
};

struct AttributedTree {
  Cid root;
  Cid attributes;
  // Zero for an output.
  ShareId share = 0;
  bool was_pushed = false;
};

// What the user did with the repo. Unlike the index, it cannot be made again. Safe to use from
// several threads.
class Catalog {
 public:
  static Result<std::unique_ptr<Catalog>> open(FileSystem& file_system, const std::string& path,
                                               const Notify& notify = {});
  explicit Catalog(Database database) : database_(std::move(database)) {}

  Result<std::optional<std::int64_t>> setting(std::string_view name);
  Result<void> set_setting(std::string_view name, std::int64_t value);

  // A share is begun, filled in the index, and then saved. Until then it is not listed.
  Result<ShareId> begin_share();
  // New shares get higher IDs than this.
  Result<void> skip_share_ids(ShareId up_to);
  // Roots whose share was lost to damage get one that keeps them, and that is not on offer.
  Result<void> adopt_orphaned_roots();
  // One that has no ID gets one.
  Result<void> save_share(ShareRecord& share);
  Result<void> remove_share(ShareId id);
  Result<std::optional<ShareRecord>> find_share(std::string_view key);
  Result<std::vector<ShareRecord>> shares();
  Result<Shares> added_shares();
  Result<Shares> published_shares();
  Result<Shares> shares_pushed_by(std::string_view peer);
  // The one saved last comes first.
  Result<std::vector<AttributedTree>> attributed_shares();
  // Those that were never saved.
  Result<Shares> abandoned_shares();
  // Those of this path that were only served, other than those with these keys.
  Result<Shares> outdated_shares(std::string_view path, const std::multiset<std::string>& in_use);

  Result<std::optional<OutputRecord>> output(std::string_view path, std::string_view request);
  // Other requests for the same path then count as unfinished. Their records stay until their
  // parts are gone, but a push's goes at once, since the files are no longer the push's to delete.
  Result<void> save_output(const OutputRecord& output);
  Result<void> remove_output(const OutputRecord& output);
  Result<std::vector<OutputRecord>> outputs();
  Result<std::vector<OutputRecord>> outputs_at(std::string_view path);
  Manifest& manifest() { return manifest_; }

  Result<void> check(const Notify& notify);
  Result<void> checkpoint();
  Result<void> shrink();

 private:
  Result<Shares> select_ids(const char* sql, Database::Parameters parameters);
  Result<std::vector<ShareRecord>> select_shares(const char* sql, Database::Parameters parameters);
  Result<std::vector<OutputRecord>> select_outputs(const char* sql,
                                                   Database::Parameters parameters);

  std::mutex mutex_;
  Database database_;
  Manifest manifest_{mutex_, database_};
};

}  // namespace dagferry::repo
