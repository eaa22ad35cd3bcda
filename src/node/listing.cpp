#include "node/listing.hpp"

#include <unordered_set>

#include "base/text.hpp"
#include "node/entries.hpp"
#include "unixfs/selectors.hpp"
#include "unixfs/views.hpp"

namespace dagferry {
namespace {

// Loads only the blocks on the path.
Result<Cid> resolve(const Target& target, repo::Reader& reader) {
  const auto query = TRY(unixfs::path_query(target.path, ipld::Query::one_block().syntax));
  ipld::Walker walker(target.root, query.selector, unixfs::views());
  while (const ipld::Step* step = walker.step()) {
    if (step->path_segments == target.path.size() && !step->task) return step->cid;
    TRY(walker.supply(TRY(reader.load(step->cid)).view()));
  }
  if (walker.reach() >= target.path.size()) {
    return fail(ErrorCode::invalid_argument, "the path ends inside a block, and not at a link");
  }
  return fail(ErrorCode::not_found, "the path was not found: there is no {}",
              quote(target.path[walker.reach()]));
}

Result<Entry> describe(const ipld::Step& step, std::string name, repo::Reader& reader) {
  const auto block = TRY(storage::find_if_intact(reader, step));
  if (!block) return Entry{std::move(name), step.cid, Entry::Type::missing};
  return detail::describe_entry(std::move(name), step.cid, *block);
}

}  // namespace

Result<std::size_t> detail::list_entries(repo::Repo& repo, const Target& target, std::size_t offset,
                                         std::size_t limit, const OnEntry& on_entry) {
  repo::Reader reader(repo, {});
  ipld::Walker walker(TRY(resolve(target, reader)), ipld::Query::whole_dag().selector,
                      unixfs::views());
  const std::string name = target.path.empty() ? "" : target.path.back();
  const Entry top = TRY(describe(*walker.step(), name, reader));
  if (top.type == Entry::Type::file || top.type == Entry::Type::symlink) {
    if (offset == 0 && limit > 0) on_entry(top, 0);
    return 1;
  }
  std::size_t count = 0;
  // A few shards that each link to the next many times would take for ever.
  std::unordered_set<Cid> shards;
  while (const ipld::Step* step = walker.step()) {
    // In a folder, a link without a name leads to more of its entries.
    if (step->depth == 0 || (top.type == Entry::Type::folder && step->label.empty())) {
      if (shards.insert(step->cid).second) {
        TRY(walker.supply(TRY(reader.load(step->cid)).view()));
      } else {
        TRY(walker.skip_repeat());
      }
      continue;
    }
    if (count >= offset && count - offset < limit)
      on_entry(TRY(describe(*step, step->label, reader)), step->claimed_bytes);
    ++count;
    TRY(walker.skip_repeat());
  }
  return count;
}

Result<void> Node::list(const Target& target, const std::function<void(const Entry&)>& on_entry) {
  TRY(detail::list_entries(core_->repo(), target, 0, SIZE_MAX,
                           [&on_entry](const Entry& entry, std::uint64_t) { on_entry(entry); }));
  return {};
}

}  // namespace dagferry
