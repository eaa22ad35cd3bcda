// The public enumerations' names, and the conversions between DAG-JSON and DAG-CBOR.
#include "base/text.hpp"
#include "dagferry/diagnostics.hpp"
#include "dagferry/transfer.hpp"
#include "ipld/dag_cbor.hpp"
#include "ipld/dag_json.hpp"

namespace dagferry {
namespace {

template <typename Enum>
std::string_view name_of(Enum value, std::initializer_list<std::string_view> names) {
  const std::size_t at = std::to_underlying(value);
  return at < names.size() ? std::span(names)[at] : "unknown";
}

}  // namespace

std::string_view to_string(Phase phase) {
  return name_of(phase, {"hashing", "checking", "connecting", "queued", "transferring", "paused",
                         "stalled", "restarting", "pausing", "searching"});
}

std::string_view to_string(Route route) { return name_of(route, {"direct", "relayed"}); }

std::string_view to_string(Outcome::Status status) {
  return name_of(status, {"completed", "partial", "failed", "interrupted", "cancelled"});
}

std::string_view to_string(Change::Kind kind) {
  return name_of(kind, {"added", "changed", "removed", "conflict"});
}

std::string_view to_string(RequestState state) {
  return name_of(state, {"queued", "running", "paused", "completing_send"});
}

std::string_view to_string(WaitingOn waiting_on) {
  return name_of(waiting_on,
                 {"decision", "slot", "budget", "peer_credit", "disk", "pause", "peer", "network",
                  "connection", "backoff", "acceptance", "peer_queue", "peer_pause", "voucher",
                  "restart", "completion", "daemon", "rate_limit", "search"});
}

std::string_view to_string(Condition condition) {
  return name_of(condition, {"moving", "waiting", "paused", "stalled", "pausing"});
}

std::string_view to_string(Finding::Severity severity) {
  return name_of(severity, {"warning", "fault"});
}

std::string_view to_string(Protocol protocol) {
  return name_of(protocol, {"auto", "graphsync", "data-transfer", "filecoin", "http", "bitswap"});
}

bool is_finished(TransferStatus status) {
  using enum TransferStatus;
  return status == completed || status == failed || status == cancelled;
}

// Statuses and events have Go's numbers, so both lists also name those that we never use.
std::string_view to_string(TransferStatus status) {
  return name_of(status,
                 {"Requested", "Ongoing", "TransferFinished", "ResponderCompleted", "Finalizing",
                  "Completing", "Completed", "Failing", "Failed", "Cancelling", "Cancelled",
                  "InitiatorPaused", "ResponderPaused", "BothPaused", "ResponderFinalizing",
                  "ResponderFinalizingTransferFinished", "ChannelNotFoundError", "Queued",
                  "AwaitingAcceptance"});
}

std::string_view to_string(TransferEvent event) {
  return name_of(event, {"Open",
                         "Accept",
                         "Restart",
                         "DataReceived",
                         "DataSent",
                         "Cancel",
                         "Error",
                         "CleanupComplete",
                         "NewVoucher",
                         "NewVoucherResult",
                         "PauseInitiator",
                         "ResumeInitiator",
                         "PauseResponder",
                         "ResumeResponder",
                         "FinishTransfer",
                         "ResponderCompletes",
                         "ResponderBeginsFinalization",
                         "BeginFinalizing",
                         "Disconnected",
                         "Complete",
                         "CompleteCleanupOnRestart",
                         "DataQueued",
                         "DataQueuedProgress",
                         "DataSentProgress",
                         "DataReceivedProgress",
                         "RequestTimedOut",
                         "SendDataError",
                         "ReceiveDataError",
                         "TransferRequestQueued",
                         "RequestCancelled",
                         "Opened",
                         "SetDataLimit",
                         "SetRequiresFinalization",
                         "DataLimitExceeded",
                         "TransferInitiated"});
}

Result<DagCbor> from_dag_json(std::string_view json) {
  return ipld::dag_cbor::encode(TRY(ipld::dag_json::decode(json)));
}

Result<std::string> to_dag_json(std::span<const std::uint8_t> dag_cbor) {
  return ipld::dag_json::encode(TRY(ipld::dag_cbor::decode(dag_cbor)));
}

}  // namespace dagferry
