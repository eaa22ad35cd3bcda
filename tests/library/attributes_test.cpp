// Modes and dates between nodes whose applications have a say.
#include "dagferry/node.hpp"
#include "support/check.hpp"
#include "support/hooks.hpp"

namespace dagferry::test {
namespace {

class AttributesUnderAPolicy : public testing::Test {
 protected:
  static constexpr auto private_mode =
      std::filesystem::perms::owner_read | std::filesystem::perms::owner_write;

  AttributesUnderAPolicy() {
    write_file(folder / "key", "secret");
    std::filesystem::permissions(folder / "key", private_mode);
  }

  // Returns the copy's mode.
  std::filesystem::perms fetch() {
    Node server = must(Node::open(folder / "server", {.policy = hooks}));
    const Serving serving = must(
        server.serve({.sources = {{.path = folder / "key"}}, .listen = {"/ip4/127.0.0.1/tcp/0"}}));
    const Outcome outcome =
        client.get({.target = {serving.roots().at(0).cid},
                    .sources = serving.addresses(),
                    .destination = {.kind = Destination::Kind::files, .path = folder / "copy"}});
    EXPECT_EQ(outcome.status, Outcome::Status::completed);
    return std::filesystem::status(folder / "copy").permissions();
  }

  TempFolder folder;
  std::shared_ptr<Hooks> hooks = std::make_shared<Hooks>();
  Node client = must(Node::open(folder / "client"));
};

TEST_F(AttributesUnderAPolicy, ComeWithARequestThatItAccepts) {
  std::atomic<int> requests = 0;
  hooks->request = [&requests](const auto&) {
    ++requests;
    return Admission{};
  };
  EXPECT_EQ(fetch(), private_mode);
  EXPECT_EQ(requests, 1);
}

TEST_F(AttributesUnderAPolicy, AreWithheldFromAPeerThatItHasNotAccepted) {
  hooks->request = [](const auto&) { return Admission{.action = Admission::Action::reject}; };
  write_file(folder / "twin", "secret");
  std::filesystem::permissions(folder / "twin", std::filesystem::perms::owner_all);
  must(client.add({.path = folder / "twin"}));
  EXPECT_EQ(fetch(), std::filesystem::perms::owner_all);
}

}  // namespace
}  // namespace dagferry::test
