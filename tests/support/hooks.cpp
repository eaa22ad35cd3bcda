#include "support/hooks.hpp"

#include "ipld/dag_cbor.hpp"

namespace dagferry::test {

Voucher amount(std::uint64_t number, const std::string& type) {
  return {type, ipld::dag_cbor::encode(ipld::Value(ipld::Integer{false, number}))};
}

std::uint64_t amount_in(const Voucher& voucher) {
  return ipld::dag_cbor::decode(voucher.value).value().as_int64().value_or(0);
}

std::string describe(const Outcome& outcome) {
  std::string text(to_string(outcome.status));
  if (!outcome.error) return text;
  return fmt::format("{} ({}): {}", text, to_string(outcome.error->code), outcome.error->message);
}

Extensions note(const std::string& text) {
  return {{"test/note", ipld::dag_cbor::encode(ipld::Value(text))}};
}

std::string note_in(const Extensions& extensions) {
  const auto found = extensions.find("test/note");
  if (found == extensions.end()) return {};
  return *ipld::dag_cbor::decode(found->second).value().as<std::string>();
}

}  // namespace dagferry::test
