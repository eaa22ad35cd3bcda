#pragma once

#include <list>

#include "repo/output/output.hpp"
#include "support/dag.hpp"
#include "support/memory_file_system.hpp"

namespace dagferry::test {

// A simulated machine's file system, with a real repo on it. It must outlive the simulation.
class Storage {
 public:
  enum class Output : std::uint8_t { blocks, car, files };

  explicit Storage(bool like_fuse);

  MemoryFileSystem& files() { return boots_.back().files; }
  repo::Repo& repo() { return *boots_.back().repo; }
  // It does not own the journal, and is good until the next power cut.
  std::shared_ptr<storage::Journal> journal() {
    return {std::shared_ptr<void>(), &repo().journal()};
  }

  std::unique_ptr<storage::Destination> make_output(Output kind, const Cid& root);
  void keep(Dag& dag, std::span<const Cid> cids);
  // Takes all faults away, and makes room.
  void mend();
  // Mends it too. Without a seed, all that was not synced is lost.
  void cut_power(std::optional<std::uint64_t> seed);

  static std::string path_of(const Cid& root) { return "/" + root.to_string(); }

 private:
  struct Boot {
    explicit Boot(const MemoryFileSystem& from) : files(from) {}

    MemoryFileSystem files;
    std::unique_ptr<repo::Repo> repo;
  };

  void open_repo();

  // A killed node is destroyed only with the simulation, and refers to its repo until then.
  std::list<Boot> boots_;
};

}  // namespace dagferry::test
