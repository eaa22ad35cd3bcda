#include "ipld/walker.hpp"

#include "base/limits.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"
#include "ipld/selector_syntax.hpp"

namespace dagferry::ipld {
namespace {

// Past this, a path is no longer of use to a person, and each level would add to it.
constexpr std::size_t path_bytes_max = 4096;

std::size_t memory_of(const Edge& edge) {
  const std::size_t links = edge.selector ? links_worth(*edge.selector) : 1;
  return (links * sizeof(Edge)) + edge.label.size() + edge.cid.bytes().size();
}

void extend_path(std::string& path, std::string_view label) {
  if (label.empty()) return;
  if (path.size() >= path_bytes_max) {
    if (!path.ends_with("/...")) path += "/...";
    return;
  }
  if (!path.empty()) path += '/';
  path += label;
}

Extent operator+(const Extent& a, const Extent& b) {
  return {saturating_add(a.loads, b.loads), saturating_add(a.bytes, b.bytes)};
}

}  // namespace

Walker::Walker(Cid root, SelectorPtr selector, const Views& views, WalkOptions options)
    : views_(&views), options_(std::move(options)) {
  prepare_step(
      {.cid = std::move(root), .selector = std::move(selector), .filter = options_.filter});
}

void Walker::start_at(Guide guide) {
  guide_ = std::move(guide);
  step_.replayed = guide_ != nullptr;
}

void Walker::start_at(const Cursor& cursor) {
  covered_ = cursor.covered;
  if (!cursor.links.empty()) {
    const SelectorPtr whole_dag = Query::whole_dag().selector;
    std::vector<Edge> edges;
    edges.reserve(cursor.links.size());
    for (const Cid& link : cursor.links) edges.push_back({.cid = link, .selector = whole_dag});
    rootless_ = true;
    descend(std::move(edges), 0, {});
    prepare_step(take_edge(levels_.back()));
  } else if (!cursor.link_indexes.empty()) {
    start_at([link_indexes = cursor.link_indexes](const Step& step, ByteView,
                                                  std::span<const Edge>) {
      return std::optional(Turn{link_indexes[step.depth], step.depth + 1 == link_indexes.size()});
    });
  }
}

Result<void> Walker::supply(ByteView block, std::size_t size) {
  auto expansion = expand(step_, block, *views_);
  if (!expansion) {
    return fail(fmt::format("cannot walk block {}", step_.cid.to_string()), expansion.error());
  }
  reach_ = std::max(reach_, step_.path_segments + expansion->reach);
  selector_steps_ += expansion->selector_steps;
  const std::size_t passed = TRY(follow_guide(block, *expansion));
  descend(std::move(expansion->edges), passed,
          {.key = step_key_.value_or(SeenKey()),
           .covered_before = covered_,
           .path_size = static_cast<std::uint32_t>(path_.size()),
           .path_segments = static_cast<std::uint32_t>(step_.path_segments),
           .remember = step_key_ && !step_.repeat && !step_.replayed,
           .inside_file_read = step_.on_gap == OnGap::end_file_read});
  if (!step_.replayed && !step_.cached) covered_ = covered_ + Extent{1, size};
  if (memory() > limits::walk_bytes) {
    return fail(ErrorCode::limit, "the DAG is too deep and wide: its open links take over {}",
                format_size(limits::walk_bytes));
  }
  return advance();
}

// Returns the number of the block's links that lie before the starting point.
Result<std::size_t> Walker::follow_guide(ByteView block, const Expansion& expansion) {
  if (!guide_) return 0;
  const std::optional<Turn> turn = TRY(guide_(step_, block, expansion.edges));
  if (turn && turn->edge >= expansion.edges.size()) {
    return fail(ErrorCode::invalid_argument,
                "the starting point does not fit the DAG and the selector at block {}",
                step_.cid.to_string());
  }
  if (!turn || turn->arrives) guide_ = nullptr;
  step_.replayed = turn.has_value();
  return turn ? turn->edge : 0;
}

Result<void> Walker::skip_missing() {
  if (step_.replayed || (step_.on_gap == OnGap::fail_walk && !options_.past_gaps)) {
    return fail(ErrorCode::not_found, "the walk cannot go on without the missing block {}",
                step_.cid.to_string());
  }
  covered_ = covered_ + Extent{1, 0};
  if (step_.on_gap == OnGap::end_file_read && !options_.past_gaps) abandon_file_read();
  return advance();
}

Result<void> Walker::skip_repeat() {
  covered_ = covered_ + step_.repeat.value_or(Extent{1, 0});
  return advance();
}

std::string Walker::path() const {
  std::string path = path_;
  extend_path(path, step_.label);
  return path;
}

bool Walker::has_short_path() const { return !rootless_ && levels_.size() <= limits::cursor_turns; }

Cursor Walker::cursor() const {
  Cursor cursor{.covered = covered_};
  if (!has_short_path()) {
    cursor.links = upcoming_links(SIZE_MAX);
    if (cursor.links.size() == pending_.size() + 1) return cursor;
    cursor.links.clear();
  }
  for (const Level& level : levels_) cursor.link_indexes.push_back(level.edges_taken - 1);
  return cursor;
}

std::vector<Cid> Walker::upcoming_links(std::size_t count_max) const {
  std::vector<Cid> links;
  for (std::size_t at = 0; at <= pending_.size() && at < count_max; ++at) {
    const Edge& edge = at == 0 ? step_ : pending_[pending_.size() - at];
    if (!edge.selector || !edge.selector->is_whole_dag()) break;
    links.push_back(edge.cid);
  }
  return links;
}

std::vector<OpenLink> Walker::open_links(std::size_t count_max, std::size_t depth_max) const {
  const auto indexes_to = [&](std::size_t depth, std::uint32_t later) {
    std::optional<std::vector<std::uint32_t>> link_indexes;
    if (rootless_ || levels_.size() > depth_max) return link_indexes;
    link_indexes.emplace();
    for (const Level& level : std::span(levels_).first(depth))
      link_indexes->push_back(level.edges_taken - 1);
    if (depth > 0) link_indexes->back() += later;
    return link_indexes;
  };
  std::vector<OpenLink> links{{static_cast<const Edge&>(step_), indexes_to(levels_.size(), 0)}};
  for (std::size_t depth = levels_.size(); depth > 0 && links.size() < count_max; --depth) {
    for (std::uint32_t later = 1;
         later <= levels_[depth - 1].edges_left && links.size() < count_max; ++later)
      links.push_back({pending_[pending_.size() - links.size()], indexes_to(depth, later)});
  }
  return links;
}

void Walker::descend(std::vector<Edge> edges, std::size_t passed, Level level) {
  level.edges_taken = static_cast<std::uint32_t>(passed);
  level.edges_left = static_cast<std::uint32_t>(edges.size() - passed);
  levels_.push_back(level);
  if (!edges.empty()) extend_path(path_, step_.label);
  for (std::size_t at = edges.size(); at > passed; --at) {
    pending_bytes_ += memory_of(edges[at - 1]);
    pending_.push_back(std::move(edges[at - 1]));
  }
}

Result<void> Walker::advance() {
  while (!levels_.empty() && levels_.back().edges_left == 0) TRY(leave_level());
  done_ = levels_.empty();
  if (done_) return {};
  prepare_step(take_edge(levels_.back()));
  if (step_key_ && !step_.replayed) step_.repeat = TRY(options_.seen->find(*step_key_));
  return {};
}

Result<void> Walker::leave_level() {
  const Level level = levels_.back();
  levels_.pop_back();
  path_.resize(level.path_size);
  if (!level.remember) return {};
  return options_.seen->insert(level.key, {covered_.loads - level.covered_before.loads,
                                           covered_.bytes - level.covered_before.bytes});
}

Edge Walker::take_edge(Level& level) {
  Edge edge = std::move(pending_.back());
  pending_.pop_back();
  pending_bytes_ -= memory_of(edge);
  ++level.edges_taken;
  --level.edges_left;
  return edge;
}

void Walker::abandon_file_read() {
  for (std::size_t at = levels_.size(); at-- > 0;) {
    while (levels_[at].edges_left > 0) take_edge(levels_[at]);
    if (!levels_[at].inside_file_read) return;
  }
}

void Walker::prepare_step(Edge edge) {
  step_.depth = levels_.size();
  step_.path_segments = (levels_.empty() ? 0 : levels_.back().path_segments) + edge.segments;
  static_cast<Edge&>(step_) = std::move(edge);
  step_.repeat.reset();
  step_.replayed = guide_ != nullptr;
  reach_ = std::max(reach_, step_.path_segments);
  const bool finds_repeat =
      options_.seen != nullptr && (step_.selector || options_.repeats_in_views);
  step_key_ = finds_repeat ? subtree_key(step_) : std::nullopt;
}

}  // namespace dagferry::ipld
