#include "unixfs/folder_delta.hpp"

namespace dagferry::unixfs {

Result<FolderDelta::OldEntry> FolderDelta::find_top(storage::BlockSource& store,
                                                    const Cid& attribute_root) {
  const AttributeRoot root = TRY(AttributeRoot::decode(TRY(store.load(attribute_root)).view()));
  Cid cid = root.tree;
  for (const std::string& name : root.path) {
    FolderDelta folder(store, cid);
    const Cid* link = TRY(folder.find_link(name, false));
    if (link == nullptr) return fail(ErrorCode::not_found, "the old version lacks the path");
    cid = *link;
  }
  return OldEntry{cid, root.entry};
}

Result<FolderDelta> FolderDelta::load(storage::BlockSource& store, const OldEntry& old,
                                      const Cid& new_entries) {
  FolderDelta delta(store, old.cid);
  TRY(delta.load_block(old.cid));
  delta.old_attributes_ = TRY(FolderAttributes::load(store, old.attributes.entries));
  delta.changed_names_ =
      TRY(FolderAttributes::differing(store, old.attributes.entries, new_entries));
  for (const std::string& name : delta.changed_names_) TRY(delta.find_link(name, true));
  return delta;
}

Result<const FolderDelta::Block*> FolderDelta::load_block(const Cid& cid) {
  if (const auto known = blocks_.find(cid); known != blocks_.end()) return known->second.get();
  const auto no_folder = [] { return fail(ErrorCode::not_found, "the old entry is no folder"); };
  if (cid.codec() != ipld::codec::dag_pb) return no_folder();
  auto block = std::make_unique<Block>(TRY(store_->load(cid)));
  block->node = TRY(ipld::dag_pb::decode(block->found.view()));
  const Data data = TRY(decode(block->node));
  if (!data.is_directory()) return no_folder();
  if (data.type == Type::shard) block->shard = TRY(Shard::open(block->node, data));
  for (std::size_t at = 0; at < block->node.links.size(); ++at) {
    const ipld::dag_pb::Link& link = block->node.links[at];
    const std::string_view name =
        block->shard ? block->shard->entry_name(at) : link.name.value_or("");
    if (name.empty()) {
      block->inner_shards.push_back(link.cid);
      shards_.try_emplace(link.cid, true);
    } else {
      block->entries.emplace(name, &link.cid);
    }
  }
  return blocks_.emplace(cid, std::move(block)).first->second.get();
}

Result<const Cid*> FolderDelta::find_link(std::string_view name, bool has_changed) {
  const Block* block = TRY(load_block(top_));
  for (unsigned used_bits = 0;;) {
    if (const auto found = block->entries.find(name); found != block->entries.end())
      return found->second;
    if (!block->shard) return nullptr;
    const Shard& shard = *block->shard;
    const auto slot = hash_slot(hash_name(name), used_bits, shard.width());
    const auto link = slot ? shard.link_in_slot(*slot) : std::nullopt;
    if (!link || !shard.entry_name(*link).empty()) return nullptr;
    const Cid& inner = block->node.links[*link].cid;
    if (has_changed) shards_[inner] = false;
    used_bits += shard.width();
    block = TRY(load_block(inner));
  }
}

Result<bool> FolderDelta::is_unchanged(std::string_view name, const Cid& cid) {
  if (name.empty()) {
    const auto old = shards_.find(cid);
    if (old == shards_.end() || !old->second) return false;
    passed_shards_.insert(cid);
    return true;
  }
  met_names_.emplace(name);
  if (changed_names_.contains(name)) return false;
  const Cid* old = TRY(find_link(name, false));
  return old != nullptr && *old == cid;
}

Result<std::optional<FolderDelta::OldEntry>> FolderDelta::find(std::string_view name) {
  const Cid* cid = TRY(find_link(name, false));
  if (cid == nullptr) return std::nullopt;
  return OldEntry{*cid, TRY(old_attributes_.find(name))};
}

Result<std::vector<std::string>> FolderDelta::removed_names() {
  std::vector<std::string> removed;
  for (std::vector<Cid> pending{top_}; !pending.empty();) {
    const Block* block = TRY(load_block(pending.back()));
    pending.pop_back();
    for (const auto& [name, link] : block->entries) {
      if (!met_names_.contains(name)) removed.emplace_back(name);
    }
    for (const Cid& inner : block->inner_shards) {
      if (passed_shards_.insert(inner).second) pending.push_back(inner);
    }
  }
  std::ranges::sort(removed);
  return removed;
}

}  // namespace dagferry::unixfs
