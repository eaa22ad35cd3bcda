#include "repo/attribute_lookup.hpp"

#include <ranges>
#include <unordered_set>

#include "repo/reader.hpp"
#include "unixfs/shard.hpp"

namespace dagferry::repo {
namespace {

using unixfs::EntryAttributes;

// Both versions of a CID name the same block.
bool is_same_block(const Cid& a, const Cid& b) {
  return a.codec() == b.codec() && equal(a.multihash(), b.multihash());
}

Result<std::vector<AttributedTree>> list_attributed_trees(Catalog& catalog, const Cid& root,
                                                          const Shares* only) {
  std::vector<AttributedTree> trees = TRY(catalog.attributed_shares());
  std::ranges::move(TRY(catalog.former_versions(root)), std::back_inserter(trees));
  if (only != nullptr) {
    std::erase_if(trees, [only](const AttributedTree& one) { return !only->contains(one.share); });
  } else {
    const std::vector<OutputRecord> outputs = TRY(catalog.outputs());
    for (const OutputRecord& output : std::views::reverse(outputs)) {
      if (!output.attributes.empty() && !output.was_pushed())
        trees.push_back({output.root, output.attributes});
    }
  }
  std::ranges::stable_partition(trees, [](const AttributedTree& one) { return !one.was_pushed; });
  return trees;
}

// Walks a tree's folders beside their attributes, until an entry is the wanted block.
class EntrySearch {
 public:
  EntrySearch(storage::BlockSource& blocks, Cid wanted)
      : blocks_(&blocks), wanted_(std::move(wanted)) {}

  Result<std::optional<EntryAttributes>> run(const unixfs::AttributeRoot& top) {
    folders_ = {{top.tree, top.entry.entries}};
    while (!folders_.empty() && !found_) {
      const auto [directory, entries] = folders_.back();
      folders_.pop_back();
      if (entries.empty()) continue;
      auto attributes = TRY(unixfs::FolderAttributes::load(*blocks_, entries));
      for (shards_ = {directory}; !shards_.empty() && !found_;) {
        const Cid next = shards_.back();
        shards_.pop_back();
        if (next.codec() == ipld::codec::dag_pb && seen_.insert(next).second)
          TRY(search_block(next, attributes));
      }
    }
    return found_;
  }

 private:
  Result<void> search_block(const Cid& cid, unixfs::FolderAttributes& attributes) {
    const storage::Found block = TRY(blocks_->load(cid));
    const ipld::dag_pb::Node node = TRY(ipld::dag_pb::decode(block.view()));
    const unixfs::Data data = TRY(unixfs::decode(node));
    if (!data.is_directory()) return {};
    std::optional<unixfs::Shard> shard;
    if (data.type == unixfs::Type::shard) shard = TRY(unixfs::Shard::open(node, data));
    for (std::size_t at = 0; at < node.links.size() && !found_; ++at) {
      const Cid& child = node.links[at].cid;
      const std::string_view name =
          shard ? shard->entry_name(at) : node.links[at].name.value_or("");
      if (shard && name.empty()) {
        shards_.push_back(child);
      } else if (is_same_block(child, wanted_)) {
        found_ = TRY(attributes.find(name));
      } else if (child.codec() == ipld::codec::dag_pb) {
        folders_.emplace_back(child, TRY(attributes.find(name)).entries);
      }
    }
    return {};
  }

  storage::BlockSource* blocks_;
  Cid wanted_;
  // Each with the link to its entries' attributes.
  std::vector<std::pair<Cid, Cid>> folders_;
  std::vector<Cid> shards_;
  std::unordered_set<Cid> seen_;
  std::optional<EntryAttributes> found_;
};

Result<unixfs::AttributeRoot> load_attribute_root(Reader& reader, const AttributedTree& tree) {
  return unixfs::AttributeRoot::decode(TRY(reader.load(tree.attributes)).view());
}

Result<std::optional<EntryAttributes>> search_tree(Reader& reader, const AttributedTree& tree,
                                                   const Cid& wanted) {
  const unixfs::AttributeRoot top = TRY(load_attribute_root(reader, tree));
  if (!top.path.empty()) return std::nullopt;
  return EntrySearch(reader, wanted).run(top);
}

Result<std::optional<EntryAttributes>> follow_names(Reader& reader, EntryAttributes entry,
                                                    std::span<const std::string> names) {
  for (const std::string& name : names)
    entry = TRY(TRY(unixfs::FolderAttributes::load(reader, entry.entries)).find(name));
  return entry.attributes.any() ? std::optional(entry) : std::nullopt;
}

Result<std::optional<EntryAttributes>> find_entry(Repo& repo, const Cid& root,
                                                  std::span<const std::string> path,
                                                  const Shares* only) {
  const std::vector<AttributedTree> trees = TRY(list_attributed_trees(repo.catalog(), root, only));
  Reader reader(repo, {});
  for (const AttributedTree& tree : trees) {
    if (!is_same_block(tree.root, root)) continue;
    // A fetch may have been of a path under its root.
    const unixfs::AttributeRoot top = TRY(load_attribute_root(reader, tree));
    if (std::ranges::mismatch(top.path, path).in1 == top.path.end())
      return follow_names(reader, top.entry, path.subspan(top.path.size()));
  }
  for (const AttributedTree& tree : trees) {
    if (tree.root.codec() != ipld::codec::dag_pb ||
        (tree.share != 0 && !TRY(repo.index().is_shared(root.multihash(), {tree.share}))))
      continue;
    auto found = search_tree(reader, tree, root);
    // A fetched tree may be incomplete, so an error in searching one does not end the search.
    if (!found && tree.share != 0) return found;
    if (found && *found) return follow_names(reader, **found, path);
  }
  return std::nullopt;
}

}  // namespace

Result<std::optional<unixfs::AttributeRoot>> find_attributes(Repo& repo, const Cid& root,
                                                             const std::vector<std::string>& path,
                                                             const Shares* only) {
  const auto entry = TRY(find_entry(repo, root, path, only));
  if (!entry) return std::nullopt;
  return unixfs::AttributeRoot{root, path, *entry};
}

}  // namespace dagferry::repo
