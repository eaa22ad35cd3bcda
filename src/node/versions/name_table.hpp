#pragma once

#include "node/access/served_set.hpp"
#include "proto/names/message.hpp"
#include "repo/repo.hpp"

namespace dagferry::detail {

// Newest first.
std::vector<NameVersion> versions_of(const repo::ShareRecord& share);

// The repo's names in memory, so that the loop can answer peers. Safe to use from several threads.
class NameTable {
 public:
  NameTable(repo::Repo& repo, const ServedSet& served) : repo_(&repo), served_(&served) {}

  Result<void> load();
  Result<void> reload(std::string_view name);

  // What a `send` offers now, which only the holders of its ticket learn of.
  struct Sent {
    repo::GrantRecord grant;
    NameVersion version;
    // A receiver wants a newer version. It must not block.
    std::function<void()> on_wanted;
  };
  void set_sent(Sent sent);
  // `on_wanted` is not called after this returns.
  void remove_sent(const std::string& label);

  // The versions that the caller may read: the newest of one name, or else all. It does not block.
  [[nodiscard]] Result<std::vector<NameVersion>> look_up(const std::string& peer,
                                                         const names::Question& question) const;

 private:
  struct Name {
    repo::ShareId share = 0;
    std::vector<NameVersion> versions;
  };

  repo::Repo* repo_;
  const ServedSet* served_;
  // Held while the catalog is read, so that no older state replaces a newer one.
  std::mutex loading_mutex_;
  mutable std::mutex mutex_;
  std::map<std::string, Name, std::less<>> names_;
  // By their grants' labels.
  std::map<std::string, Sent> sends_;
};

}  // namespace dagferry::detail
