#include "repo/maintenance/maintenance.hpp"
#include "repo/private_roots.hpp"
#include "repo/write_batch.hpp"
#include "support/check.hpp"
#include "support/memory_file_system.hpp"

namespace dagferry::test {
namespace {

TEST(CollectingBesideAGrant, KeepsTheShareThatTheGrantIsMaking) {
  MemoryFileSystem disk;
  const auto repo = must(repo::Repo::open("/repo", {}, disk));
  const ipld::Block root =
      must(ipld::Block::hash({.codec = ipld::codec::dag_cbor}, SharedBytes(Bytes{0x81, 0})));
  repo::ShareRecord car{.id = must(repo->catalog().begin_share()), .roots = {{root.cid()}}};
  car.key = repo::ShareKey::stream(car.id);
  repo::WriteBatch batch(*repo);
  must(batch.pack(root));
  batch.add_member(root.cid(), car.id);
  must(batch.commit());
  must(repo->catalog().save_share(car));

  bool has_collected = false;
  disk.observe([&](const MemoryFileSystem::Call& call) {
    if (call.path.starts_with("/repo/packs/") && !std::exchange(has_collected, true))
      must(repo::collect_garbage(*repo, [] { return repo::LiveRoots(); }, {}));
  });
  must(repo::share_as_tree(*repo, root.cid(), {}));
  disk.observe({});
  EXPECT_TRUE(has_collected);
  EXPECT_TRUE(must(repo->catalog().find_share(repo::ShareKey::tree(root.cid(), ""))));
}

}  // namespace
}  // namespace dagferry::test
