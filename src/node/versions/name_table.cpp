#include "node/versions/name_table.hpp"

#include <ranges>

namespace dagferry::detail {

std::vector<NameVersion> versions_of(const repo::ShareRecord& share) {
  std::vector<NameVersion> versions;
  versions.reserve(share.roots.size());
  for (const repo::RootRecord& root : share.roots) {
    versions.push_back({.name = std::string(share.name()),
                        .sequence = root.sequence,
                        .root = root.cid,
                        .created = root.created.value_or(Time()),
                        .bytes = root.bytes,
                        .profile = share.profile,
                        .has_attributes = !root.attributes.empty(),
                        .has_omissions = root.has_omissions,
                        .is_private = share.is_private});
  }
  return versions;
}

Result<void> NameTable::load() {
  const std::scoped_lock in_order(loading_mutex_);
  decltype(names_) loaded;
  for (const repo::ShareRecord& share : TRY(repo_->catalog().named_shares())) {
    if (!share.roots.empty()) loaded.emplace(share.name(), Name{share.id, versions_of(share)});
  }
  const std::scoped_lock lock(mutex_);
  names_ = std::move(loaded);
  return {};
}

Result<void> NameTable::reload(std::string_view name) {
  const std::scoped_lock in_order(loading_mutex_);
  const auto share = TRY(repo_->catalog().find_share(repo::ShareKey::name(name)));
  const std::scoped_lock lock(mutex_);
  names_.erase(std::string(name));
  if (share && !share->roots.empty()) names_.emplace(name, Name{share->id, versions_of(*share)});
  return {};
}

void NameTable::set_sent(Sent sent) {
  const std::scoped_lock lock(mutex_);
  const std::string label = sent.grant.label;
  sends_[label] = std::move(sent);
}

void NameTable::remove_sent(const std::string& label) {
  const std::scoped_lock lock(mutex_);
  sends_.erase(label);
}

Result<std::vector<NameVersion>> NameTable::look_up(const std::string& peer,
                                                    const names::Question& question) const {
  const ReadScope readable = TRY(served_->authorize(peer, question.proof));
  const repo::Shares private_shares = served_->private_shares();
  const std::scoped_lock lock(mutex_);
  for (const auto& [label, sent] : sends_) {
    if (sent.version.name != question.name || !served_->offers_grant(label) ||
        !served_->is_holder(sent.grant, peer, question.proof))
      continue;
    if (question.after >= sent.version.sequence) sent.on_wanted();
    return std::vector{sent.version};
  }

  const bool wants_all = question.name.empty();
  const auto [first, end] =
      wants_all ? std::pair(names_.begin(), names_.end()) : names_.equal_range(question.name);
  std::vector<const Name*> chosen;
  for (const auto& [text, name] : std::ranges::subrange(first, end)) {
    if (readable.shares->contains(name.share)) chosen.push_back(&name);
  }
  // Where the list is cut, every name keeps its newest versions.
  const std::size_t each_max =
      wants_all ? names::versions_listed_max / std::max(chosen.size(), 1UZ) : 1;
  std::vector<NameVersion> found;
  for (const Name* name : chosen) {
    for (const NameVersion& version : name->versions | std::views::take(each_max))
      found.emplace_back(version).is_private = private_shares.contains(name->share);
  }
  return found;
}

}  // namespace dagferry::detail
