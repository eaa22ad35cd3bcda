// Compiled IPLD selectors. They behave as go-ipld-prime's do, oddities included, because both ends
// of a GraphSync request must load the same blocks in the same order.
#pragma once

#include <memory>
#include <variant>

#include "ipld/value.hpp"

namespace dagferry::ipld {

class Selector;
using SelectorPtr = std::shared_ptr<const Selector>;

// One step from a map or list to a child.
struct Child {
  // The map key, or the name by which the selector asked for a list element.
  std::string_view name;
  // Set within a list.
  std::optional<std::int64_t> index;
  // Set if the child is a link.
  const Cid* link = nullptr;
};

// The part of a string or bytes node that matched: [from, to).
struct Match {
  std::uint64_t from = 0;
  std::uint64_t to = UINT64_MAX;
};

// List positions [start, end).
struct IndexRange {
  std::int64_t start;
  std::int64_t end;
};

// Children that a selector asks for, by name or by position.
using Interest = std::variant<std::string_view, IndexRange>;

// Immutable. A selector is also a walk's state: exploring a child yields the child's selector.
class Selector {
 public:
  struct Subset {
    std::int64_t from;
    std::int64_t to;
  };
  struct Matcher {
    std::optional<Subset> subset;
  };
  struct All {
    SelectorPtr next;
  };
  struct Fields {
    std::vector<std::pair<std::string, SelectorPtr>> fields;
  };
  struct Range {
    IndexRange range;
    SelectorPtr next;
  };
  struct Union {
    std::vector<SelectorPtr> members;
  };
  struct Recursive {
    SelectorPtr sequence;
    SelectorPtr current;
    std::optional<std::int64_t> depth;
    Cid stop_at;
  };
  struct Edge {};
  struct InterpretAs {
    std::string view;
    SelectorPtr next;
  };
  using Clause = std::variant<Matcher, All, Fields, Range, Union, Recursive, Edge, InterpretAs>;

  explicit Selector(Clause clause);

  // The child's selector, or null if the child is not selected.
  static Result<SelectorPtr> explore(const SelectorPtr& selector, const Child& child);

  template <typename T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&clause_);
  }
  // True if every child is offered to explore(), in the node's order.
  [[nodiscard]] bool wants_all_children() const { return wants_all_children_; }
  // Otherwise these are, in this order, repeats included. Valid as long as the selector.
  [[nodiscard]] std::vector<Interest> interests() const;
  // `length` is that of a string or bytes node, and absent for other kinds.
  [[nodiscard]] std::optional<Match> match(std::optional<std::uint64_t> length) const;

  // True if it follows every link, at any depth.
  [[nodiscard]] bool is_whole_dag() const { return is_whole_dag_; }
  // Equal for selectors that are built alike.
  [[nodiscard]] std::uint64_t fingerprint() const { return fingerprint_; }
  // The number of clauses that one explore() consults.
  [[nodiscard]] std::size_t weight() const { return weight_; }

 private:
  void collect_interests(std::vector<Interest>& out) const;

  Clause clause_;
  std::uint64_t fingerprint_ = 0;
  std::size_t weight_ = 1;
  bool wants_all_children_ = false;
  bool is_whole_dag_ = false;
};

inline SelectorPtr make_selector(Selector::Clause clause) {
  return std::make_shared<const Selector>(std::move(clause));
}

}  // namespace dagferry::ipld
