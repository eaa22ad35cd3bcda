#include <nlohmann/json.hpp>

#include "car/reader.hpp"
#include "car/writer.hpp"
#include "support/check.hpp"
#include "support/dag.hpp"

namespace dagferry::test {
namespace {

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

TEST(CarFixtures, ReadAsTheManifestSays) {
  REQUIRE_FIXTURES();
  const std::vector<std::string> rows = split(read_file(fixtures() / "manifest.tsv"), '\n');
  ASSERT_GT(rows.size(), 40U);
  for (const std::string& row : std::span(rows).subspan(1)) {
    const std::vector<std::string> cells = split(row, '\t');
    SCOPED_TRACE(cells[0]);
    const std::string bytes = read_file(fixtures() / cells[0]);
    const auto content = read_car(as_bytes(bytes));
    if (cells[11].starts_with("invalid")) {
      EXPECT_THAT(error_of(content).message, testing::HasSubstr("at offset"));
      EXPECT_THAT(error_of(content).message,
                  testing::HasSubstr(cells[11].contains("version") ? "version" : "truncated"));
      continue;
    }
    std::vector<std::string> roots;
    for (const Cid& root : must(content).roots) roots.push_back(root.to_string());
    EXPECT_TRUE(car::looks_like_car(as_bytes(bytes).first(car::sniff_bytes)));
    EXPECT_EQ(roots, split(cells[3] == "-" ? "" : cells[3], ','));
    EXPECT_EQ(std::to_string(content->cids.size()), cells[4]);
    EXPECT_EQ(std::to_string(first_occurrences(content->cids).size()), cells[5]);
  }
}

TEST(CarFixtures, BlocksLieAtTheSpecifiedOffsets) {
  REQUIRE_FIXTURES();
  for (const std::string name : {"carv1-basic", "carv2-basic"}) {
    const auto folder = fixtures() / "ipld-specs/transport/car/fixture" / name;
    const std::string bytes = read_file(folder / (name + ".car"));
    car::Reader reader = must(car::Reader::open([rest = as_bytes(bytes)](MutableBytes out) mutable {
      const ByteView part = take(rest, out.size());
      copy_bytes(part, out);
      return Result<std::size_t>(part.size());
    }));
    const auto layout = nlohmann::json::parse(read_file(folder / (name + ".json")));
    for (const auto& expected : layout["blocks"]) {
      const car::Section section = must(must(reader.next()));
      EXPECT_EQ(expected["cid"]["/"], section.block.cid().to_string());
      EXPECT_EQ(section.offset, expected["blockOffset"]);
      EXPECT_EQ(section.block.data().size(), expected["blockLength"]);
    }
    EXPECT_FALSE(must(reader.next()));
  }
}

TEST(Car, EveryCutAndEveryFlippedByteNamesItsSection) {
  Dag dag;
  const std::vector<Cid> cids{dag.add_leaf(1, 200), dag.add(Bytes()), dag.add_leaf(2, 9)};
  Bytes whole = car::encode_header(std::span(cids).first(1));
  std::vector<std::size_t> starts{0};
  for (const Cid& cid : cids) {
    starts.push_back(whole.size());
    const Bytes block = must(must(dag.get(cid)));
    append(whole, car::encode_section_head(cid, block.size()));
    append(whole, block);
  }
  for (std::size_t at = 1; at < whole.size(); ++at) {
    const std::size_t start = *(std::ranges::upper_bound(starts, at) - 1);
    const std::string place = fmt::format("at offset {}:", start);
    const auto cut = read_car(ByteView(whole).first(at));
    if (at == start) {
      EXPECT_TRUE(cut) << "a cut between sections leaves a valid CAR";
    } else {
      EXPECT_THAT(error_of(cut), is_error(ErrorCode::corrupt, place));
    }
    // A changed codec gives another valid block, so the flips start at the hash.
    if (start == 0 || at < start + 4) continue;
    Bytes flipped = whole;
    flipped[at] ^= 1U;
    EXPECT_THAT(error_of(read_car(flipped)).message, testing::HasSubstr(place));
  }
}

}  // namespace
}  // namespace dagferry::test
