#include "ipld/expansion.hpp"

#include "base/limits.hpp"
#include "base/text.hpp"
#include "ipld/cbor.hpp"
#include "ipld/codecs.hpp"
#include "ipld/select.hpp"

namespace dagferry::ipld {
namespace {

// Links/i/Hash
constexpr std::uint16_t dag_pb_link_segments = 3;

Edge edge_at(Path path, Cid link, SelectorPtr selector) {
  return {.cid = std::move(link),
          .selector = std::move(selector),
          .label = format_path(path),
          .segments = static_cast<std::uint16_t>(path.size())};
}

class EdgeCollector final : public SelectionVisitor {
 public:
  // `index_segment` is the segment of a link's path that gives its place in a DAG-PB node.
  EdgeCollector(const Views& views, std::size_t index_segment)
      : views_(&views), index_segment_(index_segment) {}

  Result<Expansion> collect(const Value& root, const SelectorPtr& selector, bool view_opened) {
    expansion_.selector_steps = TRY(select(root, selector, view_opened, *this));
    return std::move(expansion_);
  }

  void on_node(Path path, const Value& /*node*/, std::optional<Match> /*match*/) override {
    expansion_.reach = std::max(expansion_.reach, path.size());
  }

  Result<void> on_link(Path path, const Cid& link, SelectorPtr selector) override {
    Edge edge = edge_at(path, link, std::move(selector));
    if (index_segment_ < path.size()) {
      edge.link_index = static_cast<std::uint32_t>(path[index_segment_].position);
    }
    return expansion_.add_selected(std::move(edge));
  }

  Result<void> check_view(std::string_view name) override {
    if (views_->has(name)) return {};
    return fail(ErrorCode::unsupported, "the selector asks for the unknown view {}",
                quote(name.substr(0, 64)));
  }

 private:
  const Views* views_;
  std::size_t index_segment_;
  Expansion expansion_;
};

// Lists every link of a DAG-CBOR block without building its tree.
class LinkScanner {
 public:
  LinkScanner(ByteView block, const SelectorPtr& selector) : reader_(block), selector_(&selector) {}

  // Returns nothing for a block with unsorted keys: only a full decode can rule out repeats there.
  // The same if the labels grow too large, since a full decode limits the number of links.
  Result<std::optional<Expansion>> scan() && {
    if (!TRY(scan_value())) return std::nullopt;
    TRY(reader_.finish());
    return std::move(expansion_);
  }

 private:
  // Each link's label repeats the keys above it, so labels can be a hundred times the block's size.
  static constexpr std::size_t label_bytes_max = limits::walk_bytes / 4;

  Result<bool> scan_value() {
    const cbor::Item item = TRY(reader_.next());
    if (item.kind == cbor::Kind::link) {
      Cid link = TRY(Cid::from_bytes(item.payload));
      // A block that is nothing but a link has no children.
      if (path_.empty()) return true;
      expansion_.edges.push_back(edge_at(path_, std::move(link), *selector_));
      label_bytes_ += expansion_.edges.back().label.size();
      return label_bytes_ <= label_bytes_max;
    }
    if (item.kind != cbor::Kind::list && item.kind != cbor::Kind::map) return true;
    if (path_.size() >= limits::value_nesting) return false;

    path_.push_back({.in_list = item.kind == cbor::Kind::list});
    for (std::size_t at = 0; at < item.number; ++at) {
      path_.back().position = at;
      if (item.kind == cbor::Kind::map) {
        const std::string_view key = TRY(reader_.text());
        if (at > 0 && !cbor::key_less(path_.back().key, key)) return false;
        path_.back().key = key;
      }
      if (!TRY(scan_value())) return false;
    }
    path_.pop_back();
    return true;
  }

  cbor::Reader reader_;
  const SelectorPtr* selector_;
  std::vector<Segment> path_;
  std::size_t label_bytes_ = 0;
  Expansion expansion_;
};

Result<Expansion> expand_dag_pb(ByteView block, const SelectorPtr& selector, const Views& views) {
  const dag_pb::Node node = TRY(dag_pb::decode(block));
  EdgeCollector collector(views, 1);
  if (const auto* view = selector->as<Selector::InterpretAs>()) {
    TRY(collector.check_view(view->view));
    return views.open(view->view, node, view->next);
  }
  Expansion expansion;
  if (selector->is_whole_dag()) {
    expansion.edges.reserve(node.links.size());
    for (std::uint32_t at = 0; at < node.links.size(); ++at) {
      expansion.edges.push_back({.cid = node.links[at].cid,
                                 .selector = selector,
                                 .link_index = at,
                                 .segments = dag_pb_link_segments});
    }
  } else {
    expansion = TRY(collector.collect(dag_pb::to_value(node), selector, false));
  }
  const std::size_t prefix = expansion.edges.empty() ? 0 : views.name_prefix_size(node);
  for (Edge& edge : expansion.edges) {
    const std::string_view name = node.links[edge.link_index].name.value_or("");
    const Segment segment{name.substr(std::min(prefix, name.size()))};
    edge.label = format_path({&segment, 1});
    edge.claimed_bytes = node.links[edge.link_index].total_size.value_or(0);
  }
  return expansion;
}

Result<Expansion> expand_unfiltered(const Edge& edge, ByteView block, const Views& views) {
  if (edge.task) return edge.task->expand(edge.cid, block);

  const std::uint64_t code = edge.cid.codec();
  if (code == codec::dag_pb) return expand_dag_pb(block, edge.selector, views);
  if (code == codec::dag_cbor && edge.selector->is_whole_dag()) {
    if (auto scanned = TRY(LinkScanner(block, edge.selector).scan())) return *std::move(scanned);
  }
  const Value root = TRY(decode(code, block));
  return EdgeCollector(views, SIZE_MAX).collect(root, edge.selector, false);
}

}  // namespace

// Each link may have a copy of the clauses in force.
std::size_t links_worth(const Selector& selector) {
  constexpr std::size_t clauses_per_link = 4;
  return selector.is_whole_dag() ? 1
                                 : (selector.weight() + clauses_per_link - 1) / clauses_per_link;
}

// A union can name one link many times over.
Result<void> Expansion::add_selected(Edge edge) {
  selected_links += links_worth(*edge.selector);
  if (selected_links > limits::selected_links) {
    return fail(ErrorCode::limit, "the selector follows too many links in one block");
  }
  edges.push_back(std::move(edge));
  return {};
}

bool needs_block(const Edge& edge) {
  if (is_leaf_codec(edge.cid.codec())) return false;
  return edge.task || edge.selector->as<Selector::Matcher>() == nullptr;
}

std::optional<SeenKey> subtree_key(const Edge& edge) {
  if (edge.selector) return SeenKey::of(edge.selector->fingerprint(), edge.cid.bytes());
  const auto fingerprint = needs_block(edge) ? edge.task->fingerprint() : std::nullopt;
  if (!fingerprint) return std::nullopt;
  return SeenKey::of(*fingerprint, edge.cid.bytes());
}

Result<Expansion> expand(const Edge& edge, ByteView block, const Views& views) {
  if (!needs_block(edge)) return Expansion{};
  Expansion expansion = TRY(expand_unfiltered(edge, block, views));
  if (edge.filter && edge.selector && edge.selector->is_whole_dag()) {
    edge.filter->pass_on(edge.cid, block, expansion.edges);
  } else if (edge.filter) {
    for (Edge& link : expansion.edges) link.filter = edge.filter;
  }
  return expansion;
}

Result<Expansion> expand_named_links(const dag_pb::Node& node, const SelectorPtr& selector,
                                     const Views& views) {
  Map entries;
  entries.reserve(node.links.size());
  for (const dag_pb::Link& link : node.links) {
    entries.push_back({std::string(link.name.value_or("")), Value(link.cid)});
  }
  return EdgeCollector(views, 0).collect(Value(std::move(entries)), selector, true);
}

}  // namespace dagferry::ipld
