// The options that can come from a flag, the environment or the configuration, in that order.
#pragma once

#include <functional>
#include <span>

#include "config/arguments.hpp"
#include "support/result.hpp"

namespace dagferry::app {

struct Setting {
  using Values = std::span<const std::string>;
  using Setter = std::function<Result<void>(Arguments&, Values)>;

  // The flag is "--name", the key is the name, and the variable is "DAGFERRY_NAME".
  std::string name;
  // For the help. One that ends in "..." takes a list, and without any it is a flag.
  std::string type;
  std::string help;
  Setter set;
  std::string group;
  // Without any of these, only `serve` has it.
  bool for_transfers = false;
  bool for_writers = false;
  bool for_searches = false;
  bool for_send = false;
  bool for_relay = false;
  bool for_all = false;

  [[nodiscard]] bool is_list() const { return type.ends_with("..."); }
  [[nodiscard]] bool is_path() const {
    return type.starts_with("DIR") || type.starts_with("FILE") || type.starts_with("PATH");
  }
  [[nodiscard]] bool applies_to(Command command) const {
    if (command == Command::diff) command = Command::ls;
    return for_all || command == Command::serve || (for_send && command == Command::send) ||
           (for_relay && command == Command::relay) ||
           (for_transfers &&
            (command == Command::get || command == Command::push || command == Command::ls)) ||
           (for_searches && (command == Command::get || command == Command::ls)) ||
           (for_writers &&
            (command == Command::get || command == Command::export_dag || command == Command::add));
  }
  [[nodiscard]] std::string variable() const;
};

const std::vector<Setting>& settings();
Result<std::string> parse_peer_or_any(std::string_view text);

// Values by their setting's name.
using Layer = std::map<std::string, std::vector<std::string>>;

// Finds the repo and the configuration, and applies all three layers.
Result<void> apply_settings(const Layer& flags, const Invocation& invocation, Arguments& arguments);

}  // namespace dagferry::app
