// The vouchers and results that the library itself understands.
#pragma once

#include "base/result.hpp"
#include "dagferry/channel.hpp"
#include "proto/graphsync/extensions.hpp"

namespace dagferry::datatransfer {

// Fails with `invalid_argument` unless it can be sent and stored.
Result<void> check_voucher(const Voucher& voucher);

// Ours. docs/reference/extensions.md specifies both it and the reason.
inline constexpr const char* own_voucher_type = "dagferry/transfer/1";
Voucher own_voucher();
// The same, with a name for what is pushed, and the offer to answer subrequests.
Voucher push_voucher(const std::string& name);
// Our voucher with this proof, or with none if it is empty.
Voucher with_proof(const Voucher& own, const std::string& proof);
// Puts its proof in the place of a token that came in the clear, so that no token is ever stored.
Voucher without_token(const Voucher& voucher, std::string_view from, std::string_view to);
bool offers_subrequests(const Voucher& voucher);
// Both are empty if there is none, or if the voucher is not ours.
std::string name_in(const Voucher& voucher);
std::string proof_in(const Voucher& voucher);

// Goes with a refusal or a cancel, where Go looks for no more than a voucher result.
Voucher as_voucher(const graphsync::Reason& reason);
std::optional<graphsync::Reason> reason_in(const std::optional<Voucher>& voucher);

// The free retrieval that Lassie makes and Boost serves.
namespace filecoin {

inline constexpr const char* proposal_type = "RetrievalDealProposal/1";

enum class DealStatus : std::uint8_t {
  funds_needed_unseal = 7,
  accepted = 6,
  rejected = 9,
  funds_needed = 10,
  funds_needed_last = 14,
  completed = 15,
  not_found = 16,
  errored = 17,
  cancelled = 26,
};

Voucher proposal(std::uint64_t deal_id, const Cid& root, const DagCbor& selector);
// Fails unless the proposal is for this root and selector.
Result<void> check_proposal(const Voucher& proposal, const Cid& root, const DagCbor& selector);
Voucher response_to(const Voucher& proposal, DealStatus status, const std::string& message = "");
// Why the deal will not be served for free, if the result says so. Safe to print.
std::optional<std::string> obstacle_in(const Voucher& result);

}  // namespace filecoin
}  // namespace dagferry::datatransfer
