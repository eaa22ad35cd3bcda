#include "repo/import/one_block_files.hpp"

#include "base/os/last_folder.hpp"

namespace dagferry::repo {
namespace {

constexpr std::size_t siblings_max = 512;

// Some of the entries of one folder.
struct Siblings {
  std::string folder;
  std::span<ScannedEntry> entries;
};

void list_siblings(const std::string& path, ScannedEntry& folder, std::vector<Siblings>& all) {
  for (std::span rest(folder.children); !rest.empty();
       rest = rest.subspan(all.back().entries.size()))
    all.push_back({path, rest.first(std::min(rest.size(), siblings_max))});
  for (ScannedEntry& child : folder.children) {
    if (!child.children.empty()) list_siblings(path + "/" + child.name, child, all);
  }
}

void forget_changed(FileSystem& file_system, const Siblings& siblings) {
  LastFolder calls(file_system);
  for (ScannedEntry& entry : siblings.entries) {
    if (!entry.only_block) continue;
    const auto now = calls.status_of(siblings.folder + "/" + entry.name).value_or(std::nullopt);
    if (!now || !is_same_version(*now, entry.status)) entry.only_block.reset();
  }
}

}  // namespace

ipld::SeenTable OneBlockFiles::find_unchanged(Repo& repo, const std::string& path,
                                              ScannedEntry& top) {
  std::vector<Siblings> all;
  list_siblings(path, top, all);
  repo.disk_pool().for_each(all.size(),
                            [&](std::size_t at) { forget_changed(repo.file_system(), all[at]); });
  ipld::SeenTable sizes;
  for (const Siblings& siblings : all) {
    for (const ScannedEntry& entry : siblings.entries) {
      if (entry.only_block) sizes.insert(*entry.only_block, {1, size_of(entry.status)});
    }
  }
  return sizes;
}

// The caller's lease has noted the block by now. So if the collector has dropped no file's record
// since the look-up, it will not drop this one.
Result<std::optional<storage::Found>> OneBlockFiles::find_stored(const Cid& cid,
                                                                 std::size_t read_up_to) {
  const auto known = blocks_->sizes.find(Leases::key_of(cid.multihash()));
  if (known && known->bytes > read_up_to && repo_->relocations() == blocks_->relocations)
    return storage::Found{known->bytes};
  return others_->find(cid, read_up_to);
}

}  // namespace dagferry::repo
