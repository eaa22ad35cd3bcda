#include <nlohmann/json.hpp>

#include "ipld/codecs.hpp"
#include "ipld/dag_cbor.hpp"
#include "ipld/dag_json.hpp"
#include "support/check.hpp"
#include "support/dag.hpp"

namespace dagferry::test {
namespace {

namespace fs = std::filesystem;
using namespace ipld;

std::uint64_t codec_named(std::string_view name) {
  if (name.ends_with("dag-pb")) return codec::dag_pb;
  return name.ends_with("dag-cbor") ? codec::dag_cbor : codec::dag_json;
}

Result<Bytes> encode_as(std::uint64_t code, const Value& value) {
  if (code == codec::dag_cbor) return dag_cbor::encode(value);
  if (code == codec::dag_json) return to_bytes(as_bytes(TRY(dag_json::encode(value))));
  return encode_dag_pb(value);
}

std::string cid_as(std::uint64_t code, const Value& value) {
  return Dag().add(must(encode_as(code, value)), code).to_string();
}

TEST(CodecFixtures, EveryBlockEncodesToEachSiblingsCid) {
  REQUIRE_FIXTURES();
  std::size_t blocks = 0;
  for (const auto& folder : fs::directory_iterator(fixtures() / "codec-fixtures/fixtures")) {
    for (const auto& file : fs::directory_iterator(folder)) {
      SCOPED_TRACE(file.path());
      const Value value =
          must(decode(codec_named(file.path().native()), as_bytes(read_file(file))));
      for (const auto& sibling : fs::directory_iterator(folder)) {
        EXPECT_EQ(cid_as(codec_named(sibling.path().native()), value), sibling.path().stem());
      }
      ++blocks;
    }
  }
  EXPECT_EQ(blocks, 273U);
}

TEST(CodecFixtures, EveryNegativeCaseFails) {
  REQUIRE_FIXTURES();
  std::size_t cases = 0;
  for (const auto& file :
       fs::recursive_directory_iterator(fixtures() / "codec-fixtures/negative-fixtures")) {
    if (!file.is_regular_file()) continue;
    const std::uint64_t code = codec_named(file.path().parent_path().parent_path().native());
    for (const auto& one : nlohmann::ordered_json::parse(read_file(file))) {
      const bool accepted =
          one.contains("hex")
              ? decode(code, from_hex(one["hex"].get<std::string>())).has_value()
              : encode_as(code, must(dag_json::decode(one["dag-json"].dump()))).has_value();
      EXPECT_FALSE(accepted) << file.path() << one["name"];
      ++cases;
    }
  }
  EXPECT_EQ(cases, 89U);
}

TEST(CodecFixtures, TheSpecificationsCasesGiveTheirCids) {
  REQUIRE_FIXTURES();
  std::size_t checked = 0;
  for (const std::string name : {"dag-cbor", "dag-json", "dag-pb"}) {
    const auto hunks =
        read_testmark(fixtures() / "ipld-specs/codecs" / name / "fixtures/cross-codec/index.md");
    const std::string suffix = "/" + name + "/bytes";
    for (const auto& [label, hex] : hunks) {
      if (!label.ends_with(suffix)) continue;
      const Value value = must(decode(codec_named(name), from_hex(hex)));
      for (const std::string other : {"dag-cbor", "dag-json", "dag-pb"}) {
        const auto cid = hunks.find(
            fmt::format("{}/{}/cid", label.substr(0, label.size() - suffix.size()), other));
        if (cid == hunks.end()) continue;
        EXPECT_EQ(cid_as(codec_named(other), value), cid->second) << label << " as " << other;
        ++checked;
      }
    }
  }
  EXPECT_GT(checked, 500U);
}

TEST(DagCbor, RefusesWhatGoRefuses) {
  for (const char* hex :
       {"", "9f01ff", "1801", "190001", "fb7ff8000000000000", "f97c00", "0000", "a10101", "c101",
        "d82a4101", "d82a01", "5b7fffffffffffffff", "9b7fffffffffffffff", "f0"}) {
    EXPECT_FALSE(dag_cbor::decode(from_hex(hex))) << hex;
  }
}

TEST(DagCbor, AcceptsWhatGoAccepts) {
  EXPECT_EQ(must(dag_cbor::decode(from_hex("f93e00"))), Value(1.5));
  EXPECT_EQ(must(dag_cbor::decode(from_hex("fa3fc00000"))), Value(1.5));
  EXPECT_EQ(must(dag_cbor::decode(from_hex("f7"))), Value());
  const Value unsorted = must(dag_cbor::decode(from_hex("a2616201616102")));
  EXPECT_EQ(unsorted.as<Map>()->front().key, "b");
  EXPECT_EQ(dag_cbor::encode(unsorted), from_hex("a2616102616201"));
}

TEST(Codecs, BoundNestingAndItems) {
  Bytes deep(100'000, 0x81);
  deep.push_back(0);
  EXPECT_EQ(error_of(dag_cbor::decode(deep)).code, ErrorCode::limit);
  EXPECT_EQ(error_of(dag_json::decode(std::string(100'000, '['))).code, ErrorCode::limit);
  Bytes wide = from_hex("9a00100000");
  wide.resize(wide.size() + 0x100000);
  EXPECT_EQ(error_of(dag_cbor::decode(wide)).code, ErrorCode::limit);
}

TEST(DagJson, KeepsWholeFloatsFloatsAndTheFullRangeOfIntegers) {
  for (const char* text :
       {"1.0", "1e+21", "1.5e-7", "-18446744073709551616", "18446744073709551615"}) {
    EXPECT_EQ(must(dag_json::encode(must(dag_json::decode(text)))), text);
  }
  EXPECT_FALSE(dag_json::decode("18446744073709551616"));
  EXPECT_FALSE(dag_json::encode(Value("\xFF")));
}

}  // namespace
}  // namespace dagferry::test
