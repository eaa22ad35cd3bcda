// The prefix in a bucket that holds a repo's or a fleet's packs.
#pragma once

#include "repo/repo.hpp"

namespace dagferry::repo {

// A store's packs are never appended to, so a slow transfer gathers its blocks for longer.
inline constexpr Duration store_save_interval = std::chrono::seconds(10);

// Takes a store that has no owner, and fails with `exists` if it has another than `owner`, whose
// collector would delete our packs. Then does as index_store().
Result<void> open_store(Repo& repo, std::int64_t owner, const Watch& watch);

// False if the index has lost its records of the store, whose packs then all look like garbage.
Result<bool> is_store_indexed(Repo& repo);
// Rebuilds the index unless is_store_indexed().
Result<void> index_store(Repo& repo, const Watch& watch);

// The URL of the object that names the owner.
std::string owner_object_of(const Repo& repo);
std::string new_store_pack(const Repo& repo);
// By their URLs, with their sizes.
Result<std::map<std::string, std::uint64_t>> list_store_packs(const Repo& repo);

}  // namespace dagferry::repo
