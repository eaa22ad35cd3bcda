#include "support/memory_disk.hpp"

#include <utility>

namespace dagferry::test {
namespace {

constexpr std::int64_t start_of_2020 = 1'577'836'800;

bool toss(std::mt19937_64& random) { return random() % 2 == 0; }

void apply_edit(const MemoryDisk::Edit& edit, Inode::Names& names) {
  if (edit.name.inode == 0) {
    names.erase(edit.key);
  } else {
    names[edit.key] = edit.name;
  }
}

}  // namespace

void FilePages::read(std::uint64_t offset, MutableBytes out) const {
  while (!out.empty()) {
    const std::size_t at = offset % disk_page_bytes;
    const std::size_t size = std::min(out.size(), disk_page_bytes - at);
    const auto page = cached_.find(offset / disk_page_bytes);
    if (page == cached_.end()) {
      std::memset(out.data(), 0, size);
    } else {
      copy_bytes(ByteView(*page->second).subspan(at, size), out);
    }
    offset += size;
    out = out.subspan(size);
  }
}

void FilePages::write(std::uint64_t offset, ByteView bytes) {
  const std::uint64_t number = offset / disk_page_bytes;
  std::shared_ptr<const Page>& cached = cached_[number];
  auto page = cached ? std::make_shared<Page>(*cached) : std::make_shared<Page>();
  copy_bytes(bytes, MutableBytes(*page).subspan(offset % disk_page_bytes));
  cached = std::move(page);
  dirty_.insert(number);
  lost_.erase(number);
}

void FilePages::allocate(std::uint64_t page) {
  static const auto zeros = std::make_shared<const Page>();
  if (cached_.try_emplace(page, zeros).second) dirty_.insert(page);
}

void FilePages::cut(Pages& pages, std::uint64_t size) {
  const std::size_t kept = size % disk_page_bytes;
  auto next = pages.lower_bound(size / disk_page_bytes);
  if (kept > 0 && next != pages.end() && next->first == size / disk_page_bytes) {
    auto page = std::make_shared<Page>();
    copy_bytes(ByteView(*next->second).first(kept), *page);
    (next++)->second = std::move(page);
  }
  pages.erase(next, pages.end());
}

void FilePages::truncate(std::uint64_t size) {
  cut(cached_, size);
  cut_at_ = std::min(cut_at_, size);
  const auto is_gone = [this](std::uint64_t page) { return !has(page); };
  std::erase_if(dirty_, is_gone);
  std::erase_if(lost_, is_gone);
}

void FilePages::write_back(std::mt19937_64* random) {
  cut(stored_, std::exchange(cut_at_, UINT64_MAX));
  for (const std::uint64_t page : std::exchange(dirty_, {})) {
    if (random == nullptr || toss(*random)) stored_[page] = cached_.at(page);
  }
}

void FilePages::lose(std::uint64_t page) {
  dirty_.erase(page);
  lost_.insert(page);
}

bool FilePages::lose_dirty() {
  const bool had_some = !dirty_.empty();
  lost_.merge(std::exchange(dirty_, {}));
  return had_some;
}

void FilePages::evict_lost() {
  if (lost_.empty()) return;
  Pages stored = stored_;
  cut(stored, cut_at_);
  for (const std::uint64_t page : std::exchange(lost_, {})) {
    cached_.erase(page);
    cached_.insert(stored.extract(page));
  }
}

void FilePages::drop_cache() {
  cached_ = stored_;
  dirty_.clear();
  lost_.clear();
  cut_at_ = UINT64_MAX;
}

MemoryDisk::MemoryDisk() { (*this)[make_inode(S_IFDIR | 0755)].parent = root; }

timespec MemoryDisk::tick() {
  ++ticks_;
  return {start_of_2020 + ticks_ / 1000, ticks_ % 1000 * 1'000'000};
}

ino_t MemoryDisk::make_inode(mode_t mode, std::string target) {
  Inode& inode = inodes_[++last_inode_];
  const timespec now = tick();
  inode.attributes = inode.stored_attributes = {mode, target.size(), now, now};
  inode.target = std::move(target);
  return last_inode_;
}

void MemoryDisk::change_names(std::vector<Edit> edits) {
  Change change;
  const timespec now = tick();
  // What is moved to another folder must not be lost together with that folder.
  if (edits.front().folder != edits.back().folder) {
    for (ino_t at = edits.back().folder; at != root; at = (*this)[at].parent) {
      const auto& unsynced = (*this)[(*this)[at].parent].unsynced_names;
      if (const auto made = unsynced.find((*this)[at].key); made != unsynced.end())
        change.follows.push_back(made->second);
    }
  }
  for (const Edit& edit : edits) {
    Inode& folder = (*this)[edit.folder];
    if (const auto old = folder.names.find(edit.key); old != folder.names.end()) {
      Inode& unnamed = (*this)[old->second.inode];
      unnamed.parent = 0;
      unnamed.attributes.ctime = now;
      // A folder is emptied before it is removed.
      if (old->second.inode != edits.back().name.inode) {
        for (const auto& [key, earlier] : unnamed.unsynced_names) change.follows.push_back(earlier);
      }
    }
    if (edit.name.inode != 0) {
      (*this)[edit.name.inode].parent = edit.folder;
      (*this)[edit.name.inode].key = edit.key;
    }
    apply_edit(edit, folder.names);
    folder.attributes.mtime = folder.attributes.ctime = now;
    const auto [latest, is_first] = folder.unsynced_names.try_emplace(edit.key, changes_.size());
    if (!is_first) change.follows.push_back(std::exchange(latest->second, changes_.size()));
  }
  change.edits = std::move(edits);
  changes_.push_back(std::move(change));
}

void MemoryDisk::store(std::size_t change) {
  const Change stored = std::exchange(changes_.at(change), {});
  for (const std::size_t earlier : stored.follows) store(earlier);
  for (const Edit& edit : stored.edits) apply_edit(edit, (*this)[edit.folder].stored_names);
}

void MemoryDisk::sync(ino_t number) {
  Inode& inode = (*this)[number];
  inode.pages.write_back();
  inode.stored_attributes = inode.attributes;
  for (const auto& [key, change] : std::exchange(inode.unsynced_names, {})) store(change);
}

void MemoryDisk::sync_all() {
  for (const auto& [number, inode] : inodes_) sync(number);
  changes_.clear();
}

std::vector<ino_t> MemoryDisk::lose_dirty_pages() {
  std::vector<ino_t> files;
  for (auto& [number, inode] : inodes_) {
    if (inode.pages.lose_dirty()) files.push_back(number);
  }
  return files;
}

void MemoryDisk::evict_lost_pages() {
  for (auto& [number, inode] : inodes_) inode.pages.evict_lost();
}

void MemoryDisk::keep_some(std::mt19937_64& random) {
  for (std::size_t change = 0; change < changes_.size(); ++change) {
    if (toss(random)) store(change);
  }
  for (auto& [number, inode] : inodes_) {
    const std::uint64_t choice = random() % 4;
    if (choice == 0) continue;
    // All, some or none of its pages, with a size and times that say that it has them all.
    if (choice == 1) inode.pages.lose_dirty();
    inode.pages.write_back(choice == 2 ? &random : nullptr);
    inode.stored_attributes = inode.attributes;
  }
}

void MemoryDisk::cut_power(std::optional<std::uint64_t> seed) {
  if (seed) {
    std::mt19937_64 random(*seed);
    keep_some(random);
  }
  changes_.clear();
  std::map<ino_t, Inode> before = std::exchange(inodes_, {});
  inodes_.insert(before.extract(root));
  for (std::vector<ino_t> next{root}; !next.empty();) {
    const ino_t number = next.back();
    next.pop_back();
    Inode& inode = (*this)[number];
    inode.attributes = inode.stored_attributes;
    inode.pages.drop_cache();
    inode.unsynced_names.clear();
    inode.names = inode.stored_names;
    for (const auto& [key, name] : inode.names) {
      Inode& child = inodes_.insert(before.extract(name.inode)).position->second;
      child.parent = number;
      child.key = key;
      next.push_back(name.inode);
    }
  }
}

std::uint64_t MemoryDisk::used_pages(const std::set<ino_t>& open) const {
  std::uint64_t pages = 0;
  for (const auto& [number, inode] : inodes_) {
    if (inode.parent != 0 || open.contains(number))
      pages += S_ISDIR(inode.attributes.mode) ? 1 : inode.pages.count();
  }
  return pages;
}

}  // namespace dagferry::test
