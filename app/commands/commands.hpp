#pragma once

#include <filesystem>

#include "config/arguments.hpp"
#include "daemon/reload_signal.hpp"
#include "daemon/service.hpp"
#include "ui/console.hpp"

namespace dagferry::app {

// Where a serve listens, with the real ports.
struct Listening {
  std::vector<std::string> peers;
  std::string admin;
  std::string gateway;
};

// Whoever typed the command: this process, or another that handed it over.
struct Caller {
  int input = 0;
  int output = 1;
  int error = 2;
  Invocation invocation;
  // Left empty for this process.
  std::optional<int> process;
  // Descriptors that take the place of streams, by the streams' paths as they were typed.
  std::map<std::string, int> stand_ins;

  // Ctrl-C.
  std::stop_token stop;
  std::shared_ptr<ReloadSignal> reload = std::make_shared<ReloadSignal>();
  // Nobody is left to read the output.
  std::stop_token abandon;
  // Stopped only to go on in the caller's own process, so nothing is to be said.
  std::function<bool()> is_handed_back = [] { return false; };

  // Where a serve was listening before it changed hands, and a way to hear of that.
  Listening was_listening;
  std::function<void(const Listening&)> on_listening = [](const auto&) {};
  // The same for the access rules that another serve of the repo has put in the place of its own.
  std::optional<AccessRules> was_restricted;
  std::function<void(const std::optional<AccessRules>&)> on_restricted = [](const auto&) {};

  // What the path means to the caller.
  [[nodiscard]] std::filesystem::path resolve(const std::string& path) const;
  // Of a small file or a stream. "-" is standard input.
  [[nodiscard]] Result<Bytes> read_file(const std::string& path, std::size_t bytes_max) const;
};

struct Context {
  Service& service;
  Node& node;
  const Arguments& arguments;
  const Caller& caller;
  Console& console;

  // Reports the error, unless the command is only changing hands.
  [[nodiscard]] int fail_with(const Error& error) const;
  [[nodiscard]] AddRequest add_request(const std::string& path) const;
};

// Each returns its exit code.
int run_command(Service& service, const Arguments& arguments, const Caller& caller);
int run_serve(const Context& context);
int run_get(const Context& context);
int run_push(const Context& context);
int run_transfers(const Context& context);
int run_add(const Context& context);
int run_ls(const Context& context);
int run_id(const Context& context);
int run_peers(const Context& context);
int run_doctor(const Context& context);
int run_rm(const Context& context);
int run_gc(const Context& context);
int run_verify(const Context& context);

// Prints the help, or the complaint about a command line.
int give_reply(const Reply& reply, const Caller& caller);

// The standard library throws when it is out of memory, threads or descriptors.
Result<int> catching(const std::function<Result<int>()>& work);

// For a command that failed before it could run.
int report_failure(const Arguments& arguments, Console& console, const Error& error);

Json missing_as_json(const Missing& missing);
void tell_missing(Console& console, const Missing& missing);
Json skipped_as_json(const Skipped& skipped);
void tell_skipped(Console& console, const Skipped& skipped);

}  // namespace dagferry::app
