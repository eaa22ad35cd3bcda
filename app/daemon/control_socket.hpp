// The Unix socket in a repo, on which the process that owns the repo takes commands, and answers
// the admin API.
#pragma once

#include <chrono>
#include <span>

#include "support/stream.hpp"
#include "ui/console.hpp"

namespace dagferry::app {

// A client starts with a zero byte, which no HTTP request does. Each message is a CBOR map behind
// its length as a varint. The framing, "version" and "exit" must stay as they are, so that any two
// releases can tell the user that they differ.
//
// The client sends a CommandRequest, with its three standard streams and then a descriptor for each
// stand-in. It then sends {"reload": true} for each SIGHUP, and closes its side for Ctrl-C.
//
// The server sends any number of {} as a heartbeat, {"listening": ...} and {"restricted": ...}. Its
// last message is one of these:
//   {"exit": code}
//   {"again": true}   it is leaving, and the client should take over
//   {"spool": true}   it may leave before an input ends, so the client must read that first
//   {"error": text}   it could not start the command
class ControlSocket {
 public:
  static constexpr std::chrono::seconds heartbeat{1};
  // How long a server waits for a client's first byte, and then for its request.
  static constexpr std::chrono::seconds request_timeout{2};

  // A server must not wait for a client that is suspended. Its messages are too small to be split.
  ControlSocket(Descriptor socket, bool may_wait)
      : socket_(std::move(socket)), may_wait_(may_wait) {}

  static Result<Descriptor> listen(const std::string& repo);
  static void unlink(const std::string& repo);
  // Nothing if nobody listens.
  static Result<std::optional<ControlSocket>> connect(const std::string& repo);

  // The other end's process ID. Fails if it belongs to another user, whose rights differ.
  [[nodiscard]] Result<int> peer_process() const;

  // The server's first call. False if the other end speaks HTTP, or says nothing in time.
  bool accept_command_client(std::chrono::milliseconds wait);

  Result<void> send(const Json& message, std::span<const int> descriptors = {});
  // Nothing if no whole message comes within `wait`. Fails with `disconnected` at the end.
  Result<std::optional<Json>> receive(std::chrono::milliseconds wait);
  std::vector<Descriptor> take_descriptors() { return std::exchange(received_, {}); }
  void close_sending() const;
  [[nodiscard]] int descriptor() const { return socket_.get(); }

 private:
  Result<void> read_some();
  Result<std::optional<Json>> take_message();

  Descriptor socket_;
  bool may_wait_;
  std::string unread_;
  std::vector<Descriptor> received_;
};

}  // namespace dagferry::app
