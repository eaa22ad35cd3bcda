#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "dagferry/transfer.hpp"
#include "ipld/block.hpp"
#include "ipld/multibase.hpp"
#include "support/check.hpp"

namespace dagferry::test {
namespace {

using testing::ElementsAre;

constexpr const char* hello = "bafkreifzjut3te2nhyekklss27nh3k72ysco7y32koao5eei66wof36n5e";

std::string quoted_cell(const std::string& line) {
  std::string cell = line.substr(line.find('"') + 1);
  cell.erase(cell.rfind('"'));
  while (cell.contains("\\x00")) cell.replace(cell.find("\\x00"), 4, 1, '\0');
  return cell;
}

TEST(MultibaseFixtures, EncodeAndDecode) {
  REQUIRE_FIXTURES();
  std::size_t rows = 0;
  for (const std::string name :
       {"basic", "leading_zero", "two_leading_zeros", "case_insensitivity"}) {
    std::istringstream table(read_file(fixtures() / "multibase" / (name + ".csv")));
    std::string line;
    std::getline(table, line);
    const std::string input = quoted_cell(line);
    while (std::getline(table, line)) {
      if (line.starts_with("base256emoji")) continue;
      const std::string text = quoted_cell(line);
      EXPECT_EQ(as_text(must(multibase::decode(text))), input) << line;
      if (name != "case_insensitivity") {
        EXPECT_EQ(multibase::encode(text[0], as_bytes(input)), text);
      }
      ++rows;
    }
  }
  EXPECT_EQ(rows, (3U * 22) + 12);
}

TEST(Multibase, KeepsTheLargestNumberOfEachLength) {
  for (const char base : {'9', 'k', 'z'}) {
    for (Bytes bytes{0}; bytes.size() < 40; bytes.push_back(0xFF))
      EXPECT_EQ(must(multibase::decode(multibase::encode(base, bytes))), bytes);
  }
}

TEST(UnixfsFixtures, WellKnownBlocksAndTheIdentityLimit) {
  REQUIRE_FIXTURES();
  const auto known =
      nlohmann::json::parse(read_file(fixtures() / "ipfs-specs/unixfs-well-known.json"));
  for (const auto& block : known["blocks"]) {
    for (const std::string text : block["cids"]) {
      const SharedBytes bytes(from_hex(block["block_hex"].get<std::string>()));
      EXPECT_EQ(must(ipld::Block::verify(must(Cid::parse(text)), bytes)).cid().to_string(), text);
    }
  }
  for (const auto& one : known["identity_limit"]) {
    const Cid cid = must(Cid::parse(one["cid"].get<std::string>()));
    EXPECT_EQ(ipld::Block::inlined(cid).has_value(), one["valid"]);
  }
}

TEST(Cid, ReadsAnyBaseAndWritesTheUsualOne) {
  const Cid cid = must(Cid::parse(hello));
  for (const char base : std::string("BfFkzmu")) {
    EXPECT_EQ(must(Cid::parse(multibase::encode(base, cid.bytes()))).to_string(), hello);
  }
  EXPECT_EQ(cid.codec(), ipld::codec::raw);
  EXPECT_EQ(cid.hash_code(), ipld::hash::sha2_256);
}

TEST(Cid, SaysWhatIsWrongWithAMistypedOne) {
  const std::string good = hello;
  const auto complaint = [](const std::string& text) { return error_of(Cid::parse(text)); };
  EXPECT_THAT(complaint(""), is_error(ErrorCode::invalid_argument, "it is empty"));
  EXPECT_THAT(complaint(good.substr(0, 33)), is_error(ErrorCode::invalid_argument, "cut short"));
  EXPECT_THAT(complaint(good + "aaaaaa"),
              is_error(ErrorCode::invalid_argument, "follow the CID's end"));
  EXPECT_THAT(complaint("bafk1"),
              is_error(ErrorCode::invalid_argument, "'1' is not a base32 character"));
  EXPECT_THAT(complaint("Qmabc"), is_error(ErrorCode::invalid_argument, "46 characters, not 5"));
  EXPECT_THAT(complaint("photos"),
              is_error(ErrorCode::invalid_argument, "no multibase starts with 'p'"));
}

TEST(Block, IsMadeOnlyFromBytesThatMatchAHashWeHave) {
  const SharedBytes text(to_bytes(as_bytes("hello world")));
  EXPECT_TRUE(ipld::Block::verify(must(Cid::parse(hello)), text));
  EXPECT_EQ(error_of(ipld::Block::verify(must(Cid::parse(hello)), {})).code, ErrorCode::corrupt);
  EXPECT_THAT(error_of(ipld::Block::hash({.hash = 0x1e}, text)),
              is_error(ErrorCode::unsupported, "0x1e"));
  EXPECT_EQ(error_of(ipld::Block::hash({.digest_size = 4}, text)).code, ErrorCode::unsupported);
  EXPECT_EQ(error_of(ipld::Block::hash({.digest_size = 65}, text)).code, ErrorCode::unsupported);
}

TEST(Block, CannotChooseItsCidThroughAPrefixThatSpellsVersion0) {
  const ipld::Prefix prefix{.version = 0x12, .codec = 32, .hash = ipld::hash::identity};
  EXPECT_THAT(error_of(ipld::Block::hash(prefix, SharedBytes(Bytes(30, 7)))),
              is_error(ErrorCode::corrupt, "version is unknown"));
}

TEST(Target, ReadsThePastedForms) {
  const std::string cid = hello;
  EXPECT_THAT(must(Target::parse(cid + "//a%20b/c/")).path, ElementsAre("a%20b", "c"));
  EXPECT_THAT(must(Target::parse("/ipfs/" + cid + "/a")).path, ElementsAre("a"));
  EXPECT_THAT(must(Target::parse("ipfs://" + cid + "/a%20b/100%?x=1")).path,
              ElementsAre("a b", "100%"));
  EXPECT_EQ(must(Target::parse(" " + cid + "\n")).root.to_string(), cid);
  EXPECT_EQ(error_of(Target::parse("/ipld/example.org")).code, ErrorCode::invalid_argument);
}

TEST(Text, EscapesWhatATerminalWouldActOn) {
  EXPECT_EQ(escape("a\u200f\u200e\u061c\u200b\u200d"),
            R"(a\xe2\x80\x8f\xe2\x80\x8e\xd8\x9c\xe2\x80\x8b\xe2\x80\x8d)");
  EXPECT_EQ(escape("a\u0301\u0301\u0301\u0301\u0301b"), "a\u0301\u0301\u0301\u0301\\xcc\\x81b");
  for (const char* name : {"e\u0301", "\u0645\u06cc\u200c\u0631", "\u2764\ufe0f\u200d\U0001f525"})
    EXPECT_EQ(escape(name), name);
  EXPECT_EQ(escape("a\nb\\c\x1b\xff\xc2\x9b水"), "a\\nb\\\\c\\x1b\\xff\\xc2\\x9b水");
  EXPECT_FALSE(is_utf8("\xc0\xaf"));
  EXPECT_FALSE(is_utf8("\xed\xa0\x80"));
}

}  // namespace
}  // namespace dagferry::test
