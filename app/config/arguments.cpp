#include "config/arguments.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cctype>

#include "api/values.hpp"
#include "config/settings.hpp"
#include "config/sizes.hpp"
#include "config/synopsis.hpp"
#include "dagferry/address.hpp"
#include "dagferry/text.hpp"
#include "support/result.hpp"
#include "support/strings.hpp"

namespace dagferry::app {
namespace {

// CLI11 reports a bad value by an exception.
template <typename T>
T or_throw(Result<T> result) {
  if (!result) throw CLI::ValidationError(result.error().message);
  return *std::move(result);
}

constexpr std::array<std::string_view, 7> action_names{"list",    "show",   "pause", "resume",
                                                       "restart", "cancel", "prune"};

Result<Action> parse_action(std::string_view text) {
  const std::string name =
      TRY(api::parse_choice(text, "action", {action_names.begin(), action_names.end()}));
  return static_cast<Action>(std::ranges::find(action_names, name) - action_names.begin());
}

// A file may be called like a shorter start of a ticket, too.
constexpr std::size_t size_with_secret = 40;

bool may_have_secret(std::string_view word) {
  return word.size() >= size_with_secret && Ticket::resembles(word);
}

// A ticket that is mistyped or cut short still has its secret.
bool starts_as_ticket(std::string_view word) {
  const std::string_view start = word.substr(0, size_with_secret);
  return may_have_secret(start) &&
         std::ranges::all_of(start, [](unsigned char c) { return std::isalnum(c) != 0; });
}

// Also as a flag's value in the flag's own word, like --from=VALUE or -oVALUE.
bool is_ticket(std::string_view word) {
  if (word.starts_with("--")) word.remove_prefix(word.find('=') + 1);
  if (word.starts_with("-o")) word.remove_prefix(2);
  return starts_as_ticket(word) || (may_have_secret(word) && Ticket::parse(word).has_value());
}

using TextSetter = std::function<void(const std::string&)>;

CLI::Option* add_value(CLI::App& app, const std::string& name, const std::string& type,
                       const std::string& help, const TextSetter& set) {
  return app.add_option_function<std::string>(name, set, help)->type_name(type);
}

// Takes one value each time, so that it does not swallow the paths that follow it.
CLI::Option* add_repeated(CLI::App& app, const std::string& name, const std::string& type,
                          const std::string& help, std::vector<std::string>& values) {
  return app.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
}

std::vector<Synopsis::Option> options_of(const CLI::App& app, const CLI::App* unless_in) {
  std::vector<Synopsis::Option> options;
  for (const CLI::Option* option : app.get_options()) {
    if (unless_in != nullptr && unless_in->get_option_no_throw(option->get_name()) != nullptr)
      continue;
    Synopsis::Option& described = options.emplace_back(
        Synopsis::Option{.type = option->get_expected_max() > 0 ? option->get_type_name() : "",
                         .help = option->get_description(),
                         .is_required = option->get_required(),
                         .is_repeated = option->get_expected_max() > 1});
    for (const std::string& name : option->get_snames()) described.flags.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) described.flags.push_back("--" + name);
  }
  return options;
}

class Grammar {
 public:
  Grammar() {
    app_.set_version_flag("--version", fmt::format("dagferry {}", version()));
    app_.footer(
        "To move a folder, run 'dagferry send FOLDER' on one machine, and the command that it\n"
        "prints on the other.\n\n"
        "Exit codes: 0 done and verified, 1 failed, 2 wrong usage, 3 partial, 130 interrupted.");
    add_common(app_);
    add_all_commands();
    app_.require_subcommand(0, 1);
  }

  std::variant<Arguments, Reply> parse(const Invocation& invocation) {
    std::vector<std::string> words = invocation.words;
    // CLI11 would read a path like "[a,b]" as the two paths "a" and "b".
    for (std::size_t at = 1; at < words.size(); ++at) {
      const bool looks_like_a_list = words[at].starts_with('[') && words[at].ends_with(']');
      if (looks_like_a_list && !takes_value(words[at - 1])) words[at].insert(0, "./");
    }
    std::ranges::reverse(words);
    try {
      app_.parse(words);
    } catch (const CLI::CallForVersion& request) {
      return Reply{std::string(request.what()) + "\n"};
    } catch (const CLI::CallForHelp&) {
      return Reply{app_.help()};
    } catch (const CLI::Error& error) {
      const auto commands = app_.get_subcommands();
      const std::string name = commands.empty() ? "" : commands.front()->get_name() + " ";
      std::string what = error.what();
      // CLI11 lists them backwards.
      if (dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr)
        what = fmt::format("{}: {}", what.substr(0, what.find(':')),
                           fmt::join(app_.remaining(true), " "));
      const bool escaped = dynamic_cast<const CLI::ValidationError*>(&error) != nullptr;
      // Unexpected words and bad values are repeated, and a ticket has a secret. A bad value that
      // only resembles one, like a mistyped peer ID, keeps its own message.
      if (std::ranges::any_of(split(what, " '"), escaped ? is_ticket : may_have_secret))
        return refuse_ticket(invocation);
      return refuse(invocation, escaped ? what : escape(what),
                    fmt::format("See 'dagferry {}--help'.", name));
    }
    if (app_.get_subcommands().empty()) return refuse(invocation, "give a command", app_.help());
    if (wants_manual_) return Reply{format_manual(synopsis())};
    if (shell_) return Reply{format_completions(synopsis(), *shell_)};
    if (has_stray_ticket(invocation.words)) return refuse_ticket(invocation);
    if (const Result<void> applied = apply_settings(flags_, invocation, parsed_); !applied)
      return refuse(invocation, applied.error().message, "");
    return std::move(parsed_);
  }

 private:
  [[nodiscard]] bool takes_value(const std::string& word) const {
    const auto has_such_flag = [&word](const CLI::App* command) {
      const CLI::Option* option = command->get_option_no_throw(word);
      return option != nullptr && option->get_expected_max() > 0;
    };
    return word.starts_with('-') && !app_.get_subcommands(has_such_flag).empty();
  }

  // Taken as a path or an address, a ticket would be repeated in an error, with its secret.
  [[nodiscard]] bool has_stray_ticket(const std::vector<std::string>& words) const {
    const auto has_ticket = [](const Operand& operand) { return operand.ticket.has_value(); };
    return std::ranges::count_if(words, is_ticket) >
           std::ranges::count_if(parsed_.operands, has_ticket) + (parsed_.ticket ? 1 : 0);
  }

  [[nodiscard]] Reply refuse_ticket(const Invocation& invocation) const {
    return refuse(invocation, "a ticket goes right after 'dagferry get' or 'dagferry ls'", "");
  }

  // The parser may have stopped before it came to --json.
  [[nodiscard]] Reply refuse(const Invocation& invocation, std::string complaint,
                             std::string hint) const {
    const auto options_end = std::ranges::find(invocation.words, "--");
    return {.text = std::move(hint),
            .error = Error{ErrorCode::invalid_argument, std::move(complaint)},
            .command = parsed_.command,
            .json = std::find(invocation.words.begin(), options_end, "--json") != options_end};
  }

  [[nodiscard]] Synopsis synopsis() const {
    Synopsis synopsis{options_of(app_, nullptr)};
    for (const CLI::App* command :
         app_.get_subcommands([](const CLI::App* one) { return !one->get_group().empty(); }))
      synopsis.commands.push_back(
          {command->get_name(), command->get_description(), options_of(*command, &app_)});
    return synopsis;
  }

  void add_all_commands() {
    add_send();
    add_serve();
    add_get();
    add_push();
    add_add();
    add_access();
    add_relay();
    add_export();
    add_ls();
    add_diff();
    add_upkeep();
    add_transfers();
    add_peers();
    add_id();
    add_references();
  }

  void add_common(CLI::App& app) {
    add_value(app, "--repo", "DIR", "The repo [$DAGFERRY_REPO, or ~/.local/share/dagferry]",
              [this](const std::string& folder) {
                if (folder.empty()) throw CLI::ValidationError("--repo needs a folder");
                parsed_.repo = folder;
              });
    add_value(app, "--config", "FILE",
              "Settings in TOML [$DAGFERRY_CONFIG, or config.toml in the repo]",
              [this](const std::string& path) {
                if (path.empty()) throw CLI::ValidationError("--config needs a file");
                parsed_.config = path;
              });
    app.add_flag_callback(
        "--json", [this] { parsed_.json = true; }, "Print one JSON object a line");
    for (const Setting& setting : settings()) {
      if (setting.for_all) add_setting(app, setting);
    }
  }

  CLI::App& add_command(Command command, const std::string& name, const std::string& help) {
    CLI::App& app = *app_.add_subcommand(name, help);
    app.footer("");
    app.preparse_callback([this, command](std::size_t) { parsed_.command = command; });
    return app;
  }

  static Target parse_without_ipns(const std::string& text) {
    Target target = or_throw(Target::parse(text));
    if (target.name.empty() || !target.peer_name().empty()) return target;
    throw CLI::ValidationError("this command reads only the repo, so give a CID and not a name");
  }

  static Target parse_root(const std::string& text) {
    Target target = parse_without_ipns(text);
    if (target.path.empty()) return target;
    throw CLI::ValidationError("give a root alone, without a path");
  }

  CLI::Option* add_target(CLI::App& app) {
    return add_value(
        app, "target", "CID|@NAME[/PATH]",
        "Also as /ipfs/CID/PATH, ipfs://CID/PATH or a gateway's link, or for get and "
        "ls, a ticket or ipns://NAME",
        [this](const std::string& text) {
          if (parsed_.command != Command::export_dag && Ticket::resembles(text)) {
            parsed_.target = parsed_.ticket.emplace(or_throw(Ticket::parse(text))).target;
            return;
          }
          parsed_.target = parsed_.command == Command::export_dag ? parse_without_ipns(text)
                                                                  : or_throw(Target::parse(text));
        });
  }

  void add_exclude_options(CLI::App& app) {
    add_repeated(app, "--exclude", "PATTERN", "Leave out what matches, as in .dagferryignore",
                 parsed_.import.exclude.patterns);
    app.add_flag("--gitignore", parsed_.import.exclude.obeys_gitignore,
                 "Also leave out what .gitignore files name");
  }

  void add_import_options(CLI::App& app) {
    add_exclude_options(app);
    add_value(app, "--profile", "unixfs-v1-2025|unixfs-v0-2015|sync",
              "How files become blocks [unixfs-v1-2025; for a name, as before or sync]",
              [this](const std::string& name) {
                if (name != "unixfs-v1-2025" && name != "unixfs-v0-2015" && name != "sync") {
                  throw CLI::ValidationError("there is no profile " + quote(name) +
                                             "; use unixfs-v1-2025, unixfs-v0-2015 or sync");
                }
                parsed_.import.profile = Profile::unixfs_v1_2025;
                if (name == "unixfs-v0-2015") parsed_.import.profile = Profile::unixfs_v0_2015;
                if (name == "sync") parsed_.import.profile = Profile::sync;
              });
    app.add_flag("--copy", parsed_.import.copy, "Copy the data into the repo, so that PATH may go");
    app.add_flag("--preserve", parsed_.import.preserve, "Record modes and modification times");
    app.add_flag("--as-file", parsed_.import.as_file, "Take a CAR as a file, not as its DAG");
  }

  void add_output_options(CLI::App& app) {
    GetRequest& request = parsed_.request;
    CLI::Option* files =
        add_value(app, "-o,--output", "DEST", "The file or folder to create; - for standard output",
                  [this](const std::string& path) { parsed_.output = path; });
    add_value(app, "--car", "FILE", "Write a CARv1 instead; - for standard output",
              [this](const std::string& path) { parsed_.car = path; })
        ->excludes(files);
    add_value(
        app, "--scope", "all|entity|block", "How much of what the path leads to [all]",
        [&request](const std::string& name) { request.scope = or_throw(api::parse_scope(name)); });
    add_value(app, "--bytes", "FROM:TO", "Only this part of a file; both ends are included",
              [&request](const std::string& text) {
                request.bytes = or_throw(api::parse_byte_range(text));
              });
    add_value(app, "--selector", "DAG-JSON", "Only the blocks that this IPLD selector loads",
              [&request](const std::string& json) {
                if (json.empty()) throw CLI::ValidationError("invalid selector: it is empty");
                request.selector = json;
              });
    app.add_flag("--force", parsed_.force,
                 "Overwrite files that are in the way, and with --update your own edits too");
    CLI::Option* update = app.add_flag("--update", request.destination.update,
                                       "Bring DEST up to date, and move only what has changed");
    app.add_flag("--delete", request.destination.delete_extra,
                 "Also remove the files that the new version lacks")
        ->needs(update);
    app.add_flag("--dry-run", request.destination.dry_run, "Only list what the update would do")
        ->needs(update);
    add_repeated(app, "--exclude", "PATTERN", "Neither write nor delete what matches",
                 request.destination.exclude);
    app.add_flag("--allow-expansion", request.destination.allow_expansion,
                 "Write a DAG that unpacks to over 100 times its own size");
  }

  // Flags for settings are only gathered here, since the environment and the configuration may give
  // them too.
  void add_setting(CLI::App& app, const Setting& setting) {
    const std::string name = setting.name == "paths" ? "path" : "--" + setting.name;
    const std::string type = setting.type.substr(0, setting.type.find("..."));
    CLI::Option* option = nullptr;
    if (setting.is_list()) {
      option = app.add_option_function<std::vector<std::string>>(
          name, [this, &setting](const auto& values) { flags_[setting.name] = values; },
          setting.help);
      option->type_name(type)->allow_extra_args(option->get_positional());
    } else if (type.empty()) {
      option = app.add_flag_function(
          name,
          [this, &setting](std::int64_t count) { flags_[setting.name] = {count > 0 ? "1" : "0"}; },
          setting.help);
    } else {
      option = add_value(app, name, type, setting.help, [this, &setting](const std::string& value) {
        flags_[setting.name] = {value};
      });
    }
    option->group(setting.group);
  }

  void add_settings(CLI::App& app, Command command) {
    for (const Setting& setting : settings())
      if (setting.applies_to(command) && !setting.for_all) add_setting(app, setting);
  }

  void add_serve() {
    CLI::App& app = add_command(Command::serve, "serve", "Offer files, folders or CARs to peers");
    add_settings(app, Command::serve);
    add_import_options(app);
    add_common(app);
  }

  void add_send() {
    CLI::App& app = add_command(Command::send, "send",
                                "Offer a file or folder to one receiver, and print its command");
    add_value(app, "path", "PATH", "What to send; - for standard input",
              [this](const std::string& path) { parsed_.paths = {path}; })
        ->required();
    app.add_flag("--keep", parsed_.keep, "Go on after a receiver has all of it");
    add_exclude_options(app);
    add_settings(app, Command::send);
    add_common(app);
  }

  void add_relay() {
    CLI::App& app =
        add_command(Command::relay, "relay", "Let peers reach those who are behind a NAT");
    RelayOptions& relay = parsed_.relay;
    app.add_option_function<std::vector<std::string>>(
           "--allow",
           [&relay](const std::vector<std::string>& peers) {
             for (const std::string& peer : peers)
               relay.allow.push_back(or_throw(parse_peer_or_any(peer)));
           },
           "Let this peer be reached through the relay")
        ->type_name("PEER_ID|any")
        ->allow_extra_args(false)
        ->required();
    add_value(
        app, "--circuit-size", "SIZE", "Only introduce peers: end a circuit after so much [none]",
        [&relay](const std::string& text) { relay.circuit_bytes = or_throw(parse_size(text)); });
    add_value(app, "--circuit-time", "TIME",
              "Only introduce peers: end a circuit after so long [none]",
              [&relay](const std::string& text) {
                relay.circuit_time = or_throw(api::parse_duration(text));
              });
    add_settings(app, Command::relay);
    add_common(app);
  }

  void add_access() {
    CLI::App& app =
        add_command(Command::access, "access", "Grant, list and revoke access to private roots");
    GrantRequest& grant = parsed_.grant;
    add_value(app, "action", "list|grant|revoke", "What to do [list]",
              [this](const std::string& text) {
                const std::vector<std::string_view> names{"list", "grant", "revoke"};
                const std::string name = or_throw(api::parse_choice(text, "action", names));
                parsed_.access_action =
                    static_cast<AccessAction>(std::ranges::find(names, name) - names.begin());
              });
    CLI::Option* subject =
        app.add_option("subject", "The root or name to grant, or the label to revoke")
            ->type_name("CID|@NAME|LABEL");
    CLI::Option* label = add_value(app, "--label", "LABEL", "What to call the grant",
                                   [&grant](const std::string& text) { grant.label = text; });
    CLI::Option* peer = add_value(
        app, "--peer", "PEER_ID", "Grant to this peer [whoever has the ticket]",
        [&grant](const std::string& text) { grant.peer = or_throw(parse_peer_id(text)); });
    CLI::Option* expires =
        add_value(app, "--expires", "TIME", "End the grant after this long, like 7d [never]",
                  [&grant](const std::string& text) {
                    grant.expires_in = or_throw(api::parse_duration(text));
                  });
    add_common(app);
    app.callback([=, this, &grant] {
      const AccessAction action = parsed_.access_action;
      const bool has_flags = label->count() + peer->count() + expires->count() > 0;
      if (subject->empty() != (action == AccessAction::list) ||
          (action == AccessAction::grant ? label->empty() : has_flags)) {
        throw CLI::ValidationError(
            "write 'access grant CID --label LABEL', 'access list' or 'access revoke LABEL'");
      }
      if (action == AccessAction::revoke) grant.label = subject->results().front();
      if (action != AccessAction::grant) return;
      const Target target = parse_root(subject->results().front());
      grant.root = target.root;
      grant.name = target.peer_name();
    });
  }

  void add_sources(CLI::App& app) {
    add_repeated(app, "--from", "SOURCE",
                 "Like /ip4/HOST/tcp/PORT/p2p/PEER_ID, or a gateway's URL or HTTP multiaddr; "
                 "several share the work [search for providers]",
                 parsed_.request.sources);
    add_value(app, "--protocol", "auto|graphsync|data-transfer|filecoin|bitswap",
              "How to ask [auto]", [this](const std::string& name) {
                parsed_.request.protocol = or_throw(api::parse_protocol(name));
              });
  }

  void add_get() {
    CLI::App& app = add_command(Command::get, "get",
                                "Fetch from peers, gateways or IPFS; run it again to continue");
    add_target(app)->required();
    add_sources(app);
    add_output_options(app);
    CLI::Option* detach =
        app.add_flag("--detach", parsed_.detach, "Leave the work with a running serve");
    app.add_flag("--follow", parsed_.follow, "Go on updating to each new version of @NAME")
        ->needs("--update")
        ->excludes("--dry-run", detach);
    app.add_flag("--share", parsed_.request.share, "Let this repo's serve offer the copy too")
        ->excludes("--dry-run", detach);
    add_settings(app, Command::get);
    add_common(app);
  }

  void add_push() {
    CLI::App& app = add_command(Command::push, "push", "Send to a peer; run it again to continue");
    add_value(app, "source", "PATH|CID",
              "A file, folder or CAR, - for standard input, or a root in the repo",
              [this](const std::string& word) { parsed_.paths = {word}; })
        ->required();
    add_repeated(app, "--to", "ADDRESS", "A peer that runs 'serve --accept-push'",
                 parsed_.request.sources)
        ->required();
    add_import_options(app);
    app.add_flag("--detach", parsed_.detach, "Leave the work with a running serve");
    add_settings(app, Command::push);
    add_common(app);
  }

  void add_transfers() {
    CLI::App& app = add_command(Command::transfers, "transfers",
                                "List, inspect and steer the repo's transfers");
    TransferFilter& filter = parsed_.filter;
    add_value(app, "action", "list|show|pause|resume|restart|cancel|prune", "What to do [list]",
              [this](const std::string& name) { parsed_.action = or_throw(parse_action(name)); });
    add_value(app, "id", "ID", "A transfer's ID, or the start of it",
              [&filter](const std::string& id) {
                if (id.empty()) throw CLI::ValidationError("the transfer's ID is empty");
                filter.id_prefix = id;
              });
    app.add_option_function<std::vector<std::string>>(
           "--status",
           [&filter](const std::vector<std::string>& names) {
             for (const std::string& name : names)
               filter.statuses.push_back(or_throw(api::parse_status(name)));
           },
           "Only those with this status, like Ongoing or Failed")
        ->type_name("STATUS")
        ->allow_extra_args(false)
        ->delimiter(',');
    app.add_option_function<std::vector<std::string>>(
           "--condition",
           [&filter](const std::vector<std::string>& names) {
             for (const std::string& name : names)
               filter.conditions.push_back(or_throw(api::parse_condition(name)));
           },
           "Only the live ones that are doing so")
        ->type_name("moving|waiting|pausing|paused|stalled")
        ->allow_extra_args(false)
        ->delimiter(',');
    add_value(app, "--peer", "PEER_ID", "Only those with this peer",
              [&filter](const std::string& peer) {
                if (peer.empty()) throw CLI::ValidationError("--peer needs a peer ID");
                filter.peer = peer;
              });
    add_value(app, "--older-than", "TIME", "Only those that finished, or else began, this long ago",
              [&filter](const std::string& text) {
                filter.older_than = or_throw(api::parse_duration(text));
              });
    app.add_flag("--summary", parsed_.summary, "Count them by status, beside the live requests");
    add_common(app);
  }

  void add_add() {
    CLI::App& app =
        add_command(Command::add, "add", "Add a file, folder or CAR, and print its CID");
    add_value(app, "path", "PATH", "What to add; - for standard input",
              [this](const std::string& path) { parsed_.paths = {path}; })
        ->required();
    add_import_options(app);
    app.add_flag("--private", parsed_.is_private, "Serve it only under a grant, for good");
    CLI::Option* name = add_value(
        app, "--name", "NAME", "Publish it as the next version of @NAME",
        [this](const std::string& text) { parsed_.name = or_throw(parse_peer_name(text)); });
    add_value(
        app, "--versions", "N",
        "Retain this many versions, which copies the data [as before, or 1]",
        [this](const std::string& text) { parsed_.versions = or_throw(api::parse_count(text)); })
        ->needs(name);
    app.add_flag("--allow-empty", parsed_.allow_empty, "Publish it even if it has become empty")
        ->needs(name);
    app.add_flag("--only-hash", parsed_.only_hash, "Only print the CID, and store nothing")
        ->excludes(name, "--private", "--copy");
    add_settings(app, Command::add);
    add_common(app);
  }

  void add_export() {
    CLI::App& app =
        add_command(Command::export_dag, "export", "Write files or a CAR from the repo");
    add_target(app)->required();
    add_output_options(app);
    add_settings(app, Command::export_dag);
    add_common(app);
  }

  void add_ls() {
    CLI::App& app = add_command(Command::ls, "ls",
                                "List the repo's roots, a peer's names, or a folder's entries");
    add_target(app);
    add_sources(app);
    add_settings(app, Command::ls);
    add_common(app);
  }

  static Operand parse_operand(const std::string& text) {
    if (may_have_secret(text)) {
      Ticket ticket = or_throw(Ticket::parse(text));
      return {.target = ticket.target, .ticket = ticket};
    }
    if (const Result<Target> target = Target::parse(text)) return {.target = *target};
    return {text};
  }

  void add_diff() {
    CLI::App& app =
        add_command(Command::diff, "diff", "List the entries in which two trees differ");
    for (const char* side : {"before", "after"}) {
      add_value(
          app, side, "PATH|CID|@NAME", "A file or folder, or anything that get takes",
          [this](const std::string& text) { parsed_.operands.push_back(parse_operand(text)); })
          ->required();
    }
    add_sources(app);
    add_exclude_options(app);
    add_settings(app, Command::diff);
    add_common(app);
  }

  void add_upkeep() {
    CLI::App& rm = add_command(Command::rm, "rm", "Forget roots or names; your files stay");
    rm.add_option_function<std::vector<std::string>>(
          "root",
          [this](const std::vector<std::string>& words) {
            for (const std::string& word : words) parsed_.targets.push_back(parse_root(word));
          },
          "Any that 'ls' lists")
        ->type_name("CID|@NAME")
        ->required();
    add_common(rm);
    add_common(add_command(Command::gc, "gc", "Delete the blocks that nothing needs"));
    CLI::App& verify = add_command(Command::verify, "verify", "Check blocks against their hashes");
    add_value(verify, "root", "CID|@NAME", "Only those under this root [all]",
              [this](const std::string& text) { parsed_.target = parse_root(text); });
    add_common(verify);
  }

  void add_peers() {
    CLI::App& app =
        add_command(Command::peers, "peers", "Show how it goes with each peer, and why");
    add_value(app, "peer", "PEER_ID", "This one in full; the start or the end of its ID will do",
              [this](const std::string& peer) {
                if (peer.empty()) throw CLI::ValidationError("the peer's ID is empty");
                parsed_.filter.peer = peer;
              });
    add_common(app);
    CLI::App& doctor =
        add_command(Command::doctor, "doctor", "Look for faults, and say what to do about them");
    doctor.add_flag("--repair", parsed_.repair,
                    "First give up what damage has taken for good, as a finding advises");
    add_common(doctor);
  }

  void add_references() {
    CLI::App& completions = *app_.add_subcommand("completions", "Print a shell's completions");
    completions.footer("");
    add_value(completions, "shell", "bash|zsh|fish", "The shell", [this](const std::string& shell) {
      shell_ = or_throw(api::parse_choice(shell, "shell", {"bash", "zsh", "fish"}));
    })->required();
    // For the build, which installs it.
    app_.add_subcommand("manual")->group("")->callback([this] { wants_manual_ = true; });
  }

  void add_id() {
    CLI::App& app =
        add_command(Command::id, "id", "Print the repo's peer ID, or ask a peer who it is");
    CLI::Option* address = add_value(app, "address", "ADDRESS", "A peer to identify and ping",
                                     [this](const std::string& text) { parsed_.address = text; });
    CLI::Option* import = add_value(app, "--import", "KEY_FILE", "Use this libp2p private key",
                                    [this](const std::string& path) { parsed_.key_file = path; });
    import->excludes(address);
    app.add_flag("--force", parsed_.force, "Replace the key that the repo has")->needs(import);
    add_common(app);
  }

  CLI::App app_{"Moves files, folders and IPLD DAGs between peers, verified and resumable.",
                "dagferry"};
  Arguments parsed_;
  Layer flags_;
  bool wants_manual_ = false;
  // The shell whose completions are wanted.
  std::optional<std::string> shell_;
};

}  // namespace

std::string_view name_of(Action action) { return action_names.at(std::to_underlying(action)); }

std::variant<Arguments, Reply> parse_arguments(const Invocation& invocation) {
  return Grammar().parse(invocation);
}

}  // namespace dagferry::app
