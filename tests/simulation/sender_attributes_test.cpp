#include "simulation/sender.hpp"

namespace dagferry::test {
namespace {

using graphsync::AttributeStatus;

// Asks for all of a tree's modes and dates, and collects the answer.
class AttributeAsker final : public Endpoint, private net::Protocol {
 public:
  explicit AttributeAsker(Simulation& simulation) : simulation_(&simulation) {}

  void ask(const Endpoint& peer, const Cid& root, const std::string& proof = {}) {
    const graphsync::AttributeRequest request{
        .root = root, .proof = proof, .choices = {graphsync::LinkChoice::send_rest}};
    answer.clear();
    simulation_->act(*this, [&] {
      stream_ = must(host.open_stream(must(host.find_connection(peer.id)), *this));
      host.write(stream_, SharedBytes(request.encode()));
    });
  }
  void give_up() {
    simulation_->act(*this, [&] { host.reset_stream(stream_); });
  }

  Bytes answer;
  bool was_reset = false;

 private:
  [[nodiscard]] std::string_view name() const override {
    return graphsync::attribute_protocol_name;
  }
  void on_accepted(net::StreamRef /*stream*/, Instant /*now*/) override {}
  void on_data(net::StreamRef stream, ByteView data, Instant now) override {
    append(answer, data);
    host.release_credit(stream, data.size(), now);
  }
  void on_ended(net::StreamRef /*stream*/, Instant /*now*/) override {}
  void on_failed(net::StreamRef /*stream*/, const Error& /*error*/, Instant /*now*/) override {
    was_reset = true;
  }

  Simulation* simulation_;
  net::StreamRef stream_;
};

class SenderAttributes : public SenderTest {
 protected:
  static constexpr std::size_t rate = 10'000;

  SenderAttributes() : SenderTest({}, {.send_rate = rate}) {
    std::vector<NamedAttributes> entries(3000);
    for (std::size_t at = 0; at < entries.size(); ++at)
      entries[at].name = fmt::format("{:030}", at);
    const Cid folder = must(build_folder_attributes(entries, blocks->consumer()));
    sender.config.find_attributes = [this, folder](const std::string&,
                                                   const graphsync::AttributeRequest& request)
        -> Result<std::optional<graphsync::StoredAttributes>> {
      if (!request.proof.empty()) return fail(ErrorCode::rejected, "wrong token");
      if (request.root != tree) return std::nullopt;
      return graphsync::StoredAttributes{{.tree = tree, .entry = {.entries = folder}},
                                         std::make_unique<storage::ApplicationStore>(blocks)};
    };
    simulation.connect(asker, sender);
  }

  std::shared_ptr<Dag> blocks = std::make_shared<Dag>();
  Cid tree = make_dag(1, 10);
  AttributeAsker& asker = simulation.add<AttributeAsker>();
};

TEST_F(SenderAttributes, ArriveWholeAtTheSendRate) {
  asker.ask(sender, tree);
  simulation.run_for(5s);
  EXPECT_THAT(static_cast<double>(asker.answer.size()), testing::DoubleNear(5 * rate, 1500));

  simulation.run_for(1min);
  ByteView rest = asker.answer;
  EXPECT_EQ(take(rest, 1).front(), std::to_underlying(AttributeStatus::found));
  FrameReader frames(unixfs::attribute_block_bytes_max);
  EXPECT_EQ(must(unixfs::AttributeRoot::decode(must(must(frames.read(rest))).view())).tree, tree);
  Dag copy;
  while (!rest.empty())
    copy.add(to_bytes(must(must(frames.read(rest))).view()), ipld::codec::dag_cbor);
  EXPECT_THAT(copy.cids(), testing::UnorderedElementsAreArray(blocks->cids()));
}

TEST_F(SenderAttributes, ShareTheSendRateWithBlocks) {
  mock.request(sender, make_dag(10, 10'000));
  asker.ask(sender, tree);
  simulation.run_for(10s);
  EXPECT_THAT(static_cast<double>(asker.answer.size()), testing::DoubleNear(5 * rate, 2500));
  EXPECT_THAT(static_cast<double>(sender.wire.total_traffic().sent_bytes),
              testing::DoubleNear(5 * rate, 2500));
}

TEST_F(SenderAttributes, ThatAreGivenUpCostOthersNoRate) {
  for (int count = 0; count < 100; ++count) {
    asker.ask(sender, tree);
    simulation.run_for(10ms);
    asker.give_up();
  }
  EXPECT_THAT(seconds_to_complete(mock.request(sender, sender.dag->add_leaf(1, rate))),
              testing::DoubleNear(1, 0.2));
}

TEST_F(SenderAttributes, AreAnsweredWithOneByteIfUnknownOrRefused) {
  asker.ask(sender, make_dag(1, 10));
  simulation.run_for(1s);
  EXPECT_THAT(asker.answer, ElementsAre(std::to_underlying(AttributeStatus::none)));
  asker.ask(sender, tree, "0123");
  simulation.run_for(1s);
  EXPECT_THAT(asker.answer, ElementsAre(std::to_underlying(AttributeStatus::refused)));

  EXPECT_FALSE(asker.was_reset);
  simulation.run_for(graphsync::attribute_stream_timeout);
  EXPECT_TRUE(asker.was_reset);
}

TEST_F(SenderAttributes, StopWhenAccessIsRevoked) {
  asker.ask(sender, tree);
  simulation.run_for(1s);
  const std::size_t before = asker.answer.size();
  simulation.act(sender, [&] {
    sender.attributes.revoke([](const std::string&, const std::string&) -> Result<void> {
      return fail(ErrorCode::rejected, "no longer allowed");
    });
  });
  simulation.run_for(1min);
  EXPECT_TRUE(asker.was_reset);
  EXPECT_LE(asker.answer.size(), before + net::TokenBucket::quantum(rate));
}

}  // namespace
}  // namespace dagferry::test
