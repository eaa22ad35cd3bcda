#include "fetch/want_list.hpp"

#include <ranges>

#include "ipld/selector_syntax.hpp"
#include "unixfs/views.hpp"

namespace dagferry::fetch {
namespace {

// At the soft limit we stop requesting blocks that have links. Links beyond the hard limit are
// dropped, and the walk adds them again when it gets to them.
constexpr std::size_t links_soft_max = 1 << 16;
constexpr std::size_t links_max = 1 << 17;

// Under a block none of whose links we hold, we probe three more levels, or for sixteen blocks of
// a chain.
constexpr std::uint8_t probe_depth_max = 16;
constexpr std::uint8_t probe_cost_in_chain = 1;
constexpr std::uint8_t probe_cost_in_tree = 6;

// A part of a file, or a large entry, is probed at any depth. A round trip and a request for each
// of its links cost little beside the bytes that may be here.
bool is_worth_probing(const ipld::Edge& edge) {
  return edge.claimed_bytes >= (edge.label.empty() ? 32U << 10U : 1U << 20U);
}

}  // namespace

Result<void> WantList::seed(const ipld::Walker& walker, bool only_step) {
  // On the way to a starting point, most of what lies under a block is not wanted.
  const bool replayed = walker.step()->replayed;
  std::vector<Link> links;
  for (ipld::OpenLink& open :
       walker.open_links(only_step || replayed ? 1 : links_soft_max, path_length_max)) {
    const bool has_path = open.link_indexes.has_value();
    links.push_back({std::move(open.edge),
                     {std::move(open.link_indexes).value_or(std::vector<std::uint32_t>())},
                     has_path});
  }
  if (replayed) links.front().edge = {walker.step()->cid, ipld::Query::one_block().selector};
  Link step = std::move(links.front());
  links.erase(links.begin());
  TRY(examine(std::move(links), probe_depth_max));
  step.place.serial = ++last_serial_;
  step.probe_depth = probe_depth_max;
  add(std::move(step));
  return {};
}

bool WantList::is_exploring() const {
  const bool rests = !doubts_held_blocks_ && held_bytes_ >= overlap_bytes_min &&
                     unexplored_.size() < links_soft_max;
  return !unexplored_.empty() && !is_full() && !rests;
}

bool WantList::doubt_held_blocks() {
  return !std::exchange(doubts_held_blocks_, true) && is_exploring();
}

Result<bool> WantList::explore() {
  if (!is_exploring()) return false;
  Link link = std::move(unexplored_.back());
  unexplored_.pop_back();
  if (const auto found = TRY(held_->find(link.edge.cid, storage::read_always))) {
    TRY(expand(link, found->view()));
  } else {
    add(std::move(link));
  }
  return true;
}

Result<void> WantList::arrive(const ipld::Block& block, RequestId request) {
  Want want = remove(block.cid());
  want.link.request = request;
  TRY(expand(want.link, block.data().view()));
  for (const Link& other : want.others) TRY(expand(other, block.data().view()));
  return {};
}

Result<void> WantList::expand(const Link& link, ByteView block) {
  // Our own walk reports a block that cannot be walked.
  auto expansion = ipld::expand(link.edge, block, unixfs::views());
  if (!expansion) return {};
  const std::size_t room = links_max - std::min(links_max, link_count_ + unexplored_.size());
  std::vector<Link> links;
  for (ipld::Edge& edge : expansion->edges | std::views::take(room)) {
    Link child{std::move(edge), link.place,
               link.has_path && link.place.path.size() < path_length_max, 0, link.request};
    if (child.has_path) child.place.path.push_back(static_cast<std::uint32_t>(links.size()));
    links.push_back(std::move(child));
  }
  return examine(std::move(links), link.probe_depth);
}

Result<void> WantList::examine(std::vector<Link> links, std::uint8_t parent_depth) {
  std::vector<Link> lacked;
  bool holds_some = false;
  for (Link& link : std::views::reverse(links)) {
    const ipld::Edge& edge = link.edge;
    if (edge.is_excluded || (skips_leaves_ && is_sized_leaf(edge))) continue;
    const bool has_links = ipld::needs_block(edge);
    const auto key = has_links ? ipld::subtree_key(edge) : std::nullopt;
    if (key && !TRY(seen_->add(*key))) continue;
    link.place.serial = ++last_serial_;
    const auto found =
        wants_.contains(edge.cid) ? std::nullopt : TRY(held_->find(edge.cid, storage::read_never));
    if (found) {
      holds_some = holds_some || !ipld::is_identity(edge.cid);
      held_bytes_ += ipld::is_identity(edge.cid) ? 0 : found->size;
      link.probe_depth = probe_depth_max;
      if (has_links && !trusts_held_blocks_) unexplored_.push_back(std::move(link));
    } else if (!TRY(missing_->contains(edge.cid))) {
      lacked.push_back(std::move(link));
    }
  }
  const std::uint8_t lost = lacked.size() > 1 ? probe_cost_in_tree : probe_cost_in_chain;
  const auto left = static_cast<std::uint8_t>(parent_depth - std::min(parent_depth, lost));
  for (Link& link : std::views::reverse(lacked)) {
    link.probe_depth =
        holds_some || !probing_is_limited_ || is_worth_probing(link.edge) ? probe_depth_max : left;
    add(std::move(link));
  }
  return {};
}

void WantList::add(Link link) {
  const auto [entry, is_new] = wants_.try_emplace(link.edge.cid);
  Want& want = entry->second;
  if (!is_new && !ipld::needs_block(link.edge)) return;
  ++link_count_;
  if (!is_new) return want.others.push_back(std::move(link));
  want.link = std::move(link);
  if (const auto request = requests_.find(want.link.request); request != requests_.end()) {
    request->second.insert(entry->first);
  } else {
    want.link.request = 0;
    unrequested_.emplace(want.link.place, &want);
  }
}

WantList::Want WantList::remove(const Cid& cid) {
  unassign(wants_.at(cid));
  Want want = std::move(wants_.extract(cid).mapped());
  unrequested_.erase(want.link.place);
  link_count_ -= 1 + want.others.size();
  return want;
}

WantList::Want* WantList::find(const Cid& cid) {
  const auto found = wants_.find(cid);
  return found == wants_.end() ? nullptr : &found->second;
}

bool WantList::is_full() const { return link_count_ >= links_soft_max; }

void WantList::assign(Want& want, RequestId request) {
  unrequested_.erase(want.link.place);
  want.link.request = request;
  requests_.at(request).insert(want.link.edge.cid);
}

void WantList::unassign(Want& want) {
  if (want.link.request == 0) return;
  requests_.at(std::exchange(want.link.request, 0)).erase(want.link.edge.cid);
  unrequested_.emplace(want.link.place, &want);
}

void WantList::close_request(RequestId request) {
  const auto closed = requests_.extract(request);
  for (const Cid& cid : closed.mapped()) {
    Want& want = wants_.at(cid);
    want.link.request = 0;
    unrequested_.emplace(want.link.place, &want);
  }
}

bool WantList::awaits(RequestId request) const {
  return !requests_.at(request).empty() || is_exploring();
}

}  // namespace dagferry::fetch
