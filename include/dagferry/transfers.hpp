#pragma once

#include "dagferry/channel.hpp"

namespace dagferry {

class Node;

// Each part is ignored if left empty.
struct TransferFilter {
  std::string id_prefix;
  std::vector<TransferStatus> statuses;
  // As in Diagnostics::peer().
  std::string peer;
  // Since it finished, or else since it was opened.
  std::optional<std::chrono::milliseconds> older_than;
  // Only live transfers have one.
  std::vector<Condition> conditions;
};

// Which of the chosen transfers to list.
struct TransferPage {
  std::size_t offset = 0;
  std::size_t limit = SIZE_MAX;
  bool newest_first = false;
};

// All of a repo's transfers, by their IDs, whoever opened them. The node must outlive this object.
// Safe to use from any thread, but not from a Policy or a Validator of the transfer in question.
//
// A call that changes a transfer returns once the change is durable, and never waits for a dial. It
// fails with `not_found` if there is no such transfer, or if that has finished.
class Transfers {
 public:
  explicit Transfers(const Node& node) : node_(&node) {}

  // Oldest first, finished ones included.
  Result<void> list(const TransferFilter& filter,
                    const std::function<void(const TransferInfo&)>& on_transfer,
                    const TransferPage& page = {}) const;
  [[nodiscard]] Result<std::size_t> count(const TransferFilter& filter) const;
  // Fails with `invalid_argument` if several IDs start like this.
  [[nodiscard]] Result<TransferInfo> find(std::string_view id_prefix) const;

  // It has no deadline until it is resumed, also across reboots.
  [[nodiscard]] Result<void> pause(const TransferId& id) const;
  // One whose caller has gone becomes detached, which needs resume_stored().
  [[nodiscard]] Result<void> resume(const TransferId& id) const;
  // A responder can only ask for that, and fails with `disconnected` if it has no connection.
  [[nodiscard]] Result<void> restart(const TransferId& id) const;
  [[nodiscard]] Result<void> cancel(const TransferId& id) const;

  // For the initiator.
  [[nodiscard]] Result<void> send_voucher(const TransferId& id, Voucher voucher) const;
  // For the responder: new terms, as if its Validator had answered so.
  [[nodiscard]] Result<void> revalidate(const TransferId& id, Validation validation) const;

  // Forgets the finished transfers among those chosen, and counts them. Their data stays.
  [[nodiscard]] Result<std::uint64_t> prune(const TransferFilter& filter = {}) const;

  // Takes up the detached transfers of earlier runs, and enforces the deadlines of all stored ones.
  // Node::serve() does this too.
  [[nodiscard]] Result<void> resume_stored() const;

 private:
  const Node* node_;
};

}  // namespace dagferry
