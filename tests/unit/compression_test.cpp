#include "proto/graphsync/compression.hpp"

#include <zstd.h>

#include "base/random.hpp"
#include "base/varint.hpp"
#include "ipld/cbor.hpp"
#include "proto/graphsync/extensions.hpp"
#include "proto/graphsync/inbox.hpp"
#include "support/check.hpp"

namespace dagferry::test {
namespace {

class Compression : public testing::Test {
 protected:
  using Status = graphsync::Status;
  static constexpr graphsync::WireId id{7};

  static graphsync::OutgoingMessage message_with(Bytes data, const Extensions& extensions = {}) {
    const ipld::Block block = must(ipld::Block::hash({}, SharedBytes(std::move(data))));
    graphsync::ResponseWriter writer;
    writer.add_entry(block.cid(), graphsync::Action::present);
    writer.add_block(block.cid(), block.data());
    return {.frame = writer.finish(id, Status::partial_response, extensions),
            .has_extensions = !extensions.empty(),
            .payload_bytes = block.data().size()};
  }

  static std::vector<graphsync::OutgoingMessage> compressed(std::uint64_t link_rate, auto... each) {
    std::vector<graphsync::OutgoingMessage> messages;
    (messages.push_back(std::move(each)), ...);
    return compress_messages(std::move(messages), id, link_rate);
  }

  static Bytes bytes_of(const graphsync::Frame& frame) {
    Bytes bytes;
    for (const SharedBytes& piece : frame.pieces) append(bytes, piece.view());
    return bytes;
  }

  static SharedBytes body_of(const graphsync::Frame& frame) {
    const SharedBytes bytes(bytes_of(frame));
    ByteView body = bytes.view();
    must(read_varint(body));
    return bytes.share(body);
  }

  static Bytes zstd_of(ByteView plain) {
    Bytes packed(ZSTD_compressBound(plain.size()));
    packed.resize(ZSTD_compress(packed.data(), packed.size(), plain.data(), plain.size(), 1));
    return packed;
  }

  static graphsync::Frame frame_around(ByteView packed) {
    Extensions extensions;
    ipld::cbor::write_bytes(extensions[graphsync::extension::zstd], packed);
    return graphsync::ResponseWriter().finish(id, Status::partial_response, extensions);
  }

  static Result<graphsync::Message> unpack(const graphsync::Frame& frame) {
    return decompress_message(must(graphsync::decode_message(body_of(frame))));
  }
};

TEST_F(Compression, GivesBackEachMessageAndCountsWhatCrossed) {
  const auto sent = compressed(0, message_with(Bytes(100'000, 1)), message_with(Bytes(9, 2)));
  ASSERT_EQ(sent.size(), 1U);
  EXPECT_LT(sent[0].frame.size, 400U);
  EXPECT_EQ(sent[0].payload_bytes, 100'009U);
  const auto responses = must(unpack(sent[0].frame)).responses;
  ASSERT_EQ(responses.size(), 2U);
  EXPECT_EQ(to_bytes(responses[0].entries.at(0).block->data().view()), Bytes(100'000, 1));
  EXPECT_EQ(to_bytes(responses[1].entries.at(0).block->data().view()), Bytes(9, 2));
  EXPECT_EQ(responses[0].wire_bytes + responses[1].wire_bytes, body_of(sent[0].frame).size());
  EXPECT_GT(responses[0].plain_bytes, 100'000U);
}

TEST_F(Compression, LeavesAloneNoiseAndWhatGoesOverAFastLink) {
  for (const std::size_t size : {2000U, 300'000U}) {
    Bytes noise(size);
    random_bytes(noise);
    EXPECT_EQ(bytes_of(compressed(0, message_with(noise)).at(0).frame),
              bytes_of(message_with(noise).frame));
    EXPECT_GT(compressed(1 << 30, message_with(Bytes(size))).at(0).frame.size, size);
    EXPECT_LT(compressed(100 << 20, message_with(Bytes(size))).at(0).frame.size, 400U);
  }
}

TEST_F(Compression, NeverTakesInAnExtensionOrWhatCameBefore) {
  const auto with_secret = [] { return message_with(Bytes(5000), {{"voucher", {0x41, 0x53}}}); };
  const auto sent =
      compressed(0, message_with(Bytes(5000)), with_secret(), message_with(Bytes(5000)));
  ASSERT_EQ(sent.size(), 3U);
  EXPECT_EQ(bytes_of(sent[1].frame), bytes_of(with_secret().frame));
  EXPECT_LT(sent[0].frame.size, 400U);
  EXPECT_EQ(bytes_of(sent[2].frame), bytes_of(sent[0].frame));
}

TEST_F(Compression, RefusesAllButOneBoundedFrameOfTheRequestsOwnBlocks) {
  const auto refusal = [](ByteView packed) {
    return error_of(unpack(frame_around(packed))).message;
  };
  const Bytes plain = bytes_of(message_with(Bytes(5000)).frame);
  const Bytes good = zstd_of(plain);
  must(unpack(frame_around(good)));

  EXPECT_THAT(refusal(zstd_of(Bytes((4 << 20) + 1))), testing::HasSubstr("unpacks to more than"));
  Bytes twice = good;
  append(twice, good);
  // The last has no size in its header.
  for (const Bytes& packed : {Bytes(), twice, to_bytes(ByteView(good).first(good.size() - 1)),
                              from_hex("28 b5 2f fd 00 58 09 00 00 61")})
    EXPECT_THAT(refusal(packed), testing::HasSubstr("not one zstd frame"));
  // It states one byte, and has two.
  EXPECT_THAT(refusal(from_hex("28 b5 2f fd 20 01 11 00 00 61 61")),
              testing::HasSubstr("malformed"));
  EXPECT_THAT(refusal(zstd_of(ByteView(plain).first(100))), testing::HasSubstr("ends within"));
  for (const graphsync::Frame& inner :
       {frame_around(good), graphsync::encode_request({.id = id}),
        graphsync::ResponseWriter().finish({8}, Status::cancelled, {})})
    EXPECT_THAT(refusal(zstd_of(bytes_of(inner))), testing::HasSubstr("holds more than"));
}

TEST_F(Compression, AJobUnpacksLittleAndNothingForAStranger) {
  const SharedBytes small = body_of(compressed(0, message_with(Bytes(2 << 20))).at(0).frame);
  graphsync::Inbox::Batch awaited{.frames = std::vector(1000, small)};
  graphsync::Inbox::Batch unasked = awaited;
  awaited.decode(true);
  ASSERT_EQ(awaited.unpacked, 1U);
  EXPECT_TRUE(graphsync::is_compressed(must(awaited.messages[1])));
  EXPECT_EQ(must(awaited.messages[0]).responses.size(), 1U);
  unasked.decode(false);
  ASSERT_EQ(unasked.unpacked, 1000U);
  EXPECT_TRUE(must(unasked.messages[0]).responses.empty());
}

TEST(LinkMeter, IsNotMisledByBurstsNorByASlowSender) {
  const auto rate_with = [](Duration within_message, Duration between_messages) {
    graphsync::LinkMeter meter;
    Instant now;
    for (int message = 0; message < 100; ++message) {
      meter.handle_data(50'000, true, now += between_messages);
      meter.handle_data(50'000, false, now += within_message);
    }
    return static_cast<double>(meter.rate()) / 1e6;
  };
  using std::chrono::microseconds;
  EXPECT_NEAR(rate_with(microseconds(10'000), {}), 10, 0.5);
  EXPECT_NEAR(rate_with({}, microseconds(10'000)), 120, 6);
  EXPECT_GT(rate_with(microseconds(50), microseconds(2000)), 400);
}

}  // namespace
}  // namespace dagferry::test
