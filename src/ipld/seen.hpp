// Remembers what a walk has met, by short keys instead of whole CIDs.
#pragma once

#include <optional>

#include "ipld/cid.hpp"

namespace dagferry::ipld {

// The size of a subtree when every link in it is followed, however often it repeats.
struct Extent {
  // As Go counts them: missing links count too.
  std::uint64_t loads = 0;
  std::uint64_t bytes = 0;

  bool operator==(const Extent&) const = default;
};

// A 128-bit hash under a secret of this process, so that peers cannot make two keys collide.
struct SeenKey {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  // `domain` keeps different uses of the same bytes apart.
  static SeenKey of(std::uint64_t domain, ByteView bytes);
  auto operator<=>(const SeenKey&) const = default;
};

// The domains in use, beside the fingerprints of selectors.
enum SeenDomain : std::uint8_t { seen_block = 1, seen_missing, seen_name, seen_file_part };

class SeenSet {
 public:
  virtual ~SeenSet() = default;

  virtual Result<std::optional<Extent>> find(const SeenKey& key) = 0;
  virtual Result<void> insert(const SeenKey& key, const Extent& extent) = 0;

  // Inserts the key, and says whether it was new.
  Result<bool> add(const SeenKey& key);
};

// An open-addressed table in memory. It grows as needed.
class SeenTable {
 public:
  struct Slot {
    SeenKey key;
    Extent extent;
  };

  [[nodiscard]] std::optional<Extent> find(const SeenKey& key) const;
  void insert(const SeenKey& key, const Extent& extent);
  [[nodiscard]] std::size_t size() const { return size_; }
  // Empties the table.
  std::vector<Slot> drain();

 private:
  [[nodiscard]] std::size_t probe(const SeenKey& key) const;

  std::vector<Slot> slots_;
  std::size_t size_ = 0;
};

// Holds between `capacity` and twice as many of the keys used last, and forgets the others.
class SeenCache final : public SeenSet {
 public:
  explicit SeenCache(std::size_t capacity) : capacity_(capacity) {}

  Result<std::optional<Extent>> find(const SeenKey& key) override;
  Result<void> insert(const SeenKey& key, const Extent& extent) override;

 private:
  std::size_t capacity_;
  SeenTable recent_;
  SeenTable older_;
};

}  // namespace dagferry::ipld
