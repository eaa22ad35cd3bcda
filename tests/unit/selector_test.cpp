#include "ipld/dag_json.hpp"
#include "ipld/select.hpp"
#include "support/check.hpp"
#include "support/dag.hpp"

namespace dagferry::test {
namespace {

using namespace ipld;

// Describes each visit as the fixtures do.
struct Recorder final : SelectionVisitor {
  std::vector<std::string> visits;

  void on_node(Path path, const Value& node, std::optional<Match> match) override {
    Value shown = Value::map_of("null", {});
    if (node.as<Map>() != nullptr) shown = Value::map_of("map", {});
    if (node.as<List>() != nullptr) shown = Value::map_of("list", {});
    if (node.as<bool>() != nullptr) shown = Value::map_of("bool", node);
    if (node.as<Integer>() != nullptr) shown = Value::map_of("int", node);
    if (const auto* text = node.as<std::string>()) {
      const Match part = match.value_or(Match());
      shown = Value::map_of("string", Value(text->substr(part.from, part.to - part.from)));
    }
    const Map visit{
        {"path", Value(format_path(path))}, {"node", shown}, {"matched", Value(match.has_value())}};
    visits.push_back(must(dag_json::encode(Value(visit))));
  }
  Result<void> on_link(Path /*path*/, const Cid& /*link*/, SelectorPtr /*selector*/) override {
    return {};
  }
  Result<void> check_view(std::string_view /*name*/) override { return {}; }
};

TEST(SelectorFixtures, VisitTheExpectedNodes) {
  REQUIRE_FIXTURES();
  auto hunks = read_testmark(fixtures() / "ipld-specs/selectors/fixtures/selector-fixtures-1.md");
  hunks.merge(
      read_testmark(fixtures() / "ipld-specs/selectors/fixtures/selector-fixtures-recursion.md"));
  std::size_t cases = 0;
  for (const auto& [label, data] : hunks) {
    if (!label.ends_with("/data")) continue;
    const std::string name = label.substr(0, label.find('/'));
    Recorder recorder;
    const SelectorPtr selector =
        must(compile_selector(must(dag_json::decode(hunks.at(name + "/selector")))));
    must(select(must(dag_json::decode(data)), selector, false, recorder));

    std::vector<std::string> expected;
    std::istringstream lines(hunks.at(name + "/expect-visit"));
    for (std::string line; std::getline(lines, line);) {
      expected.push_back(must(dag_json::encode(must(dag_json::decode(line)))));
    }
    EXPECT_EQ(recorder.visits, expected) << name;
    ++cases;
  }
  EXPECT_EQ(cases, 10U);
}

// The fixture writes its root in DAG-JSON, and views apply to DAG-PB, so it is encoded as that.
TEST(SelectorFixtures, ASliceOfAFileLoadsTheChunksThatHoldIt) {
  REQUIRE_FIXTURES();
  const auto folder = fixtures() / "ipld-specs/selectors/fixtures";
  const auto hunks = read_testmark(folder / "selector-fixtures-adl.md");
  Dag dag;
  must(read_car(as_bytes(read_file(folder / "selector-fixtures-adl.car")), &dag));
  const Value file = must(dag_json::decode(hunks.at("adl-interpreted/root")));
  const Cid root = dag.add(must(encode_dag_pb(file)), codec::dag_pb);

  const Loads loads = walk(dag, root, must(Query::from_json(hunks.at("adl-interpreted/selector"))));
  Bytes read;
  for (const Cid& chunk : std::span(loads.cids).subspan(1)) {
    append(read, *must(dag_json::decode(as_text(must(must(dag.get(chunk)))))).as<Bytes>());
  }
  const Value expected = must(dag_json::decode(hunks.at("adl-interpreted/expect-visit")));
  EXPECT_EQ(Value(read), *expected.find("node")->find("bytes"));
}

TEST(Selector, SaysWhatIsWrongWithAMistypedOne) {
  const std::map<std::string, std::string> complaints{
      {"{", "JSON is malformed"},
      {"[]", "exactly one key"},
      {R"({"&":{}})", "no clause '&'"},
      {R"({"a":{}})", "lacks its \">\""},
      {R"({"@":{}})", "outside any"},
      {R"({"R":{"l":{"none":{}},":>":{".":{}}}})", "needs an \"@\""},
      {R"({"R":{"l":5,":>":{"@":{}}}})", "\"l\" must be"},
      {R"({"r":{"^":2,"$":2,">":{".":{}}}})", "start before its end"},
      {R"({".":{"subset":{"[":5,"]":1}}})", "starts after its end"}};
  for (const auto& [text, complaint] : complaints) {
    EXPECT_THAT(error_of(Query::from_json(text)), is_error(ErrorCode::invalid_argument, complaint));
  }
}

TEST(Selector, ThatIsCostlyIsCutOff) {
  Value nested = Value::integer(0);
  for (int level = 0; level < 40; ++level) nested = Value(List{nested});
  const std::string step = R"({"i":{"i":0,">":{"@":{}}}})";
  const auto doubling =
      must(Query::from_json(R"({"R":{"l":{"none":{}},":>":{"|":[)" + step + "," + step + "]}}}"));
  Recorder recorder;
  EXPECT_EQ(error_of(select(nested, doubling.selector, false, recorder)).code, ErrorCode::limit);

  recorder.visits.clear();
  const auto vast = must(Query::from_json(R"({"r":{"^":0,"$":9223372036854775807,">":{".":{}}}})"));
  must(select(nested, vast.selector, false, recorder));
  EXPECT_EQ(recorder.visits.size(), 2U);
}

}  // namespace
}  // namespace dagferry::test
