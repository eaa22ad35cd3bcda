#include "node/doctor.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/text.hpp"
#include "dagferry/diagnostics.hpp"
#include "repo/maintenance/damage.hpp"
#include "repo/maintenance/maintenance.hpp"
#include "repo/store.hpp"

namespace dagferry {
namespace {

using Severity = Finding::Severity;

constexpr std::size_t stalled_peers_named_max = 10;
// Below this, the next commit may not fit.
constexpr std::uint64_t free_bytes_min = 16 << 20;

class Doctor {
 public:
  Doctor(const Node& node, detail::Core& core) : node_(&node), core_(&core) {}

  Result<std::vector<Finding>> run(const Watch& watch) && {
    // What follows would only fail on the same damage.
    if (!TRY(examine_databases(watch))) return std::move(findings_);
    TRY(examine_losses());
    TRY(examine_fleet());
    // Asking about peers starts the network, which needs the key.
    if (TRY(examine_identity())) TRY(examine_peers());
    for (std::string& fault : Diagnostics(*node_).check()) {
      add(Severity::fault, "audit", std::move(fault),
          "this is a fault in dagferry: restart the daemon, and please report it");
    }
    examine_journal();
    TRY(examine_store(watch));
    examine_disk(core_->repo().folder());
    if (const std::string inbox = core_->served().rules()->inbox; !inbox.empty())
      examine_disk(inbox);
    std::ranges::stable_sort(findings_, std::greater(), &Finding::severity);
    return std::move(findings_);
  }

 private:
  void add(Severity severity, std::string code, std::string message, std::string remedy) {
    findings_.push_back({severity, std::move(code), std::move(message), std::move(remedy)});
  }

  // True if the catalog, the journal and the index are all sound.
  Result<bool> examine_databases(const Watch& watch) {
    repo::Repo& repo = core_->repo();
    const std::array<std::pair<const char*, Result<void>>, 3> checks{
        {{"damaged_catalog", repo.catalog_database().check(watch.on_notice)},
         {"damaged_journal", repo.journal_database().check(watch.on_notice)},
         {"damaged_index", repo.index_database().check(watch.on_notice)}}};
    for (const auto& [code, checked] : checks) {
      if (checked) continue;
      if (checked.error().code != ErrorCode::corrupt) TRY(checked);
      add(Severity::fault, code, checked.error().message,
          "check the disk, stop any serve of this repo, and run 'dagferry doctor --repair'");
    }
    if (findings_.empty() && !repo.store().empty() && !TRY(repo::is_store_indexed(repo)))
      add(Severity::fault, "damaged_index", "the index has lost its records of the store",
          "run 'dagferry doctor --repair', which reads every pack");
    return findings_.empty();
  }

  Result<void> examine_losses() {
    const repo::Repo& repo = core_->repo();
    if (TRY(repo::has_loss(repo, repo::Loss::catalog_rows))) {
      add(Severity::fault, "damaged_catalog",
          "the catalog has lost records of roots or downloads; their blocks are kept",
          "check the disk, and add or get again any root that is no longer listed; after "
          "'dagferry doctor --repair', gc deletes the blocks of the others");
    }
    if (TRY(repo::has_loss(repo, repo::Loss::journal_rows))) {
      add(Severity::fault, "damaged_journal",
          "journal.db was damaged, and has lost records of transfers; no data is lost",
          "check the disk, start again any unfinished transfer that is no longer listed, and run "
          "'dagferry doctor --repair'");
    }
    if (TRY(repo::has_loss(repo, repo::Loss::packed_blocks))) {
      add(Severity::warning, "damaged_pack",
          "packs have lost blocks, which a download or a partial root may have had",
          "check the disk, get those roots again if you need them, and run 'dagferry doctor "
          "--repair'");
    }
    return {};
  }

  Result<void> examine_fleet() {
    for (FleetNode& node : TRY(Diagnostics(*node_).fleet())) {
      if (!node.is_live) {
        add(Severity::warning, "lost_node",
            fmt::format("the node {} on {} has been silent for {}", node.peer, node.host,
                        format_duration(detail::calendar_time() - node.last_heard)),
            "start it again, or replace it. Its transfers fail at their deadlines, and this "
            "warning ends after a day");
      } else if (const std::size_t stalled = node.transfers[Condition::stalled];
                 stalled > 0 && !node.is_this) {
        add(Severity::warning, "stalled_peer",
            fmt::format("nothing moves in {} of the node on {}", count_of(stalled, "transfer"),
                        node.host),
            "'dagferry transfers --condition stalled' lists them");
      }
    }
    return {};
  }

  Result<bool> examine_identity() {
    const Result<void> checked = core_->identity().check();
    if (checked) return true;
    if (checked.error().code != ErrorCode::corrupt) TRY(checked);
    add(Severity::fault, "damaged_identity",
        fmt::format("the key {} is damaged or gone", quote(core_->repo().path_of("identity.key"))),
        "put back a copy of that file; without one, stop any serve of this repo, and 'dagferry "
        "doctor --repair' gives it a new peer ID");
    return false;
  }

  Result<void> examine_peers() {
    // A repo that has no key yet cannot get one on a full disk, and has no peers.
    if (const auto id = core_->identity().peer_id(); !id && id.error().code == ErrorCode::disk_full)
      return {};
    std::size_t stalled = 0;
    for (const PeerStats& peer : TRY(Diagnostics(*node_).peers())) {
      if (peer.condition != Condition::stalled || ++stalled > stalled_peers_named_max) continue;
      add(Severity::warning, "stalled_peer",
          fmt::format("nothing moves with {}: {}", peer.peer, peer.cause),
          fmt::format(
              "check that peer and the network to it. Its transfers recover, or fail by their "
              "deadlines; 'dagferry transfers cancel --peer {}' ends them now",
              peer.peer));
    }
    if (stalled > stalled_peers_named_max) {
      add(Severity::warning, "stalled_peer",
          fmt::format("nothing moves with {} peers in all", stalled),
          "'dagferry peers' lists them; with so many, check this machine's own network");
    }
    return {};
  }

  void examine_journal() {
    const auto report_damage = [this](const Error& error) {
      add(Severity::fault, "damaged_journal", error.message,
          "check the disk; 'dagferry transfers prune' forgets a damaged record");
    };
    std::size_t unattended = 0;
    const auto read =
        core_->repo().journal().for_each_unfinished([&](const storage::JournalRow& row) {
          const auto record = transfer::Record::from_row(row);
          if (!record) return report_damage(record.error());
          if (record->is_receiver()) received_roots_.insert(record->info.root);
          if (record->info.detached && !record->user_paused && core_->served().empty())
            ++unattended;
        });
    if (!read) report_damage(read.error());
    if (unattended == 0) return;
    add(Severity::warning, "no_daemon",
        fmt::format("no daemon is running to take up {}", count_of(unattended, "transfer")),
        "start 'dagferry serve', or end them with 'dagferry transfers cancel --condition waiting'");
  }

  Result<void> examine_store(const Watch& watch) {
    repo::Repo& repo = core_->repo();
    repo::Shares served = TRY(repo.catalog().published_shares());
    served.merge(repo::Shares(*core_->served().shares()));
    for (const repo::ShareRecord& share : TRY(repo.catalog().shares())) {
      if (share.is_private && share.added) served.insert(share.id);
    }
    std::ranges::move(TRY(repo::inspect(repo, served, watch)).faults,
                      std::back_inserter(findings_));

    const auto abandoned =
        std::ranges::count_if(TRY(repo.catalog().shares()), [this](const repo::ShareRecord& share) {
          return share.is_unfinished_push() && !received_roots_.contains(share.roots.at(0).cid);
        });
    if (abandoned == 0) return {};
    add(Severity::warning, "abandoned_push",
        fmt::format("pushes that ended unfinished still take space ({})", abandoned),
        "the sender can continue by pushing again; otherwise 'dagferry gc' deletes it");
    return {};
  }

  void examine_disk(const std::string& folder) {
    const auto space = core_->repo().file_system().space_at(folder);
    if (!space) {
      return add(Severity::fault, "no_space", space.error().message,
                 "make the folder again, or mount its disk");
    }
    const std::uint64_t free = space->free_bytes;
    const std::uint64_t floor = core_->repo().free_space_floor().on(*space);
    if (free < std::max(floor, free_bytes_min)) {
      add(Severity::fault, "no_space",
          fmt::format("the disk of {} has only {} free{}", quote(folder), format_size(free),
                      free < floor ? ", which is under the floor of " + format_size(floor) : ""),
          "nothing more can be received; free some space, perhaps with 'dagferry rm' and 'dagferry "
          "gc'");
    }
  }

  const Node* node_;
  detail::Core* core_;
  std::unordered_set<Cid> received_roots_;
  std::vector<Finding> findings_;
};

}  // namespace

Result<std::vector<Finding>> detail::run_doctor(const Node& node, Core& core, const Watch& watch) {
  return Doctor(node, core).run(watch);
}

}  // namespace dagferry
