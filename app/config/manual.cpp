#include <fmt/format.h>

#include "config/synopsis.hpp"
#include "dagferry/node.hpp"

namespace dagferry::app {
namespace {

constexpr std::string_view manual_description = R"(.SH DESCRIPTION
.B dagferry
moves files, folders, CAR archives and any other IPLD DAG between peers, over GraphSync, Filecoin
data-transfer, Bitswap and HTTP gateways.
Every block is verified, a broken transfer continues where it stopped, and every transfer finishes
or fails with its cause, by a deadline.
.PP
To move a folder, run
.B dagferry send
.I FOLDER
on one machine, and the command that it prints on the other.
Running an unfinished command again continues it.
Commands on one repo work side by side.
.PP
An ADDRESS is like /ip4/HOST/tcp/PORT/p2p/PEER_ID.
A TIME is like 200ms, 30s or 24h, and a SIZE or a RATE like 512, 10MiB or 1.5MB.
Defaults are in brackets.
)";

constexpr std::string_view manual_ending = R"(.SH CONFIGURATION
A flag wins over the environment, and that over the configuration, which is a TOML file.
The flag \-\-limit\-rate is the variable DAGFERRY_LIMIT_RATE and the key limit\-rate, and so on for
the flags of serve.
Keys at the top of the file are for every command that has them, and those under [serve], [get] or
[push] for that command.
The key paths lists what to serve, and repo names the repo.
.SH ENVIRONMENT
.TP
.BR DAGFERRY_REPO ", " DAGFERRY_CONFIG
The repo and the configuration.
.TP
.BR DAGFERRY_TOKEN ", " DAGFERRY_ADMIN_TOKEN
In place of \-\-token\-file and \-\-admin\-token\-file.
.TP
.B DAGFERRY_NETWORK
With none, only hosts that you named are contacted, and those that these point to.
.SH SIGNALS
SIGINT and SIGTERM save all progress and exit; a second one exits at once.
SIGHUP makes serve read its access rules, tokens and limits again.
.SH EXIT STATUS
.TP
.B 0
Everything asked for is there and verified.
.TP
.B 1
It failed, or doctor or verify found a fault.
.TP
.B 2
Wrong usage or configuration.
.TP
.B 3
Partial: all that the source had was delivered, and the missing links are named.
.TP
.B 130
Interrupted; progress is saved.
.TP
.B 141
The reader of the output has closed it, and the command was ended by SIGPIPE.
.SH FILES
.TP
.I ~/.local/share/dagferry
The default repo.
.TP
.I REPO/config.toml
The default configuration.
.TP
.I /usr/share/doc/dagferry
The whole manual, with the operator's guide.)";

std::string as_roff(std::string_view text) {
  std::string roff = "\\&";
  for (const char c : text) {
    if (c == '-') roff += '\\';
    roff += c == '\\' ? "\\e" : std::string(1, c);
  }
  return roff;
}

std::string describe_options(const std::vector<Synopsis::Option>& options) {
  std::string roff;
  for (const Synopsis::Option& option : options) {
    const std::string flags = fmt::format("{}", fmt::join(option.flags, ", "));
    roff += fmt::format(".TP\n\\fB{}\\fR{}\\fI{}\\fR{}\n{}\n", as_roff(flags),
                        flags.empty() || option.type.empty() ? "" : " ", as_roff(option.type),
                        option.is_repeated ? "..." : "", as_roff(option.help));
  }
  return roff;
}

std::string usage_of(const Synopsis::Entry& command) {
  std::string usage = "dagferry " + command.name;
  for (const Synopsis::Option& option : command.options) {
    const std::string value = option.type + (option.is_repeated ? "..." : "");
    if (option.flags.empty()) {
      usage += option.is_required ? " " + value : " [" + value + "]";
    } else if (option.is_required) {
      usage += fmt::format(" {} {}", option.flags.back(), value);
    }
  }
  return as_roff(usage);
}

}  // namespace

std::string format_manual(const Synopsis& synopsis) {
  std::string roff = fmt::format(
      ".TH DAGFERRY 1 \"\" \"dagferry {}\" \"User Commands\"\n.nh\n.ad l\n.SH NAME\ndagferry \\- "
      "move files, "
      "folders and IPLD DAGs between peers\n.SH SYNOPSIS\n.B dagferry\n.I "
      "COMMAND\n[\\fIOPTION\\fR]...\n"
      "{}.SH OPTIONS\nEvery command takes these.\n{}.SH COMMANDS\n",
      version(), manual_description, describe_options(synopsis.common));
  for (const Synopsis::Entry& command : synopsis.commands) {
    roff += fmt::format(".SS {}\n{}.\n{}", usage_of(command), as_roff(command.help),
                        describe_options(command.options));
  }
  return roff + std::string(manual_ending);
}

}  // namespace dagferry::app
