// Compiled here, net/quic/ngtcp2.cpp takes the form that it has when ngtcp2 is missing, and the
// linker prefers that to the library's copy.
#include <gmock/gmock.h>

#include "dagferry/address.hpp"
#include "net/quic/ngtcp2.cpp"  // NOLINT(bugprone-suspicious-include)

namespace dagferry {
namespace {

TEST(WithoutQuic, AnAddressIsRefusedWithTheReason) {
  EXPECT_TRUE(parse_listen_address("/ip4/127.0.0.1/tcp/1"));
  const Result<std::string> refused = parse_listen_address("/ip4/127.0.0.1/udp/1/quic-v1");
  ASSERT_FALSE(refused);
  EXPECT_THAT(refused.error().message, testing::HasSubstr("was built without QUIC"));
}

}  // namespace
}  // namespace dagferry
