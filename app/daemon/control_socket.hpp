// The Unix socket in a repo, on which the process that owns the repo takes commands, and answers
// the admin API.
#pragma once

#include <chrono>

#include "base/frame_reader.hpp"
#include "base/os/file.hpp"
#include "dagferry/node.hpp"
#include "ipld/value.hpp"

namespace dagferry::app {

// A guest starts with a zero byte, which no HTTP request does. Messages are DAG-CBOR maps. The
// guest sends one, with its three standard streams and then a descriptor for each of "stand_ins":
//   {"version", "words", "environment", "folder", "umask", "stand_ins", "can_run_again",
//   "listening", "admin", "restricted"}
// then {"reload": true} for each SIGHUP, and closes its side for Ctrl-C. The owner sends any number
// of
//   {} to show that it lives, {"listening": [...], "admin": ...} and {"restricted": ...},
// and then {"exit": code}, or {"again": true} when it leaves and the guest should take over.
// In place of all those it sends {"spool": true} if it may leave before an input ends.
class ControlSocket {
 public:
  static constexpr std::chrono::seconds heartbeat{1};

  // An owner must not wait for a guest that is suspended. Its messages are too small to be split.
  ControlSocket(Descriptor socket, bool may_wait)
      : socket_(std::move(socket)), may_wait_(may_wait) {}

  static Result<Descriptor> listen(const std::string& repo);
  static void unlink(const std::string& repo);
  // Nothing if nobody listens.
  static Result<std::optional<ControlSocket>> connect(const std::string& repo);

  // The other end's process ID. Fails if it belongs to another user, whose rights differ.
  [[nodiscard]] Result<int> peer_process() const;

  // For the owner, before anything else. False if it is not a guest, or says nothing in time.
  bool accept_guest(std::chrono::milliseconds wait);

  Result<void> send(const ipld::Value& message, std::span<const int> descriptors = {});
  // Nothing if no whole message comes within `wait`. Fails with `disconnected` at the end.
  Result<std::optional<ipld::Value>> receive(std::chrono::milliseconds wait);
  std::vector<Descriptor> take_descriptors() { return std::exchange(received_, {}); }
  void close_sending() const;
  [[nodiscard]] int descriptor() const { return socket_.get(); }

 private:
  Result<void> read_some();

  Descriptor socket_;
  bool may_wait_;
  FrameReader frames_{4 << 20};
  SharedBytes unread_;
  std::vector<Descriptor> received_;
};

ipld::Value to_value(const std::vector<std::string>& strings);
// Empty if `list` is null or not a list.
std::vector<std::string> to_strings(const ipld::Value* list);
// Rules that are too long for one of the owner's messages become rules that allow nobody.
ipld::Value to_value(const std::optional<AccessRules>& rules);
std::optional<AccessRules> to_rules(const ipld::Value* rules);
// Empty if there is no such string.
std::string text_field(const ipld::Value& message, std::string_view key);

}  // namespace dagferry::app
