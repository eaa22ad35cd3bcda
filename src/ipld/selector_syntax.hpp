// Selectors as data: the form that users type and that travels in a request.
#pragma once

#include "ipld/selector.hpp"

namespace dagferry::ipld {

// Fails with `invalid_argument`. Fields are explored in the order in which `syntax` lists them.
Result<SelectorPtr> compile_selector(const Value& syntax);

// A selector in both forms, with its fields in the order in which a peer will receive them.
struct Query {
  Value syntax;
  SelectorPtr selector;

  static Result<Query> from_syntax(const Value& syntax);
  static Result<Query> from_json(std::string_view text);
  // Every block under the root, or those within `depth` levels of the data model.
  static Query whole_dag(std::optional<std::int64_t> depth = std::nullopt);
  // The root block alone.
  static Query one_block();
};

}  // namespace dagferry::ipld
