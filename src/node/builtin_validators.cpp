#include "node/builtin_validators.hpp"

#include "proto/datatransfer/vouchers.hpp"

namespace dagferry::detail {
namespace {

namespace filecoin = datatransfer::filecoin;

// A pull gets no more than plain GraphSync would, so anyone who passes the access rules
// may open one.
class OwnValidator final : public Validator {
 public:
  explicit OwnValidator(ServedSet& served) : served_(&served) {}

  Validation validate(const TransferInfo& transfer, Occasion /*occasion*/) override {
    const Result<void> allowed = served_->rules()->check_pusher(transfer.peer);
    if (transfer.is_pull || allowed) return {.accepted = true};
    served_->notify(
        fmt::format("refused a push from {0}; --accept-push {0} would allow it", transfer.peer));
    return {.reason = allowed.error().message};
  }

 private:
  ServedSet* served_;
};

// Answers as Boost does. The finalization is only there to send the deal's last status.
class RetrievalValidator final : public Validator {
 public:
  RetrievalValidator(repo::Repo& repo, ServedSet& served, bool has_policy)
      : repo_(&repo), served_(&served), has_policy_(has_policy) {}

  Validation validate(const TransferInfo& transfer, Occasion occasion) override {
    using enum filecoin::DealStatus;
    const Voucher& proposal = transfer.vouchers.front();
    if (occasion == Occasion::finalization) {
      return {.accepted = true, .result = filecoin::response_to(proposal, completed)};
    }
    if (const auto servable = check(transfer); !servable) {
      const std::string& why = servable.error().message;
      return {.result = filecoin::response_to(proposal, rejected, why), .reason = why};
    }
    return {.accepted = true,
            .result = filecoin::response_to(proposal, accepted),
            .requires_finalization = true};
  }

 private:
  Result<void> check(const TransferInfo& transfer) {
    if (!transfer.is_pull) return fail(ErrorCode::rejected, "a retrieval must be a pull");
    TRY(filecoin::check_proposal(transfer.vouchers.front(), transfer.root, transfer.selector));
    // A policy may serve it from a store that we cannot see.
    if (has_policy_ || ipld::is_identity(transfer.root)) return {};
    const ReadScope readable = TRY(served_->authorize(transfer.peer, ""));
    if (repo_->index().is_shared(transfer.root.multihash(), *readable.shares).value_or(true))
      return {};
    return fail(ErrorCode::rejected, "the root is not here, or is not shared");
  }

  repo::Repo* repo_;
  ServedSet* served_;
  bool has_policy_;
};

}  // namespace

void add_builtin_validators(datatransfer::Config& config, repo::Repo& repo, ServedSet& served) {
  const auto add = [&config](const char* type, std::shared_ptr<Validator> validator) {
    if (config.validators.emplace(type, std::move(validator)).second)
      config.own_voucher_types.insert(type);
  };
  add(datatransfer::own_voucher_type, std::make_shared<OwnValidator>(served));
  add(filecoin::proposal_type,
      std::make_shared<RetrievalValidator>(repo, served, config.policy != nullptr));
}

}  // namespace dagferry::detail
