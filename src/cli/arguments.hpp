#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "dagferry/node.hpp"

namespace dagferry::cli {

enum class Command : std::uint8_t { serve, get, push, add, export_dag, ls, id, transfers };

// A command line that parses. Paths are as the user typed them.
struct Arguments {
  Command command = Command::id;
  std::string repo;
  bool json = false;

  // serve, add, push
  std::vector<std::string> paths;
  std::vector<std::string> car_folders;
  std::vector<std::string> listen;
  ImportOptions import;
  std::vector<std::string> accept_push;
  std::string inbox;

  // get, push, serve
  MonitorOptions monitor;
  bool detach = false;

  // get, export, ls. A push has its addresses in the request too.
  std::optional<Target> target;
  GetRequest request;
  std::optional<std::string> output;
  std::optional<std::string> car;
  bool force = false;

  // transfers
  std::string action = "list";
  TransferFilter filter;
  bool summary = false;

  // id
  std::optional<std::string> key_file;
  std::optional<std::string> address;
};

// A command line that asks for help or the version, or is wrong.
struct Reply {
  std::string text;
  int exit_code = 0;
};

std::variant<Arguments, Reply> parse_arguments(std::vector<std::string> words);

}  // namespace dagferry::cli
