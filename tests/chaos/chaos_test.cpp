// Several nodes do everything at once, while links and machines fail. `scripts/soak` runs many
// seeds.
#include <cstdlib>

#include "base/numbers.hpp"
#include "simulation/channels.hpp"

namespace dagferry::test {
namespace {

constexpr std::size_t chaos_steps = 40;
constexpr Duration chaos_deadline = 20min;
constexpr MonitorOptions chaos_monitor{.accept_timeout = 20min, .idle_timeout = 20min};
constexpr Limits chaos_limits{.send_budget_per_peer = 32 << 10, .send_budget = 64 << 10};

std::uint64_t number_from_environment(const char* name, std::uint64_t otherwise) {
  const char* text = ::secure_getenv(name);
  return text != nullptr ? parse_number<std::uint64_t>(text).value() : otherwise;
}

class Chaos {
 public:
  explicit Chaos(std::uint64_t seed)
      : simulation_({.seed = seed,
                     .delay = 1ms + seed % 5 * 40ms,
                     .read_bytes_max = std::size_t{512} << seed % 7,
                     .bytes_per_second = 16 << 10,
                     .socket_buffer_bytes = std::size_t{4096} << seed % 8}) {
    for (Peer*& node : nodes_) {
      node = &simulation_.add<Peer>(std::make_shared<Machine>(
          Machine{.limits = chaos_limits, .monitor = chaos_monitor, .served = served_}));
    }
  }

  void run() {
    for (std::size_t step = 0; step < chaos_steps && !testing::Test::HasFailure(); ++step) {
      act(simulation_.pick(nodes_.size()));
      simulation_.run_for(simulation_.up_to(simulation_.pick(8) == 0 ? 1min : 1s));
      check_standing();
    }
    if (simulation_.pick(4) == 0) lose_the_last_node();
    // Our own pause is the one wait without a deadline.
    for (Peer* node : nodes_) {
      node->reachable = true;
      for (const TransferInfo& transfer : node->all_transfers())
        std::ignore = resume(*node, transfer.id);
    }
    const auto is_at_rest = [](const Peer* node) {
      return node->transfers.size() == 0 && node->is_at_rest();
    };
    EXPECT_TRUE(simulation_.run_until([&] { return std::ranges::all_of(nodes_, is_at_rest); },
                                      2 * chaos_deadline));
    check_standing();
    for (const Job& job : jobs_) {
      job.disk->cache->crash([] { return true; });
      if (job.node < nodes_.size()) check_ending(job);
    }
  }

 private:
  struct Job {
    std::size_t node;
    // Those that it needs.
    std::set<std::size_t> nodes;
    std::size_t receiver;
    const Fetch* fetch;
    Cid root;
    // Of the receiver.
    Disk* disk;
    // Something befell it that does not pass.
    bool may_fail = false;
  };

  void excuse_jobs_of(std::size_t at) {
    for (Job& job : jobs_) job.may_fail |= job.nodes.contains(at);
  }

  void lose_the_last_node() {
    simulation_.kill(*nodes_.back());
    nodes_.pop_back();
    excuse_jobs_of(nodes_.size());
  }

  void crash(std::size_t at) {
    for (const Job& job : jobs_) {
      if (job.receiver == at) job.disk->cache->crash([this] { return simulation_.pick(4) != 0; });
    }
    if (simulation_.pick(4) == 0) {
      const bool forward = simulation_.pick(2) == 0;
      nodes_.at(at)->machine->clock_error += forward ? 24h : -24h;
      if (forward) excuse_jobs_of(at);
    }
    nodes_.at(at) = &nodes_.at(at)->reboot(simulation_.up_to(20s));
  }

  void act(std::size_t at) {
    Peer& node = *nodes_.at(at);
    const std::size_t choice = simulation_.pick(16);
    if (choice < 3) return open(at);
    if (choice < 6) return simulation_.break_a_cable(choice == 3);
    if (choice == 6) return crash(at);
    if (choice == 7) {
      node.reachable = !node.reachable;
      return;
    }
    std::vector<TransferInfo> live = node.all_transfers();
    std::erase_if(live, [](const TransferInfo& one) { return one.finished.has_value(); });
    if (live.empty()) return open(at);
    const TransferInfo& transfer = live[simulation_.pick(live.size())];
    const std::array commands{pause, pause, resume, resume, resume, restart, restart, cancel};
    std::ignore = commands.at(choice - 8)(node, transfer.id);
    for (Job& job : jobs_) job.may_fail |= choice == 15 && job.root == transfer.root;
  }

  void open(std::size_t at) {
    Peer& node = *nodes_.at(at);
    const std::size_t other_at = (at + 1 + simulation_.pick(2)) % nodes_.size();
    Peer& other = *nodes_.at(other_at);
    Dag& dag = node.dag();
    const Cid root = dag.add_tree(40, 2048, 2 + simulation_.pick(6), jobs_.size() + 1);
    const std::array protocols{Protocol::automatic, Protocol::data_transfer, Protocol::graphsync};
    FetchOptions options{
        .protocol = protocols.at(simulation_.pick(3)), .monitor = chaos_monitor, .detached = true};
    const auto cache = std::make_shared<VolatileDag>();
    options.disk->blocks = options.disk->cache = cache;
    if (simulation_.pick(2) == 0) {
      options.disk->has_earlier_version = true;
      const std::vector<Cid> cids = walk(dag, root).cids;
      options.disk->dag().copy_from(dag, std::span(cids).subspan(4, 35));
      cache->sync();
    }
    const bool fills_up = simulation_.pick(10) == 0;
    if (fills_up) cache->capacity = simulation_.pick(40);
    const bool is_push = simulation_.pick(3) == 0;
    if (is_push) other.machine->disks[root.to_string()] = options.disk;
    if (!is_push && simulation_.pick(3) == 0)
      options.more_sources = {nodes_.at((at + 3) % nodes_.size())};
    const Fetch& fetch =
        is_push ? node.push(other, root, options) : node.fetch(other, root, options);
    // A transfer exists once its user has been told of it, which is after this.
    simulation_.run_for(10ms);
    jobs_.push_back(
        {at, {at, other_at}, is_push ? other_at : at, &fetch, root, options.disk.get(), fills_up});
  }

  void check_standing() {
    for (const Peer* node : nodes_) {
      EXPECT_THAT(node->transfers.audit(), IsEmpty());
      EXPECT_LE(node->engine.totals().reserved_bytes, chaos_limits.send_budget + (16 << 10));
      for (const TransferInfo& transfer : node->all_transfers()) {
        const auto ending = endings_.find({node->id, transfer.id});
        if (ending != endings_.end()) {
          EXPECT_EQ(to_string(transfer.status), to_string(ending->second)) << "it ended twice";
        } else if (transfer.finished && node->transfers.find(transfer.id) == nullptr) {
          endings_[{node->id, transfer.id}] = transfer.status;
        } else if (transfer.deadline) {
          EXPECT_GT(*transfer.deadline + 1s, node->time()) << "it has outlived its deadline";
          EXPECT_LE(*transfer.deadline, node->time() + chaos_deadline);
        }
      }
    }
  }

  [[nodiscard]] std::string history_of(const Cid& root) const {
    std::string text;
    for (const Peer* node : nodes_) {
      for (const TransferInfo& transfer : node->all_transfers()) {
        if (transfer.root != root) continue;
        text +=
            fmt::format("The {} of a {}, {}:\n", transfer.is_initiator ? "initiator" : "responder",
                        transfer.is_pull ? "pull" : "push", to_string(transfer.protocol));
        for (const auto& [time, event, message] : transfer.timeline) {
          text += fmt::format("  {:9.3f} {} {}\n",
                              std::chrono::duration<double>(time.time_since_epoch() % 1h).count(),
                              to_string(event), message);
        }
      }
    }
    return text;
  }

  void check_ending(const Job& job) {
    EXPECT_LE(job.fetch->endings, 1);
    const std::vector<TransferInfo> all = nodes_.at(job.node)->all_transfers();
    const auto found = std::ranges::find(all, job.fetch->transfer, &TransferInfo::id);
    ASSERT_NE(found, all.end());
    if (found->status == TransferStatus::failed) {
      EXPECT_NE(found->error.value_or(Error()).message, "");
    }
    if (job.may_fail && found->status != TransferStatus::completed) return;
    ASSERT_EQ(to_string(found->status), "Completed") << history_of(job.root);
    std::uint64_t bytes = 0;
    for (const Cid& cid : walk(*served_, job.root).cids) {
      const Bytes block = must(must(served_->get(cid)));
      ASSERT_TRUE(must(job.disk->dag().get(cid)) == block) << "a completed transfer lost a block";
      bytes += block.size();
    }
    if (found->is_pull) {
      EXPECT_EQ(found->progress.bytes, bytes);
    }
  }

  Simulation simulation_;
  std::shared_ptr<Dag> served_ = std::make_shared<Dag>();
  std::vector<Peer*> nodes_{4};
  std::vector<Job> jobs_;
  std::map<std::pair<p2p::PeerId, TransferId>, TransferStatus> endings_;
};

TEST(Chaos, EveryTransferEndsOnceAndNoPassingFaultFailsOne) {
  const std::uint64_t first = number_from_environment("DAGFERRY_FIRST_SEED", 0);
  const std::uint64_t count = number_from_environment("DAGFERRY_SEEDS", 200);
  for (std::uint64_t seed = first; seed < first + count && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("To replay: scripts/soak 1 {}", seed));
    Chaos(seed).run();
  }
}

}  // namespace
}  // namespace dagferry::test
