#include "fetch/attribute_download.hpp"
#include "net/multistream.hpp"
#include "proto/graphsync/attribute_upload.hpp"
#include "support/check.hpp"
#include "support/dag.hpp"

namespace dagferry::test {
namespace {

using graphsync::LinkChoice;

unixfs::EntryAttributes dated(std::int64_t seconds, Cid entries = {}) {
  return {{0640, {{seconds, 999'999'999}}}, std::move(entries)};
}

class AttributeDag : public testing::Test {
 protected:
  // The entry with the number `touched` has another date than usual.
  Cid add_folder(int files, int seed = 0, int touched = -1) {
    std::vector<NamedAttributes> entries;
    entries.reserve(files);
    for (int at = 0; at < files; ++at)
      entries.push_back({fmt::format("file {}", at), dated(at == touched ? -1 : seed + at)});
    return must(build_folder_attributes(entries, sender->consumer()));
  }

  unixfs::AttributeRoot add_tree(int touched_folder = -1) {
    std::vector<NamedAttributes> entries;
    entries.reserve(30);
    for (int at = 0; at < 30; ++at)
      entries.push_back({fmt::format("{}", at),
                         dated(0, add_folder(20, 100 * at, at == touched_folder ? 0 : -1))});
    return {tree, {}, dated(0, must(build_folder_attributes(entries, sender->consumer())))};
  }

  struct Exchange {
    std::size_t bytes = 0;
    std::size_t round_trips = 0;
  };

  // A byte at a time. The link breaks after `bytes_max`.
  Result<Exchange> exchange(const unixfs::AttributeRoot& root, std::size_t bytes_max = SIZE_MAX) {
    graphsync::AttributeUpload upload({root, std::make_unique<storage::ApplicationStore>(sender)});
    std::vector choices{LinkChoice::send};
    fetch::AttributeDownload download(tree, {.choices = choices}, received,
                                      std::make_unique<ipld::SeenCache>(1 << 12), quota);
    Exchange done;
    for (; !download.root() && !choices.empty(); ++done.round_trips) {
      upload.add_choices(std::exchange(choices, {}));
      Bytes bytes;
      while (upload.is_runnable()) must(upload.run(bytes));
      if (flips_a_bit && done.round_trips > 0) bytes.back() ^= 1U;
      for (const std::uint8_t byte : bytes) {
        if (++done.bytes > bytes_max) return done;
        TRY(download.take({&byte, 1}, choices));
      }
    }
    EXPECT_EQ(download.root(), must(root.to_block()).cid());
    return done;
  }

  bool has_received(const unixfs::AttributeRoot& root) {
    return must(fetch::HeldAttributes(received, std::make_unique<ipld::SeenCache>(1 << 12))
                    .is_whole(must(root.to_block()).cid()));
  }

  std::shared_ptr<Dag> sender = std::make_shared<Dag>();
  Cid tree = Dag().add_leaf(1, 1);
  storage::ApplicationStore received{std::make_shared<Dag>()};
  std::uint64_t quota = UINT64_MAX;
  bool flips_a_bit = false;
};

TEST_F(AttributeDag, ALargeFolderIsSplitSoThatAChangeReplacesTwoBlocks) {
  const Cid entries = add_folder(6000);
  const std::size_t blocks = sender->size();
  EXPECT_GT(blocks, 16U);
  add_folder(6000, 0, 77);
  EXPECT_EQ(sender->size(), blocks + 2);

  storage::ApplicationStore store(sender);
  auto folder = must(unixfs::FolderAttributes::load(store, entries));
  for (int at = 0; at < 6000; at += 97) {
    const unixfs::Attributes found = must(folder.find(fmt::format("file {}", at))).attributes;
    EXPECT_EQ(found.mode, 0640U);
    EXPECT_EQ(must(found.mtime).seconds, at);
    EXPECT_EQ(must(found.mtime).nanoseconds, 999'999'999U);
  }
  EXPECT_FALSE(must(folder.find("another")).attributes.any());
}

TEST_F(AttributeDag, OnlyWhatTheReceiverLacksMoves) {
  const unixfs::AttributeRoot first = add_tree();
  const Exchange whole = must(exchange(first));
  EXPECT_TRUE(has_received(first));
  EXPECT_EQ(whole.round_trips, 3U);

  const Exchange again = must(exchange(first));
  EXPECT_EQ(again.round_trips, 1U);
  EXPECT_LT(again.bytes, 128U);

  const unixfs::AttributeRoot second = add_tree(7);
  EXPECT_LT(must(exchange(second)).bytes, whole.bytes / 5);
  EXPECT_TRUE(has_received(second));
}

TEST_F(AttributeDag, ALinkThatKeepsBreakingGetsThereInTheEnd) {
  const unixfs::AttributeRoot root = add_tree();
  int attempts = 0;
  for (; !has_received(root) && attempts < 20; ++attempts) must(exchange(root, 2500));
  EXPECT_THAT(attempts, testing::AllOf(testing::Gt(3), testing::Lt(20)));
}

TEST_F(AttributeDag, WrongBytesAnotherTreeAndTooMuchAreRefused) {
  unixfs::AttributeRoot root = add_tree();
  quota = 3000;
  EXPECT_THAT(error_of(exchange(root)), is_error(ErrorCode::limit, "too many entries"));
  flips_a_bit = true;
  EXPECT_THAT(error_of(exchange(add_tree(1))), is_error(ErrorCode::corrupt, "do not match"));
  root.path = {"elsewhere"};
  EXPECT_THAT(error_of(exchange(root)), is_error(ErrorCode::corrupt, "another tree"));
}

TEST(AttributeRequest, IsDeclinedByAPeerWithoutTheProtocolWhateverItsLength) {
  for (const std::size_t name_bytes : {0, 940, 941, 942, 943, 944, 945, 946, 947, 948, 4000}) {
    const graphsync::AttributeRequest request{
        Dag().add_leaf(1, 1), {std::string(name_bytes, '\n')}, "proof", 7, {LinkChoice::send}};
    const Bytes encoded = request.encode();

    using Role = net::Multistream::Role;
    net::Multistream opener(Role::opener, {std::string(graphsync::attribute_protocol_name)});
    net::Multistream accepter(Role::accepter, {"/other"});
    Bytes sent = opener.take_output();
    append(sent, encoded);
    ByteView unread = sent;
    must(accepter.handle_bytes(unread));
    const Bytes answer = accepter.take_output();
    unread = answer;
    EXPECT_EQ(error_of(opener.handle_bytes(unread)).code, ErrorCode::unsupported);

    graphsync::AttributeRequestReader reader;
    std::optional<graphsync::AttributeRequest> read;
    for (const std::uint8_t byte : encoded) {
      ASSERT_FALSE(read);
      unread = {&byte, 1};
      read = must(reader.read(unread));
    }
    EXPECT_EQ(must(read).encode(), encoded);
  }
}

}  // namespace
}  // namespace dagferry::test
