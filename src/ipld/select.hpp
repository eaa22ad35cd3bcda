// Applies a selector to one decoded block. It stops at links; the walker follows them.
#pragma once

#include "ipld/selector.hpp"

namespace dagferry::ipld {

struct Segment {
  // The map key; empty in a list.
  std::string_view key;
  // The child's place in its map or list.
  std::size_t position = 0;
  bool in_list = false;
};
using Path = std::span<const Segment>;

// "a/0/b", cut short if it is very long.
std::string format_path(Path path);

// Fails with `limit` if a selector may not take this many in one block.
Result<void> check_selector_steps(std::size_t steps);

class SelectionVisitor {
 public:
  virtual ~SelectionVisitor() = default;

  virtual void on_node(Path path, const Value& node, std::optional<Match> match) = 0;
  virtual Result<void> on_link(Path path, const Cid& link, SelectorPtr selector) = 0;
  // Fails unless an interpret-as clause may name this view.
  virtual Result<void> check_view(std::string_view name) = 0;
};

// Depth first, parents before children. A view leaves any node but a DAG-PB block unchanged, so
// the caller opens views itself and says whether it has done so for `root`. Returns the number of
// steps that it took.
Result<std::size_t> select(const Value& root, const SelectorPtr& selector, bool view_opened,
                           SelectionVisitor& visitor);

}  // namespace dagferry::ipld
