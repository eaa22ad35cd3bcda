// Sells a DAG by the mebibyte, through a voucher of the application's own, and buys it.
//
//   metered_example SOURCE DESTINATION REPOS_FOLDER
#include <dagferry/node.hpp>
#include <iostream>

namespace {

using dagferry::Admission;
using dagferry::TransferInfo;
using dagferry::Voucher;

// A voucher holds the total of bytes paid for, and a result the total that is due. Totals make it
// harmless that either can come twice.
constexpr const char* credit_type = "example/credit/1";
constexpr std::uint64_t instalment_bytes = 1 << 20;

Voucher credit(std::uint64_t bytes) {
  return {credit_type,
          dagferry::from_dag_json(std::to_string(bytes)).value_or(dagferry::DagCbor())};
}

std::uint64_t bytes_in(const Voucher& voucher) {
  return std::strtoull(dagferry::to_dag_json(voucher.value).value_or("").c_str(), nullptr, 10);
}

class Seller final : public dagferry::Validator, public dagferry::Policy {
 public:
  // What is served is free over plain GraphSync, unless the policy insists on a channel.
  std::optional<Admission> on_request(const dagferry::RequestInfo& request) override {
    if (request.extensions.contains("fil/data-transfer/1.1")) return Admission{};
    return Admission{.action = Admission::Action::reject, .reason = "open a channel"};
  }
  // A real seller would check a signature here.
  dagferry::Validation validate(const TransferInfo& transfer, Occasion /*occasion*/) override {
    const std::uint64_t paid = bytes_in(transfer.vouchers.back());
    if (!transfer.is_pull || transfer.vouchers.back().type != credit_type || paid == 0)
      return {.reason = "we sell, and only against credit"};
    dagferry::Validation terms{.accepted = true, .data_limit = paid};
    if (transfer.transferred_bytes >= paid)
      terms.result = credit(transfer.transferred_bytes + instalment_bytes);
    return terms;
  }
};

class Buyer final : public dagferry::Policy {
 public:
  std::optional<Voucher> on_voucher_result(const TransferInfo& transfer) override {
    const std::uint64_t due = bytes_in(transfer.voucher_results.back());
    std::cout << "paying for " << due << " bytes\n";
    return credit(due);
  }
};

int fail(const dagferry::Error& error) {
  std::cerr << error.message << '\n';
  return 1;
}

int trade(const std::filesystem::path& source, const std::filesystem::path& destination,
          const std::filesystem::path& repos) {
  // It also takes the place of the library's two validators, which charge nothing.
  const auto rules = std::make_shared<Seller>();
  auto seller =
      dagferry::Node::open(repos / "seller", {.policy = rules,
                                              .validators = {{credit_type, rules},
                                                             {"dagferry/transfer/1", rules},
                                                             {"RetrievalDealProposal/1", rules}}});
  if (!seller) return fail(seller.error());
  auto buyer = dagferry::Node::open(repos / "buyer", {.policy = std::make_shared<Buyer>()});
  if (!buyer) return fail(buyer.error());

  const auto serving =
      seller->serve({.sources = {{.path = source}}, .listen = {"/ip4/127.0.0.1/tcp/0"}});
  if (!serving) return fail(serving.error());
  if (serving->roots().empty()) return fail({dagferry::ErrorCode::not_found, "there is no root"});

  dagferry::GetRequest request{.target = {serving->roots().front().cid},
                               .sources = serving->addresses(),
                               .destination = {dagferry::Destination::Kind::files, destination}};
  const dagferry::Outcome unpaid = buyer->get(request);
  std::cout << "without credit: " << to_string(unpaid.status) << '\n';

  request.voucher = credit(instalment_bytes);
  const dagferry::Outcome outcome = buyer->get(request);
  if (outcome.error) return fail(*outcome.error);
  std::cout << "with credit: " << to_string(outcome.status) << '\n';
  return 0;
}

}  // namespace

int main(int count, char** words) {
  const std::span arguments(words, static_cast<std::size_t>(count));
  if (arguments.size() == 4) return trade(arguments[1], arguments[2], arguments[3]);
  std::cerr << "usage: metered_example SOURCE DESTINATION REPOS_FOLDER\n";
  return 2;
}
