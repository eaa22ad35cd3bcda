#include <future>

#include "dagferry/node.hpp"
#include "support/check.hpp"

namespace dagferry::test {
namespace {

GetRequest request_for_a_key() {
  return {
      must(Target::parse("ipns://k51qzi5uqu5dhdmyb9bd18pypu2wp5lpv2xnskfmrqa4lb5knqryrotb05e7or"))};
}

TEST(RoutingInTheLibrary, ObeysTheEnvironmentWhenTheApplicationSetsNothing) {
  ASSERT_STREQ(::secure_getenv("DAGFERRY_NETWORK"), "none");
  const TempFolder folder;
  Node node = must(Node::open(folder / "repo"));
  EXPECT_THAT(error_of(node.resolve_name(request_for_a_key())),
              is_error(ErrorCode::invalid_argument, "with the network 'none'"));
  EXPECT_THAT(error_of(node.serve({.listen = {"/ip4/127.0.0.1/tcp/0"}, .announce = true})),
              is_error(ErrorCode::invalid_argument, "give a bootstrap peer"));
  EXPECT_EQ(error_of(Node::open(folder / "other", {.routing = {.routers = {"a"}}})).code,
            ErrorCode::invalid_argument);
}

TEST(RoutingInTheLibrary, AServeReportsThatItCannotAnnounceAndLendsItsOptions) {
  const TempFolder folder;
  write_file(folder / "file", "data");
  Node plain = must(Node::open(folder / "plain"));
  const Serving no_dht = must(plain.serve({.listen = {"/ip4/127.0.0.1/tcp/0"}}));
  Node node = must(Node::open(folder / "repo"));
  std::promise<std::string> trouble;
  std::optional<Serving> serving = must(
      node.serve({.sources = {{folder / "file"}},
                  .listen = {"/ip4/127.0.0.1/tcp/0"},
                  .on_notice = [&](std::string_view text) { trouble.set_value(std::string(text)); },
                  .announce = true,
                  .routing = {RoutingOptions::Network::none, {}, no_dht.addresses()}}));
  EXPECT_THAT(trouble.get_future().get(), testing::HasSubstr("cannot announce"));
  EXPECT_THAT(error_of(node.resolve_name(request_for_a_key())),
              is_error(ErrorCode::not_found, "the LAN DHT: no bootstrap peer answered"));
  serving.reset();
  EXPECT_EQ(error_of(node.resolve_name(request_for_a_key())).code, ErrorCode::invalid_argument);
}

}  // namespace
}  // namespace dagferry::test
