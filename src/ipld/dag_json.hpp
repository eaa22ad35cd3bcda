#pragma once

#include "ipld/value.hpp"

namespace dagferry::ipld::dag_json {

Result<Value> decode(std::string_view text);
// Canonical: no spaces, map keys sorted. Fails on a string that is not UTF-8.
Result<std::string> encode(const Value& value);

}  // namespace dagferry::ipld::dag_json
