// What damage has cost a repo. A loss is remembered until it has been made good or accepted,
// because the collector cannot tell meanwhile what is still needed.
#pragma once

#include "repo/repo.hpp"

namespace dagferry::repo {

enum class Loss : std::uint8_t { catalog_rows, journal_rows, packed_blocks };

Result<bool> has_loss(const Repo& repo, Loss loss);
Result<void> record_loss(const Repo& repo, Loss loss);
Result<void> forget_loss(const Repo& repo, Loss loss);

// A loss of packed blocks is on record, or a pack is missing or too short.
Result<bool> may_lack_packed_blocks(Repo& repo);

// Makes the shares and roots that are left in a salvaged catalog agree. It offers nothing new, and
// may be called again.
Result<void> reconcile_shares(Repo& repo);

}  // namespace dagferry::repo
