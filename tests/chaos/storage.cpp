#include "chaos/storage.hpp"

#include "base/text.hpp"
#include "repo/write_batch.hpp"
#include "support/check.hpp"

namespace dagferry::test {
namespace {

// Making a repo takes longer than many a seed.
const MemoryFileSystem& with_new_repo() {
  static const MemoryFileSystem made = [] {
    MemoryFileSystem files;
    must(repo::Repo::open("/repo", {}, files));
    files.sync_everything();
    return files;
  }();
  return made;
}

}  // namespace

Storage::Storage(bool like_fuse) {
  boots_.emplace_back(with_new_repo());
  files().set_traits({.like_fuse = like_fuse, .commit_bytes = 16 << 10});
  open_repo();
}

void Storage::open_repo() {
  boots_.back().repo = must(repo::Repo::open("/repo", {}, files()));
  // So that it is a write that finds the disk full.
  repo().free_space_floor().set(0);
}

std::unique_ptr<storage::Destination> Storage::make_output(Output kind, const Cid& root) {
  repo::OutputSpec spec{.root = root, .request = to_hex(ipld::sha256(root.bytes())), .umask = 022};
  if (kind == Output::blocks) return repo::make_block_output(repo(), std::move(spec));
  spec.path = path_of(root);
  return kind == Output::car ? repo::make_car_output(repo(), std::move(spec))
                             : repo::make_tree_output(repo(), std::move(spec));
}

void Storage::keep(Dag& dag, std::span<const Cid> cids) {
  repo::WriteBatch batch(repo());
  for (const Cid& cid : cids)
    must(batch.keep(must(ipld::Block::verify(cid, Buffer::copy_of(must(must(dag.get(cid))))))));
  must(batch.commit());
}

void Storage::mend() {
  files().clear_faults();
  files().set_capacity(DiskTraits().capacity_bytes);
}

void Storage::cut_power(std::optional<std::uint64_t> seed) {
  files().cut_power_after(0);
  boots_.emplace_back(files());
  files().reboot(seed);
  mend();
  open_repo();
}

}  // namespace dagferry::test
