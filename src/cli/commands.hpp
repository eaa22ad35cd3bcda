#pragma once

#include <filesystem>

#include "cli/arguments.hpp"
#include "cli/console.hpp"

namespace dagferry::cli {

// Whoever typed the command: this process, or another that handed it over.
struct Caller {
  int input = 0;
  int output = 1;
  int error = 2;
  // Both are left empty for this process.
  std::filesystem::path folder;
  std::optional<int> process;

  // Ctrl-C.
  std::stop_token stop;
  // Nobody is left to read the output.
  std::stop_token abandon;
  // Stopped only to go on in the caller's own process, so nothing is to be said.
  std::function<bool()> is_handed_back = [] { return false; };

  // Where a serve was listening before it changed hands, and a way to hear of that.
  std::vector<std::string> was_listening;
  std::function<void(const std::vector<std::string>&)> on_listening = [](const auto&) {};

  // What the path means to the caller.
  [[nodiscard]] std::filesystem::path resolve(const std::string& path) const;
  // The command reads or writes a stream, so it cannot be stopped and run again.
  [[nodiscard]] bool uses_stream(const Arguments& arguments) const;
};

struct Context {
  Node& node;
  const Arguments& arguments;
  const Caller& caller;
  Console& console;

  // Reports the error, unless the command is only changing hands.
  [[nodiscard]] int fail_with(const Error& error) const;
  [[nodiscard]] AddRequest add_request(const std::string& path) const;
};

// Each returns its exit code.
int run_command(Node& node, const Arguments& arguments, const Caller& caller);
int run_serve(const Context& context);
int run_get(const Context& context);
int run_push(const Context& context);
int run_transfers(const Context& context);
int run_add(const Context& context);
int run_ls(const Context& context);
int run_id(const Context& context);

// For a command that failed before it could run.
int report_failure(const Arguments& arguments, Console& console, const Error& error);

Json missing_as_json(const Missing& missing);
void tell_missing(Console& console, const Missing& missing);

}  // namespace dagferry::cli
