#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "node/access/serve_rules.hpp"
#include "repo/storage_types.hpp"

namespace dagferry::detail {

// What one caller may read.
struct ReadScope {
  std::shared_ptr<const repo::Shares> shares = std::make_shared<const repo::Shares>();
  // For ServedSet::narrow().
  std::string peer;
  std::string proof;
  std::uint64_t revision = 0;
};

// A stored grant, with the shares that it stands for.
struct GrantRule {
  repo::GrantRecord grant;
  // Those that have the root's blocks and no others, or else the name's.
  repo::Shares shares;
  // All that have the root. A serve of any of these honours the grant.
  repo::Shares sources;
};

inline Time calendar_time() {
  return std::chrono::floor<Time::duration>(std::chrono::system_clock::now());
}

// What the node serves at this moment, and to whom: the sum of all calls of serve() that are in
// force. Each has access rules of its own, which the others can only make stricter. A private
// share is left out of them all, and is served under grants alone. Safe to use from several
// threads.
class ServedSet {
 public:
  using Id = std::uint64_t;

  // Call it before the first offer, because proofs are bound to our peer ID.
  void set_peer_id(std::string self);

  // Fixes an offer's rules while it has nothing to serve yet. With default settings, it takes on
  // the access rules in force. Fails if it has other settings than an older offer.
  Result<Id> reserve(ServeRules rules, const ServeOptions& callbacks);
  // With `includes_added`, it also serves all that is added to the repo.
  void open(Id id, repo::Shares shares, bool includes_added);
  // Fails as reserve() does, except for the oldest offer.
  Result<void> update(Id id, ServeRules rules);
  // The offer's callbacks are not called after this returns.
  void remove(Id id);
  void add_to_repo(const repo::Shares& added);
  // Forgets those of them that the catalog no longer publishes.
  Result<void> forget_removed(repo::Catalog& catalog);
  // In each offer that has the old one.
  void replace_share(repo::ShareId old, repo::ShareId share);
  void set_private(repo::Shares shares, std::vector<GrantRule> rules);
  void note_expiry() { ++revision_; }

  // Puts the grant of a `send` in force, until remove(). Fails with `busy` if it is.
  Result<Id> open_send(const std::string& label);
  // The grant of that `send` covers these shares too, in place of any that were given before.
  void extend_send(const std::string& label, const repo::Shares& shares);
  // False unless the proof is for a `send` that is in force.
  bool note_receipt(const std::string& peer, const std::string& proof);
  std::vector<std::string> take_receipts(const std::string& label);

  // The one place that decides who may read what. Fails with `rejected`, in words for the caller,
  // if every offer refuses it and it has no grant. `peer` is empty for a client of the gateway.
  [[nodiscard]] Result<ReadScope> authorize(const std::string& peer,
                                            const std::string& proof) const;
  // The same for a channel that a peer opens, whatever its voucher.
  [[nodiscard]] Result<void> check_channel(const TransferInfo& transfer) const;

  // Takes the private shares out of `readable` that its caller can no longer read. Returns false,
  // at almost no cost, if nothing has changed.
  bool narrow(ReadScope& readable) const;
  // Whether the grant is for this caller, in force or not.
  [[nodiscard]] bool is_holder(const repo::GrantRecord& grant, const std::string& peer,
                               const std::string& proof) const;
  [[nodiscard]] bool offers_grant(const std::string& label) const;
  [[nodiscard]] repo::Shares private_shares() const;

  // No offer is open.
  [[nodiscard]] bool empty() const;
  // All that is on offer to anyone without a grant.
  [[nodiscard]] std::shared_ptr<const repo::Shares> shares() const;
  // The same for each offer, with its access rules.
  [[nodiscard]] std::vector<std::pair<AccessRules, repo::Shares>> offers() const;
  [[nodiscard]] bool is_open_to_all(Id id) const;
  // What one offer serves, or nothing if it asks for a token or an allowed peer.
  [[nodiscard]] std::optional<repo::Shares> open_shares(Id id) const;
  // The rules of the oldest offer whose rules are not the default.
  [[nodiscard]] std::shared_ptr<const ServeRules> rules() const;
  // Calls each offer's `on_notice`, unless the same notice was given lately.
  void notify(const std::string& notice);
  // For each push that has arrived. It goes to `on_received` where that is set.
  void notify_received(const std::string& notice);

 private:
  using Listener = std::function<void(std::string_view)>;

  // One call of serve().
  struct Offer {
    // The rules that the caller gave.
    ServeRules rules;
    // The access rules in force, which other offers may have made stricter.
    AccessRules access;
    // It gave no settings, and took on the access rules of an older offer.
    bool inherits = false;
    Listener on_notice;
    Listener on_received;
    std::function<void(const AccessRules&)> on_restricted;

    bool is_open = false;
    repo::Shares shares;
    bool includes_added = false;
  };

  struct Send {
    std::string label;
    // The peers that have sent one.
    std::set<std::string> receipts;
    repo::Shares later_versions;
  };

  [[nodiscard]] Result<ReadScope> authorize_open(const std::string& peer,
                                                 const std::string& proof) const;
  [[nodiscard]] bool is_offered(const GrantRule& rule) const;
  [[nodiscard]] Result<void> check_agrees(const ServeRules& rules) const;
  void add_shares(const Offer& offer, repo::Shares& to) const;
  void sum_up();
  void notify(Listener Offer::* listener, const std::string& notice);

  // Held while a callback runs, and never by the loop's thread.
  std::recursive_mutex notice_mutex_;
  std::set<std::string> noticed_;
  mutable std::mutex mutex_;
  std::string self_;
  std::map<Id, Offer> offers_;
  Id last_id_ = 0;
  repo::Shares added_;
  std::map<Id, Send> sends_;
  repo::Shares private_;
  std::vector<GrantRule> grants_;
  // Counts the changes that can take a private share from a caller.
  std::atomic<std::uint64_t> revision_ = 0;
  std::shared_ptr<const repo::Shares> shares_ = std::make_shared<const repo::Shares>();
  std::shared_ptr<const ServeRules> rules_ = std::make_shared<const ServeRules>();
};

}  // namespace dagferry::detail
