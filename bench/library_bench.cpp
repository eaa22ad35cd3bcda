// The measurements that need the library's hooks. Each prints one JSON object.
//
//   library_bench resume FOLDER   also leaves whole.car and prefix.car there, for the Go peer
//   library_bench stats FOLDER
//   library_bench journal FOLDER PORT   leaves a repo of stuck transfers there, with that port
//   library_bench crowd FOLDER ADDRESS ROOT PEERS   leaves a copy for each peer there
//   library_bench look-up CATALOG   of the CIDs on standard input
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <future>
#include <iostream>
#include <latch>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/numbers.hpp"
#include "dagferry/diagnostics.hpp"
#include "dagferry/node.hpp"
#include "dagferry/transfers.hpp"
#include "net/keys.hpp"
#include "node/fetch_plan.hpp"
#include "postgres/index.hpp"
#include "proto/datatransfer/vouchers.hpp"
#include "support/dag.hpp"
#include "support/hooks.hpp"
#include "transfer/record.hpp"

namespace dagferry::test {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Json = nlohmann::json;

// With a fanout of 16, these make a tree of 1,000,000 blocks.
constexpr std::size_t leaves = 937'498;
constexpr std::size_t leaf_bytes = 253;
constexpr int samples = 2001;

Result<Serving> listen(Node& node) { return node.serve({.listen = {"/ip4/127.0.0.1/tcp/0"}}); }

Result<Outcome> expect(Outcome outcome, Outcome::Status status) {
  if (outcome.status == status) return outcome;
  return std::unexpected(outcome.error.value_or(Error{ErrorCode::io, "it ended another way"}));
}

Result<Json> measure_resume(const fs::path& folder) {
  const auto dag = std::make_shared<Dag>();
  const Cid root = dag->add_tree(leaves, leaf_bytes);
  const std::size_t stop = dag->size() * 9 / 10;
  dag->write_car(folder / "whole.car", root);
  Dag prefix;
  prefix.copy_from(*dag, walk(*dag, root, ipld::Query::whole_dag(), stop).cids);
  prefix.write_car(folder / "prefix.car", root);

  const auto serving_hooks = std::make_shared<Hooks>();
  serving_hooks->request = [dag](const auto&) { return Admission{.store = dag}; };
  Node server = TRY(Node::open(folder / "server", {.policy = serving_hooks}));
  const Serving serving = TRY(listen(server));
  const auto hooks = std::make_shared<Hooks>();
  std::uint64_t request_bytes = 0;
  const auto get = [&](const char* repo, const char* car) -> Result<Outcome> {
    Node client = TRY(Node::open(folder / repo, {.policy = hooks}));
    Outcome outcome =
        client.get({{root}, serving.addresses(), {Destination::Kind::car, folder / car}});
    request_bytes = Diagnostics(client).totals().traffic.sent_bytes;
    return outcome;
  };
  const Outcome whole = TRY(expect(TRY(get("whole", "in-one.car")), Outcome::Status::completed));
  hooks->received = [stop](const auto&, const BlockInfo& block, auto) {
    return Verdict{block.index == stop ? Verdict::Action::end : Verdict::Action::none};
  };
  TRY(expect(TRY(get("resumed", "in-two.car")), Outcome::Status::interrupted));
  while (Diagnostics(server).totals().incoming > 0) std::this_thread::yield();

  const std::size_t reads_before = dag->reads();
  std::size_t path_reads = 0;
  serving_hooks->queued = [&](const auto&, const BlockInfo& block) {
    if (block.index == stop + 1) path_reads = dag->reads() - reads_before - 1;
    return Verdict{};
  };
  const Clock::time_point start = Clock::now();
  Seconds first_block{};
  hooks->received = [&](const auto&, const BlockInfo& block, auto) {
    if (block.index == stop + 1) first_block = Clock::now() - start;
    return Verdict{};
  };
  const Outcome rest = TRY(expect(TRY(get("resumed", "in-two.car")), Outcome::Status::completed));
  return Json{{"root", root.to_string()},
              {"blocks", dag->size()},
              {"request_bytes", request_bytes},
              {"path_reads", path_reads},
              {"whole_wire_bytes", whole.progress.wire_bytes},
              {"rest_wire_bytes", rest.progress.wire_bytes},
              {"first_new_block_seconds", first_block.count()}};
}

Result<double> median_stats_seconds(const Node& node, const std::string& peer) {
  std::vector<double> times;
  for (int count = 0; count < samples; ++count) {
    const Clock::time_point start = Clock::now();
    TRY(Diagnostics(node).peer(peer));
    times.push_back(Seconds(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

Result<Json> measure_stats(const fs::path& folder) {
  const auto hooks = std::make_shared<Hooks>();
  hooks->request = [](const auto&) { return Admission{Admission::Action::accept_paused}; };
  Node server = TRY(Node::open(folder / "server", {.policy = hooks}));
  const Serving serving = TRY(listen(server));
  std::vector<Node> clients;
  const auto add_client = [&](std::size_t requests) -> Result<void> {
    Node& client = clients.emplace_back(TRY(
        Node::open(folder / std::to_string(clients.size()), {{.transfers_per_peer = requests}})));
    const GetRequest request{
        {Dag().add_leaf(1, 8)}, serving.addresses(), {.store = std::make_shared<Dag>()}};
    std::vector<Transfer> transfers;
    while (transfers.size() < requests) transfers.push_back(TRY(client.start(request)));
    for (const Transfer& transfer : transfers) {
      while (transfer.progress().phase != Phase::paused) std::this_thread::yield();
    }
    return {};
  };
  TRY(add_client(10));
  const std::string peer = TRY(clients.front().peer_id());
  const double alone = TRY(median_stats_seconds(server, peer));
  for (int count = 0; count < 10; ++count) TRY(add_client(1000));
  return Json{{"other_requests", Diagnostics(server).totals().incoming - 10},
              {"alone_seconds", alone},
              {"crowded_seconds", TRY(median_stats_seconds(server, peer))}};
}

// 10,000 in Requested and 2,500 in Ongoing, to 500 peers, each with as long a timeline as is kept.
Result<Json> write_journal(const fs::path& folder, std::string_view port) {
  const auto repo = TRY(repo::Repo::open(folder / "stuck"));
  const Time now = std::chrono::floor<Time::duration>(std::chrono::system_clock::now());
  std::vector<std::string> peers(500);
  for (std::string& peer : peers)
    peer = net::PrivateKey::generate().public_key().peer_id().to_string();
  std::vector<storage::JournalRow> rows;
  for (std::uint64_t number = 0; number < 12'500; ++number) {
    const std::string& peer = peers[number % peers.size()];
    const auto plan = TRY(detail::FetchPlan::make({.target = {Dag().add_leaf(number, 8)}}));
    const std::string address = fmt::format("/ip4/127.0.0.1/tcp/{}", port);
    const Error trouble = make_error(ErrorCode::unreachable,
                                     "cannot connect to the peer: {}: Connection refused", address);
    transfer::Record record{.info = {.id = fmt::format("{:012x}", number),
                                     .is_pull = number % 2 == 0,
                                     .peer = peer,
                                     .wire_id = number + 1,
                                     .root = plan.root,
                                     .selector = plan.selector,
                                     .vouchers = {datatransfer::own_voucher()},
                                     .detached = true,
                                     .attempts = 5,
                                     .created = now,
                                     .deadline = now + std::chrono::hours(1),
                                     .error = trouble},
                            .addresses = {fmt::format("{}/p2p/{}", address, peer)},
                            .key = "get " + plan.request_key,
                            .plan = plan.encode(),
                            .accepted = number % 5 == 0,
                            .started = number % 5 == 0};
    record.update_status();
    for (int count = 0; count < 15; ++count) {
      record.add_to_timeline({now, TransferEvent::disconnected, trouble.message});
      record.add_to_timeline({now, TransferEvent::restart});
    }
    rows.push_back(record.to_row());
  }
  TRY(repo->journal().write(rows));
  return Json{{"transfers", rows.size()}};
}

// Real peers would not share a process, with its limit on descriptors. Since Linux 6.16, they would
// also share a table of sleeping threads that is sized for the cores, and not for thousands.
void make_room_for_a_crowd() {
  rlimit descriptors{};
  ::getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &descriptors);
  constexpr int futex_hash = 78;
  constexpr unsigned long set_slots = 1;
  ::prctl(futex_hash, set_slots, 8192UL, 0UL, 0UL);
}

// As the rig does before each command, but after the nodes are open. The host takes back about
// 600 MB a second, so too little would favour the shorter run.
void use_fresh_memory() {
  const auto bytes =
      static_cast<std::size_t>(::sysconf(_SC_AVPHYS_PAGES) * ::getpagesize() * 3 / 4);
  void* memory = ::mmap(nullptr, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ::madvise(memory, bytes, MADV_HUGEPAGE);
  ::madvise(memory, bytes, MADV_POPULATE_WRITE);
  ::munmap(memory, bytes);
}

// Each peer is a node with its own repo, identity and connection. All are open before the start.
Result<Json> measure_crowd(const fs::path& folder, const std::string& address, const Cid& root,
                           std::size_t peers) {
  make_room_for_a_crowd();
  std::vector<Node> nodes;
  while (nodes.size() < peers) {
    Node& node = nodes.emplace_back(TRY(Node::open(folder / std::to_string(nodes.size()))));
    TRY(Transfers(node).resume_stored());
  }
  std::latch gate(1);
  std::vector<std::future<Result<Clock::time_point>>> ends;
  const auto pull = [&](std::size_t number) -> Result<Clock::time_point> {
    const Destination file{Destination::Kind::files, folder / fmt::format("{}.out", number)};
    gate.wait();
    TRY(expect(nodes[number].get({{root}, {address}, file}), Outcome::Status::completed));
    return Clock::now();
  };
  while (ends.size() < peers) ends.push_back(std::async(std::launch::async, pull, ends.size()));
  use_fresh_memory();
  const Clock::time_point start = Clock::now();
  gate.count_down();
  Json seconds = Json::array();
  for (auto& end : ends) seconds.push_back(Seconds(TRY(end.get()) - start).count());
  return Json{{"seconds", seconds}};
}

// Each is of a node that has cached nothing.
Result<Json> measure_look_ups(const std::string& catalog) {
  const auto fleet = TRY(postgres::Fleet::join(catalog, 1, ""));
  std::vector<double> times;
  for (std::string line; std::getline(std::cin, line);) {
    const Cid cid = TRY(Cid::parse(line));
    postgres::Index index(*fleet);
    const Clock::time_point start = Clock::now();
    if (TRY(index.find(cid.multihash(), postgres::Index::any_file, {})).locations.empty())
      return fail(ErrorCode::not_found, "the index lacks {}", line);
    times.push_back(Seconds(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return Json{{"seconds", times.at(times.size() / 2)}};
}

Result<Json> measure(std::span<char*> words) {
  const std::string_view row = words[1];
  if (row == "crowd" && words.size() == 6) {
    return measure_crowd(words[2], words[3], TRY(Cid::parse(words[4])),
                         parse_number<std::size_t>(words[5]).value_or(1));
  }
  if (row == "look-up") return measure_look_ups(words[2]);
  if (row == "journal") return write_journal(words[2], words.back());
  return row == "resume" ? measure_resume(words[2]) : measure_stats(words[2]);
}

}  // namespace
}  // namespace dagferry::test

int main(int count, char** words) try {
  const std::span arguments(words, static_cast<std::size_t>(count));
  if (arguments.size() < 3) return 2;
  const auto result = dagferry::test::measure(arguments);
  (result ? std::cout : std::cerr) << (result ? result->dump() : result.error().message) << '\n';
  return result ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
