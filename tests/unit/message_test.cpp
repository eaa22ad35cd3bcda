#include "proto/graphsync/message.hpp"

#include "base/frame_reader.hpp"
#include "ipld/dag_cbor.hpp"
#include "support/check.hpp"
#include "support/dag.hpp"

namespace dagferry::test {
namespace {

using namespace graphsync;

Bytes flatten(const Frame& frame) {
  Bytes bytes;
  for (const SharedBytes& piece : frame.pieces) append(bytes, piece.view());
  EXPECT_EQ(bytes.size(), frame.size);
  return bytes;
}

// One byte at a time.
SharedBytes unframe(const Frame& frame) {
  FrameReader reader(4 << 20);
  for (const std::uint8_t& byte : flatten(frame)) {
    ByteView input(&byte, 1);
    if (auto whole = must(reader.read(input))) return *whole;
  }
  throw std::runtime_error("the frame is not whole");
}

Result<Message> decode_json(const std::string& fields) {
  return decode_message(SharedBytes(must(from_dag_json(R"({"gs2":{)" + fields + "}}"))));
}

Frame sample_response() {
  ResponseWriter writer;
  for (const std::size_t size : {0U, 70'000U, 9U}) {
    const ipld::Block block = must(ipld::Block::hash({}, SharedBytes(Bytes(size, 7))));
    writer.add_entry(block.cid(), Action::present);
    writer.add_block(block.cid(), block.data());
  }
  writer.add_entry(Dag().add_leaf(1, 8), Action::missing);
  return writer.finish({9}, Status::completed_partial, {{"long name", {0xF6}}, {"z", {0x01}}});
}

TEST(Message, HasTheBytesThatGoWrites) {
  EXPECT_EQ(flatten(encode_empty_message()), from_hex("06 a1 63 67 73 32 a0"));
  EXPECT_EQ(flatten(encode_request({.type = Request::Type::cancel})),
            from_hex("27 a1 63 67 73 32 a1 63 72 65 71 81 a2 62 69 64 50" + std::string(32, '0') +
                     "64 74 79 70 65 61 63"));
}

TEST(Message, IsCanonicalAndReadsBack) {
  const SharedBytes response = unframe(sample_response());
  const SharedBytes request = unframe(encode_request(
      {{1}, Request::Type::start, Dag().add_leaf(1, 8), {0xA0}, -3, {{"x", {0xF6}}}}));
  for (const SharedBytes& body : {response, request}) {
    EXPECT_EQ(ipld::dag_cbor::encode(must(ipld::dag_cbor::decode(body.view()))),
              to_bytes(body.view()));
  }
  EXPECT_EQ(must(decode_message(request)).requests.at(0).priority, -3);
  const Response decoded = must(decode_message(response)).responses.at(0);
  EXPECT_EQ(decoded.wire_bytes, response.size());
  EXPECT_EQ(decoded.extensions.at("z"), Bytes{1});
  ASSERT_EQ(decoded.entries.size(), 4U);
  EXPECT_EQ(decoded.entries[0].block->data().size(), 0U);
  EXPECT_EQ(decoded.entries[1].block->data().size(), 70'000U);
  EXPECT_EQ(decoded.entries[3].block, nullptr);
}

TEST(Message, TakesEveryStatusAndActionAndNoOthers) {
  const std::string id = R"("reqid":{"/":{"bytes":"AAAAAAAAAAAAAAAAAAAAAA"}})";
  const std::set known{10, 11, 12, 13, 14, 15, 20, 21, 30, 31, 32, 33, 34, 35};
  for (int status = 0; status < 300; ++status) {
    EXPECT_EQ(decode_json(fmt::format(R"("rsp":[{{{},"stat":{}}}])", id, status)).has_value(),
              known.contains(status));
  }
  for (const std::string action : {"p", "d", "m", "s", "x", "pd", ""}) {
    const auto message = decode_json(
        fmt::format(R"("rsp":[{{{},"stat":14,"meta":[[{{"/":"bafkqaaa"}},"{}"]]}}])", id, action));
    EXPECT_EQ(message.has_value(), action.size() == 1 && action != "x") << action;
  }
  for (const std::string& fields :
       {std::string(R"("new":[])"), R"("rsp":[{)" + id + "}]", std::string(R"("blk":[[]])"),
        std::string(R"("req":[{"id":{"/":{"bytes":"AA"}},"type":"c"}])")}) {
    EXPECT_EQ(error_of(decode_json(fields)).code, ErrorCode::protocol) << fields;
  }
}

TEST(Message, ThatIsDamagedNeverYieldsABlockThatDoesNotMatch) {
  const Bytes good = to_bytes(unframe(sample_response()).view());
  std::size_t refused = 0;
  for (std::size_t at = 0; at < good.size(); at += at > 60 && at < 70'000 ? 1000 : 1) {
    EXPECT_FALSE(decode_message(SharedBytes(to_bytes(ByteView(good).first(at)))));
    for (const std::uint8_t flip : {0x01, 0x20, 0x80, 0xFF}) {
      Bytes damaged = good;
      damaged[at] ^= flip;
      const auto message = decode_message(SharedBytes(damaged));
      refused += message ? 0 : 1;
      if (!message || message->responses.empty()) continue;
      for (const graphsync::Entry& entry : message->responses[0].entries) {
        EXPECT_TRUE(!entry.block || ipld::Block::verify(entry.cid, entry.block->data()));
      }
    }
  }
  EXPECT_GT(refused, 100U);
}

}  // namespace
}  // namespace dagferry::test
