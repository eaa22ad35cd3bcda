#include "dagferry/access.hpp"

#include <fstream>

#include "dagferry/upkeep.hpp"
#include "node/core.hpp"
#include "support/check.hpp"
#include "support/dag.hpp"
#include "support/memory_file_system.hpp"

namespace dagferry::test {
namespace {

TEST(Grants, LetTheHolderOfATicketFetchUntilTheyAreRevoked) {
  const TempFolder folder;
  std::ofstream(folder / "report") << "for one reader";
  Node server = must(Node::open(folder / "server"));
  const Cid root = must(server.add({.path = folder / "report", .is_private = true})).roots[0].cid;
  const Serving serving = must(server.serve({.listen = {"/ip4/127.0.0.1/tcp/0"}}));
  const Granted granted = must(Access(server).grant({.root = root, .label = "reader"}));

  const Ticket ticket = must(Ticket::parse(must(granted.ticket.encode())));
  EXPECT_EQ(must(ticket.copy_name()), "report");
  GetRequest request;
  must(ticket.apply_to(request));
  EXPECT_EQ(must(Node::open(folder / "early")).get(request).status, Outcome::Status::completed);

  EXPECT_EQ(must(Access(server).revoke("reader")).root, root);
  EXPECT_TRUE(Access(server).list().empty());
  EXPECT_EQ(must(Node::open(folder / "late")).get(request).status, Outcome::Status::failed);
}

TEST(Grants, EndAtOnceAlthoughTheCheckpointOfTheirRevocationFails) {
  MemoryFileSystem files;
  const auto opened = must(repo::Repo::open("/repo", {}, files));
  must(opened->catalog().add_grant(
      {.label = "reader", .root = Dag().add_leaf(1, 100), .secret = "secret"}));
  detail::ServedSet served;
  std::size_t ended = 0;
  detail::GrantKeeper keeper(*opened, served,
                             [&ended](const auto& grants) { ended += grants.size(); });
  must(keeper.load());
  files.fail_if(
      [](const MemoryFileSystem::Call& call) {
        return call.operation == MemoryFileSystem::Operation::write && call.path == "/repo/repo.db";
      },
      EIO);
  EXPECT_THAT(error_of(keeper.revoke("reader")).message, testing::HasSubstr("is revoked, but"));
  EXPECT_EQ(ended, 1U);
}

TEST(ServedShares, LoseThoseThatAreRemoved) {
  const TempFolder folder;
  Node node = must(Node::open(folder / "repo"));
  const Serving serving = must(node.serve({.listen = {"/ip4/127.0.0.1/tcp/0"}}));
  std::ofstream(folder / "kept") << "one";
  std::ofstream(folder / "removed") << "two";
  must(node.add({.path = folder / "kept"}));
  const detail::ServedSet& served = detail::Core::of(node).served();
  const repo::Shares kept = *served.shares();
  ASSERT_EQ(kept.size(), 1U);
  must(Upkeep(node).remove(must(node.add({.path = folder / "removed"})).roots.at(0).cid));
  EXPECT_EQ(*served.shares(), kept);
}

}  // namespace
}  // namespace dagferry::test
