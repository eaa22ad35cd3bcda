// The command line as data, from which the manual page and the shell completions are made.
#pragma once

#include <string>
#include <vector>

namespace dagferry::app {

struct Synopsis {
  struct Option {
    // Like "-o" and "--output". None for a positional argument.
    std::vector<std::string> flags;
    // Empty if it takes no value. Lower-case words joined by '|' are its choices.
    std::string type;
    std::string help;
    bool is_required = false;
    bool is_repeated = false;
  };
  struct Entry {
    std::string name;
    std::string help;
    std::vector<Option> options;
  };

  // Those of every command.
  std::vector<Option> common;
  std::vector<Entry> commands;
};

// In roff, for section 1.
std::string format_manual(const Synopsis& synopsis);
// For "bash", "zsh" or "fish".
std::string format_completions(const Synopsis& synopsis, const std::string& shell);

}  // namespace dagferry::app
