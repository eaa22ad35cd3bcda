// Access to single roots: grants, and sending a path to one receiver.
#pragma once

#include "dagferry/node.hpp"
#include "dagferry/ticket.hpp"

namespace dagferry {

struct GrantRequest {
  // One that was added, served or pushed. It becomes private for good.
  Cid root;
  // Up to 64 letters, digits and ". _ @ -", of which the first is a letter or a digit.
  std::string label;
  // If set, the grant is for this peer and has no secret. Otherwise it is for the ticket's holders.
  std::string peer;
  std::optional<std::chrono::milliseconds> expires_in;
  // In place of the root: one of the repo's names, with all its versions.
  std::string name;
};

struct GrantInfo {
  std::string label;
  Cid root;
  // Empty if it is for the holders of its ticket.
  std::string peer;
  Time created;
  std::optional<Time> expires;
  bool is_expired = false;
  // If set, the root is empty.
  std::string name;
};

struct Granted {
  GrantInfo grant;
  // There is no way to get its secret later.
  Ticket ticket;
  // Some Serving offers the root at this moment.
  bool is_served = false;
};

struct SendOptions {
  // A CAR is sent as the file that it is.
  AddRequest source;
  // As in ServeOptions.
  std::vector<std::string> listen;
  // As in ServeOptions, but send() fails if none of them can be used. With none, it looks for
  // public ones through `routing` if the node has no public address.
  std::vector<std::string> relays;
  RoutingOptions routing;
  // Hears, on a thread of its own, of relays that are lost or come back, and that the source has
  // changed. Safe to print.
  std::function<void(std::string_view)> on_notice;
};

namespace detail {
struct SendingState;
}

// Offers one root to the holders of one ticket, until this is destroyed. It must not outlive its
// Node.
class Sending {
 public:
  explicit Sending(std::shared_ptr<const detail::SendingState> state) : state_(std::move(state)) {}

  [[nodiscard]] const Ticket& ticket() const;
  [[nodiscard]] const Serving& serving() const;
  // The entries that could not be read, and that the root leaves out.
  [[nodiscard]] const Skipped& skipped() const;

  // The peers that have said, since the last call, that they have all of it. Fails with `cancelled`
  // if the grant was revoked.
  [[nodiscard]] Result<std::vector<std::string>> take_receipts() const;
  // Revokes the grant. Until then, sending the same content again gives a ticket with the same
  // secret.
  [[nodiscard]] Result<void> finish() const;

 private:
  std::shared_ptr<const detail::SendingState> state_;
};

// A node's grants. The node must outlive this object. Safe to use from any thread, but not from a
// Policy or a Validator. Changes are durable on return.
class Access {
 public:
  explicit Access(Node& node) : node_(&node) {}

  // Fails with `not_found` if the repo has no such root or name, and with `exists` if the label is
  // taken.
  [[nodiscard]] Result<Granted> grant(const GrantRequest& request, const Watch& watch = {}) const;
  // In the order of their labels, expired ones included.
  [[nodiscard]] std::vector<GrantInfo> list() const;
  // Also ends the transfers that needed the grant. The root stays private.
  [[nodiscard]] Result<GrantInfo> revoke(std::string_view label) const;

  // Blocks while it hashes the source, which becomes private for good. It serves nothing else, and
  // announces nothing. Fails with `busy` if the same is being sent already.
  [[nodiscard]] Result<Sending> send(const SendOptions& options, const Watch& watch = {}) const;
  // Tells the sender of a ticket that `request`, which was made from it, has fetched all of it.
  [[nodiscard]] Result<void> send_receipt(const Ticket& ticket, const GetRequest& request,
                                          const Watch& watch = {}) const;

 private:
  Node* node_;
};

}  // namespace dagferry
