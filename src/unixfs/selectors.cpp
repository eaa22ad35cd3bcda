#include "unixfs/selectors.hpp"

#include <ranges>

#include "base/limits.hpp"

namespace dagferry::unixfs {
namespace {

using ipld::Map;
using ipld::Value;

// Each segment nests five maps, and a message adds a few more around the selector.
constexpr std::size_t path_segments_max = (limits::value_nesting - 24) / 5;

Value as_unixfs(Value next) {
  return Value::map_of("~", Value(Map{{">", std::move(next)}, {"as", Value("unixfs")}}));
}

}  // namespace

Value entity_selector(std::optional<ipld::Selector::Subset> bytes) {
  Map matcher;
  if (bytes) {
    const Map bounds{{"[", Value::integer(bytes->from)}, {"]", Value::integer(bytes->to)}};
    matcher.push_back({"subset", Value(bounds)});
  }
  // The recursion makes a directory list its entries, and is too shallow to follow them.
  const ipld::List members{Value::map_of(".", Value(matcher)), ipld::Query::whole_dag(1).syntax};
  return as_unixfs(Value::map_of("|", Value(members)));
}

Result<ipld::Query> path_query(std::span<const std::string> path, Value at_target) {
  if (path.size() > path_segments_max) {
    return fail(ErrorCode::invalid_argument, "a path may have {} segments, not {}",
                path_segments_max, path.size());
  }
  for (const std::string& name : std::views::reverse(path)) {
    at_target = as_unixfs(
        Value::map_of("f", Value::map_of("f>", Value::map_of(name, std::move(at_target)))));
  }
  return ipld::Query::from_syntax(at_target);
}

}  // namespace dagferry::unixfs
