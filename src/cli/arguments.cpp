#include "cli/arguments.hpp"

#include <CLI/CLI.hpp>

#include "base/result.hpp"
#include "base/text.hpp"
#include "cli/exit_code.hpp"
#include "cli/values.hpp"

namespace dagferry::cli {
namespace {

// CLI11 reports a bad value by an exception.
template <typename T>
T or_throw(Result<T> result) {
  if (!result) throw CLI::ValidationError(result.error().message);
  return *std::move(result);
}

using Setter = std::function<void(const std::string&)>;

CLI::Option* add_value(CLI::App& app, const std::string& name, const std::string& type,
                       const std::string& help, const Setter& set) {
  return app.add_option_function<std::string>(name, set, help)->type_name(type);
}

// Takes one value each time, so that it does not swallow the paths that follow it.
CLI::Option* add_repeated(CLI::App& app, const std::string& name, const std::string& type,
                          const std::string& help, std::vector<std::string>& values) {
  return app.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
}

class Grammar {
 public:
  Grammar() {
    app_.set_version_flag("--version", fmt::format("dagferry {}", version()));
    app_.footer(
        "To move a folder, run 'dagferry serve FOLDER' on one machine, and the command that it\n"
        "prints on the other.\n\n"
        "Exit codes: 0 done and verified, 1 failed, 2 wrong usage, 3 partial, 130 interrupted.");
    add_common(app_);
    add_serve();
    add_get();
    add_push();
    add_add();
    add_export();
    add_ls();
    add_transfers();
    add_id();
    app_.require_subcommand(0, 1);
  }

  std::variant<Arguments, Reply> parse(std::vector<std::string> words) {
    // CLI11 would read a path like "[a,b]" as the two paths "a" and "b".
    for (std::size_t at = 1; at < words.size(); ++at) {
      const bool looks_like_a_list = words[at].starts_with('[') && words[at].ends_with(']');
      if (looks_like_a_list && words[at - 1] != "--selector") words[at].insert(0, "./");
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
      const std::string_view what = error.what();
      const bool escaped = dynamic_cast<const CLI::ValidationError*>(&error) != nullptr;
      return Reply{fmt::format("dagferry: {}\nSee 'dagferry {}--help'.\n",
                               escaped ? std::string(what) : escape(what), name),
                   exit_usage};
    }
    if (app_.get_subcommands().empty()) return Reply{app_.help(), exit_usage};
    return std::move(parsed_);
  }

 private:
  void add_common(CLI::App& app) {
    add_value(app, "--repo", "DIR", "The repo [$DAGFERRY_REPO, or ~/.local/share/dagferry]",
              [this](const std::string& folder) {
                if (folder.empty()) throw CLI::ValidationError("--repo needs a folder");
                parsed_.repo = folder;
              });
    app.add_flag_callback(
        "--json", [this] { parsed_.json = true; }, "Print one JSON object a line");
  }

  CLI::App& add_command(Command command, const std::string& name, const std::string& help) {
    CLI::App& app = *app_.add_subcommand(name, help);
    app.footer("");
    app.callback([this, command] { parsed_.command = command; });
    return app;
  }

  CLI::Option* add_target(CLI::App& app) {
    return add_value(
        app, "target", "CID[/PATH]", "Also as /ipfs/CID/PATH or ipfs://CID/PATH",
        [this](const std::string& text) { parsed_.target = or_throw(Target::parse(text)); });
  }

  void add_import_options(CLI::App& app) {
    add_value(app, "--profile", "NAME", "unixfs-v1-2025 (the default) or unixfs-v0-2015",
              [this](const std::string& name) {
                if (name != "unixfs-v1-2025" && name != "unixfs-v0-2015") {
                  throw CLI::ValidationError("there is no profile " + quote(name) +
                                             "; use unixfs-v1-2025 or unixfs-v0-2015");
                }
                if (name == "unixfs-v0-2015") parsed_.import.profile = Profile::unixfs_v0_2015;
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
    add_value(app, "--scope", "SCOPE", "all (the default), entity or block",
              [&request](const std::string& name) {
                if (name != "all" && name != "entity" && name != "block") {
                  throw CLI::ValidationError("there is no scope " + quote(name) +
                                             "; use all, entity or block");
                }
                if (name != "all") request.scope = name == "entity" ? Scope::entity : Scope::block;
              });
    add_value(
        app, "--bytes", "FROM:TO", "Only this part of a file; both ends are included",
        [&request](const std::string& text) { request.bytes = or_throw(parse_byte_range(text)); });
    add_value(app, "--selector", "DAG-JSON", "Only the blocks that this IPLD selector loads",
              [&request](const std::string& json) {
                if (json.empty()) throw CLI::ValidationError("invalid selector: it is empty");
                request.selector = json;
              });
    app.add_flag("--force", parsed_.force, "Overwrite files that are in the way");
  }

  void add_monitor_options(CLI::App& app) {
    MonitorOptions& monitor = parsed_.monitor;
    const auto add = [&app](const char* name, const char* type, const char* help,
                            const Setter& set) {
      const Setter named = [name, set](const std::string& text) {
        try {
          set(text);
        } catch (const CLI::ValidationError& error) {
          throw CLI::ValidationError(name, error.what());
        }
      };
      add_value(app, name, type, help, named)->group("Stalls, restarts and deadlines");
    };
    const auto time = [](std::chrono::milliseconds& to) {
      return [&to](const std::string& text) { to = or_throw(parse_duration(text)); };
    };
    const auto count = [](std::uint32_t& to) {
      return [&to](const std::string& text) { to = or_throw(parse_count(text)); };
    };
    add("--stall-interval", "TIME", "Restart if too little moves for this long [30s]",
        time(monitor.stall_interval));
    add("--stall-checks", "N", "Checks in each interval [10]", count(monitor.stall_checks));
    add("--stall-min-bytes", "SIZE", "What must move in an interval; 0 for no checks [1KiB]",
        [&monitor](const std::string& text) {
          monitor.stall_min_bytes = or_throw(parse_size(text));
        });
    add("--max-restarts", "N", "Fail after this many in a row with no progress [15]",
        count(monitor.max_restarts));
    add("--restart-backoff", "TIME", "The first wait; it doubles up to 5m [1s]",
        time(monitor.restart_backoff));
    add("--accept-timeout", "TIME", "Fail if the peer has not accepted by then [1h]",
        time(monitor.accept_timeout));
    add("--idle-timeout", "TIME", "Fail after this long with no progress [1h]",
        time(monitor.idle_timeout));
    add("--complete-timeout", "TIME", "How long the end may take once the data has moved [10m]",
        time(monitor.complete_timeout));
  }

  void add_serve() {
    CLI::App& app = add_command(Command::serve, "serve", "Offer files, folders or CARs to peers");
    app.add_option("path", parsed_.paths, "What to serve [all that was added to the repo]")
        ->type_name("PATH");
    add_repeated(app, "--listen", "MULTIADDR",
                 "Like /ip4/0.0.0.0/tcp/4001 [every interface, on the repo's own port]",
                 parsed_.listen);
    add_repeated(app, "--cars", "DIR", "Serve every CAR in this folder", parsed_.car_folders);
    add_repeated(app, "--accept-push", "PEER_ID|any", "Let this peer push to us [nobody]",
                 parsed_.accept_push);
    add_value(app, "--inbox", "DIR", "Write what is pushed into this folder [the repo]",
              [this](const std::string& folder) {
                if (folder.empty()) throw CLI::ValidationError("--inbox needs a folder");
                parsed_.inbox = folder;
              })
        ->needs("--accept-push");
    add_import_options(app);
    add_monitor_options(app);
    add_common(app);
  }

  void add_get() {
    CLI::App& app = add_command(Command::get, "get", "Fetch from a peer; run it again to continue");
    add_target(app)->required();
    add_repeated(app, "--from", "ADDRESS",
                 "Like /ip4/HOST/tcp/PORT/p2p/PEER_ID; if repeated, the first to connect is used",
                 parsed_.request.sources)
        ->required();
    add_output_options(app);
    add_value(app, "--protocol", "NAME", "auto (the default), graphsync, data-transfer or filecoin",
              [this](const std::string& name) {
                parsed_.request.protocol = or_throw(parse_protocol(name));
              });
    app.add_flag("--detach", parsed_.detach, "Leave the work with a running serve");
    add_monitor_options(app);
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
    add_monitor_options(app);
    add_common(app);
  }

  void add_transfers() {
    CLI::App& app = add_command(Command::transfers, "transfers",
                                "List, inspect and steer the repo's transfers");
    TransferFilter& filter = parsed_.filter;
    add_value(
        app, "action", "ACTION",
        "list (the default), show, pause, resume, restart, cancel or prune",
        [this](const std::string& name) {
          parsed_.action = or_throw(parse_choice(
              name, "action", {"list", "show", "pause", "resume", "restart", "cancel", "prune"}));
        });
    add_value(app, "id", "ID", "A transfer's ID, or the start of it",
              [&filter](const std::string& id) {
                if (id.empty()) throw CLI::ValidationError("the transfer's ID is empty");
                filter.id_prefix = id;
              });
    app.add_option_function<std::vector<std::string>>(
           "--status",
           [&filter](const std::vector<std::string>& names) {
             for (const std::string& name : names)
               filter.statuses.push_back(or_throw(parse_status(name)));
           },
           "Only those with this status, like Ongoing or Failed")
        ->type_name("STATUS")
        ->allow_extra_args(false)
        ->delimiter(',');
    add_value(app, "--peer", "PEER_ID", "Only those with this peer",
              [&filter](const std::string& peer) {
                if (peer.empty()) throw CLI::ValidationError("--peer needs a peer ID");
                filter.peer = peer;
              });
    add_value(
        app, "--older-than", "TIME", "Only those that finished, or else began, this long ago",
        [&filter](const std::string& text) { filter.older_than = or_throw(parse_duration(text)); });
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
    add_common(app);
  }

  void add_export() {
    CLI::App& app =
        add_command(Command::export_dag, "export", "Write files or a CAR from the repo");
    add_target(app)->required();
    add_output_options(app);
    add_common(app);
  }

  void add_ls() {
    CLI::App& app = add_command(Command::ls, "ls", "List the repo's roots, or a folder's entries");
    add_target(app);
    add_common(app);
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
};

}  // namespace

std::variant<Arguments, Reply> parse_arguments(std::vector<std::string> words) {
  return Grammar().parse(std::move(words));
}

}  // namespace dagferry::cli
