// Garbage collection in a race with everything else.
#include <atomic>
#include <fstream>
#include <latch>
#include <thread>

#include "dagferry/node.hpp"
#include "dagferry/upkeep.hpp"
#include "repo/maintenance/maintenance.hpp"
#include "repo/write_batch.hpp"
#include "support/check.hpp"
#include "support/dag.hpp"
#include "support/hooks.hpp"

namespace dagferry::test {
namespace {

ipld::Block raw_block(std::string_view content) {
  return must(ipld::Block::hash({}, SharedBytes(to_bytes(as_bytes(content)))));
}

// An integer inside this many DAG-CBOR lists.
ipld::Block nested_block(std::size_t depth) {
  Bytes bytes(depth, 0x81);
  bytes.push_back(0);
  return must(ipld::Block::hash({.codec = ipld::codec::dag_cbor}, SharedBytes(std::move(bytes))));
}

class Collecting : public testing::Test {
 protected:
  Collecting() {
    repo::WriteBatch batch(*repo);
    for (const ipld::Block* block : {&wanted, &junk, &rooted}) must(batch.pack(*block));
    must(batch.commit());
  }

  Collected collect(const Watch& watch = {}) {
    const auto live = [this] { return repo::LiveRoots{.pushing = {rooted.cid()}}; };
    return must(repo::collect_garbage(*repo, live, watch));
  }
  bool has(const ipld::Block& block) {
    return must(repo::Reader(*repo, {}).find(block.cid(), storage::read_always)).has_value();
  }

  TempFolder folder;
  std::unique_ptr<repo::Repo> repo = must(repo::Repo::open(folder / "repo"));
  ipld::Block wanted = raw_block("wanted");
  ipld::Block junk = raw_block("junk");
  ipld::Block rooted = raw_block("rooted");
  repo::WriteBatch download{*repo};
};

TEST_F(Collecting, KeepsABlockThatADownloadFoundUnderAParentThatIsNotCommitted) {
  download.take_lease(raw_block("an absent root").cid());
  EXPECT_FALSE(must(download.keep(wanted)));
  EXPECT_EQ(collect().blocks, 1U);
  EXPECT_TRUE(has(wanted) && has(rooted));
  EXPECT_FALSE(has(junk));

  download.end_lease();
  collect();
  EXPECT_FALSE(has(wanted));
}

TEST_F(Collecting, RescuesABlockThatADownloadFindsAfterItWasPassedOver) {
  download.take_lease(raw_block("an absent root").cid());
  // The only block to be copied is the pack's last.
  collect({.on_progress = [this, once = true](const Progress&) mutable {
    if (std::exchange(once, false)) {
      EXPECT_FALSE(must(download.keep(wanted)));
    }
  }});
  EXPECT_TRUE(has(wanted));
  EXPECT_FALSE(has(junk));
}

TEST_F(Collecting, DoesNotCopyAgainWhatAnInterruptedCollectionHasCopied) {
  repo->retire_packs(repo->index().last_file_id());
  repo::WriteBatch interrupted(*repo, std::nullopt);
  must(interrupted.append_to_pack(rooted));
  must(interrupted.commit());
  collect();
  EXPECT_EQ(must(repo->index().find(rooted.cid().multihash(), repo::BlockIndex::any_file, {}))
                .locations.size(),
            1U);
  EXPECT_TRUE(has(rooted));
}

TEST_F(Collecting, ABlockThatWasDroppedIsNotFoundThroughAFileThatIsStillOpen) {
  EXPECT_FALSE(must(download.keep(rooted)));
  // As between the dropping of a pack and the tidying of its locations.
  must(repo->forget_files({must(repo->index().packs_smaller_than(INT64_MAX)).at(0).id}));
  EXPECT_TRUE(must(download.keep(junk)));
}

TEST_F(Collecting, GoesOnPastABlockThatIsNestedTooDeepToDecode) {
  const ipld::Block deep = nested_block(5000);
  must(download.pack(deep));
  must(download.commit());
  download.take_lease(deep.cid());
  collect();
  EXPECT_TRUE(has(deep));
  EXPECT_FALSE(has(junk));
}

TEST_F(Collecting, AWaitingCollectionComesBeforeChecksThatBeginLater) {
  repo::Leases::Turn earlier = must(repo->leases().keep_collector_out({}));
  std::latch is_waiting(1);
  const std::jthread collector(
      [&] { collect({.on_notice = [&](std::string_view) { is_waiting.count_down(); }}); });
  is_waiting.wait();
  const std::stop_source impatient;
  impatient.request_stop();
  EXPECT_FALSE(repo->leases().keep_collector_out({.stop = impatient.get_token()}));
  EXPECT_TRUE(has(junk));
  earlier = nullptr;
  const repo::Leases::Turn later = must(repo->leases().keep_collector_out({}));
  EXPECT_FALSE(has(junk));
}

TEST(Upkeep, ARepairOfAttributesKeepsAVersionThatCameMeanwhile) {
  const TempFolder folder;
  const auto repo = must(repo::Repo::open(folder / "repo"));
  const Cid lost = raw_block("lost").cid();
  repo::ShareRecord first{.key = repo::ShareKey::name("first"),
                          .roots = {{.cid = raw_block("old").cid(), .sequence = 1}},
                          .attributes = lost};
  repo::ShareRecord second = first;
  second.key = repo::ShareKey::name("second");
  must(repo->catalog().save_share(first));
  must(repo->catalog().save_share(second));

  second.roots = {{.cid = raw_block("new").cid(), .sequence = 2}};
  second.attributes = Cid();
  const auto publish = [&, once = true](std::string_view) mutable {
    if (std::exchange(once, false)) must(repo->catalog().save_share(second));
  };
  must(repo::forget_lost_attributes(*repo, {.on_notice = publish}));
  EXPECT_TRUE(must(must(repo->catalog().find_share(first.key))).attributes.empty());
  EXPECT_EQ(must(must(repo->catalog().find_share(second.key))).roots.at(0).sequence, 2U);
}

TEST(Upkeep, CollectsBesideAnImportAndKeepsWhatThatHasRead) {
  for (const bool copy : {false, true}) {
    const TempFolder folder;
    Node node = must(Node::open(folder / "repo"));
    std::filesystem::create_directories(folder / "tree/a");
    std::ofstream(folder / "tree/a/first") << "first";
    // The next import finds some of its blocks in garbage.
    const AddRequest request{.path = folder / "tree", .options = {.copy = copy}};
    must(Upkeep(node).remove(must(node.add(request)).roots.at(0).cid));
    std::ofstream(folder / "tree/b") << "second";
    std::ofstream(folder / "tree/c") << "third";

    std::uint64_t collected = 0;
    const auto collect = [&, once = true](const Progress&) mutable {
      if (std::exchange(once, false)) collected += must(Upkeep(node).collect()).blocks;
    };
    const Added added = must(node.add(request, {.on_progress = collect}));
    EXPECT_GT(collected, 0U);
    EXPECT_EQ(describe(node.get({.target = {added.roots.at(0).cid}})), "completed");
    EXPECT_EQ(must(Upkeep(node).verify()).fault_count, 0U);
  }
}

TEST(Upkeep, CollectsWithoutEndBesideFetchesAndServing) {
  const TempFolder folder;
  Dag dag;
  const Cid root = dag.add_tree(300, 2000);
  dag.write_car(folder / "source.car", root);
  Dag served;
  const Cid served_root = served.add_tree(300, 2000, 16, 1 << 20);
  served.write_car(folder / "served.car", served_root);

  Node source = must(Node::open(folder / "source"));
  Node node = must(Node::open(folder / "node"));
  const std::vector<std::string> loopback{"/ip4/127.0.0.1/tcp/0"};
  const Serving from =
      must(source.serve({.sources = {{folder / "source.car"}}, .listen = loopback}));
  must(node.add({.path = folder / "served.car", .options = {.copy = true}}));
  std::filesystem::remove(folder / "served.car");
  const Serving ours = must(node.serve({.listen = loopback}));

  std::atomic<std::uint64_t> collected = 0;
  const std::jthread collector([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (const auto done = Upkeep(node).collect({.stop = stop}); !stop.stop_requested())
        collected += must(done).blocks;
    }
  });
  // Each round fetches what the one before it has just made garbage of, unless the collector was
  // quicker. So it may never find any, and some is left for it here.
  for (int round = 0; round < 40; ++round) {
    std::ofstream(folder / "litter") << "litter " << round;
    const AddRequest litter{.path = folder / "litter", .options = {.copy = true}};
    must(Upkeep(node).remove(must(node.add(litter)).roots.at(0).cid));
    ASSERT_EQ(describe(node.get({.target = {root}, .sources = from.addresses()})), "completed");
    const auto copy = std::make_shared<Dag>();
    ASSERT_EQ(describe(source.get({.target = {served_root},
                                   .sources = ours.addresses(),
                                   .destination = {.store = copy}})),
              "completed");
    ASSERT_EQ(describe(node.get({.target = {root}})), "completed") << "in round " << round;
    must(Upkeep(node).remove(root));
  }
  collected += must(Upkeep(node).collect()).blocks;
  EXPECT_EQ(must(Upkeep(node).verify()).fault_count, 0U);
  EXPECT_GE(collected, 40U);
}

}  // namespace
}  // namespace dagferry::test
