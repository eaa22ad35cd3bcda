#include "base/varint.hpp"
#include "dagferry/request.hpp"
#include "proto/names/message.hpp"
#include "support/check.hpp"

namespace dagferry::test {
namespace {

Result<names::Answer> answer_with(std::string_view name, std::string_view sequence) {
  return names::Answer::decode(must(from_dag_json(fmt::format(
      R"({{"later": 1, "versions": [{{"name": "{}", "sequence": {}, "root": {{"/": "bafkqaaa"}},)"
      R"("created": 1000, "bytes": 5, "profile": "sync", "omissions": true}}]}})",
      name, sequence))));
}

TEST(NameMessages, AreReadAsSpecified) {
  const NameVersion expected{.name = "photos",
                             .sequence = 7,
                             .root = must(Cid::parse("bafkqaaa")),
                             .created = Time(std::chrono::seconds(1)),
                             .bytes = 5,
                             .profile = "sync",
                             .has_omissions = true};
  EXPECT_EQ(must(answer_with("photos", "7")).versions, std::vector{expected});

  const Bytes frame = names::Question{"photos", "9f2c", 6}.encode();
  ByteView body = frame;
  EXPECT_EQ(read_varint(body).value_or(0), frame.size() - 1);
  EXPECT_EQ(must(to_dag_json(body)), R"({"after":6,"name":"photos","proof":"9f2c"})");
}

TEST(NameMessages, RefuseUnsafeNamesAndImpossibleNumbers) {
  for (const char* name : {"", "..", ".profile", "a/b", "a\\u001b[2J"})
    EXPECT_FALSE(answer_with(name, "1")) << name;
  for (const char* sequence : {"0", "-1", "9223372036854775807", "\"1\""})
    EXPECT_FALSE(answer_with("photos", sequence)) << sequence;
  EXPECT_FALSE(names::Question::decode(must(from_dag_json(R"({"after": 1})"))));
}

}  // namespace
}  // namespace dagferry::test
