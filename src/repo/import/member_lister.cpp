#include "repo/import/member_lister.hpp"

#include "ipld/selector_syntax.hpp"
#include "ipld/walker.hpp"
#include "repo/spilling_set.hpp"
#include "unixfs/views.hpp"

namespace dagferry::repo {

Result<void> MemberLister::add_dag(const Cid& root) {
  Repo& repo = batch_->repo();
  Reader reader(repo, {.always_verify = false, .packs_only = options_.needs_copies});
  const Shares share{options_.share};
  SpillingSet seen(repo);
  ipld::Walker walker(root, ipld::Query::whole_dag().selector, unixfs::views(), {&seen});
  while (const ipld::Step* step = walker.step()) {
    if (stop_.stop_requested()) return fail_interrupted();
    TRY(leave(step->depth));
    const bool has_gap = held_back_.contains(step->cid);
    if (has_gap) open_.back().is_whole = false;
    const bool is_member = !step->repeat && !options_.is_new &&
                           TRY(repo.index().is_shared(step->cid.multihash(), share));
    if (has_gap || step->repeat || (is_member && options_.trusts_members)) {
      TRY(walker.skip_repeat());
      continue;
    }
    // Before the look-up, so that a block which is found stays.
    lease_->note(step->cid);
    std::string why_absent;
    const auto found = TRY(storage::find_if_intact(reader, *step, &why_absent));
    open_.push_back({step->cid, is_member, found.has_value()});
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
