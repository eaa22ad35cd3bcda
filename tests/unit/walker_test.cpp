#include "support/check.hpp"
#include "support/random_dag.hpp"
#include "support/rounds.hpp"
#include "unixfs/path_guide.hpp"
#include "unixfs/shard.hpp"
#include "unixfs/views.hpp"

namespace dagferry::test {
namespace {

using ipld::Walker;

// Stops after `stop` loads, and goes on in a new walker that has only the stored cursor.
Loads walk_in_two(RandomDag& random, const ipld::Query& query, std::size_t stop,
                  bool skip_repeats) {
  ipld::SeenCache seen_before(SIZE_MAX);
  ipld::SeenCache seen_after(SIZE_MAX);
  Walker first(random.root(), query.selector, unixfs::views(),
               {skip_repeats ? &seen_before : nullptr});
  Loads loads = walk(random.dag(), first, stop);
  if (loads.failed || first.step() == nullptr) return loads;

  Walker second(random.root(), query.selector, unixfs::views(),
                {skip_repeats ? &seen_after : nullptr});
  second.start_at(must(ipld::Cursor::decode(first.cursor().encode())));
  const Loads rest = walk(random.dag(), second);
  loads.cids.insert(loads.cids.end(), rest.cids.begin(), rest.cids.end());
  loads.failed = rest.failed;
  return loads;
}

TEST(Cursor, ThePrefixAndTheResumedWalkMakeTheWholeWalk) {
  std::size_t compared = 0;
  for (std::uint64_t seed = 0; seed < rounds(300); ++seed) {
    RandomDag random(seed);
    for (int round = 0; round < 10; ++round) {
      const ipld::Query query = random.query();
      const Loads whole = walk(random.dag(), random.root(), query, 3000);
      if (whole.cids.size() == 3000 || whole.cids.size() < 2) continue;
      const std::size_t stop = random.pick(whole.cids.size());
      SCOPED_TRACE(fmt::format("seed {}, round {}, stop {}", seed, round, stop));

      const Loads resumed = walk_in_two(random, query, stop, false);
      ASSERT_EQ(resumed.cids, whole.cids);
      ASSERT_EQ(resumed.failed, whole.failed);
      ASSERT_EQ(first_occurrences(walk_in_two(random, query, stop, true).cids),
                first_occurrences(whole.cids));
      ++compared;
    }
  }
  EXPECT_GT(compared, rounds(1500));
}

TEST(Walker, CountsTheSameWhetherItSkipsRepeatsOrNot) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    RandomDag random(seed);
    const ipld::Query query = random.query();
    ipld::SeenCache seen(4);
    Walker skipping(random.root(), query.selector, unixfs::views(), {&seen});
    Walker plain(random.root(), query.selector, unixfs::views());
    walk(random.dag(), skipping);
    const Loads loads = walk(random.dag(), plain);
    ASSERT_EQ(skipping.covered(), plain.covered()) << seed;
    ASSERT_EQ(plain.covered().loads, loads.cids.size() - (loads.failed ? 1 : 0)) << seed;
  }
}

TEST(Walker, ThePathOfAStepLeadsBackToIt) {
  Dag dag;
  const unixfs::Built inner =
      dag.add_folder({{"x", dag.add_file("one", 9, 2)}, {"y y", dag.add_file("two", 9, 2)}});
  const ipld::List list{ipld::Value(dag.add_leaf(1, 8)), ipld::Value(inner.cid)};
  const Cid root = dag.add(ipld::Value::map_of("files", ipld::Value(list)));
  const std::vector<Cid> order = walk(dag, root).cids;
  const std::vector<std::string> paths{"", "files/0", "files/1", "files/1/x", "files/1/y y"};
  for (std::size_t at = 0; at < paths.size(); ++at) {
    Walker walker(root, ipld::Query::whole_dag().selector, unixfs::views());
    Walker guided = walker;
    walk(dag, walker, at);
    EXPECT_EQ(walker.path(), paths[at]);
    guided.start_at(unixfs::guide_to(paths[at], 0));
    EXPECT_EQ(walk(dag, guided).cids,
              std::vector(order.begin() + static_cast<long>(at), order.end()));
  }
}

TEST(Walker, FollowsUnsortedKeysInTheirStoredOrderAndRefusesRepeatedOnes) {
  Dag dag;
  const Cid a = dag.add_leaf(1, 8);
  const Cid b = dag.add_leaf(2, 8);
  const auto block = [&](const char* first, const char* second) {
    Bytes bytes{0xA2, 0x61, static_cast<std::uint8_t>(*first), 0xD8, 42, 0x58, 37, 0};
    append(bytes, b.bytes());
    append(bytes, Bytes{0x61, static_cast<std::uint8_t>(*second), 0xD8, 42, 0x58, 37, 0});
    append(bytes, a.bytes());
    return dag.add(bytes, ipld::codec::dag_cbor);
  };
  EXPECT_EQ(walk(dag, block("b", "a")).cids, (std::vector{block("b", "a"), b, a}));
  EXPECT_TRUE(walk(dag, block("a", "a")).failed);
}

TEST(Walker, KeepsToASelectorsLimitsInAShard) {
  Dag dag;
  const Bytes data = unixfs::encode(
      {.type = unixfs::Type::shard, .hash_type = unixfs::murmur3_code, .fanout = 256});
  const ipld::dag_pb::Link link{dag.add_leaf(1, 8), "00a"};
  const Bytes shard = ipld::dag_pb::encode({std::vector(5000, link), data});
  const Cid root = dag.add(shard, ipld::codec::dag_pb);
  const auto error_under = [&](const std::string& member) {
    std::string members = R"({"a":{">":{".":{}}}})";
    for (int count = 0; count < 2000; ++count) members += "," + member;
    const ipld::Query query =
        must(ipld::Query::from_json(R"({"~":{"as":"unixfs",">":{"|":[)" + members + "]}}}"));
    return error_of(Walker(root, query.selector, unixfs::views()).supply(shard));
  };
  EXPECT_THAT(error_under(R"({"a":{">":{".":{}}}})"), is_error(ErrorCode::limit, "too many links"));
  EXPECT_THAT(error_under(R"({".":{}})"), is_error(ErrorCode::limit, "steps in one block"));
}

TEST(Walker, CountsTheClausesThatItConsultsAtALeaf) {
  Dag dag;
  const Cid root = dag.add(ipld::Value(ipld::List(5000, ipld::Value(ipld::List()))));
  std::string members = R"({".":{}})";
  for (int count = 0; count < 2000; ++count) members += R"(,{".":{}})";
  const ipld::Query query = must(ipld::Query::from_json(R"({"a":{">":{"|":[)" + members + "]}}}"));
  EXPECT_THAT(
      error_of(Walker(root, query.selector, unixfs::views()).supply(must(must(dag.get(root))))),
      is_error(ErrorCode::limit, "steps in one block"));
}

TEST(Walker, NeedsAnUnknownCodecOnlyToLookInside) {
  Dag dag;
  const Cid git = dag.add(Bytes{1, 2, 3}, 0x78);
  EXPECT_FALSE(walk(dag, git, ipld::Query::one_block()).failed);
  Walker walker(git, ipld::Query::whole_dag().selector, unixfs::views());
  EXPECT_THAT(error_of(walker.supply(Bytes{1, 2, 3})),
              is_error(ErrorCode::unsupported, "codec 0x78"));
}

}  // namespace
}  // namespace dagferry::test
