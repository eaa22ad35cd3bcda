#include "dagferry/file_reader.hpp"

#include <random>

#include "support/check.hpp"

namespace dagferry::test {
namespace {

class RandomAccess : public testing::Test {
 protected:
  static constexpr std::size_t mebibyte = 1 << 20;

  // Its second and third mebibytes repeat the first.
  void serve(std::size_t size, Profile profile = Profile::unixfs_v1_2025) {
    content.resize(size);
    for (std::size_t at = 0; at + 8 <= size; at += 8) {
      const std::uint64_t word = noise();
      std::memcpy(&content[at], &word, 8);
    }
    for (const std::size_t copy : {mebibyte, 2 * mebibyte})
      std::memcpy(&content[copy], content.data(), mebibyte);
    std::filesystem::create_directories(folder / "source/inner");
    write_file(folder / "source/inner/file", content);
    serving.reset();
    serving = must(
        server.serve({.sources = {{.path = folder / "source", .options = {.profile = profile}}},
                      .listen = {"/ip4/127.0.0.1/tcp/0"}}));
    request = {.target = {serving->roots().at(0).cid, {"inner", "file"}},
               .sources = serving->addresses()};
  }

  void expect_range(OpenFile& file, std::size_t offset, std::size_t size) const {
    Bytes out(size);
    out.resize(must(file.read(offset, out)));
    EXPECT_TRUE(as_text(out) == std::string_view(content).substr(offset, size))
        << size << " bytes at " << offset;
  }

  // Waits until this much has arrived in all, and returns what has.
  std::uint64_t received(std::uint64_t at_least = 0) {
    using std::chrono::seconds;
    while (const auto event = must(events.next(seconds(received_bytes < at_least ? 300 : 0)))) {
      if (event->kind == Event::Kind::block_received) received_bytes += event->block.wire_bytes;
    }
    return received_bytes;
  }

  std::mt19937_64 noise{1};
  TempFolder folder;
  Node server = must(Node::open(folder / "server"));
  Node client = must(Node::open(folder / "client"));
  Subscription events = must(client.subscribe());
  std::uint64_t received_bytes = 0;
  std::optional<Serving> serving;
  std::string content;
  GetRequest request;
};

TEST_F(RandomAccess, GivesTheRightBytesWhateverTheProfileAndTheCache) {
  for (const Profile profile : {Profile::unixfs_v1_2025, Profile::unixfs_v0_2015, Profile::sync}) {
    serve((6 * mebibyte) + 13, profile);
    for (const std::size_t cache_bytes : {0UZ, 2 * mebibyte}) {
      OpenFile file = must(FileReader(client, {cache_bytes}).open(request));
      ASSERT_EQ(file.size(), content.size());
      expect_range(file, 0, content.size() + 1);
      expect_range(file, content.size(), 1);
      for (std::size_t round = 0, end = 0; round < 12; ++round) {
        const std::size_t offset = round % 3 == 0 ? noise() % content.size() : end;
        const std::size_t size = noise() % (round % 2 == 0 ? 100 : mebibyte);
        expect_range(file, offset, size);
        end = std::min(offset + size, content.size());
      }
    }
  }
}

TEST_F(RandomAccess, FetchesOnlyWhatIsReadAndReadsAheadInSequence) {
  serve(16 * mebibyte);
  const FileReader reader(client);
  OpenFile file = must(reader.open(request));
  expect_range(file, (5 * mebibyte) + 7, 100);
  expect_range(file, 15 * mebibyte, 100);
  EXPECT_LT(received(2 * mebibyte), 3 * mebibyte);

  expect_range(file, 7 * mebibyte, 3 * mebibyte);
  expect_range(file, 10 * mebibyte, 1);
  EXPECT_GE(received(7 * mebibyte), 7 * mebibyte);

  serving.reset();
  OpenFile again = must(reader.open(request));
  expect_range(again, 5 * mebibyte, mebibyte);
}

TEST_F(RandomAccess, AFullCacheForgetsWhatWasUsedLongestAgo) {
  serve(8 * mebibyte);
  const FileReader reader(client, {.cache_bytes = 3 * mebibyte, .read_ahead_bytes = 0});
  OpenFile file = must(reader.open(request));
  for (const std::size_t chunk : {3UZ, 4UZ, 3UZ, 6UZ}) expect_range(file, chunk * mebibyte, 1);
  serving.reset();
  expect_range(file, 3 * mebibyte, 1);
  Bytes out(1);
  EXPECT_FALSE(file.read(4 * mebibyte, out));
}

TEST_F(RandomAccess, TellsAnAbsentPathFromAnAbsentBlock) {
  serve(3 * mebibyte);
  const FileReader reader(client);
  EXPECT_EQ(must(must(reader.find(request))).size, content.size());
  request.target.path = {"inner"};
  EXPECT_EQ(must(must(reader.find(request))).type, Entry::Type::folder);
  EXPECT_THAT(error_of(reader.open(request)), is_error(ErrorCode::invalid_argument, "not a file"));
  request.target.path = {"inner", "other"};
  EXPECT_FALSE(must(reader.find(request)));
  EXPECT_THAT(error_of(reader.open(request)), is_error(ErrorCode::not_found, "inner/other"));

  write_file(folder / "unshared", "something else");
  request.target = {
      must(client.add({.path = folder / "unshared", .only_hash = true})).roots[0].cid};
  EXPECT_EQ(error_of(reader.find(request)).code, ErrorCode::not_found);
}

TEST_F(RandomAccess, AStoppedReadCanBeTriedAgain) {
  serve(4 * mebibyte);
  OpenFile file = must(FileReader(client).open(request));
  const std::stop_source stop;
  stop.request_stop();
  Bytes out(10);
  EXPECT_EQ(error_of(file.read(0, out, {.stop = stop.get_token()})).code, ErrorCode::interrupted);
  expect_range(file, 0, content.size());
}

}  // namespace
}  // namespace dagferry::test
