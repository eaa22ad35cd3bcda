#include "interop/go_peer.hpp"
#include "ipld/dag_json.hpp"
#include "support/random_dag.hpp"
#include "support/rounds.hpp"

namespace dagferry::test {
namespace {

using LoadOrder = WithGoPeer;

TEST_F(LoadOrder, EqualsGosOnRandomDagsAndSelectors) {
  constexpr std::size_t loads_max = 500;
  Process walker = go({"walk"});
  std::size_t long_walks = 0;
  std::size_t failed_walks = 0;
  for (std::uint64_t seed = 0; seed < rounds(150); ++seed) {
    RandomDag random(seed);
    const auto car = folder / fmt::format("{}.car", seed);
    random.dag().write_car(car, random.root());
    for (int round = 0; round < 20; ++round) {
      const ipld::Query query = random.query();
      const std::string selector = must(ipld::dag_json::encode(query.syntax));
      const Loads ours = walk(random.dag(), random.root(), query, loads_max);
      const nlohmann::json question{{"car", car},
                                    {"root", random.root().to_string()},
                                    {"selector", selector},
                                    {"loads_max", loads_max}};
      walker.send(question.dump());
      const nlohmann::json theirs = walker.next();

      std::vector<Cid> expected;
      for (const std::string cid : theirs["loads"]) expected.push_back(must(Cid::parse(cid)));
      ASSERT_EQ(ours.cids, expected) << "seed " << seed << ", selector " << selector;
      ASSERT_EQ(ours.failed, theirs["failed"]) << "seed " << seed << ", selector " << selector;
      long_walks += expected.size() >= 10 ? 1 : 0;
      failed_walks += ours.failed ? 1 : 0;
    }
  }
  // The comparison means little unless the walks get somewhere.
  EXPECT_GT(long_walks, rounds(600));
  EXPECT_GT(failed_walks, rounds(10));
}

}  // namespace
}  // namespace dagferry::test
