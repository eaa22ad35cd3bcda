#include "ipld/select.hpp"

#include "base/limits.hpp"
#include "base/numbers.hpp"

namespace dagferry::ipld {
namespace {

constexpr std::size_t path_text_bytes_max = 512;

std::optional<std::uint64_t> length_of(const Value& node) {
  if (const auto* text = node.as<std::string>()) return text->size();
  if (const auto* bytes = node.as<Bytes>()) return bytes->size();
  return std::nullopt;
}

// As Go's strconv reads it, but for a long run of leading zeros, which would be read at each list.
std::optional<std::int64_t> parse_index(std::string_view name) {
  constexpr std::size_t index_bytes_max = 32;
  if (name.size() > index_bytes_max) return std::nullopt;
  return parse_number<std::int64_t>(name.starts_with('+') ? name.substr(1) : name);
}

class Selection {
 public:
  explicit Selection(SelectionVisitor& visitor) : visitor_(&visitor) {}

  Result<void> visit(const Value& node, SelectorPtr selector, bool view_opened) {
    if (const auto* view = selector->as<Selector::InterpretAs>(); view != nullptr && !view_opened) {
      TRY(visitor_->check_view(view->view));
      selector = SelectorPtr(view->next);
    }
    visitor_->on_node(path_, node, selector->match(length_of(node)));
    if (const auto* map = node.as<Map>()) return visit_map(*map, selector);
    if (const auto* list = node.as<List>()) return visit_list(*list, selector);
    return {};
  }

  [[nodiscard]] std::size_t steps() const { return steps_; }

 private:
  Result<void> visit_map(const Map& map, const SelectorPtr& selector) {
    const auto enter = [&](std::size_t at) {
      return explore(selector, {map[at].key}, {map[at].key, at, false}, map[at].value);
    };
    if (selector->wants_all_children()) {
      for (std::size_t at = 0; at < map.size(); ++at) TRY(enter(at));
      return {};
    }
    for (const Interest& interest : selector->interests()) {
      TRY(charge(1 + map.size() / 16));
      for (const std::size_t at : find_keys(map, interest)) TRY(enter(at));
    }
    return {};
  }

  static std::vector<std::size_t> find_keys(const Map& map, const Interest& interest) {
    if (const auto* name = std::get_if<std::string_view>(&interest)) {
      const auto found = std::ranges::find(map, *name, &MapEntry::key);
      if (found == map.end()) return {};
      return {static_cast<std::size_t>(found - map.begin())};
    }
    // Go looks positions up in a map as decimal keys. That shows if a union also names them.
    const auto range = std::get<IndexRange>(interest);
    std::vector<std::size_t> found;
    for (std::size_t at = 0; at < map.size(); ++at) {
      const auto index = parse_index(map[at].key);
      if (!index || *index < range.start || *index >= range.end) continue;
      if (std::to_string(*index) == map[at].key) found.push_back(at);
    }
    std::ranges::sort(found, {}, [&](std::size_t at) { return parse_index(map[at].key); });
    return found;
  }

  Result<void> visit_list(const List& list, const SelectorPtr& selector) {
    if (selector->wants_all_children()) return visit_range(list, selector, {0, INT64_MAX});
    for (const Interest& interest : selector->interests()) {
      TRY(charge(1));
      if (const auto* name = std::get_if<std::string_view>(&interest)) {
        const auto index = parse_index(*name);
        if (index && *index >= 0 && *index < std::ssize(list)) {
          TRY(visit_element(list, selector, *name, *index));
        }
      } else {
        TRY(visit_range(list, selector, std::get<IndexRange>(interest)));
      }
    }
    return {};
  }

  Result<void> visit_range(const List& list, const SelectorPtr& selector, IndexRange range) {
    const std::int64_t end = std::min<std::int64_t>(range.end, std::ssize(list));
    for (std::int64_t index = std::max<std::int64_t>(range.start, 0); index < end; ++index) {
      TRY(visit_element(list, selector, std::to_string(index), index));
    }
    return {};
  }

  Result<void> visit_element(const List& list, const SelectorPtr& selector, std::string_view name,
                             std::int64_t index) {
    const auto at = static_cast<std::size_t>(index);
    return explore(selector, {name, index}, {{}, at, true}, list[at]);
  }

  Result<void> explore(const SelectorPtr& selector, Child child, Segment segment,
                       const Value& node) {
    TRY(charge(selector->weight()));
    child.link = node.as<Cid>();
    SelectorPtr next = TRY(Selector::explore(selector, child));
    if (!next) return {};
    // A visit consults all of the child's clauses, even if it goes no further.
    if (child.link == nullptr && next->weight() > selector->weight())
      TRY(charge(next->weight() - selector->weight()));
    path_.push_back(segment);
    TRY(child.link != nullptr ? visitor_->on_link(path_, *child.link, std::move(next))
                              : visit(node, std::move(next), false));
    path_.pop_back();
    return {};
  }

  Result<void> charge(std::size_t steps) { return check_selector_steps(steps_ += steps); }

  SelectionVisitor* visitor_;
  std::vector<Segment> path_;
  std::size_t steps_ = 0;
};

}  // namespace

Result<void> check_selector_steps(std::size_t steps) {
  if (steps <= limits::selector_steps) return {};
  return fail(ErrorCode::limit, "the selector takes more than {} steps in one block",
              limits::selector_steps);
}

std::string format_path(Path path) {
  std::string text;
  for (const Segment& segment : path) {
    if (text.size() >= path_text_bytes_max) return text + "...";
    if (&segment != path.data()) text += '/';
    if (segment.in_list) {
      text += std::to_string(segment.position);
    } else {
      text += segment.key.substr(0, path_text_bytes_max);
    }
  }
  return text;
}

Result<std::size_t> select(const Value& root, const SelectorPtr& selector, bool view_opened,
                           SelectionVisitor& visitor) {
  Selection selection(visitor);
  TRY(selection.visit(root, selector, view_opened));
  return selection.steps();
}

}  // namespace dagferry::ipld
