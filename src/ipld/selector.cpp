#include "ipld/selector.hpp"

#include "base/limits.hpp"
#include "base/numbers.hpp"

namespace dagferry::ipld {
namespace {

class Fingerprint {
 public:
  [[nodiscard]] std::uint64_t value() const { return value_; }

  void add(std::uint64_t part) {
    value_ = (value_ ^ part) * 0x9E3779B97F4A7C15ULL + 1;
    value_ ^= value_ >> 29U;
  }
  void add(std::int64_t part) { add(static_cast<std::uint64_t>(part)); }
  void add(std::string_view part) { add(std::hash<std::string_view>()(part)); }
  void add(const SelectorPtr& part) { add(part->fingerprint()); }

  void operator()(const Selector::Edge& /*clause*/) {}
  void operator()(const Selector::All& clause) { add(clause.next); }
  void operator()(const Selector::Matcher& clause) {
    if (clause.subset) add_all(clause.subset->from, clause.subset->to);
  }
  void operator()(const Selector::Fields& clause) {
    for (const auto& [name, next] : clause.fields) add_all(name, next);
  }
  void operator()(const Selector::Range& clause) {
    add_all(clause.range.start, clause.range.end, clause.next);
  }
  void operator()(const Selector::Union& clause) {
    for (const SelectorPtr& member : clause.members) add(member);
  }
  void operator()(const Selector::Recursive& clause) {
    add_all(clause.sequence, clause.current, as_text(clause.stop_at.bytes()));
    if (clause.depth) add(*clause.depth);
  }
  void operator()(const Selector::InterpretAs& clause) { add_all(clause.view, clause.next); }

 private:
  void add_all(const auto&... parts) { (add(parts), ...); }

  // Any large seed keeps fingerprints clear of the small numbers in SeenDomain.
  std::uint64_t value_ = 0x243F6A8885A308D3ULL;
};

// Explore-all into the recursion's edge, alone or beside matchers.
bool steps_to_every_child(const Selector& sequence) {
  if (const auto* all = sequence.as<Selector::All>()) {
    return all->next->as<Selector::Edge>() != nullptr;
  }
  const auto* alternatives = sequence.as<Selector::Union>();
  if (alternatives == nullptr) return false;
  std::size_t stepping = 0;
  for (const SelectorPtr& member : alternatives->members) {
    if (member->as<Selector::Matcher>() != nullptr) continue;
    if (!steps_to_every_child(*member)) return false;
    ++stepping;
  }
  return stepping == 1;
}

SelectorPtr union_of(std::vector<SelectorPtr> members) {
  if (members.empty()) return nullptr;
  if (members.size() == 1) return members.front();
  return make_selector(Selector::Union{std::move(members)});
}

bool has_edge(const SelectorPtr& selector) {
  const auto* alternatives = selector->as<Selector::Union>();
  if (alternatives != nullptr) return std::ranges::any_of(alternatives->members, has_edge);
  return selector->as<Selector::Edge>() != nullptr;
}

SelectorPtr replace_edges(const SelectorPtr& selector, const SelectorPtr& replacement) {
  const auto* alternatives = selector->as<Selector::Union>();
  if (alternatives == nullptr) {
    return selector->as<Selector::Edge>() != nullptr ? replacement : selector;
  }
  std::vector<SelectorPtr> members;
  for (const SelectorPtr& member : alternatives->members) {
    if (auto replaced = replace_edges(member, replacement)) members.push_back(std::move(replaced));
  }
  return union_of(std::move(members));
}

struct Explorer {
  const Child* child;

  Result<SelectorPtr> operator()(const Selector::Matcher& /*clause*/) const { return nullptr; }
  Result<SelectorPtr> operator()(const Selector::All& clause) const { return clause.next; }
  // Only an outermost interpret-as opens a view. Within a union or recursion it is a plain step.
  Result<SelectorPtr> operator()(const Selector::InterpretAs& clause) const { return clause.next; }

  Result<SelectorPtr> operator()(const Selector::Edge& /*clause*/) const {
    return fail(ErrorCode::invalid_argument, "the selector recurses without taking a step");
  }

  Result<SelectorPtr> operator()(const Selector::Fields& clause) const {
    for (const auto& [name, next] : clause.fields) {
      if (name == child->name) return next;
    }
    return nullptr;
  }

  Result<SelectorPtr> operator()(const Selector::Range& clause) const {
    const auto index = child->index;
    return index && *index >= clause.range.start && *index < clause.range.end ? clause.next
                                                                              : nullptr;
  }

  Result<SelectorPtr> operator()(const Selector::Union& clause) const {
    std::vector<SelectorPtr> members;
    for (const SelectorPtr& member : clause.members) {
      if (auto next = TRY(Selector::explore(member, *child))) members.push_back(std::move(next));
    }
    return union_of(std::move(members));
  }

  Result<SelectorPtr> operator()(const Selector::Recursive& clause) const {
    if (child->link != nullptr && *child->link == clause.stop_at) return nullptr;
    if (clause.current->as<Selector::Edge>() != nullptr) return nullptr;
    Selector::Recursive next = clause;
    next.current = TRY(Selector::explore(clause.current, *child));
    if (!next.current) return nullptr;
    if (has_edge(next.current)) {
      if (next.depth && *next.depth < 2) return replace_edges(next.current, nullptr);
      if (next.depth) --*next.depth;
      next.current = replace_edges(next.current, clause.sequence);
    }
    return make_selector(std::move(next));
  }
};

std::optional<Match> match_subset(Selector::Subset subset, std::uint64_t unsigned_length) {
  const auto length = static_cast<std::int64_t>(std::min(unsigned_length, count_max));
  const std::int64_t to = subset.to < 0 ? length + subset.to : std::min(subset.to, length);
  const std::int64_t from =
      subset.from < 0 ? std::max<std::int64_t>(length + subset.from, 0) : subset.from;
  if (from > to || from >= length) return std::nullopt;
  return Match{static_cast<std::uint64_t>(from), static_cast<std::uint64_t>(to)};
}

}  // namespace

Selector::Selector(Clause clause) : clause_(std::move(clause)) {
  Fingerprint fingerprint;
  fingerprint.add(std::uint64_t{clause_.index()});
  std::visit(fingerprint, clause_);
  fingerprint_ = fingerprint.value();

  const auto include = [this](const SelectorPtr& active) {
    weight_ += active->weight_;
    wants_all_children_ = wants_all_children_ || active->wants_all_children_;
  };
  if (const auto* alternatives = as<Union>()) {
    std::ranges::for_each(alternatives->members, include);
  } else if (const auto* recursive = as<Recursive>()) {
    include(recursive->current);
    is_whole_dag_ = !recursive->depth && recursive->stop_at.empty() &&
                    recursive->current == recursive->sequence &&
                    steps_to_every_child(*recursive->sequence);
  } else if (const auto* interpret = as<InterpretAs>()) {
    include(interpret->next);
  } else if (const auto* fields = as<Fields>()) {
    weight_ += fields->fields.size();
  } else {
    wants_all_children_ = as<All>() != nullptr;
  }
}

Result<SelectorPtr> Selector::explore(const SelectorPtr& selector, const Child& child) {
  if (selector->is_whole_dag_) return selector;
  SelectorPtr next = TRY(std::visit(Explorer{&child}, selector->clause_));
  if (next && next->weight_ > limits::selector_clauses) {
    return fail(ErrorCode::limit, "the selector grew past {} clauses", limits::selector_clauses);
  }
  return next;
}

std::vector<Interest> Selector::interests() const {
  std::vector<Interest> out;
  collect_interests(out);
  return out;
}

void Selector::collect_interests(std::vector<Interest>& out) const {
  if (const auto* fields = as<Fields>()) {
    for (const auto& field : fields->fields) out.emplace_back(field.first);
  } else if (const auto* range = as<Range>()) {
    out.emplace_back(range->range);
  } else if (const auto* alternatives = as<Union>()) {
    for (const SelectorPtr& member : alternatives->members) member->collect_interests(out);
  } else if (const auto* recursive = as<Recursive>()) {
    recursive->current->collect_interests(out);
  } else if (const auto* interpret = as<InterpretAs>()) {
    interpret->next->collect_interests(out);
  }
}

std::optional<Match> Selector::match(std::optional<std::uint64_t> length) const {
  if (const auto* matcher = as<Matcher>()) {
    if (!matcher->subset) return Match{};
    return length ? match_subset(*matcher->subset, *length) : std::nullopt;
  }
  if (const auto* recursive = as<Recursive>()) return recursive->current->match(length);
  if (const auto* alternatives = as<Union>()) {
    for (const SelectorPtr& member : alternatives->members) {
      if (auto matched = member->match(length)) return matched;
    }
  }
  return std::nullopt;
}

}  // namespace dagferry::ipld
