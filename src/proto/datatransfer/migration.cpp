#include "proto/datatransfer/migration.hpp"

#include "ipld/block.hpp"
#include "ipld/dag_cbor.hpp"
#include "proto/datatransfer/vouchers.hpp"
#include "transfer/addresses.hpp"
#include "transfer/credentials.hpp"

namespace dagferry::datatransfer {

Bytes replace_stored_tokens(const storage::JournalRow& row, const std::string& self) {
  auto record = transfer::Record::from_row(row);
  // It stays damaged, without the token that it may hold.
  if (!record) return {};
  TransferInfo& info = record->info;
  for (Voucher& voucher : info.vouchers) {
    voucher = info.is_initiator ? without_token(voucher, self, info.peer)
                                : without_token(voucher, info.peer, self);
  }
  const ipld::Value body = ipld::dag_cbor::decode(row.body).value_or(ipld::Value());
  const ipld::Value* field = body.find("token");
  if (const auto* token = field != nullptr ? field->as<std::string>() : nullptr) {
    std::map<std::string, std::string> for_gateway;
    if (!token->empty() && record->addresses.size() == 1)
      for_gateway.emplace(transfer::name_of_source(record->addresses.front()), *token);
    record->credentials = transfer::make_credentials(record->addresses, self, *token, for_gateway)
                              .value_or(std::vector<transfer::Credential>());
  }
  // An incoming push keeps the name of its output, which did not depend on its peer.
  if (!info.is_initiator && !info.is_pull) {
    record->output_name =
        to_hex(ipld::sha256(as_bytes(info.root.to_string() + to_hex(info.selector))));
  }
  return record->to_row().body;
}

}  // namespace dagferry::datatransfer
