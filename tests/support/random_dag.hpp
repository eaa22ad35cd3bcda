#pragma once

#include <random>

#include "support/dag.hpp"

namespace dagferry::test {

// A DAG of every codec and UnixFS shape, with repeats, identity CIDs and, for some seeds, missing
// blocks; and selectors made of every clause, with names that occur in it.
class RandomDag {
 public:
  explicit RandomDag(std::uint64_t seed);

  Dag& dag() { return *dag_; }
  [[nodiscard]] const std::shared_ptr<Dag>& store() const { return dag_; }
  [[nodiscard]] const Cid& root() const { return root_; }
  ipld::Query query();
  // Below `count`.
  std::size_t pick(std::size_t count) { return random_() % count; }

 private:
  unixfs::Built make_block(int depth);
  unixfs::Built make_file();
  unixfs::Built make_folder(int depth);
  unixfs::Built make_shard(const std::vector<unixfs::Entry>& entries, unsigned used_bits);
  ipld::Value make_value(int depth, int nesting);
  std::string make_selector(int depth);
  std::string make_step(const std::string& next, int depth);
  std::string name();

  std::mt19937_64 random_;
  std::shared_ptr<Dag> dag_ = std::make_shared<Dag>();
  std::vector<unixfs::Built> made_;
  Cid root_;
};

}  // namespace dagferry::test
