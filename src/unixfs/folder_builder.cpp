#include "unixfs/folder_builder.hpp"

#include <algorithm>
#include <unordered_set>

#include "unixfs/shard.hpp"

namespace dagferry::unixfs {

void FolderBuilder::set(const std::string& name, Built target, EntryAttributes attributes) {
  const auto [place, is_new] = items_.try_emplace(name);
  place->second = {{name, std::move(target)}, std::move(attributes), hash_name(name)};
  if (is_new) added_.push_back(&place->second);
  touch(place->second);
}

void FolderBuilder::erase(const std::string& name) {
  const auto found = items_.find(name);
  if (found == items_.end()) return;
  found->second.is_erased = true;
  erased_.push_back(name);
  touch(found->second);
}

void FolderBuilder::touch(const Item& item) {
  shards_.forget(item.hash);
  attribute_nodes_.forget(item.hash);
}

void FolderBuilder::sort_in() {
  std::ranges::sort(added_, {}, &Item::hash);
  for (const Item* item : added_) {
    entries_.push_back({item->hash, &item->entry});
    attributes_.push_back({item->hash, &item->entry.name, &item->attributes});
  }
  const auto count = std::ssize(std::exchange(added_, {}));
  std::ranges::inplace_merge(entries_, entries_.end() - count, {}, &HashedEntry::hash);
  std::ranges::inplace_merge(attributes_, attributes_.end() - count, {}, &HashedAttributes::hash);

  std::erase_if(erased_, [this](const std::string& name) { return !items_.at(name).is_erased; });
  if (erased_.empty()) return;
  std::unordered_set<const std::string*> gone;
  for (const std::string& name : erased_) gone.insert(&items_.at(name).entry.name);
  std::erase_if(entries_, [&](const HashedEntry& one) { return gone.contains(&one.entry->name); });
  std::erase_if(attributes_, [&](const HashedAttributes& one) { return gone.contains(one.name); });
  for (const std::string& name : std::exchange(erased_, {})) items_.erase(name);
}

Result<Built> FolderBuilder::build_dag(const Profile& profile, const Attributes& own,
                                       const BlockConsumer& consume) {
  std::vector<Entry> few;
  std::size_t size = 0;
  for (const HashedEntry& one : entries_) {
    size += one.entry->name.size() + one.entry->target.cid.bytes().size();
    if (size > profile.directory_bytes_max)
      return build_shard(profile, entries_, 0, own, consume, &shards_);
    few.push_back(*one.entry);
  }
  return build_directory(profile, std::move(few), own, consume);
}

Result<FolderBuilder::Folder> FolderBuilder::build(const Profile& profile, const Attributes& own,
                                                   const BlockConsumer& consume) {
  sort_in();
  Built dag = TRY(build_dag(profile, own, consume));
  return Folder{std::move(dag),
                TRY(build_folder_attributes(attributes_, profile, consume, attribute_nodes_))};
}

}  // namespace dagferry::unixfs
