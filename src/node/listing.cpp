#include "base/text.hpp"
#include "node/core.hpp"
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
  Entry entry{std::move(name), step.cid};
  const auto block = TRY(storage::find_if_intact(reader, step));
  if (!block) {
    entry.type = Entry::Type::missing;
  } else if (step.cid.codec() == ipld::codec::raw) {
    entry.type = Entry::Type::file;
    entry.size = block->size;
  }
  if (!block || step.cid.codec() != ipld::codec::dag_pb) return entry;

  const auto node = ipld::dag_pb::decode(block->view());
  const auto data = node ? unixfs::decode(*node) : std::unexpected(node.error());
  if (!data) return entry;
  if (data->is_directory()) entry.type = Entry::Type::folder;
  if (data->type == unixfs::Type::symlink) entry.type = Entry::Type::symlink;
  if (data->is_file()) {
    entry.type = Entry::Type::file;
    entry.size = data->file_size.value_or(data->content.value_or(ByteView()).size());
  }
  return entry;
}

}  // namespace

Result<void> Node::list(const Target& target, const std::function<void(const Entry&)>& on_entry) {
  repo::Reader reader(core_->repo(), {});
  ipld::Walker walker(TRY(resolve(target, reader)), ipld::Query::whole_dag().selector,
                      unixfs::views());
  const std::string name = target.path.empty() ? "" : target.path.back();
  const Entry top = TRY(describe(*walker.step(), name, reader));
  if (top.type == Entry::Type::file || top.type == Entry::Type::symlink) {
    on_entry(top);
    return {};
  }
  while (const ipld::Step* step = walker.step()) {
    // In a folder, a link without a name leads to more of its entries.
    if (step->depth == 0 || (top.type == Entry::Type::folder && step->label.empty())) {
      TRY(walker.supply(TRY(reader.load(step->cid)).view()));
    } else {
      on_entry(TRY(describe(*step, step->label, reader)));
      TRY(walker.skip_repeat());
    }
  }
  return {};
}

}  // namespace dagferry
