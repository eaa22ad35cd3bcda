#include "proto/graphsync/frontier.hpp"

#include <ranges>

#include "ipld/selector_syntax.hpp"
#include "unixfs/views.hpp"

namespace dagferry::graphsync {
namespace {

// Past the second, links are left for the walk to find. It brings them up when it needs them.
constexpr std::size_t links_crowded = 1 << 16;
constexpr std::size_t links_max = 1 << 17;

// Under a block none of whose links we hold, we look on for three levels, or for sixteen blocks of
// a chain.
constexpr std::uint8_t hope_max = 16;
constexpr std::uint8_t hope_lost_in_chain = 1;
constexpr std::uint8_t hope_lost_in_tree = 6;

}  // namespace

Result<void> Frontier::seed(const ipld::Walker& walker, bool only_step) {
  // On the way to a starting point, most of what lies under a block is not wanted.
  const bool replayed = walker.step()->replayed;
  std::vector<Link> links;
  for (ipld::OpenLink& open :
       walker.open_links(only_step || replayed ? 1 : links_crowded, turns_max)) {
    const bool has_all_turns = open.link_indexes.has_value();
    links.push_back({std::move(open.edge),
                     {std::move(open.link_indexes).value_or(std::vector<std::uint32_t>())},
                     has_all_turns});
  }
  if (replayed) links.front().edge = {walker.step()->cid, ipld::Query::one_block().selector};
  Link step = std::move(links.front());
  links.erase(links.begin());
  TRY(examine(std::move(links), hope_max));
  step.place.serial = ++last_serial_;
  step.hope = hope_max;
  add(std::move(step));
  return {};
}

Result<bool> Frontier::explore() {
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

Result<void> Frontier::arrive(const ipld::Block& block, ErrandId errand) {
  Want want = remove(block.cid());
  want.link.errand = errand;
  TRY(expand(want.link, block.data().view()));
  for (const Link& other : want.others) TRY(expand(other, block.data().view()));
  return {};
}

void Frontier::give_up(const Cid& cid) { remove(cid); }

Result<void> Frontier::expand(const Link& link, ByteView block) {
  // Our own walk reports a block that cannot be walked.
  auto expansion = ipld::expand(link.edge, block, unixfs::views());
  if (!expansion) return {};
  const std::size_t room = links_max - std::min(links_max, link_count_ + unexplored_.size());
  std::vector<Link> links;
  for (ipld::Edge& edge : expansion->edges | std::views::take(room)) {
    Link child{std::move(edge), link.place,
               link.has_all_turns && link.place.turns.size() < turns_max, 0, link.errand};
    if (child.has_all_turns) child.place.turns.push_back(static_cast<std::uint32_t>(links.size()));
    links.push_back(std::move(child));
  }
  return examine(std::move(links), link.hope);
}

Result<void> Frontier::examine(std::vector<Link> links, std::uint8_t parent_hope) {
  std::vector<Link> lacked;
  bool holds_some = false;
  for (Link& link : std::views::reverse(links)) {
    const ipld::Edge& edge = link.edge;
    if (skips_leaves_ && is_sized_leaf(edge)) continue;
    const bool has_links = ipld::needs_block(edge);
    if (has_links && edge.selector &&
        !TRY(seen_->add(ipld::SeenKey::of(edge.selector->fingerprint(), edge.cid.bytes())))) {
      continue;
    }
    link.place.serial = ++last_serial_;
    const auto found =
        wants_.contains(edge.cid) ? std::nullopt : TRY(held_->find(edge.cid, storage::read_never));
    if (found) {
      holds_some = holds_some || !ipld::is_identity(edge.cid);
      held_bytes_ += ipld::is_identity(edge.cid) ? 0 : found->size;
      link.hope = hope_max;
      if (has_links) unexplored_.push_back(std::move(link));
    } else if (!TRY(missing_->find(ipld::SeenKey::of(ipld::seen_missing, edge.cid.bytes())))) {
      lacked.push_back(std::move(link));
    }
  }
  const std::uint8_t lost = lacked.size() > 1 ? hope_lost_in_tree : hope_lost_in_chain;
  const auto faded = static_cast<std::uint8_t>(parent_hope - std::min(parent_hope, lost));
  for (Link& link : std::views::reverse(lacked)) {
    link.hope = holds_some || !hope_fades_ ? hope_max : faded;
    add(std::move(link));
  }
  return {};
}

void Frontier::add(Link link) {
  const auto [entry, is_new] = wants_.try_emplace(link.edge.cid);
  Want& want = entry->second;
  if (!is_new && !ipld::needs_block(link.edge)) return;
  ++link_count_;
  if (!is_new) return want.others.push_back(std::move(link));
  want.link = std::move(link);
  if (const auto errand = errands_.find(want.link.errand); errand != errands_.end()) {
    errand->second.insert(entry->first);
  } else {
    want.link.errand = 0;
    unasked_.emplace(want.link.place, &want);
  }
}

Frontier::Want Frontier::remove(const Cid& cid) {
  unassign(wants_.at(cid));
  Want want = std::move(wants_.extract(cid).mapped());
  unasked_.erase(want.link.place);
  link_count_ -= 1 + want.others.size();
  return want;
}

Frontier::Want* Frontier::find(const Cid& cid) {
  const auto found = wants_.find(cid);
  return found == wants_.end() ? nullptr : &found->second;
}

bool Frontier::is_crowded() const { return link_count_ >= links_crowded; }

void Frontier::assign(Want& want, ErrandId errand) {
  unasked_.erase(want.link.place);
  want.link.errand = errand;
  errands_[errand].insert(want.link.edge.cid);
}

void Frontier::unassign(Want& want) {
  if (want.link.errand == 0) return;
  errands_.at(std::exchange(want.link.errand, 0)).erase(want.link.edge.cid);
  unasked_.emplace(want.link.place, &want);
}

void Frontier::close_errand(ErrandId errand) {
  const auto closed = errands_.extract(errand);
  for (const Cid& cid : closed.mapped()) {
    Want& want = wants_.at(cid);
    want.link.errand = 0;
    unasked_.emplace(want.link.place, &want);
  }
}

bool Frontier::awaits(ErrandId errand) const {
  return !errands_.at(errand).empty() || is_exploring();
}

}  // namespace dagferry::graphsync
