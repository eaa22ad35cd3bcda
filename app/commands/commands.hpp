#pragma once

#include <filesystem>

#include "config/arguments.hpp"
#include "daemon/reload_signal.hpp"
#include "daemon/service.hpp"
#include "ui/console.hpp"
#include "ui/progress_bar.hpp"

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
  // The caller's process ID, unless it is this process.
  std::optional<int> process;
  // Descriptors that take the place of streams, by the streams' paths as they were typed.
  std::map<std::string, int> stand_ins;

  // Ctrl-C, or SIGTERM.
  std::stop_token stop;
  std::shared_ptr<ReloadSignal> reload = std::make_shared<ReloadSignal>();
  // True if the command was stopped only to go on in the caller's process, and so prints no error.
  std::function<bool()> is_handed_back = [] { return false; };

  // Where a serve listened before it was handed over, and the callback that records that.
  Listening was_listening;
  std::function<void(const Listening&)> on_listening = [](const auto&) {};
  // The same for the access rules that another serve of the repo has put in the place of its own.
  std::optional<AccessRules> was_restricted;
  std::function<void(const std::optional<AccessRules>&)> on_restricted = [](const auto&) {};

  // The path as this process can open it: the caller has its own working folder and descriptors.
  [[nodiscard]] std::filesystem::path resolve(const std::string& path) const;
  // Reads a small file or a stream. "-" is standard input.
  [[nodiscard]] Result<std::string> read_file(const std::string& path, std::size_t bytes_max) const;
};

struct Context {
  Service& service;
  Node& node;
  const Arguments& arguments;
  const Caller& caller;
  Console& console;

  [[nodiscard]] AddRequest add_request(const std::string& path) const;
  // Node::add(), under a progress bar.
  [[nodiscard]] Result<Added> add(const AddRequest& request) const;

  // Runs `work(watch)` under a progress bar, which with `json_events` also prints events.
  [[nodiscard]] auto with_progress(bool json_events, const auto& work) const {
    ProgressBar bar(console, json_events);
    return work(Watch{.on_progress = [&bar](const Progress& progress) { bar.update(progress); },
                      .on_notice = [this](std::string_view notice) { console.warn(notice); },
                      .stop = caller.stop});
  }
};

// Returns the exit code. It reports the command's error, unless the command is being handed back.
int run_command(Service& service, const Arguments& arguments, const Caller& caller);

// Each returns its exit code, or an error that is still to be reported.
Result<int> run_serve(const Context& context);
Result<int> run_send(const Context& context);
Result<int> run_relay(const Context& context);
Result<int> run_access(const Context& context);
Result<int> run_get(const Context& context);
Result<int> run_push(const Context& context);
Result<int> run_transfers(const Context& context);
Result<int> run_add(const Context& context);
Result<int> run_ls(const Context& context);
Result<int> run_diff(const Context& context);
Result<int> run_id(const Context& context);
Result<int> run_peers(const Context& context);
Result<int> run_doctor(const Context& context);
Result<int> run_rm(const Context& context);
Result<int> run_gc(const Context& context);
Result<int> run_verify(const Context& context);

// Prints the help, or the complaint about a command line.
int give_reply(const Reply& reply, const Caller& caller);

// Turns an exception into its error.
Result<int> catching(const std::function<Result<int>()>& work);

// Whether the exit code says that the command has run to its end, and printed all of its result.
bool is_result(Command command, int exit_code);

// Tells of the error that ends a command, and returns the exit code.
int report_failure(const Arguments& arguments, Console& console, const Error& error);

}  // namespace dagferry::app
