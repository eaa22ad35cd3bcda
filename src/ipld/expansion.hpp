// What a walk does with one block: a pure function from the block to the links that come next.
#pragma once

#include "ipld/dag_pb.hpp"
#include "ipld/seen.hpp"
#include "ipld/selector.hpp"

namespace dagferry::ipld {

class LinkFilter;
class ViewTask;

// What Go does when a link's block is missing.
enum class OnGap : std::uint8_t { skip_link, end_file_read, fail_walk };

// A link that the walk will load, and what it will do with the block.
struct Edge {
  Cid cid;
  // Exactly one of these is set.
  SelectorPtr selector;
  std::shared_ptr<const ViewTask> task;
  std::shared_ptr<const LinkFilter> filter;
  // For people: the entry's name, or the path within the parent block. Empty within a file.
  std::string label;
  // What its parent says of the whole subtree's size, or zero. Good only for planning.
  std::uint64_t claimed_bytes = 0;
  // The link's place among the links of a DAG-PB parent.
  std::uint32_t link_index = 0;
  // Data-model path segments from the parent's root to this block's.
  std::uint16_t segments = 0;
  OnGap on_gap = OnGap::skip_link;
  // Go has this block in a view's cache, so it is not reported again unless it is missing.
  bool cached = false;
  // By its parent's filter. It keeps its place, so that positions are those of a peer's walk.
  bool is_excluded = false;
};

struct Expansion {
  std::vector<Edge> edges;
  // The longest path, in segments, to a node that the selector visited within the block.
  std::size_t reach = 0;
  // Beyond what it takes to read the block.
  std::size_t selector_steps = 0;
  // What add_selected() has charged against limits::selected_links.
  std::size_t selected_links = 0;

  // Adds an edge that a selector has chosen. Fails with `limit` if that has chosen too many.
  Result<void> add_selected(Edge edge);
};

// The work on a block that lies inside a view, such as a file's chunk or a directory's shard.
class ViewTask {
 public:
  virtual ~ViewTask() = default;
  [[nodiscard]] virtual Result<Expansion> expand(const Cid& cid, ByteView block) const = 0;
  // Equal for tasks that load the same blocks under a link. Empty if repeats are not worth finding.
  [[nodiscard]] virtual std::optional<std::uint64_t> fingerprint() const { return std::nullopt; }
};

// Leaves links out of our own walk in ways that no selector can say, and so no peer knows of. It
// begins at the first block whose whole DAG is wanted.
class LinkFilter {
 public:
  virtual ~LinkFilter() = default;
  // Whether the block itself is left out, which its link could not tell.
  [[nodiscard]] virtual bool excludes(ByteView /*block*/) const { return false; }
  // Excludes some of the block's links, and gives others a filter.
  virtual void pass_on(const Cid& cid, ByteView block, std::span<Edge> links) const = 0;
};

// The views that interpret-as clauses may name. Views apply to DAG-PB blocks only.
class Views {
 public:
  virtual ~Views() = default;
  [[nodiscard]] virtual bool has(std::string_view name) const = 0;
  [[nodiscard]] virtual Result<Expansion> open(std::string_view name, const dag_pb::Node& node,
                                               const SelectorPtr& selector) const = 0;
  // The number of characters at the front of each link's name that are not part of its label.
  [[nodiscard]] virtual std::size_t name_prefix_size(const dag_pb::Node& node) const = 0;
};

// What an edge with this selector is charged, against limits::selected_links.
std::size_t links_worth(const Selector& selector);

// False if the block's content cannot affect the walk, so that it need not be read.
bool needs_block(const Edge& edge);

// Equal for edges that lead to the same walk. Not every edge within a view has one.
std::optional<SeenKey> subtree_key(const Edge& edge);

Result<Expansion> expand(const Edge& edge, ByteView block, const Views& views);

// For views: applies `selector` to the node seen as a map from link names to links.
Result<Expansion> expand_named_links(const dag_pb::Node& node, const SelectorPtr& selector,
                                     const Views& views);

}  // namespace dagferry::ipld
