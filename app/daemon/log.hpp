#pragma once

#include <future>
#include <mutex>
#include <set>

#include "config/arguments.hpp"
#include "ui/console.hpp"

namespace dagferry::app {

// A daemon's log: what it is told, and the node's events. A line never waits for its reader, so a
// log that nobody reads holds up no transfer. Safe to use from several threads.
class Log {
 public:
  // `node` must outlive it.
  Log(Node& node, int descriptor, const Arguments& arguments);
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;
  // Gives the last lines a moment to be read.
  ~Log();

  void configure(const Arguments& arguments);
  // The message and the fields must be safe to print.
  void write(LogLevel level, std::string_view message, const Json& fields = Json::object());

 private:
  void run();
  void write_event(const Event& event);
  void write_transfer_event(const Event& event);
  void flush();

  Node* node_;
  Result<Subscription> events_;
  std::atomic<LogLevel> level_;
  std::atomic<bool> as_json_;
  std::stop_source abandon_;
  Stream output_;
  std::atomic<bool> closing_ = false;

  std::mutex mutex_;
  std::string unwritten_;
  std::uint64_t dropped_ = 0;

  // Only the log's own thread uses these. A peer can be refused thousands of times a second.
  std::set<std::string> complained_of_;
  std::chrono::steady_clock::time_point complaints_since_;

  std::future<void> running_;
};

}  // namespace dagferry::app
