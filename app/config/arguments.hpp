#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "dagferry/access.hpp"
#include "dagferry/http.hpp"
#include "dagferry/relay.hpp"

namespace dagferry::app {

enum class Command : std::uint8_t {
  serve,
  get,
  push,
  add,
  export_dag,
  ls,
  rm,
  gc,
  verify,
  id,
  transfers,
  peers,
  doctor,
  send,
  access,
  relay,
  diff,
};

// It runs until it is stopped.
inline bool is_daemon(Command command) {
  return command == Command::serve || command == Command::relay;
}

// Of the command `transfers`.
enum class Action : std::uint8_t { list, show, pause, resume, restart, cancel, prune };
std::string_view name_of(Action action);

// Of the command `access`.
enum class AccessAction : std::uint8_t { list, grant, revoke };

enum class LogLevel : std::uint8_t { debug, info, warn, error, off };

// A command line, with what it needs from the process in which it was typed.
struct Invocation {
  std::vector<std::string> words;
  // The variables that we read.
  std::map<std::string, std::string> environment;
  // The working folder. Empty if it is this process's.
  std::filesystem::path folder;
};

// Rate limits in bytes a second. `send` and `receive` take precedence over `both`.
struct Rates {
  std::uint64_t both = 0;
  std::optional<std::uint64_t> send;
  std::optional<std::uint64_t> receive;
};

// Where secrets come from: a file, or else a variable's value. They never pass through a flag.
struct TokenSource {
  enum class Origin : std::uint8_t { config, variable, flag };

  std::string file;
  std::optional<std::string> value;
  Origin origin = Origin::config;
};

// Of the gateway, or the admin port.
struct PortArguments {
  std::optional<HostPort> address;
  std::string certificate_file;
  std::string key_file;
};

// One side of a diff: a path on disk, unless it has a target.
struct Operand {
  std::string path;
  std::optional<Target> target;
  std::optional<Ticket> ticket;
};

// A command line that parses, with what the environment and the configuration add to it. Paths are
// as the user typed them, except that the configuration's are absolute.
struct Arguments {
  Command command = Command::id;
  std::string repo;
  std::string config;
  StorageOptions storage;
  bool json = false;

  // serve, add, push, send
  std::vector<std::string> paths;
  ImportOptions import;
  bool is_private = false;
  bool keep = false;
  bool only_hash = false;

  // diff
  std::vector<Operand> operands;
  // serve, add
  std::string name;
  std::optional<std::uint32_t> versions;
  bool allow_empty = false;

  // access
  AccessAction access_action = AccessAction::list;
  GrantRequest grant;

  // serve
  std::vector<std::string> car_folders;
  std::vector<std::string> listen;
  std::optional<std::vector<std::string>> allow;
  std::vector<std::string> accept_push;
  std::string inbox;
  bool inbox_per_sender = false;
  std::string on_receive;
  std::optional<std::uint64_t> push_quota;
  Limits limits;
  Rates peer_rates;
  PortArguments gateway;
  PortArguments admin;
  std::vector<std::string> behind_proxy;
  TokenSource admin_token;
  std::vector<std::string> admin_hosts;
  LogLevel log_level = LogLevel::info;
  bool log_json = false;
  bool announce = false;
  bool watch = false;

  // relay. Its address and its rates are those of serve.
  RelayOptions relay;

  // serve, send
  std::vector<std::string> relays;

  // get, ls, serve, send
  RoutingOptions routing;

  // get, push, serve
  MonitorOptions monitor;
  Rates rates;
  TokenSource token;
  bool detach = false;

  // rm: roots and names
  std::vector<Target> targets;

  // get, export, ls, verify. A push has its addresses in the request too.
  std::optional<Target> target;
  std::optional<Ticket> ticket;
  GetRequest request;
  std::optional<std::string> output;
  std::optional<std::string> car;
  bool force = false;
  bool follow = false;
  bool repair = false;

  // transfers. `peers` has its peer in the filter too.
  Action action = Action::list;
  TransferFilter filter;
  bool summary = false;

  // id
  std::optional<std::string> key_file;
  std::optional<std::string> address;
};

// What -o or --car gives, if either does.
inline std::string destination_in(const Arguments& arguments) {
  return arguments.car.value_or(arguments.output.value_or(""));
}

inline bool is_standard_output(std::string_view path) {
  return path == "-" || path == "/dev/stdout";
}

// A command line that asks for help or the like, or is wrong.
struct Reply {
  std::string text;
  // What is wrong with it. The text is then a hint.
  std::optional<Error> error;
  // Both as far as the parser got.
  Command command = Command::id;
  bool json = false;
};

// Reads the configuration too.
std::variant<Arguments, Reply> parse_arguments(const Invocation& invocation);

}  // namespace dagferry::app
