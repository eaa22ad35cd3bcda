// The transfers that other nodes of the fleet run, as this node shows and steers them.
#pragma once

#include "postgres/roster.hpp"
#include "repo/repo.hpp"
#include "transfer/transfer.hpp"

namespace dagferry::detail {

// What the journal lacks of a live transfer.
postgres::Roster::State state_of(const transfer::Transfer& transfer);
// Fills in that, and the node, for those of them that are unfinished and another node's.
Result<void> describe_foreign(repo::Repo& repo, std::vector<TransferInfo>& transfers);

// Has the transfer's own node pause, resume, restart or cancel it. If that node is gone, only a
// cancel works. False if the transfer is no unfinished one of another node.
Result<bool> steer_foreign(repo::Repo& repo, const TransferId& id, std::string_view action);
// What that node answers.
std::string encode_answer(const Result<void>& result);

// Fails those whose deadlines have passed while their nodes were gone.
Result<void> end_overdue_foreign(repo::Repo& repo);

}  // namespace dagferry::detail
