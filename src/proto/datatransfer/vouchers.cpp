#include "proto/datatransfer/vouchers.hpp"

#include "base/limits.hpp"
#include "base/text.hpp"
#include "ipld/dag_cbor.hpp"
#include "ipld/fields.hpp"
#include "ipld/selector_syntax.hpp"
#include "net/proof.hpp"

namespace dagferry::datatransfer {
namespace {

using ipld::Value;

constexpr const char* deal_response_type = "RetrievalDealResponse/1";
constexpr std::size_t deal_message_bytes_max = 512;

Value value_of(const Voucher& voucher) {
  return ipld::dag_cbor::decode(voucher.value).value_or(Value());
}

Value field_of(const Value& map, std::string_view key) {
  const Value* field = map.find(key);
  return field != nullptr ? *field : Value();
}

std::string own_field(const Voucher& voucher, std::string_view key) {
  const Value value = voucher.type == own_voucher_type ? value_of(voucher) : Value();
  if (const auto bytes = ipld::find_field<Bytes>(value, key)) return std::string(as_text(*bytes));
  return ipld::find_field<std::string>(value, key).value_or("");
}

Voucher own_voucher_of(ipld::Map fields) {
  return {own_voucher_type, ipld::dag_cbor::encode(Value(std::move(fields)))};
}

// Filecoin's big integers are bytes, and zero has none.
Value no_money() { return Value(Bytes()); }

}  // namespace

Result<void> check_voucher(const Voucher& voucher) {
  if (voucher.type.size() + voucher.value.size() > limits::voucher_bytes) {
    return fail(ErrorCode::invalid_argument, "a voucher may take {}",
                format_size(limits::voucher_bytes));
  }
  if (!voucher.type.empty() && !value_of(voucher).is_null()) return {};
  return fail(ErrorCode::invalid_argument, "a voucher needs a type, and DAG-CBOR other than null");
}

Voucher own_voucher() { return own_voucher_of({}); }

Voucher push_voucher(const std::string& name) {
  ipld::Map fields{{graphsync::extension::subrequests, Value(true)}};
  if (!name.empty()) fields.push_back({"name", Value(to_bytes(as_bytes(name)))});
  return own_voucher_of(std::move(fields));
}

Voucher with_proof(const Voucher& own, const std::string& proof) {
  const Value value = value_of(own);
  ipld::Map fields = value.as<ipld::Map>() != nullptr ? *value.as<ipld::Map>() : ipld::Map();
  std::erase_if(fields, [](const auto& one) { return one.key == "proof" || one.key == "token"; });
  if (!proof.empty()) fields.push_back({"proof", Value(proof)});
  return own_voucher_of(std::move(fields));
}

Voucher without_token(const Voucher& voucher, std::string_view from, std::string_view to) {
  if (voucher.type != own_voucher_type || value_of(voucher).find("token") == nullptr)
    return voucher;
  return with_proof(voucher, net::prove(own_field(voucher, "token"), from, to));
}

bool offers_subrequests(const Voucher& voucher) {
  return voucher.type == own_voucher_type &&
         value_of(voucher).find(graphsync::extension::subrequests) != nullptr;
}

std::string name_in(const Voucher& voucher) { return own_field(voucher, "name"); }

std::string proof_in(const Voucher& voucher) { return own_field(voucher, "proof"); }

Voucher as_voucher(const graphsync::Reason& reason) {
  Extensions extensions;
  reason.add_to(extensions);
  return {extensions.begin()->first, extensions.begin()->second};
}

std::optional<graphsync::Reason> reason_in(const std::optional<Voucher>& voucher) {
  if (!voucher) return std::nullopt;
  return graphsync::Reason::find({{voucher->type, voucher->value}});
}

Voucher filecoin::proposal(std::uint64_t deal_id, const Cid& root, const DagCbor& selector) {
  const ipld::Map terms{{"Selector", ipld::dag_cbor::decode(selector).value_or(Value())},
                        {"PieceCID", Value()},
                        {"PricePerByte", no_money()},
                        {"PaymentInterval", Value::integer(0)},
                        {"PaymentIntervalIncrease", Value::integer(0)},
                        {"UnsealPrice", no_money()}};
  return {proposal_type,
          ipld::dag_cbor::encode(Value(ipld::Map{{"PayloadCID", Value(root)},
                                                 {"ID", Value(ipld::Integer{false, deal_id})},
                                                 {"Params", Value(terms)}}))};
}

Result<void> filecoin::check_proposal(const Voucher& proposal, const Cid& root,
                                      const DagCbor& selector) {
  const Value value = value_of(proposal);
  if (field_of(value, "PayloadCID") != Value(root)) {
    return fail(ErrorCode::rejected, "the proposal is for another root than the request");
  }
  Value proposed = field_of(field_of(value, "Params"), "Selector");
  if (proposed.is_null()) proposed = ipld::Query::whole_dag().syntax;
  if (ipld::dag_cbor::encode(proposed) == selector) return {};
  return fail(ErrorCode::rejected, "the proposal has another selector than the request");
}

Voucher filecoin::response_to(const Voucher& proposal, DealStatus status,
                              const std::string& message) {
  const Value id = field_of(value_of(proposal), "ID");
  return {deal_response_type,
          ipld::dag_cbor::encode(
              Value(ipld::Map{{"Status", Value::integer(std::to_underlying(status))},
                              {"ID", id.as<ipld::Integer>() != nullptr ? id : Value::integer(0)},
                              {"PaymentOwed", no_money()},
                              {"Message", Value(message)}}))};
}

std::optional<std::string> filecoin::obstacle_in(const Voucher& result) {
  if (result.type != deal_response_type) return std::nullopt;
  const Value value = value_of(result);
  const std::int64_t status = field_of(value, "Status").as_int64().value_or(0);
  const auto is_among = [status](std::initializer_list<DealStatus> statuses) {
    return std::ranges::any_of(statuses,
                               [&](DealStatus one) { return std::to_underlying(one) == status; });
  };
  using enum DealStatus;
  if (is_among({funds_needed_unseal, funds_needed, funds_needed_last}))
    return "it asks for payment";
  if (!is_among({rejected, not_found, errored, cancelled})) return std::nullopt;
  const std::string message = ipld::find_field<std::string>(value, "Message")
                                  .value_or("")
                                  .substr(0, deal_message_bytes_max);
  return message.empty() ? fmt::format("deal status {}", status) : escape(message);
}

}  // namespace dagferry::datatransfer
