#pragma once

#include "node/core.hpp"
#include "support/check.hpp"
#include "support/dag.hpp"
#include "support/file_tree.hpp"
#include "support/memory_file_system.hpp"
#include "support/stored_dag.hpp"

namespace dagferry::test {

// A real node on loopback with a sound disk, for a node under test to exchange data with.
class SourceNode {
 public:
  static constexpr const char* pushed_name = "pushed";

  SourceNode();

  Cid add(const FileTree& tree);
  // Both fail unless the transfer has completed.
  Result<void> get(Node& receiver, const Cid& root, const Destination& destination);
  Result<void> push(Node& receiver, const Cid& root, const std::string& inbox = {});

  // Served too.
  std::shared_ptr<Dag> dag = std::make_shared<Dag>();

 private:
  MemoryFileSystem files_;
  int trees_ = 0;
  Node node_;
  Serving serving_;
};

// Bytes that no other seed gives.
std::string noise(std::uint64_t seed, std::size_t size);

}  // namespace dagferry::test
