// Listing a folder as a fetch: its own blocks, and the first block of each entry.
#pragma once

#include "dagferry/node.hpp"
#include "repo/repo.hpp"
#include "storage/destination.hpp"

namespace dagferry::detail {

// The request for what a listing of its target needs. It writes nowhere.
GetRequest listing_request(const GetRequest& request);
// Takes the place of that request's destination. It reads the repo first, and stores nothing in it.
std::unique_ptr<storage::Destination> make_listing(repo::Repo& repo, const Target& target,
                                                   std::function<void(const Entry&)> on_entry);

}  // namespace dagferry::detail
