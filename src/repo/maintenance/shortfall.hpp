#pragma once

#include <array>
#include <set>

#include "dagferry/finding.hpp"
#include "repo/storage_types.hpp"

namespace dagferry::repo {

// A root that `ls` lists.
struct KeptRoot {
  enum class Kind : std::uint8_t { imported, pushed, in_inbox, fetched };

  // Empty for a CAR that names none.
  Cid cid;
  Kind kind = Kind::imported;
  // What it was read from or written to, if anything.
  std::string path;
  // Zero for what is not on offer, and so may use any block in the repo.
  ShareId share = 0;
  // Every block under it was there.
  bool was_whole = false;
  bool is_car = false;
  // The root of the modes and dates that are served with it, if any.
  Cid attributes;
};

// What one root lacks and why, put into one finding for each cause.
class Shortfall {
 public:
  enum class Cause : std::uint8_t { corrupt_pack, corrupt_file, changed_file, missing_file };

  explicit Shortfall(KeptRoot root) : root_(std::move(root)) {}

  // `place` is where in the DAG the block belongs.
  void add_missing_block(const std::string& place);
  void blame(Cause cause, const FileRecord& file, const std::string& path);
  void add_lost_attributes() { lacks_attributes_ = true; }
  [[nodiscard]] bool lacks_blocks() const { return missing_blocks_ > 0; }
  [[nodiscard]] std::vector<Finding> findings() const;

 private:
  struct Group {
    std::set<FileId> files;
    std::string first_path;
    std::uint64_t blocks = 0;
  };

  [[nodiscard]] std::string remedy_for(Cause cause) const;
  [[nodiscard]] std::string remedy_for_blocks() const;
  [[nodiscard]] std::string name() const;

  KeptRoot root_;
  std::array<Group, 4> groups_;
  std::uint64_t missing_blocks_ = 0;
  std::string first_place_;
  bool lacks_attributes_ = false;
};

}  // namespace dagferry::repo
