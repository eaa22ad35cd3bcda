#include "api/metrics.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "api/values.hpp"
#include "base/result.hpp"
#include "dagferry/node.hpp"

namespace dagferry::api {
namespace {

class Families {
 public:
  // The name says which type it has, as Prometheus's conventions want.
  Families& begin(std::string_view name, std::string_view help) {
    name_ = name;
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help,
                         name.ends_with("_total") ? "counter" : "gauge");
    return *this;
  }

  // A label's value is one of our own words, and needs no escaping.
  Families& value(auto number, std::string_view label = "", std::string_view label_value = "") {
    const std::string labels =
        label.empty() ? "" : fmt::format("{{{}=\"{}\"}}", label, label_value);
    text_ += fmt::format("{}{} {}\n", name_, labels, number);
    return *this;
  }

  template <typename Enum, typename Count>
  void value_of(const std::map<Enum, Count>& counts, Enum key, std::string_view label) {
    value(counts.contains(key) ? counts.at(key) : 0, label, to_string(key));
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string name_;
  std::string text_;
};

void add_transfer_metrics(Families& all, const NodeStats& stats) {
  all.begin("dagferry_transfers", "Live transfers by status.");
  for (const TransferStatus status : all_statuses) {
    if (!is_finished(status)) all.value_of(stats.statuses, status, "status");
  }
  all.begin("dagferry_transfers_by_condition", "Live transfers by how they are doing.");
  for (const Condition condition : all_conditions)
    all.value_of(stats.conditions, condition, "condition");
  all.begin("dagferry_transfers_finished_total", "Transfers that have ended.");
  for (const TransferStatus status : all_statuses) {
    if (is_finished(status)) all.value_of(stats.finished, status, "status");
  }
  all.begin("dagferry_restarts_total", "Restarts of transfers.").value(stats.restarts);
}

void add_network_metrics(Families& all, const NodeStats& stats) {
  all.begin("dagferry_requests", "Live GraphSync requests.")
      .value(stats.incoming, "direction", "incoming")
      .value(stats.outgoing, "direction", "outgoing");
  all.begin("dagferry_requests_refused_total",
            "Requests and channels that the access rules refused.")
      .value(stats.requests_refused);
  all.begin("dagferry_bitswap_wants", "Peers' Bitswap wants that have yet to be looked up.")
      .value(stats.bitswap.wants);
  all.begin("dagferry_bitswap_blocks_total", "Blocks that were sent or received over Bitswap.")
      .value(stats.bitswap.sent_blocks, "direction", "sent")
      .value(stats.bitswap.received_blocks, "direction", "received");
  all.begin("dagferry_peers", "Peers that are connected and have used GraphSync or Bitswap.")
      .value(stats.peers);
  all.begin("dagferry_connections", "Open libp2p connections.").value(stats.connections);
  all.begin("dagferry_connections_turned_away_total", "Connections that a limit refused or closed.")
      .value(stats.connections_turned_away);
  all.begin("dagferry_queued_bytes_total", "GraphSync, Bitswap and gateway bytes queued.")
      .value(stats.traffic.queued_bytes);
  all.begin("dagferry_sent_bytes_total", "GraphSync, Bitswap and gateway bytes written to sockets.")
      .value(stats.traffic.sent_bytes);
  all.begin("dagferry_received_bytes_total", "GraphSync and Bitswap bytes received.")
      .value(stats.traffic.received_bytes);
  all.begin("dagferry_backlog_bytes",
            "GraphSync and Bitswap bytes queued, and neither sent nor given up.")
      .value(stats.traffic.backlog_bytes);
  all.begin("dagferry_reserved_bytes", "The part of the send budget that is in use.")
      .value(stats.reserved_bytes);
}

void add_relay_metrics(Families& all, const RelayStats& stats) {
  all.begin("dagferry_relay_reservations", "Peers that can be reached through this relay.")
      .value(stats.reservations);
  all.begin("dagferry_relay_circuits", "Open circuits.").value(stats.circuits);
  all.begin("dagferry_relay_bytes_total", "Bytes that circuits have carried, both ways.")
      .value(stats.carried_bytes);
  all.begin("dagferry_relay_refused_total", "Requests for a reservation or a circuit that failed.")
      .value(stats.refused_requests);
}

void add_process_metrics(Families& all, Time started) {
  using Seconds = std::chrono::duration<double>;
  all.begin("process_start_time_seconds", "When the process started, since 1970.")
      .value(Seconds(started.time_since_epoch()).count());
  all.begin("process_cpu_seconds_total", "User and system processor time.")
      .value(static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  long pages = 0;
  long resident_pages = 0;
  if (std::ifstream("/proc/self/statm") >> pages >> resident_pages)
    all.begin("process_resident_memory_bytes", "Resident memory.")
        .value(resident_pages * ::sysconf(_SC_PAGESIZE));
  std::error_code error;
  const std::filesystem::directory_iterator descriptors("/proc/self/fd", error);
  if (!error)
    all.begin("process_open_fds", "Open file descriptors.").value(std::distance(descriptors, {}));
  if (rlimit limit{}; ::getrlimit(RLIMIT_NOFILE, &limit) == 0)
    all.begin("process_max_fds", "The limit on open file descriptors.").value(limit.rlim_cur);
}

}  // namespace

std::string format_metrics(const NodeStats& stats, const DiskUsage& usage, Time started) {
  Families all;
  all.begin("dagferry_build_info", "Always 1, with the version as a label.")
      .value(1, "version", version());
  add_transfer_metrics(all, stats);
  add_network_metrics(all, stats);
  if (stats.relay) add_relay_metrics(all, *stats.relay);
  all.begin("dagferry_repo_bytes", "The size of the repo's own files.").value(usage.repo_bytes);
  all.begin("dagferry_disk_free_bytes", "Free space on the repo's disk.").value(usage.free_bytes);
  add_process_metrics(all, started);
  return all.text();
}

}  // namespace dagferry::api
