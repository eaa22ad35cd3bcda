// The terms of Filecoin data-transfer: vouchers, statuses, and what the journal knows of a
// transfer.
#pragma once

#include <chrono>
#include <memory>

#include "dagferry/block_store.hpp"
#include "dagferry/progress.hpp"
#include "dagferry/request.hpp"

namespace dagferry {

// Hexadecimal, and unique within a repo. It outlives restarts, reboots and changes of the wire's
// ID.
using TransferId = std::string;
using Time = std::chrono::sys_time<std::chrono::milliseconds>;

enum class Protocol : std::uint8_t {
  automatic,      // Our voucher, then the Filecoin retrieval, then plain GraphSync, then Bitswap.
  graphsync,      // No channel at the peer.
  data_transfer,  // A channel with our voucher, or with the request's own.
  filecoin,       // A channel with the voucher of a free Filecoin retrieval.
  http,           // Of a transfer whose sources are all gateways. It cannot be asked for.
  bitswap,
};

// The names and numbers are go-data-transfer's. docs/reference/transfers.md has the diagram.
enum class TransferStatus : std::uint8_t {
  requested = 0,
  ongoing = 1,
  transfer_finished = 2,
  responder_completed = 3,
  finalizing = 4,
  completing = 5,
  completed = 6,
  failing = 7,
  failed = 8,
  cancelling = 9,
  cancelled = 10,
  responder_finalizing = 14,
  responder_finalizing_transfer_finished = 15,
  queued = 17,
};

// Completed, Failed or Cancelled.
bool is_finished(TransferStatus status);

// The names and numbers are go-data-transfer's. Later releases may add others of them.
enum class TransferEvent : std::uint8_t {
  open = 0,
  accept = 1,
  restart = 2,
  cancel = 5,
  error = 6,
  cleanup_complete = 7,  // The last event of every transfer.
  new_voucher = 8,
  new_voucher_result = 9,
  pause_initiator = 10,
  resume_initiator = 11,
  pause_responder = 12,
  resume_responder = 13,
  finish_transfer = 14,
  responder_completes = 15,
  responder_begins_finalization = 16,
  begin_finalizing = 17,
  disconnected = 18,
  complete = 19,
  send_data_error = 26,     // Also a stall.
  receive_data_error = 27,  // Also a stall.
  set_data_limit = 31,
  set_requires_finalization = 32,
  data_limit_exceeded = 33,
  transfer_initiated = 34,
};

// How a live transfer, or a peer, is doing.
enum class Condition : std::uint8_t {
  moving,
  waiting,  // For its turn, a connection or an answer, as is normal.
  paused,   // By either side.
  stalled,  // Data is due and does not move, or the connection was lost.
  pausing,  // A pause was asked for, and data that is already on its way is still going out.
};

std::string_view to_string(Condition condition);
// As on the command line: "auto", "data-transfer".
std::string_view to_string(Protocol protocol);
// As in Go: "Requested", "NewVoucher".
std::string_view to_string(TransferStatus status);
std::string_view to_string(TransferEvent event);

// A voucher, or a voucher result. The two fields together may take 8 KiB.
struct Voucher {
  std::string type;
  DagCbor value;

  bool operator==(const Voucher&) const = default;
};

// When a transfer counts as stalled, how it restarts, and when it gives up. Times and
// `stall_checks` must be above zero. docs/reference/transfers.md has the rules.
struct MonitorOptions {
  std::chrono::milliseconds stall_interval = std::chrono::seconds(30);
  // Samples in each interval, up to 1,000.
  std::uint32_t stall_checks = 10;
  // Zero turns the monitor off. The timeouts still hold.
  std::uint64_t stall_min_bytes = 1024;
  // In a row, without new progress.
  std::uint32_t max_restarts = 15;
  // The first wait. It doubles up to five minutes, and is cut by up to half at random.
  std::chrono::milliseconds restart_backoff = std::chrono::seconds(1);
  std::chrono::milliseconds accept_timeout = std::chrono::hours(1);
  std::chrono::milliseconds idle_timeout = std::chrono::hours(1);
  std::chrono::milliseconds complete_timeout = std::chrono::minutes(10);

  bool operator==(const MonitorOptions&) const = default;
};

struct TimelineEntry {
  Time time;
  TransferEvent event = TransferEvent::open;
  // Safe to print.
  std::string message;
};

// A transfer as it stands.
struct TransferInfo {
  TransferId id;
  TransferStatus status = TransferStatus::requested;
  // In a pull the initiator receives the data, and in a push it sends it.
  bool is_pull = true;
  // We opened it.
  bool is_initiator = true;
  // The one in use. It is `automatic` only in a search, whose providers differ.
  Protocol protocol = Protocol::data_transfer;
  std::string peer;
  // What Go calls the transfer ID, of the current channel.
  std::uint64_t wire_id = 0;
  Cid root;
  DagCbor selector;

  // Where a fetch writes, or what a push is called. Raw bytes, which need escaping for display.
  std::string name;

  // A sender's figures say how far its walk has been written to the socket.
  Progress progress;
  // What the data limit is compared with: bytes of blocks queued for the peer, or newly stored.
  std::uint64_t transferred_bytes = 0;
  std::uint64_t data_limit = 0;
  bool requires_finalization = false;
  bool initiator_paused = false;
  bool responder_paused = false;
  // Oldest first. The first and the latest are always kept, and a few between them.
  std::vector<Voucher> vouchers;
  std::vector<Voucher> voucher_results;

  // It needs no caller, and a node that serves takes it up again after a reboot.
  bool detached = false;
  std::uint32_t restarts = 0;
  // Failures since the last new progress.
  std::uint32_t attempts = 0;
  Time created;
  // Absent only while our own user holds it paused, and once it has finished.
  std::optional<Time> deadline;
  std::optional<Time> next_attempt;
  // Set while data is due and none moves: about when the monitor will act on that.
  std::optional<Time> stalls_at;
  std::optional<Time> finished;
  // Both are absent once it has finished.
  std::optional<WaitingOn> waiting_on;
  std::optional<Condition> condition;
  // Why it is in that condition. Safe to print.
  std::string cause;
  // Why it failed or was cancelled. While it lives, the last trouble since it made progress.
  std::optional<Error> error;
  // The first few events and the latest ones.
  std::vector<TimelineEntry> timeline;
  // Set while it is unfinished, if another node of the fleet runs it: that node's host. Safe to
  // print.
  std::string node;
};

// A responder's terms. Each answer replaces all of the earlier one.
struct Validation {
  bool accepted = false;
  // Sent to the initiator, also with a refusal.
  std::optional<Voucher> result;
  // Why it is refused. A dagferry initiator is told, unless there is a result.
  std::string reason;
  // No data moves until a later answer clears this.
  bool force_pause = false;
  // It pauses when TransferInfo::transferred_bytes reaches this. Zero is no limit.
  std::uint64_t data_limit = 0;
  // After the data, it waits until a later answer clears this.
  bool requires_finalization = false;
  // In place of the repo, if set. Read only on opening and on a restart.
  std::shared_ptr<BlockStore> store;
};

// Decides on the channels that peers open with one type of voucher. It is called on worker threads,
// one call at a time for each transfer, and must not throw. To decide later, answer with
// `force_pause`, and then call Transfers::revalidate().
class Validator {
 public:
  // Later releases may add occasions.
  enum class Occasion : std::uint8_t {
    open,
    restart,
    voucher,       // The last of `vouchers` is new. It may come twice, so let vouchers be totals.
    data_limit,    // The limit was reached.
    finalization,  // The data has moved, and `requires_finalization` was set.
  };

  virtual ~Validator() = default;
  virtual Validation validate(const TransferInfo& transfer, Occasion occasion) = 0;
};

}  // namespace dagferry
