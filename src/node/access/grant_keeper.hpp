#pragma once

#include <condition_variable>
#include <thread>

#include "node/access/served_set.hpp"
#include "repo/repo.hpp"

namespace dagferry::detail {

// Stores the private roots and the grants, keeps the ServedSet in step with them, and ends grants
// when they expire. Safe to use from several threads, but not from the loop's.
class GrantKeeper {
 public:
  // Ends the transfers that are no longer allowed. It gets the grants that have just ended.
  using Enforce = std::function<void(const std::vector<repo::GrantRecord>&)>;

  GrantKeeper(repo::Repo& repo, ServedSet& served, Enforce enforce)
      : repo_(&repo), served_(&served), enforce_(std::move(enforce)) {}

  Result<void> load();
  // The same, and ends the transfers that other nodes' changes no longer allow. Call it before
  // anything is served.
  Result<void> follow_catalog();
  // Call it for a share that was saved, before it is put on offer. Returns whether it is private.
  Result<bool> note_share(const repo::ShareRecord& share);
  // Warns if a root can still be fetched as a part of an open one.
  Result<void> make_private(const std::vector<Cid>& roots, const Watch& watch);

  // The name need not exist yet.
  Result<void> make_private(std::string_view name);
  // Makes its root or its name private. Fails with `exists` if the label is taken.
  Result<void> add(const repo::GrantRecord& grant, const Watch& watch);
  Result<repo::GrantRecord> revoke(std::string_view label);
  [[nodiscard]] std::vector<repo::GrantRecord> grants() const;
  [[nodiscard]] std::optional<repo::GrantRecord> find(std::string_view label) const;

  // Needed only while the node serves.
  Result<void> start_timer();
  void stop_timer() { timer_ = {}; }

 private:
  Result<void> protect(const std::vector<Cid>& roots, const Watch& watch);
  Result<void> protect_subject(const repo::GrantRecord& grant, const Watch& watch);
  Result<void> reload();
  Result<void> flush_log();
  void expire_until(const std::stop_token& stop);

  repo::Repo* repo_;
  ServedSet* served_;
  Enforce enforce_;
  // Held throughout a change.
  mutable std::mutex mutex_;
  std::vector<repo::GrantRecord> grants_;
  // Both are for follow_catalog(): what has gone since its last call, and what was private then.
  std::vector<repo::GrantRecord> revoked_;
  repo::Shares enforced_private_;
  std::condition_variable_any changed_;
  bool has_changed_ = false;
  std::jthread timer_;
};

}  // namespace dagferry::detail
