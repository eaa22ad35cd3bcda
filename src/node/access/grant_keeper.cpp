#include "node/access/grant_keeper.hpp"

#include <unordered_map>

#include "base/text.hpp"
#include "node/start_thread.hpp"
#include "repo/private_roots.hpp"

namespace dagferry::detail {
namespace {

// A proof is checked against the secret of each.
constexpr std::size_t grants_max = 4096;

}  // namespace

Result<void> GrantKeeper::load() {
  const std::scoped_lock lock(mutex_);
  return reload();
}

Result<void> GrantKeeper::follow_catalog() {
  std::unique_lock lock(mutex_);
  TRY(reload());
  const std::vector<repo::GrantRecord> revoked = std::exchange(revoked_, {});
  const repo::Shares private_shares = served_->private_shares();
  const bool has_changed = std::exchange(enforced_private_, private_shares) != private_shares;
  lock.unlock();
  if (has_changed || !revoked.empty()) enforce_(revoked);
  return {};
}

Result<void> GrantKeeper::reload() {
  repo::Shares all;
  std::unordered_map<std::string, GrantRule> by_root;
  std::unordered_map<std::string, GrantRule> by_name;
  for (const repo::ShareRecord& share : TRY(repo::private_shares(*repo_))) {
    all.insert(share.id);
    if (!share.name().empty()) by_name[std::string(share.name())] = {{}, {share.id}, {share.id}};
    for (const repo::RootRecord& root : share.roots) {
      GrantRule& rule = by_root[std::string(as_text(root.cid.multihash()))];
      rule.sources.insert(share.id);
      if (share.key.kind() == repo::ShareKey::Kind::tree) rule.shares.insert(share.id);
    }
  }
  for (repo::GrantRecord& old : std::exchange(grants_, TRY(repo_->catalog().grants()))) {
    const auto is_it = [&old](const repo::GrantRecord& one) {
      return one.label == old.label && one.created == old.created;
    };
    if (repo_->fleet() != nullptr && std::ranges::none_of(grants_, is_it))
      revoked_.push_back(std::move(old));
  }
  std::vector<GrantRule> rules;
  for (const repo::GrantRecord& grant : grants_) {
    const GrantRule& rule = grant.name.empty()
                                ? by_root[std::string(as_text(grant.root.multihash()))]
                                : by_name[grant.name];
    rules.emplace_back(rule).grant = grant;
  }
  served_->set_private(std::move(all), std::move(rules));
  has_changed_ = true;
  changed_.notify_all();
  return {};
}

// A share is saved before its marks are looked at, and a root is marked before its shares are. So
// neither can slip past the other.
Result<bool> GrantKeeper::note_share(const repo::ShareRecord& share) {
  if (!TRY(repo::must_be_private(*repo_, share))) return false;
  TRY(load());
  return true;
}

Result<void> GrantKeeper::make_private(const std::vector<Cid>& roots, const Watch& watch) {
  std::unique_lock lock(mutex_);
  TRY(protect(roots, watch));
  lock.unlock();
  enforce_({});
  return {};
}

Result<void> GrantKeeper::make_private(std::string_view name) {
  std::unique_lock lock(mutex_);
  const auto share = TRY(repo_->catalog().find_share(repo::ShareKey::name(name)));
  if (share && served_->private_shares().contains(share->id) && TRY(repo::is_marked(*repo_, name)))
    return {};
  TRY(repo::mark_as_private(*repo_, name));
  TRY(reload());
  lock.unlock();
  enforce_({});
  return {};
}

Result<void> GrantKeeper::protect_subject(const repo::GrantRecord& grant, const Watch& watch) {
  if (grant.name.empty()) {
    TRY(repo::share_as_tree(*repo_, grant.root, watch.stop));
    return protect({grant.root}, watch);
  }
  const auto share = TRY(repo_->catalog().find_share(repo::ShareKey::name(grant.name)));
  if (!share || share->roots.empty()) {
    return fail(ErrorCode::not_found,
                "@{0} is not a name of this repo; 'dagferry add --private --name {0} PATH' adds it",
                grant.name);
  }
  TRY(repo::mark_as_private(*repo_, grant.name));
  return protect({share->roots.front().cid}, watch);
}

Result<void> GrantKeeper::protect(const std::vector<Cid>& roots, const Watch& watch) {
  const std::shared_ptr<const repo::Shares> was_open = served_->shares();
  for (const Cid& root : roots) TRY(repo::mark_as_private(*repo_, root));
  TRY(reload());
  if (!watch.on_notice) return {};
  repo::Shares open = TRY(repo_->catalog().published_shares());
  open.merge(repo::Shares(*served_->shares()));
  for (const Cid& root : roots) {
    const std::string name = root.to_string();
    if (TRY(repo_->index().is_shared(root.multihash(), open))) {
      watch.on_notice(
          name +
          " also lies under a root that is not private, and is served as a part of that one");
    } else if (TRY(repo_->index().is_shared(root.multihash(), *was_open))) {
      watch.on_notice(name + " was being served openly, and now needs a grant");
    }
  }
  return {};
}

Result<void> GrantKeeper::add(const repo::GrantRecord& grant, const Watch& watch) {
  std::unique_lock lock(mutex_);
  if (repo_->fleet() != nullptr) TRY(reload());
  if (std::ranges::count(grants_, grant.label, &repo::GrantRecord::label) > 0) {
    return fail(ErrorCode::exists, "there is a grant {} already; revoke it, or use another label",
                quote(grant.label));
  }
  if (grants_.size() >= grants_max)
    return fail(ErrorCode::limit, "a repo may have {} grants; revoke some", grants_max);
  TRY(protect_subject(grant, watch));
  TRY(repo_->catalog().add_grant(grant));
  TRY(reload());
  lock.unlock();
  enforce_({});
  return {};
}

Result<repo::GrantRecord> GrantKeeper::revoke(std::string_view label) {
  std::unique_lock lock(mutex_);
  if (repo_->fleet() != nullptr) TRY(reload());
  const auto found = std::ranges::find(grants_, label, &repo::GrantRecord::label);
  if (found == grants_.end()) {
    return fail(ErrorCode::not_found, "there is no grant {}; 'dagferry access list' shows them",
                quote(label));
  }
  repo::GrantRecord grant = *found;
  Result<void> flushed;
  {
    // A full disk must not keep a grant alive.
    const repo::Reserve::Loan loan = repo_->reserve().borrow();
    TRY(repo_->catalog().remove_grant(label));
    TRY(reload());
    flushed = flush_log();
  }
  lock.unlock();
  enforce_({grant});
  if (!flushed) return fail("the grant is revoked, but that may not be durable", flushed.error());
  return grant;
}

// Afterwards, losing the catalog's log cannot bring a grant back.
Result<void> GrantKeeper::flush_log() {
  const Result<void> done = repo_->catalog_database().checkpoint();
  return !done && done.error().code == ErrorCode::disk_full ? Result<void>() : done;
}

std::vector<repo::GrantRecord> GrantKeeper::grants() const {
  const std::scoped_lock lock(mutex_);
  return grants_;
}

std::optional<repo::GrantRecord> GrantKeeper::find(std::string_view label) const {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find(grants_, label, &repo::GrantRecord::label);
  return found == grants_.end() ? std::nullopt : std::optional(*found);
}

Result<void> GrantKeeper::start_timer() {
  const std::scoped_lock lock(mutex_);
  const auto expires = [](const repo::GrantRecord& grant) { return grant.expires.has_value(); };
  if (timer_.joinable() || std::ranges::none_of(grants_, expires)) return {};
  timer_ = TRY(start_thread(std::bind_front(&GrantKeeper::expire_until, this)));
  return {};
}

void GrantKeeper::expire_until(const std::stop_token& stop) {
  for (Time checked; !stop.stop_requested();) {
    std::unique_lock lock(mutex_);
    const Time now = calendar_time();
    Time next = now + std::chrono::days(1);
    std::vector<repo::GrantRecord> ended;
    for (const repo::GrantRecord& grant : grants_) {
      if (!grant.has_expired(now)) next = std::min(next, grant.expires.value_or(next));
      if (grant.has_expired(now) && !grant.has_expired(checked)) ended.push_back(grant);
    }
    checked = now;
    if (ended.empty()) {
      changed_.wait_until(lock, stop, next, [this] { return std::exchange(has_changed_, false); });
      continue;
    }
    lock.unlock();
    served_->note_expiry();
    enforce_(ended);
  }
}

}  // namespace dagferry::detail
