// A whole new kind of source, which needs no change to fetch/.
#include <deque>

#include "fetch/source.hpp"
#include "simulation/channels.hpp"

namespace dagferry::test {
namespace {

// Gives single blocks from a DAG in memory, each after a delay.
class MemorySource final : public fetch::Source {
 public:
  explicit MemorySource(Dag& dag) : dag_(&dag) {}

  [[nodiscard]] std::string name() const override { return "memory"; }
  [[nodiscard]] fetch::Capabilities capabilities() const override { return {.in_flight_max = 16}; }
  [[nodiscard]] fetch::Activity activity() const override {
    return {.link = {.received_bytes = received_bytes_}, .data_is_due = !requests_.empty()};
  }

  void connect(Instant /*now*/) override {
    ++connects;
    is_frozen = false;
    events_.emplace_back(fetch::Connected{});
  }
  void disconnect(const std::optional<Error>& /*stall*/, Instant /*now*/) override {
    requests_.clear();
    events_.clear();
  }
  void request(const fetch::Request& request, Instant now) override {
    requests_[request.id] = {request.root, now + 10ms};
  }
  void cancel(RequestId request, Instant /*now*/) override { requests_.erase(request); }

  std::optional<fetch::Event> poll(Instant now) override {
    if (events_.empty() && poll_timeout() <= now) answer_first();
    if (events_.empty()) return std::nullopt;
    fetch::Event event = std::move(events_.front());
    events_.pop_front();
    return event;
  }
  [[nodiscard]] Instant poll_timeout() const override {
    return requests_.empty() || is_frozen ? never : requests_.begin()->second.second;
  }

  int connects = 0;
  // It answers nothing until it is connected anew.
  bool is_frozen = false;

 private:
  void answer_first() {
    const auto request = requests_.extract(requests_.begin());
    const Cid& cid = request.mapped().first;
    const std::optional<Bytes> data = must(dag_->get(cid));
    if (data) {
      const std::size_t size = data->size();
      const auto block = std::make_shared<const ipld::Block>(
          must(ipld::Block::verify(cid, SharedBytes(Bytes(*data)))));
      received_bytes_ += size;
      events_.emplace_back(fetch::Blocks{
          .request = request.key(), .entries = {{.cid = cid, .block = block}}, .wire_bytes = size});
    }
    using enum fetch::Ended::How;
    events_.emplace_back(fetch::Ended{request.key(), data ? finished : dont_have});
  }

  Dag* dag_;
  std::map<RequestId, std::pair<Cid, Instant>> requests_;
  std::deque<fetch::Event> events_;
  std::uint64_t received_bytes_ = 0;
};

class NewSource : public testing::Test {
 protected:
  // Starts a stream from the peer, and lets the source join that.
  const Fetch& fetch_and_join(std::uint64_t rate_limit = 0) {
    const Fetch& fetch = client.fetch(
        peer, root, {.protocol = Protocol::automatic, .monitor = {}, .rate_limit = rate_limit});
    run_to_block(simulation, fetch, 10);
    simulation.act(client,
                   [&] { must(client.transfers.find(fetch.transfer)->add_source(source)); });
    return fetch;
  }

  Simulation simulation{{.bytes_per_second = 256 << 10, .socket_buffer_bytes = 32 << 10}};
  Peer& client = simulation.add<Peer>();
  Peer& peer = simulation.add<Peer>();
  Cid root = peer.dag().add_tree(2048, 16 << 10);
  std::shared_ptr<MemorySource> source = std::make_shared<MemorySource>(peer.dag());
};

TEST_F(NewSource, JoinsARunningFetchAndTakesItsShare) {
  const Fetch& fetch = fetch_and_join();
  EXPECT_EQ(finish(simulation, fetch, 30s), "completed") << "the peer alone needs 128 s";
  EXPECT_EQ(fetch.disk->written, walk(peer.dag(), root).cids);
  EXPECT_EQ(fetch.ended().sources.at(1).source, "memory");
  EXPECT_GT(fetch.ended().sources.at(1).blocks, 1024U);
  EXPECT_TRUE(comes_to_rest(simulation, client, peer));
}

TEST_F(NewSource, IsPacedWatchedAndRestartedWithNoCodeOfItsOwn) {
  const Instant start = simulation.now();
  const Fetch& fetch = fetch_and_join(mebibyte);
  run_to_block(simulation, fetch, 200);
  peer.reachable = false;
  simulation.kill(peer);
  source->is_frozen = true;
  EXPECT_EQ(finish(simulation, fetch), "completed");
  EXPECT_EQ(source->connects, 2);
  EXPECT_GT(fetch.ended_at - start, 30s + 31s) << "one stall interval, and 32 MiB at the limit";
}

}  // namespace
}  // namespace dagferry::test
