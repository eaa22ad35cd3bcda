// The state behind a MemoryFileSystem: what programs see, and what of that would outlast a power
// cut. A plain value, which is cheap to copy because pages are shared.
#pragma once

#include <sys/stat.h>

#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace dagferry::test {

inline constexpr std::size_t disk_page_bytes = 4096;

// The bytes of one file. A page that is absent is a hole.
class FilePages {
 public:
  void read(std::uint64_t offset, MutableBytes out) const;
  // Within one page.
  void write(std::uint64_t offset, ByteView bytes);
  void allocate(std::uint64_t page);
  void truncate(std::uint64_t size);
  [[nodiscard]] bool has(std::uint64_t page) const { return cached_.contains(page); }
  [[nodiscard]] std::size_t count() const { return cached_.size(); }

  // With `random`, only some of the dirty pages reach the disk.
  void write_back(std::mt19937_64* random = nullptr);
  // The page stays readable and counts as clean, but the disk does not have it.
  void lose(std::uint64_t page);
  // False if no page was dirty.
  bool lose_dirty();
  void evict_lost();
  void drop_cache();

 private:
  using Page = std::array<std::uint8_t, disk_page_bytes>;
  using Pages = std::map<std::uint64_t, std::shared_ptr<const Page>>;

  static void cut(Pages& pages, std::uint64_t size);

  Pages cached_;
  Pages stored_;
  std::set<std::uint64_t> dirty_;
  std::set<std::uint64_t> lost_;
  // The least size since the last write-back.
  std::uint64_t cut_at_ = UINT64_MAX;
};

struct Inode {
  struct Attributes {
    mode_t mode = 0;
    std::uint64_t size = 0;
    timespec mtime{};
    timespec ctime{};
  };
  struct Name {
    std::string spelling;
    ino_t inode = 0;
  };
  // By the name as it is compared.
  using Names = std::map<std::string, Name>;

  Attributes attributes;
  Attributes stored_attributes;
  FilePages pages;
  std::string target;
  Names names;
  Names stored_names;
  // For each name that is not stored as it stands, the latest change to it.
  std::map<std::string, std::size_t> unsynced_names;
  // Zero once it has no name.
  ino_t parent = 0;
  std::string key;
};

class MemoryDisk {
 public:
  static constexpr ino_t root = 1;

  // Gives `key` in `folder` to an inode, or takes it away if that is zero.
  struct Edit {
    ino_t folder;
    std::string key;
    Inode::Name name;
  };

  MemoryDisk();

  Inode& operator[](ino_t number) { return inodes_.at(number); }
  // Later with each call, and always in the past.
  timespec tick();
  // It has no name yet.
  ino_t make_inode(mode_t mode, std::string target = {});
  // A power cut keeps all of these edits, or none.
  void change_names(std::vector<Edit> edits);

  // A file's bytes and attributes, or a folder's names and attributes.
  void sync(ino_t number);
  void sync_all();
  // Returns the files that had dirty pages.
  std::vector<ino_t> lose_dirty_pages();
  void evict_lost_pages();
  // Without a seed, all that was not synced is lost.
  void cut_power(std::optional<std::uint64_t> seed);

  // Of the files and folders that have a name, or are open.
  [[nodiscard]] std::uint64_t used_pages(const std::set<ino_t>& open) const;

 private:
  struct Change {
    // Empty once they are stored.
    std::vector<Edit> edits;
    // Earlier changes that no file system would store later than this one.
    std::vector<std::size_t> follows;
  };

  void store(std::size_t change);
  void keep_some(std::mt19937_64& random);

  std::map<ino_t, Inode> inodes_;
  std::vector<Change> changes_;
  ino_t last_inode_ = 0;
  std::int64_t ticks_ = 0;
};

}  // namespace dagferry::test
