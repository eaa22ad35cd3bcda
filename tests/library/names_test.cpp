#include "dagferry/names.hpp"

#include <fstream>

#include "node/versions/auto_collector.hpp"
#include "support/check.hpp"
#include "support/dag.hpp"

namespace dagferry::test {
namespace {

TEST(Following, BringsEachVersionOfAWatchedFolderAndChecksTheWholeCopyInTime) {
  const TempFolder folder;
  std::filesystem::create_directory(folder / "source");
  std::ofstream(folder / "source/a") << "one";
  Node server = must(Node::open(folder / "server"));
  const Serving serving =
      must(server.serve({.sources = {{.path = folder / "source", .name = "set"}},
                         .listen = {"/ip4/127.0.0.1/tcp/0"},
                         .watch = true}));
  Node mirror = must(Node::open(folder / "mirror"));
  const GetRequest request{
      .target = must(Target::parse("@set")),
      .sources = serving.addresses(),
      .destination = {.kind = Destination::Kind::files, .path = folder / "copy", .update = true}};
  EXPECT_EQ(must(Names(mirror).resolve(request)).root, serving.roots().at(0).cid);

  std::stop_source stop;
  std::uint64_t reached = 0;
  const auto on_update = [&](const NameVersion& version, const Outcome& outcome) {
    if (outcome.changes.conflicts > 0) stop.request_stop();
    if (std::exchange(reached, version.sequence) == version.sequence) return;
    if (version.sequence == 1) {
      std::ofstream(folder / "new") << "two";
      std::filesystem::rename(folder / "new", folder / "source/b");
    } else {
      std::ofstream(folder / "copy/a") << "a local edit, which no new version touches";
    }
  };
  must(Names(mirror).follow(request, {on_update, std::chrono::milliseconds(200)},
                            {.stop = stop.get_token()}));
  EXPECT_EQ(read_file(folder / "copy/a"), "one");
  EXPECT_EQ(read_file(folder / "copy/b"), "two");
  EXPECT_EQ(must(Names(mirror).list_remote(request)), must(Names(server).list()));
}

TEST(Versions, AreCollectedOnceThePacksHaveGrown) {
  const TempFolder folder;
  Node node = must(Node::open(folder / "repo"));
  detail::AutoCollector collector(detail::Core::of(node));
  collector.growth_bytes_min = 100'000;
  std::vector<Cid> roots;
  for (char letter = 'a'; letter <= 'c'; ++letter) {
    std::ofstream(folder / "file") << std::string(60'000, letter);
    roots.push_back(
        must(node.add({.path = folder / "file", .options = {.copy = true}, .name = "set"}))
            .roots.at(0)
            .cid);
    collector.collect_if_due({});
    EXPECT_EQ(node.list({roots.front()}, [](const Entry&) {}).has_value(), letter != 'c');
  }
  EXPECT_EQ(node.get({.target = {roots.back()}}).status, Outcome::Status::completed);
}

}  // namespace
}  // namespace dagferry::test
