#pragma once

#include <list>
#include <map>
#include <unordered_set>
#include <variant>

#include "base/ignore_rules.hpp"
#include "dagferry/progress.hpp"
#include "storage/block_source.hpp"
#include "unixfs/node.hpp"

namespace dagferry::unixfs {

// Finds the entries in which two trees differ, by their kinds and bytes. It never looks under two
// equal links, and reads a file's bytes only where the two are cut into blocks in different ways.
// It does not fetch: it goes as far as the blocks at hand allow, and names those that it lacks.
class TreeDiff {
 public:
  // The old tree's, and the new one's.
  template <typename T>
  using Both = std::array<T, 2>;

  // The most entries that may differ, counting the folders above them.
  static constexpr std::size_t entries_max = 1 << 20;

  // `store` must outlive it.
  TreeDiff(storage::BlockSource& store, const Both<Cid>& tops, IgnoreRules excluded);

  // Returns the blocks that it needs of each tree, which are none once it is done.
  Result<Both<std::unordered_set<Cid>>> advance(const std::stop_token& stop);
  // In the order of their paths. A folder that was added or removed stands for all in it.
  std::vector<Change> take_changes();
  // Whether it has met two files of one size that are cut in different ways.
  [[nodiscard]] bool has_met_other_layout() const { return has_met_other_layout_; }

 private:
  // An entry on one side or both, whose kind is not known yet.
  struct Entries {
    Both<Cid> cids;
    // As the links claim. Zero if unknown.
    Both<std::uint64_t> sizes{};
  };
  // What an entry's first block says of it.
  struct Entry {
    Type kind = Type::file;
    std::uint64_t size = 0;
    Bytes target;

    bool operator==(const Entry&) const = default;
  };
  struct Folders {
    Both<std::unordered_set<Cid>> unread_shards;
    std::map<std::string, Entries> entries;

    Result<void> add_shard(std::size_t side, ByteView block);
  };
  struct Piece {
    Cid cid;
    std::uint64_t size = 0;
  };
  // What is left of a file: some bytes, and then pieces, of which the next is last.
  struct Rest {
    SharedBytes bytes;
    std::vector<Piece> pieces;
  };
  struct Files {
    Both<Rest> rests;
    std::uint64_t equal_bytes = 0;
  };
  struct Task {
    std::string path;
    std::variant<Entries, Folders, Files> state;
  };

  // Each returns false if it lacks a block.
  Result<bool> compare(const std::string& path, const Entries& entries);
  Result<bool> compare(const std::string& path, Folders& folders);
  Result<bool> compare(const std::string& path, Files& files);
  Result<bool> read_piece(std::size_t side, Rest& rest);
  void want_ahead(const Files& files);

  // Both give nothing if the block is not here, and is now wanted.
  Result<std::optional<Entry>> read_entry(std::size_t side, const Cid& cid,
                                          std::uint64_t claimed_size);
  Result<std::optional<storage::Found>> find(std::size_t side, const Cid& cid);
  [[nodiscard]] bool is_excluded(const std::string& path, bool is_folder) const;
  bool report(Change::Kind kind, const std::string& path);

  storage::BlockSource* store_;
  IgnoreRules excluded_;
  std::stop_token stop_;
  std::list<Task> tasks_;
  std::size_t entry_count_ = 0;
  // Both are of the current call to advance().
  Both<std::unordered_set<Cid>> wanted_;
  std::uint64_t wanted_bytes_ = 0;
  std::vector<Change> changes_;
  bool has_met_other_layout_ = false;
};

}  // namespace dagferry::unixfs
