#include <fmt/format.h>

#include <algorithm>

#include "config/synopsis.hpp"
#include "dagferry/text.hpp"
#include "support/strings.hpp"

namespace dagferry::app {
namespace {

using Option = Synopsis::Option;

// What can stand for an option's value.
struct Candidates {
  std::string words;
  bool folders = false;
  bool files = false;
};

Candidates candidates_for(const Option& option) {
  Candidates candidates{.folders = option.type == "DIR"};
  for (const std::string_view part : split(option.type, "|")) {
    if (std::ranges::none_of(part, [](char c) { return c >= 'A' && c <= 'Z'; }))
      candidates.words += fmt::format("{}{}", candidates.words.empty() ? "" : " ", part);
    candidates.files =
        candidates.files || part == "PATH" || part == "DEST" || part.ends_with("FILE");
  }
  return candidates;
}

std::vector<Option> with_common(const Synopsis& synopsis, std::vector<Option> options) {
  options.insert(options.end(), synopsis.common.begin(), synopsis.common.end());
  return options;
}

std::string command_names(const Synopsis& synopsis) {
  std::string names;
  for (const Synopsis::Entry& command : synopsis.commands) names += command.name + " ";
  return std::string(trim(names));
}

std::string bash_action(const Option& option) {
  const Candidates candidates = candidates_for(option);
  if (candidates.files) return "kind=-f";
  return candidates.folders ? "kind=-d" : "words=" + shell_word(candidates.words);
}

std::string bash_case(const std::string& name, const std::vector<Option>& options,
                      std::string positional) {
  std::string values;
  std::string flags;
  for (const Option& option : options) {
    for (const std::string& flag : option.flags) flags += flag + " ";
    if (option.flags.empty() && positional.empty()) positional = bash_action(option);
    if (!option.flags.empty() && !option.type.empty())
      values += fmt::format("        {}:*) {} ;;\n", fmt::join(option.flags, ":* | "),
                            bash_action(option));
  }
  return fmt::format(
      "    {})\n      case $previous:$current in\n{}        *:-*) words='{}' ;;\n        *) {} "
      ";;\n      esac ;;\n",
      name, values, trim(flags), positional);
}

std::string for_bash(const Synopsis& synopsis) {
  std::string cases;
  for (const Synopsis::Entry& command : synopsis.commands)
    cases += bash_case(command.name, with_common(synopsis, command.options), "");
  cases += bash_case("*", synopsis.common, "words=$commands");
  return fmt::format(R"(_dagferry() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}}
  local commands='{}' command='' word words='' kind=''
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD - 1}}"; do
    [[ -z $command && " $commands " == *" $word "* ]] && command=$word
  done
  case $command in
{}  esac
  if [[ -n $kind ]]; then
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen "$kind" -- "$current")
  else
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
  fi
}}
complete -F _dagferry dagferry)",
                     command_names(synopsis), cases);
}

// Without the default, whose brackets a shell would misread.
std::string short_help(const std::string& help) { return help.substr(0, help.find(" [")); }

std::string zsh_specs(const std::vector<Option>& options) {
  std::string specs;
  for (const Option& option : options) {
    const Candidates candidates = candidates_for(option);
    std::string action = candidates.words.empty() ? " " : "(" + candidates.words + ")";
    if (candidates.files || candidates.folders) action = candidates.files ? "_files" : "_files -/";
    const std::string value = option.type.empty() ? "" : ":value:" + action;
    const std::string repeat = option.is_repeated ? "*" : "";
    if (option.flags.empty()) specs += " \\\n        " + shell_word(repeat + value);
    for (const std::string& flag : option.flags)
      specs += " \\\n        " +
               shell_word(fmt::format("{}{}[{}]{}", repeat, flag, short_help(option.help), value));
  }
  return specs;
}

std::string for_zsh(const Synopsis& synopsis) {
  std::string commands;
  std::string cases;
  for (const Synopsis::Entry& command : synopsis.commands) {
    commands += "\n    " + shell_word(command.name + ":" + command.help);
    cases += fmt::format("  {}) _arguments{} ;;\n", command.name,
                         zsh_specs(with_common(synopsis, command.options)));
  }
  return fmt::format(R"(#compdef dagferry
local context state state_descr line
local -A opt_args
local -a commands=({})
_arguments -C{} ':command:{{_describe command commands}}' '*::argument:->arguments' && return
case $line[1] in
{}esac)",
                     commands, zsh_specs(synopsis.common), cases);
}

std::string fish_lines(const std::string& condition, const std::vector<Option>& options) {
  std::string lines;
  for (const Option& option : options) {
    const Candidates candidates = candidates_for(option);
    std::string line = "\ncomplete -c dagferry" + condition;
    for (const std::string& flag : option.flags)
      line += flag.starts_with("--") ? " -l " + flag.substr(2) : " -s " + flag.substr(1);
    if (!option.flags.empty() && !option.type.empty()) line += " -r";
    line += candidates.files || candidates.folders ? " -F" : " -f";
    if (!candidates.words.empty()) line += " -a " + shell_word(candidates.words);
    lines += line + (option.flags.empty() ? "" : " -d " + shell_word(short_help(option.help)));
  }
  return lines;
}

std::string for_fish(const Synopsis& synopsis) {
  std::string script = "complete -c dagferry -f" + fish_lines("", synopsis.common);
  for (const Synopsis::Entry& command : synopsis.commands) {
    script +=
        fmt::format("\ncomplete -c dagferry -n 'not __fish_seen_subcommand_from {}' -a {} -d {}",
                    command_names(synopsis), command.name, shell_word(command.help));
    script += fish_lines(fmt::format(" -n '__fish_seen_subcommand_from {}'", command.name),
                         command.options);
  }
  return script;
}

}  // namespace

std::string format_completions(const Synopsis& synopsis, const std::string& shell) {
  if (shell == "bash") return for_bash(synopsis);
  return shell == "zsh" ? for_zsh(synopsis) : for_fish(synopsis);
}

}  // namespace dagferry::app
