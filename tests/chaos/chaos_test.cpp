// Several nodes do everything at once, while links, disks and machines fail. `scripts/soak` runs
// many seeds.
#include <deque>

#include "chaos/storage.hpp"
#include "simulation/channels.hpp"
#include "support/file_tree.hpp"
#include "support/rounds.hpp"
#include "support/stored_dag.hpp"

namespace dagferry::test {
namespace {

constexpr std::size_t chaos_steps = 40;
constexpr Duration chaos_deadline = 20min;
constexpr MonitorOptions chaos_monitor{.accept_timeout = 20min, .idle_timeout = 20min};
constexpr Limits chaos_limits{.send_budget_per_peer = 32 << 10, .send_budget = 64 << 10};

class Chaos {
 public:
  explicit Chaos(std::uint64_t seed)
      : simulation_({.seed = seed,
                     .delay = 1ms + seed % 5 * 40ms,
                     .read_bytes_max = std::size_t{512} << seed % 7,
                     .bytes_per_second = 16 << 10,
                     .socket_buffer_bytes = std::size_t{4096} << seed % 8}) {
    for (Peer*& node : nodes_) {
      Storage& storage = storages_.emplace_back(simulation_.pick(4) == 0);
      node = &simulation_.add<Peer>(std::make_shared<Machine>(Machine{.limits = chaos_limits,
                                                                      .monitor = chaos_monitor,
                                                                      .journal = storage.journal(),
                                                                      .served = served_}));
    }
  }

  void run() {
    for (std::size_t step = 0; step < chaos_steps && !testing::Test::HasFailure(); ++step) {
      act(simulation_.pick(nodes_.size()));
      simulation_.run_for(simulation_.up_to(simulation_.pick(8) == 0 ? 1min : 1s));
      check_standing();
    }
    if (simulation_.pick(4) == 0) lose_the_last_node();
    for (Storage& storage : storages_) storage.mend();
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
    for (std::size_t at = 0; at < storages_.size(); ++at) cut_power(at, std::nullopt);
    for (const Job& job : jobs_) {
      if (job.node < nodes_.size()) check_ending(job);
    }
  }

 private:
  struct Job {
    std::size_t node;
    // Those that it needs.
    std::set<std::size_t> nodes;
    std::size_t receiver;
    const Fetch* fetch = nullptr;
    Cid root;
    Storage::Output output;
    FileTree files;
    // A transfer that must have a channel opens it with whichever of its sources answers first.
    std::optional<std::size_t> other_responder;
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

  void cut_power(std::size_t at, std::optional<std::uint64_t> seed) {
    storages_.at(at).cut_power(seed);
    if (at < nodes_.size()) nodes_.at(at)->machine->journal = storages_.at(at).journal();
  }

  // Its journal is on the same disk, and may miss changes from now on.
  void spoil_disk(std::size_t at) {
    MemoryFileSystem& files = storages_.at(at).files();
    if (simulation_.pick(3) == 0) {
      files.fail_call(1 + simulation_.pick(200), EIO);
    } else {
      files.set_capacity(files.used_bytes() + simulation_.pick(300 << 10));
    }
    spoiled_.insert(at);
  }

  void crash(std::size_t at) {
    cut_power(at, simulation_.pick(SIZE_MAX));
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
    const bool is_push = simulation_.pick(3) == 0;
    Job job{.node = at,
            .nodes = {at, other_at},
            .receiver = is_push ? other_at : at,
            .output = static_cast<Storage::Output>(simulation_.pick(3))};
    const Cid root = job.root =
        job.output == Storage::Output::files
            ? add_folder(job.files)
            : served_->add_tree(40, 2048, 2 + simulation_.pick(6), jobs_.size() + 1);
    const std::array protocols{Protocol::automatic, Protocol::data_transfer, Protocol::graphsync,
                               Protocol::bitswap};
    FetchOptions options{.protocol = protocols.at(simulation_.pick(protocols.size())),
                         .monitor = chaos_monitor,
                         .detached = true};
    Storage& storage = storages_.at(job.receiver);
    options.disk->make_output = [&storage, output = job.output, root] {
      return storage.make_output(output, root);
    };
    // As if from an earlier version.
    if (simulation_.pick(2) == 0 && !spoiled_.contains(job.receiver)) {
      const std::vector<Cid> cids = walk(*served_, root).cids;
      storage.keep(*served_, std::span(cids).subspan(4, 35));
    }
    if (simulation_.pick(20) == 0) spoil_disk(job.receiver);
    if (is_push) other.machine->disks[root.to_string()] = options.disk;
    if (!is_push && simulation_.pick(3) == 0) {
      const std::size_t second = (at + 3) % nodes_.size();
      options.more_sources = {nodes_.at(second)};
      if (options.protocol == Protocol::data_transfer) job.other_responder = second;
    }
    job.fetch = is_push ? &node.push(other, root, options) : &node.fetch(other, root, options);
    // A transfer exists once its user has been told of it, which is after this.
    simulation_.run_for(10ms);
    jobs_.push_back(std::move(job));
  }

  // 40 leaves, in a few files or in many.
  Cid add_folder(FileTree& files) {
    const std::size_t count = simulation_.pick(2) == 0 ? 4 : 20;
    std::vector<unixfs::Entry> entries;
    for (std::size_t file = 0; file < count; ++file) {
      std::string bytes;
      for (std::size_t leaf = 0; leaf < 40 / count; ++leaf)
        bytes += fmt::format("{:<2048}", fmt::format("{} {} {}", jobs_.size(), file, leaf));
      entries.push_back({std::to_string(file), served_->add_file(bytes, 2048, 4)});
      files[entries.back().name] = FileEntry::file(std::move(bytes));
    }
    return served_->add_folder(std::move(entries)).cid;
  }

  void check_standing() {
    for (std::size_t at = 0; at < nodes_.size(); ++at) {
      const Peer* node = nodes_[at];
      EXPECT_THAT(node->stack.audit(), IsEmpty());
      EXPECT_LE(node->stack.totals().reserved_bytes, chaos_limits.send_budget + (16 << 10));
      for (const TransferInfo& transfer : node->all_transfers()) {
        if (spoiled_.contains(at) && node->transfers.find(transfer.id) == nullptr) continue;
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
    const bool was_told_of_success = job.fetch->result() == "completed";
    if (was_told_of_success) check_output(job);
    if (found == all.end() && spoiled_.contains(job.node)) return;
    ASSERT_NE(found, all.end());
    if (found->status == TransferStatus::failed) {
      EXPECT_NE(found->error.value_or(Error()).message, "");
    }
    const auto is_spoiled = [this](std::size_t at) { return spoiled_.contains(at); };
    const bool may_fail = job.may_fail || std::ranges::any_of(job.nodes, is_spoiled) ||
                          (job.other_responder && is_spoiled(*job.other_responder));
    if (may_fail && found->status != TransferStatus::completed) return;
    ASSERT_EQ(to_string(found->status), "Completed") << history_of(job.root);
    if (!was_told_of_success) check_output(job);
    std::uint64_t bytes = 0;
    for (const Cid& cid : walk(*served_, job.root).cids)
      bytes += must(must(served_->get(cid))).size();
    if (found->is_pull) {
      EXPECT_EQ(found->progress.bytes, bytes);
    }
  }

  void check_output(const Job& job) {
    Storage& storage = storages_.at(job.receiver);
    const std::string path = Storage::path_of(job.root);
    ASSERT_TRUE(is_complete_in(storage.repo(), job.root)) << "a completed transfer lost a block";
    ASSERT_TRUE(job.output == Storage::Output::blocks || must(storage.files().status_of(path)))
        << "a completed transfer lost its output";
    if (job.output == Storage::Output::files) {
      EXPECT_EQ(without_attributes(read_tree(storage.files(), path)), job.files);
    } else if (job.output == Storage::Output::car) {
      EXPECT_EQ(must(read_car(as_bytes(read_file(storage.files(), path)))).cids,
                walk(*served_, job.root).cids);
    }
  }

  std::deque<Storage> storages_;
  // The machines whose disks have failed or filled up.
  std::set<std::size_t> spoiled_;
  Simulation simulation_;
  std::shared_ptr<Dag> served_ = std::make_shared<Dag>();
  std::vector<Peer*> nodes_{4};
  std::vector<Job> jobs_;
  std::map<std::pair<net::PeerId, TransferId>, TransferStatus> endings_;
};

TEST(Chaos, EveryTransferEndsOnceAndNoPassingFaultFailsOne) {
  for (const std::uint64_t seed : soak_seeds()) {
    if (HasFailure()) break;
    SCOPED_TRACE(fmt::format("To replay: scripts/soak --only chaos 1 {}", seed));
    EXPECT_NO_THROW(Chaos(seed).run());
  }
}

}  // namespace
}  // namespace dagferry::test
