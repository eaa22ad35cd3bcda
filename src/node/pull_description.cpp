#include "node/pull_description.hpp"

#include "base/numbers.hpp"
#include "fetch/local_walk.hpp"
#include "ipld/dag_cbor.hpp"
#include "ipld/selector_syntax.hpp"
#include "unixfs/views.hpp"

namespace dagferry::detail {
namespace {

// A path needs a block for each name and shard. Any selector that takes more is not a path.
constexpr int path_blocks_max = 64;

// Follows the selector to the one subtree that it takes whole.
Result<void> add_subpath(const TransferInfo& pull, storage::BlockSource& blocks,
                         datatransfer::Config::Pulled& pulled) {
  const ipld::Query query =
      TRY(ipld::Query::from_syntax(TRY(ipld::dag_cbor::decode(pull.selector))));
  if (query.selector->is_whole_dag()) return {};
  pulled.bytes.reset();
  ipld::Walker walker(pull.root, query.selector, unixfs::views());
  for (int count = 0; count < path_blocks_max && walker.step() != nullptr; ++count) {
    const ipld::Step& step = *walker.step();
    if (step.selector && step.selector->is_whole_dag() && walker.open_links(2, 0).size() == 1) {
      pulled.path += (pulled.path.empty() ? "" : "/") + walker.path();
      const auto block = TRY(blocks.find(step.cid, storage::read_always));
      if (const auto size = block ? fetch::claimed_size(step.cid, *block) : std::nullopt)
        pulled.bytes = saturating_add(walker.covered().bytes, *size);
      break;
    }
    if (!ipld::needs_block(step)) break;
    TRY(walker.supply(TRY(blocks.load(step.cid)).view()));
  }
  return {};
}

}  // namespace

datatransfer::Config::Pulled describe_pull(const TransferInfo& pull, repo::Repo& repo,
                                           storage::BlockSource& blocks) {
  datatransfer::Config::Pulled pulled;
  const auto shares = repo.catalog().shares();
  if (!shares) return pulled;
  for (const auto& share : *shares) {
    for (const auto& root : share.roots) {
      if (root.cid == pull.root)
        pulled = {share.path, root.complete ? std::optional(root.bytes) : std::nullopt};
    }
  }
  // The pull itself reports a block that cannot be read.
  std::ignore = add_subpath(pull, blocks, pulled);
  return pulled;
}

}  // namespace dagferry::detail
