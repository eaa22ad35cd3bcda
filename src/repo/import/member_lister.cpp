#include "repo/import/member_lister.hpp"

#include <unordered_map>

#include "base/limits.hpp"
#include "ipld/dag_pb.hpp"
#include "ipld/selector_syntax.hpp"
#include "ipld/walker.hpp"
#include "repo/spilling_set.hpp"
#include "unixfs/views.hpp"

namespace dagferry::repo {
namespace {

// Empty unless both blocks can be read, and have named links.
std::vector<Cid> match_former_links(storage::BlockSource& reader, const Cid& former,
                                    ByteView block) {
  if (former.empty() || former.codec() != ipld::codec::dag_pb) return {};
  const Result<storage::Found> former_block = reader.load(former);
  if (!former_block) return {};
  const auto before = ipld::dag_pb::decode(former_block->view());
  const auto now = ipld::dag_pb::decode(block);
  if (!before || !now) return {};
  std::unordered_map<std::string_view, const Cid*> by_name;
  for (const ipld::dag_pb::Link& link : before->links) by_name[link.name.value_or("")] = &link.cid;
  by_name.erase("");
  std::vector<Cid> links;
  links.reserve(now->links.size());
  for (const ipld::dag_pb::Link& link : now->links) {
    const auto found = by_name.find(link.name.value_or(""));
    links.push_back(found == by_name.end() ? Cid() : *found->second);
  }
  return links;
}

}  // namespace

Result<void> MemberLister::add_dag(const Cid& root, const Cid& former,
                                   const OneBlockFiles::Blocks& one_block_files) {
  Repo& repo = batch_->repo();
  Reader stored(repo, {.always_verify = false, .packs_only = options_.needs_copies});
  OneBlockFiles reader(repo, one_block_files, stored);
  const Shares share{options_.share};
  // A rebuilt index has no members for a version with gaps.
  const bool trusts_former = options_.trusts_members && !former.empty() &&
                             TRY(repo.index().is_shared(former.multihash(), share));
  SpillingSet seen(repo);
  ipld::Walker walker(root, ipld::Query::whole_dag().selector, unixfs::views(), {&seen});
  while (const ipld::Step* step = walker.step()) {
    if (stop_.stop_requested()) return fail_interrupted();
    TRY(leave(step->depth));
    const bool has_gap = held_back_.contains(step->cid);
    if (has_gap) open_.back().is_whole = false;
    Cid before = open_.empty() && trusts_former ? former : Cid();
    if (!open_.empty() && step->link_index < open_.back().former_links.size())
      before = open_.back().former_links[step->link_index];
    const bool is_member =
        !step->repeat && !options_.is_new &&
        (before == step->cid || TRY(repo.index().is_shared(step->cid.multihash(), share)));
    if (has_gap || step->repeat || (is_member && options_.trusts_members)) {
      TRY(walker.skip_repeat());
      continue;
    }
    // Before the look-up, so that a block which is found stays.
    lease_->note(step->cid);
    std::string why_absent;
    const auto found = TRY(storage::find_if_intact(reader, *step, &why_absent));
    open_.push_back({step->cid, is_member, found.has_value()});
    if (found && step->cid.codec() == ipld::codec::dag_pb)
      open_.back().former_links = match_former_links(reader, before, found->view());
    if (!found && ipld::needs_block(*step)) lacks_inner_block_ = true;
    if (!found && ++missing_.count <= limits::missing_links_listed)
      missing_.links.push_back({step->cid, walker.path(), std::move(why_absent)});
    TRY(found ? walker.supply(found->view(), found->size) : walker.skip_missing());
  }
  return leave(0);
}

Result<void> MemberLister::leave(std::size_t depth) {
  while (open_.size() > depth) {
    const Open left = std::move(open_.back());
    open_.pop_back();
    if (!left.is_whole) {
      held_back_.insert(left.cid);
      if (!open_.empty()) open_.back().is_whole = false;
    } else if (!left.is_member) {
      batch_->add_member(left.cid, options_.share);
    }
  }
  return batch_->commit_is_due() ? batch_->commit() : Result<void>();
}

Result<void> MemberLister::add_held_back() {
  for (const Cid& cid : std::exchange(held_back_, {})) batch_->add_member(cid, options_.share);
  return batch_->commit();
}

}  // namespace dagferry::repo
