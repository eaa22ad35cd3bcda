#include "ipld/selector_syntax.hpp"

#include "base/limits.hpp"
#include "base/text.hpp"
#include "ipld/dag_cbor.hpp"
#include "ipld/dag_json.hpp"

namespace dagferry::ipld {
namespace {

template <typename... Args>
std::unexpected<Error> invalid(fmt::format_string<Args...> why, Args&&... args) {
  return fail("invalid selector",
              make_error(ErrorCode::invalid_argument, why, std::forward<Args>(args)...));
}

Result<const Value*> required(const Value& body, std::string_view key) {
  const Value* field = body.find(key);
  if (field == nullptr) return invalid("a clause lacks its \"{}\" field", key);
  return field;
}

Result<std::int64_t> required_integer(const Value& body, std::string_view key) {
  const auto number = TRY(required(body, key))->as_int64();
  if (!number) return invalid("\"{}\" must be an integer", key);
  return *number;
}

const MapEntry* only_entry(const Value& value) {
  const auto* map = value.as<Map>();
  return map != nullptr && map->size() == 1 ? &map->front() : nullptr;
}

class Compiler {
 public:
  Result<SelectorPtr> compile(const Value& syntax) {
    if (++clauses_ > limits::selector_clauses) {
      return invalid("it has more than {} clauses", limits::selector_clauses);
    }
    const MapEntry* clause = only_entry(syntax);
    if (clause == nullptr) return invalid("each clause must be a map with exactly one key");
    return make_selector(TRY(compile_clause(clause->key, clause->value)));
  }

 private:
  using Clause = Selector::Clause;

  Result<Clause> compile_clause(std::string_view key, const Value& body) {
    if (key == "|") return alternatives(body);
    if (body.as<Map>() == nullptr) return invalid("{} must hold a map", quote(key.substr(0, 32)));
    if (key == ".") return matcher(body);
    if (key == "a") return Selector::All{TRY(next(body))};
    if (key == "f") return fields(body);
    if (key == "i") return index(body);
    if (key == "r") return range(body);
    if (key == "R") return recursive(body);
    if (key == "~") return interpret_as(body);
    if (key != "@") return invalid("there is no clause {}", quote(key.substr(0, 32)));
    if (edges_.empty()) return invalid(R"("@" stands outside any "R")");
    ++edges_.back();
    return Selector::Edge{};
  }

  Result<SelectorPtr> next(const Value& body) { return compile(*TRY(required(body, ">"))); }

  static Result<Clause> matcher(const Value& body) {
    const Value* subset = body.find("subset");
    if (subset == nullptr) return Selector::Matcher{};
    const std::int64_t from = TRY(required_integer(*subset, "["));
    const std::int64_t to = TRY(required_integer(*subset, "]"));
    if (to >= 0 && from > to) return invalid("a subset starts after its end");
    return Selector::Matcher{Selector::Subset{from, to}};
  }

  Result<Clause> fields(const Value& body) {
    const auto* entries = TRY(required(body, "f>"))->as<Map>();
    if (entries == nullptr) return invalid("\"f>\" must be a map");
    Selector::Fields clause;
    for (const auto& [name, syntax] : *entries) {
      SelectorPtr selector = TRY(compile(syntax));
      clause.fields.emplace_back(name, std::move(selector));
    }
    return clause;
  }

  Result<Clause> index(const Value& body) {
    const std::int64_t at = std::min(TRY(required_integer(body, "i")), INT64_MAX - 1);
    return Selector::Range{{at, at + 1}, TRY(next(body))};
  }

  Result<Clause> range(const Value& body) {
    const std::int64_t start = TRY(required_integer(body, "^"));
    const std::int64_t end = TRY(required_integer(body, "$"));
    if (start >= end) return invalid("a range must start before its end");
    return Selector::Range{{start, end}, TRY(next(body))};
  }

  Result<Clause> alternatives(const Value& body) {
    const auto* members = body.as<List>();
    if (members == nullptr) return invalid("\"|\" must hold a list");
    Selector::Union clause;
    for (const Value& member : *members) clause.members.push_back(TRY(compile(member)));
    return clause;
  }

  Result<Clause> recursive(const Value& body) {
    Selector::Recursive clause;
    const Value* limit = TRY(required(body, "l"));
    const MapEntry* kind = only_entry(*limit);
    if (kind == nullptr || (kind->key != "depth" && kind->key != "none")) {
      return invalid(R"("l" must be {{"depth":N}} or {{"none":{{}}}})");
    }
    if (kind->key == "depth") clause.depth = TRY(required_integer(*limit, "depth"));

    edges_.push_back(0);
    clause.current = clause.sequence = TRY(compile(*TRY(required(body, ":>"))));
    if (edges_.back() == 0) return invalid(R"(an "R" needs an "@" within it)");
    edges_.pop_back();

    if (const Value* condition = body.find("!")) {
      const MapEntry* link = only_entry(*condition);
      if (link == nullptr || link->key != "/" || link->value.as<Cid>() == nullptr) {
        return invalid(R"("!" must be {{"/":LINK}}, in DAG-JSON {{"/":{{"/":"CID"}}}})");
      }
      clause.stop_at = *link->value.as<Cid>();
    }
    return clause;
  }

  Result<Clause> interpret_as(const Value& body) {
    const auto* view = TRY(required(body, "as"))->as<std::string>();
    if (view == nullptr) return invalid("\"as\" must be a string");
    SelectorPtr inner = TRY(next(body));
    return Selector::InterpretAs{*view, std::move(inner)};
  }

  std::size_t clauses_ = 0;
  // For each enclosing recursion, the edges met so far.
  std::vector<std::size_t> edges_;
};

Query built_in(std::string_view json) {
  auto query = Query::from_json(json);
  ensure(query.has_value(), "built-in selectors compile");
  return *std::move(query);
}

}  // namespace

Result<SelectorPtr> compile_selector(const Value& syntax) { return Compiler().compile(syntax); }

Result<Query> Query::from_syntax(const Value& syntax) {
  Value canonical = TRY(dag_cbor::decode(dag_cbor::encode(syntax)));
  SelectorPtr selector = TRY(compile_selector(canonical));
  return Query{std::move(canonical), std::move(selector)};
}

Result<Query> Query::from_json(std::string_view text) {
  const auto syntax = dag_json::decode(text);
  if (!syntax) return invalid("{}", syntax.error().message);
  return from_syntax(*syntax);
}

Query Query::whole_dag(std::optional<std::int64_t> depth) {
  const std::string limit = depth ? fmt::format(R"("depth":{})", *depth) : R"("none":{})";
  return built_in(R"({"R":{":>":{"a":{">":{"@":{}}}},"l":{)" + limit + "}}}");
}

Query Query::one_block() { return built_in(R"({".":{}})"); }

}  // namespace dagferry::ipld
