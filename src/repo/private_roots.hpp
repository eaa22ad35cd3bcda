// The roots that are served only under a grant. Each is on record twice, as a file in private/ and
// as a flag on its shares, so that the loss of one record opens nothing.
#pragma once

#include "repo/repo.hpp"

namespace dagferry::repo {

// The file outlasts the root's shares, and so holds for those that it gets later.
Result<void> mark_as_private(Repo& repo, const Cid& root);
// The same for a name, and so for all its versions.
Result<void> mark_as_private(Repo& repo, std::string_view name);
Result<bool> is_marked(Repo& repo, std::string_view name);
// The share has the flag, or a name or a root that is marked.
Result<bool> must_be_private(Repo& repo, const ShareRecord& share);
// Flags each share that has a marked root, and gives all that have the flag.
Result<std::vector<ShareRecord>> private_shares(Repo& repo);

bool has_root(const ShareRecord& share, const Cid& root);
// Makes sure that a tree's share has the root. The share of a CAR or a push will not do for a
// grant, because it may have other blocks. A link is followed only within the shares of that root
// and the published ones. Fails with `not_found` if no share has the root.
Result<void> share_as_tree(Repo& repo, const Cid& root, const std::stop_token& stop);

}  // namespace dagferry::repo
