#pragma once

#include "dagferry/transfer.hpp"

namespace dagferry {

// All that a receiver needs, in one word. docs/reference/extensions.md specifies that word.
struct Ticket {
  // In base58.
  std::string peer;
  // Multiaddrs of the peer, without its ID. They may name transports that we lack.
  std::vector<std::string> addresses;
  // A root, or the peer's name for one. The path is what followed the ticket, and is not part of
  // it.
  Target target;
  // What the sender's path was called. Raw bytes of the sender's choice: see copy_name().
  std::string file_name;
  // The sender's path was a CAR.
  bool is_car = false;
  // Empty if the grant names a peer.
  std::string secret;
  // The sender waits for Access::send_receipt().
  bool wants_receipt = false;

  // Whether the text was meant as a ticket, sound or not. It may then hold a secret.
  static bool resembles(std::string_view text);
  // Reads "TICKET" or "TICKET/a/b". It ignores quotes around the text, and white space and an
  // e-mail's quoting marks within the ticket. Fails with `invalid_argument`, and never repeats it.
  static Result<Ticket> parse(std::string_view text);
  // Fails with `invalid_argument` if the peer or an address is malformed.
  [[nodiscard]] Result<std::string> encode() const;

  // One of its addresses leads through a relay.
  [[nodiscard]] bool has_relay() const;
  // `file_name`, or the CID or the name if that is empty. Fails with `invalid_argument` unless it
  // is the name of one entry of a folder, and not a hidden one.
  [[nodiscard]] Result<std::string> copy_name() const;
  // Sets the request's target and token, and its sources unless it has some.
  Result<void> apply_to(GetRequest& request) const;
};

}  // namespace dagferry
