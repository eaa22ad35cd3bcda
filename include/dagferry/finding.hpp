#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace dagferry {

// Something that is wrong with a node or its repo.
struct Finding {
  enum class Severity : std::uint8_t {
    warning,  // The node works as it should, and someone may want to act.
    fault,    // Data is damaged or at risk, or the node's own state is inconsistent.
  };

  Severity severity = Severity::fault;
  // For programs. docs/how-to/troubleshoot.md lists them, and later releases may add more.
  std::string code;
  // What is wrong, and what to do. Both are safe to print.
  std::string message;
  std::string remedy;
};

std::string_view to_string(Finding::Severity severity);

}  // namespace dagferry
