#include "repo/maintenance/marker.hpp"

#include "base/limits.hpp"
#include "base/os/pipe.hpp"
#include "ipld/codecs.hpp"
#include "ipld/selector_syntax.hpp"
#include "repo/reader.hpp"
#include "repo/spilling_set.hpp"
#include "unixfs/views.hpp"

namespace dagferry::repo {
namespace {

// No fetch can have followed the links of such a block. One with a narrow selector may have got
// past any other limit, so what lies there must not look like garbage.
bool is_undecodable(const Cid& cid, ByteView block) {
  ipld::Walker walker(cid, ipld::Query::whole_dag().selector, unixfs::views());
  const Result<void> supplied = walker.supply(block);
  if (supplied) return false;
  const ErrorCode code = supplied.error().code;
  if (code == ErrorCode::limit)
    return walker.memory() <= limits::walk_bytes && !ipld::decode(cid.codec(), block);
  return code == ErrorCode::corrupt || code == ErrorCode::unsupported;
}

class Marker {
 public:
  Marker(Repo& repo, ipld::SeenSet& marks, std::stop_token stop, OnGap on_gap)
      : reader_(repo, {}),
        walked_(repo),
        marks_(&marks),
        stop_(std::move(stop)),
        on_gap_(std::move(on_gap)) {}

  // False if the walk has to be made again, which happens at most once for all roots.
  Result<bool> walk(const Cid& root) {
    ipld::Walker walker(root, ipld::Query::whole_dag().selector, unixfs::views(), {&walked_, true});
    while (const ipld::Step* step = walker.step()) {
      if (stop_.stop_requested()) return fail_interrupted();
      const Cid cid = step->cid;
      TRY(marks_->insert(Leases::key_of(cid.multihash()), {}));
      std::optional<storage::Found> found;
      if (!step->repeat && ipld::needs_block(*step)) {
        std::string why_absent;
        found = TRY(storage::find_if_intact(reader_, *step, &why_absent));
        if (!found && on_gap_) TRY(on_gap_(root, cid, !why_absent.empty()));
      }
      if (!found || (tries_blocks_first_ && is_undecodable(cid, found->view()))) {
        TRY(walker.skip_repeat());
      } else if (const auto supplied = walker.supply(found->view(), found->size); !supplied) {
        if (std::exchange(tries_blocks_first_, true))
          return fail("cannot tell what the root " + root.to_string() + " needs", supplied.error());
        return false;
      }
    }
    return true;
  }

 private:
  Reader reader_;
  SpillingSet walked_;
  // A walker cannot go on after a block that does not decode. Trying each block on another walker
  // doubles the work, so it begins only after one such failure.
  bool tries_blocks_first_ = false;
  ipld::SeenSet* marks_;
  std::stop_token stop_;
  OnGap on_gap_;
};

}  // namespace

Result<void> mark_dags(Repo& repo, const std::vector<Cid>& roots, ipld::SeenSet& marks,
                       const std::stop_token& stop, const OnGap& on_gap) {
  Marker marker(repo, marks, stop, on_gap);
  for (const Cid& root : roots) {
    for (bool done = false; !done;) done = TRY(marker.walk(root));
  }
  return {};
}

}  // namespace dagferry::repo
