// Linked with the form that net/quic/ngtcp2.cpp takes when the library is missing.
#include <gmock/gmock.h>

#include "dagferry/address.hpp"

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
