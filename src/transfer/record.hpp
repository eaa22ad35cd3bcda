#pragma once

#include "dagferry/channel.hpp"
#include "dagferry/routing.hpp"
#include "storage/journal.hpp"

namespace dagferry::transfer {

// What we present to one source: a proof to a peer, or a bearer token to a gateway.
struct Credential {
  // As name_of_source() gives it.
  std::string source;
  std::string value;

  bool operator==(const Credential&) const = default;
};

// All that the journal keeps of a transfer.
struct Record {
  TransferInfo info;
  MonitorOptions monitor;

  // Of the initiator. The journal drops them when the transfer has finished, since a gateway's URL
  // may hold a password.
  std::vector<std::string> addresses;
  // Set if providers are to be looked for.
  std::optional<RoutingOptions> search;
  Protocol wanted_protocol = Protocol::data_transfer;
  // The first voucher is the application's, so we cannot make one for another root.
  bool has_custom_voucher = false;
  // The journal drops them when the transfer has finished.
  std::vector<Credential> credentials;
  // Among the addresses and credentials that these have replaced. Not stored.
  bool replaced_gateway_secret = false;
  // If set, a gateway's certificate must be signed by one in this file.
  std::string ca_file;
  std::uint64_t rate_limit = 0;
  std::int32_t priority = 0;
  // Equal for two requests of which the second continues the first. Empty if none can.
  std::string key;
  // The same for a fetch by an IPNS name, whose root may have changed since.
  std::string name_key;
  // A hash of the root and the selector that the current wire ID stands for.
  std::string wire_scope;
  // The responder is done with the current wire ID.
  bool wire_spent = false;
  // How many of the last vouchers have yet to reach the responder.
  std::uint32_t vouchers_owed = 0;
  bool peer_complete = false;

  // What the node needs in order to receive or to send without a caller. Empty if it cannot.
  Bytes plan;
  // Of a push that we receive, if it is not the name that the node would choose now.
  std::string output_name;

  bool accepted = false;
  bool started = false;
  bool data_done = false;
  bool finalizing = false;
  bool user_paused = false;
  bool peer_paused = false;
  bool force_pause = false;
  // It was overdue at a start-up, and fails at its next trouble.
  bool last_chance = false;
  std::optional<Time> complete_by;

  // Of a sender: what there is to send, if known, and the most that the peer has said it holds.
  std::uint64_t total_blocks = 0;
  std::uint64_t skipped_loads = 0;
  // Our walk ended with links that we lack.
  bool partial = false;

  [[nodiscard]] bool is_receiver() const { return info.is_pull == info.is_initiator; }
  // It only reads the repo.
  [[nodiscard]] bool is_local() const { return info.is_initiator && addresses.empty() && !search; }
  [[nodiscard]] bool is_at_data_limit() const {
    return info.data_limit != 0 && info.transferred_bytes >= info.data_limit && !data_done;
  }
  // What the validator's terms let a request move that began at `transferred_before`.
  [[nodiscard]] std::uint64_t allowance(std::uint64_t transferred_before) const;
  // Empty if there is none.
  [[nodiscard]] std::string credential_for(std::string_view source) const;
  // A token, or a password in a URL.
  [[nodiscard]] bool ever_had_gateway_secret() const;
  // Completing, Failing, Cancelling, or finished.
  [[nodiscard]] bool is_ending() const;
  // Brings `info.status` in line with the flags.
  void update_status();
  void add_to_timeline(TimelineEntry entry);

  [[nodiscard]] storage::JournalRow to_row() const;
  static Result<Record> from_row(const storage::JournalRow& row);
};

inline constexpr std::size_t vouchers_kept = 8;
// Makes room by dropping the oldest but one.
void add_voucher(std::vector<Voucher>& vouchers, Voucher voucher);

// Finds the channel that a peer opened with this wire ID.
std::string journal_key(const std::string& peer, std::uint64_t wire_id);

}  // namespace dagferry::transfer
