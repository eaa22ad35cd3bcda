#include <malloc.h>

#include <algorithm>

#include "commands/announcement.hpp"
#include "commands/ports.hpp"
#include "commands/receive_command.hpp"
#include "commands/tokens.hpp"
#include "daemon/log.hpp"
#include "dagferry/text.hpp"
#include "ui/progress_bar.hpp"

namespace dagferry::app {
namespace {

namespace fs = std::filesystem;

Result<std::vector<std::string>> cars_in(const Context& context, const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::directory_iterator next(context.caller.resolve(folder), error);
       !error && next != fs::directory_iterator(); next.increment(error)) {
    std::error_code dangling;
    if (next->path().extension() == ".car" && next->is_regular_file(dangling)) {
      paths.push_back(fs::path(folder) / next->path().filename());
    }
  }
  if (error) return fail_system("cannot list " + quote(folder), error.value());
  if (paths.empty()) return fail(ErrorCode::not_found, "{} has no .car file", quote(folder));
  std::ranges::sort(paths);
  return paths;
}

// A path that is watched goes by its last part, unless it was given a name.
Result<AddRequest> source_at(const Context& context, const std::string& path) {
  AddRequest source = context.add_request(path);
  if (!context.arguments.watch || !source.name.empty() || source.descriptor >= 0) return source;
  std::error_code no_folder;
  const fs::path whole = (fs::absolute(source.path, no_folder) / "").lexically_normal();
  const Result<std::string> name = parse_peer_name(whole.parent_path().filename().native());
  if (!name)
    return fail(ErrorCode::invalid_argument, "{}; give one with --name", name.error().message);
  source.name = *name;
  return source;
}

// The options that SIGHUP can change.
Result<ServeOptions> rules_in(const Arguments& arguments, const Caller& caller) {
  ServeOptions options{.accept_push = arguments.accept_push,
                       .inbox = caller.resolve(arguments.inbox),
                       .monitor = arguments.monitor,
                       .allow = arguments.allow,
                       .push_quota = arguments.push_quota};
  options.inbox_per_sender = arguments.inbox_per_sender;
  options.record_deliveries = !arguments.on_receive.empty();
  options.tokens = TRY(read_tokens(arguments.token, caller));
  if (arguments.gateway.address && options.allow && options.tokens.empty()) {
    return fail(ErrorCode::invalid_argument,
                "a gateway's clients have no peer IDs, so --allow would let none in; add "
                "--token-file, or leave out --gateway");
  }
  Limits limits = arguments.limits;
  limits.send_rate = arguments.rates.send.value_or(arguments.rates.both);
  limits.receive_rate = arguments.rates.receive.value_or(arguments.rates.both);
  limits.send_rate_per_peer = arguments.peer_rates.send.value_or(arguments.peer_rates.both);
  limits.receive_rate_per_peer = arguments.peer_rates.receive.value_or(arguments.peer_rates.both);
  if (limits != Limits()) options.limits = limits;
  return options;
}

void set_access(ServeOptions& options, const AccessRules& rules) {
  options.allow = rules.allow;
  options.tokens = rules.tokens;
}

// One `serve`, from its start to its end.
class Daemon {
 public:
  explicit Daemon(const Context& context)
      : context_(&context), log_(context.node, context.caller.error, context.arguments) {}

  Result<void> run() {
    const Caller& caller = context_->caller;
    // The ports come first, so that a mistake in them does not wait for the hashing.
    TRY(open_ports());
    ServeOptions options = TRY(rules_in(context_->arguments, caller));
    if (gateway_ && !options.tokens.empty()) TRY(gateway_->check_tokens_are_safe());
    if (caller.was_restricted) set_access(options, *caller.was_restricted);
    const Serving serving = TRY(start_serving(options));
    const AccessRules access = access_in_force(options);
    if (gateway_) TRY(gateway_->start(serving));
    // Hashing is over, and what it freed should not stay with a process that may run for months.
    ::malloc_trim(0);
    caller.on_listening({serving.listening(), admin_ ? admin_->address().to_string() : "",
                         gateway_ ? gateway_->address().to_string() : ""});
    // A serve that was handed over from another process has announced itself already.
    if (caller.was_listening.peers.empty())
      TRY(announce(*context_, serving, access, admin_.get(), gateway_));
    log_.write(LogLevel::info, "serving",
               {{"version", version()},
                {"roots", serving.roots().size()},
                {"access", who_may_fetch(access)}});
    on_receive_.set(context_->arguments.on_receive);
    const std::jthread receiving = on_receive_.start(serving);
    while (caller.reload->wait(caller.stop)) {
      const Result<void> reloaded = reload(serving);
      if (!reloaded)
        log_.write(LogLevel::error, "reload failed, and the old settings hold",
                   {{"cause", reloaded.error().message}});
    }
    if (!caller.is_handed_back()) log_.write(LogLevel::info, "stopping");
    return {};
  }

 private:
  Result<void> open_ports() {
    const Arguments& arguments = context_->arguments;
    const Listening& had = context_->caller.was_listening;
    admin_ = TRY(open_admin_port(*context_));
    if (arguments.gateway.address) {
      const HttpOptions options =
          TRY(http_options("gateway", arguments.gateway, *context_, had.gateway));
      gateway_ = TRY(GatewayServer::open(context_->node, options));
    }
    return {};
  }

  Result<void> renew_certificate(const HttpServer& server, const std::string& name,
                                 const PortArguments& port) const {
    const auto certificate = TRY(http_options(name, port, *context_, "")).certificate;
    return certificate ? server.set_certificate(*certificate) : Result<void>();
  }

  Result<Serving> start_serving(ServeOptions options) {
    const Context& context = *context_;
    const std::vector<std::string>& was_listening = context.caller.was_listening.peers;
    options.listen = was_listening.empty() ? context.arguments.listen : was_listening;
    options.on_notice = [this](std::string_view notice) { log_.write(LogLevel::warn, notice); };
    options.on_received = [this](std::string_view notice) {
      log_.write(LogLevel::info, notice);
      on_receive_.wake();
    };
    options.relays = context.arguments.relays;
    options.announce = context.arguments.announce;
    options.routing = context.arguments.routing;
    options.on_announced = [this](std::string_view notice) { log_.write(LogLevel::info, notice); };
    options.on_restricted = [this](const AccessRules& rules) { set_restriction(rules); };
    std::vector<std::string> paths = context.arguments.paths;
    for (const std::string& folder : context.arguments.car_folders)
      std::ranges::move(TRY(cars_in(context, folder)), std::back_inserter(paths));
    if (!context.arguments.name.empty() && paths.size() != 1)
      return fail(ErrorCode::invalid_argument, "--name needs exactly one path");
    for (const std::string& path : paths) options.sources.push_back(TRY(source_at(context, path)));
    options.watch = context.arguments.watch;
    options.on_version = [this](const NameVersion& one) {
      log_.write(LogLevel::info, "published",
                 {{"name", one.name}, {"sequence", one.sequence}, {"root", one.root.to_string()}});
    };

    std::optional<ProgressBar> bar;
    if (!context.arguments.log_json) bar.emplace(context.console, false);
    return context.node.serve(options, {[&bar](const Progress& progress) {
                                          if (bar) bar->update(progress);
                                        },
                                        options.on_notice, context.caller.stop});
  }

  // Tells the calling process too, so that the stricter rules survive a hand-over.
  void set_restriction(std::optional<AccessRules> rules) {
    const std::scoped_lock lock(mutex_);
    restriction_ = std::move(rules);
    context_->caller.on_restricted(restriction_);
  }

  AccessRules access_in_force(const ServeOptions& options) {
    const std::scoped_lock lock(mutex_);
    return restriction_.value_or(AccessRules{options.allow, options.tokens});
  }

  Result<AccessRules> update(const Serving& serving, ServeOptions options) {
    const std::optional<AccessRules>& inherited = context_->caller.was_restricted;
    const bool keeps_inherited = inherited && !options.allow && options.tokens.empty();
    if (keeps_inherited) set_access(options, *inherited);
    std::unique_lock lock(mutex_);
    const auto before = std::exchange(restriction_, keeps_inherited ? inherited : std::nullopt);
    lock.unlock();
    const Result<void> updated = serving.update(options);
    lock.lock();
    if (!updated) restriction_ = before;
    context_->caller.on_restricted(restriction_);
    lock.unlock();
    TRY(updated);
    return access_in_force(options);
  }

  Result<void> reload(const Serving& serving) {
    const auto parsed = parse_arguments(context_->caller.invocation);
    if (const auto* reply = std::get_if<Reply>(&parsed))
      return std::unexpected(reply->error.value_or(Error()));
    const auto& fresh = std::get<Arguments>(parsed);
    const Arguments& first = context_->arguments;
    // Reloading without the file would drop the access rules that it held.
    if (fresh.config.empty() && !config_.empty())
      return fail(ErrorCode::not_found, "the configuration {} is gone", quote(config_));
    const AdminAccess admin_access =
        admin_ ? TRY(admin_access_in(fresh, *context_)) : AdminAccess();
    const ServeOptions options = TRY(rules_in(fresh, context_->caller));
    if (gateway_ && !options.tokens.empty()) TRY(gateway_->check_tokens_are_safe());
    if (gateway_) TRY(renew_certificate(*gateway_, "gateway", fresh.gateway));
    if (admin_) TRY(renew_certificate(*admin_, "admin", fresh.admin));
    const AccessRules access = TRY(update(serving, options));
    if (admin_) admin_->set_access(admin_access);
    log_.configure(fresh);
    on_receive_.set(fresh.on_receive);
    config_ = fresh.config;
    const auto fixed = [](const Arguments& one) {
      return std::tie(one.repo, one.paths, one.car_folders, one.listen, one.admin.address,
                      one.gateway.address, one.behind_proxy, one.announce, one.routing, one.relays,
                      one.name, one.watch, one.versions, one.allow_empty, one.storage.store,
                      one.storage.catalog);
    };
    if (fixed(fresh) != fixed(first)) {
      log_.write(LogLevel::warn,
                 "a change to repo, store, catalog, paths, name, watch, versions, allow-empty, "
                 "cars, listen, "
                 "gateway, admin, behind-proxy, announce, network, router, bootstrap or relay "
                 "needs a restart");
    }
    log_.write(LogLevel::info, "reloaded", {{"access", who_may_fetch(access)}});
    return {};
  }

  const Context* context_;
  std::string config_ = context_->arguments.config;
  Log log_;
  ReceiveCommand on_receive_{*context_, log_};
  std::mutex mutex_;
  // The rules that another serve of the repo has put in the place of our own.
  std::optional<AccessRules> restriction_ = context_->caller.was_restricted;
  std::shared_ptr<AdminServer> admin_;
  // Last, because it keeps the Serving, whose callbacks use the members above.
  std::optional<GatewayServer> gateway_;
};

}  // namespace

Result<int> run_serve(const Context& context) {
  TRY(Daemon(context).run());
  return context.caller.is_handed_back() ? exit_interrupted : exit_ok;
}

}  // namespace dagferry::app
