#include "transfer/record.hpp"

#include <algorithm>

#include "ipld/dag_cbor.hpp"
#include "ipld/fields.hpp"
#include "transfer/addresses.hpp"

namespace dagferry {

// These names are the journal's format, so they stay.
// NOLINTBEGIN(misc-use-internal-linkage): they are found through their argument's namespace.

void list_fields(Voucher& voucher, auto&& field) {
  field("type", voucher.type);
  field("value", voucher.value);
}

void list_fields(Error& error, auto&& field) {
  field("code", error.code);
  field("message", error.message);
}

void list_fields(TimelineEntry& entry, auto&& field) {
  field("t", entry.time);
  field("e", entry.event);
  field("m", entry.message);
}

void list_fields(MonitorOptions& monitor, auto&& field) {
  field("interval", monitor.stall_interval);
  field("checks", monitor.stall_checks);
  field("min_bytes", monitor.stall_min_bytes);
  field("max_restarts", monitor.max_restarts);
  field("backoff", monitor.restart_backoff);
  field("accept", monitor.accept_timeout);
  field("idle", monitor.idle_timeout);
  field("complete", monitor.complete_timeout);
}

void list_fields(RoutingOptions& routing, auto&& field) {
  field("network", routing.network);
  field("routers", routing.routers);
  field("bootstrap", routing.bootstrap);
}

void list_fields(TransferInfo& info, auto&& field) {
  field("status", info.status);
  field("pull", info.is_pull);
  field("initiator", info.is_initiator);
  field("protocol", info.protocol);
  field("peer", info.peer);
  field("wire_id", info.wire_id);
  field("root", info.root);
  field("selector", info.selector);
  field("name", info.name);
  field("blocks", info.progress.blocks);
  field("bytes", info.progress.bytes);
  field("total_bytes", info.progress.total_bytes);
  field("wire_bytes", info.progress.wire_bytes);
  field("transferred", info.transferred_bytes);
  field("data_limit", info.data_limit);
  field("requires_finalization", info.requires_finalization);
  field("vouchers", info.vouchers);
  field("results", info.voucher_results);
  field("detached", info.detached);
  field("restarts", info.restarts);
  field("attempts", info.attempts);
  field("created", info.created);
  field("deadline", info.deadline);
  field("finished", info.finished);
  field("error", info.error);
  field("timeline", info.timeline);
}

namespace transfer {

void list_fields(Credential& credential, auto&& field) {
  field("source", credential.source);
  field("value", credential.value);
}

void list_fields(Record& record, auto&& field) {
  field("info", record.info);
  field("monitor", record.monitor);
  if (!record.info.finished) field("addresses", record.addresses);
  field("search", record.search);
  field("wanted_protocol", record.wanted_protocol);
  field("custom_voucher", record.has_custom_voucher);
  if (!record.info.finished) field("credentials", record.credentials);
  field("ca_file", record.ca_file);
  field("name_key", record.name_key);
  field("rate_limit", record.rate_limit);
  field("priority", record.priority);
  field("key", record.key);
  field("wire_scope", record.wire_scope);
  field("wire_spent", record.wire_spent);
  field("vouchers_owed", record.vouchers_owed);
  field("peer_complete", record.peer_complete);
  field("plan", record.plan);
  field("output_name", record.output_name);
  field("accepted", record.accepted);
  field("started", record.started);
  field("data_done", record.data_done);
  field("finalizing", record.finalizing);
  field("user_paused", record.user_paused);
  field("peer_paused", record.peer_paused);
  field("force_pause", record.force_pause);
  field("last_chance", record.last_chance);
  field("complete_by", record.complete_by);
  field("total_blocks", record.total_blocks);
  field("skipped_loads", record.skipped_loads);
  field("partial", record.partial);
}

// NOLINTEND(misc-use-internal-linkage)

namespace {

constexpr std::size_t timeline_entries_max = 24;
constexpr std::size_t timeline_first_entries = 4;
constexpr std::size_t timeline_message_bytes_max = 240;

}  // namespace

std::string Record::credential_for(std::string_view source) const {
  const auto found = std::ranges::find(credentials, source, &Credential::source);
  return found == credentials.end() ? "" : found->value;
}

bool Record::ever_had_gateway_secret() const {
  return replaced_gateway_secret || std::ranges::any_of(addresses, has_user_or_password) ||
         std::ranges::any_of(credentials, is_gateway_url, &Credential::source);
}

std::uint64_t Record::allowance(std::uint64_t transferred_before) const {
  if (force_pause) return 0;
  if (info.data_limit == 0) return UINT64_MAX;
  return info.data_limit - std::min(info.data_limit, transferred_before);
}

bool Record::is_ending() const {
  return info.status >= TransferStatus::completing && info.status <= TransferStatus::cancelled;
}

void Record::update_status() {
  using Status = TransferStatus;
  if (is_ending()) return;
  if (!info.is_initiator && finalizing) {
    info.status = Status::finalizing;
  } else if (data_done) {
    info.status =
        finalizing ? Status::responder_finalizing_transfer_finished : Status::transfer_finished;
  } else if (peer_complete || finalizing) {
    info.status = finalizing ? Status::responder_finalizing : Status::responder_completed;
  } else if (accepted) {
    info.status = started ? Status::ongoing : Status::queued;
  } else {
    info.status = Status::requested;
  }
}

void Record::add_to_timeline(TimelineEntry entry) {
  if (entry.message.size() > timeline_message_bytes_max) {
    entry.message = entry.message.substr(0, entry.message.rfind(' ', timeline_message_bytes_max))
                        .substr(0, timeline_message_bytes_max) +
                    " ...";
  }
  if (info.timeline.size() >= timeline_entries_max) {
    info.timeline.erase(info.timeline.begin() + timeline_first_entries);
  }
  info.timeline.push_back(std::move(entry));
}

storage::JournalRow Record::to_row() const {
  return {info.id,
          info.is_initiator ? "" : journal_key(info.peer, info.wire_id),
          info.finished ? std::optional(info.finished->time_since_epoch().count()) : std::nullopt,
          ipld::dag_cbor::encode(ipld::to_value(*this)),
          info.peer,
          std::to_underlying(info.status),
          info.created.time_since_epoch().count(),
          info.deadline ? std::optional(info.deadline->time_since_epoch().count()) : std::nullopt,
          info.finished.has_value() && ever_had_gateway_secret()};
}

Result<Record> Record::from_row(const storage::JournalRow& row) {
  Record record;
  const auto value = ipld::dag_cbor::decode(row.body);
  if (!value || !ipld::from_value(*value, record) || record.monitor.stall_checks == 0) {
    return fail(ErrorCode::corrupt, "the journal's record of transfer {} is damaged", row.id);
  }
  record.info.id = row.id;
  return record;
}

void add_voucher(std::vector<Voucher>& vouchers, Voucher voucher) {
  if (vouchers.size() >= vouchers_kept) vouchers.erase(vouchers.begin() + 1);
  vouchers.push_back(std::move(voucher));
}

std::string journal_key(const std::string& peer, std::uint64_t wire_id) {
  return fmt::format("{} {}", peer, wire_id);
}

}  // namespace transfer
}  // namespace dagferry
