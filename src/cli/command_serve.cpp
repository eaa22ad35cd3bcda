#include <malloc.h>

#include <latch>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/meter.hpp"
#include "cli/values.hpp"
#include "ipld/cid.hpp"

namespace dagferry::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t commands_shown_max = 20;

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

Result<Serving> start_serving(const Context& context) {
  std::vector<std::string> paths = context.arguments.paths;
  for (const std::string& folder : context.arguments.car_folders) {
    std::ranges::move(TRY(cars_in(context, folder)), std::back_inserter(paths));
  }
  const auto warn = [&console = context.console](std::string_view notice) { console.warn(notice); };
  const auto& was_listening = context.caller.was_listening;
  ServeOptions options{.listen = was_listening.empty() ? context.arguments.listen : was_listening,
                       .on_notice = warn,
                       .accept_push = context.arguments.accept_push,
                       .inbox = context.caller.resolve(context.arguments.inbox),
                       .monitor = context.arguments.monitor};
  for (const std::string& path : paths) options.sources.push_back(context.add_request(path));
  Meter meter(context.console, false);
  return context.node.serve(options, {[&](const Progress& progress) { meter.update(progress); },
                                      warn, context.caller.stop});
}

std::string destination_flags(const Root& root, bool as_file) {
  std::string name =
      root.path.has_filename() ? root.path.filename().string() : root.cid.to_string();
  if (name.starts_with('-')) name.insert(0, "./");
  const bool is_files =
      root.cid.codec() == ipld::codec::dag_pb || root.cid.codec() == ipld::codec::raw;
  if (name.ends_with(".car") && !as_file) return "--car " + shell_word(name);
  return is_files ? "-o " + shell_word(name) : "--car " + shell_word(name + ".car");
}

void announce(const Context& context, const Serving& serving) {
  Console& console = context.console;
  const std::vector<Root>& roots = serving.roots();
  const std::vector<std::string>& addresses = serving.addresses();
  const std::string address = addresses.empty() ? "ADDRESS" : addresses.front();
  for (const Root& root : std::span(roots).first(std::min(roots.size(), commands_shown_max))) {
    console.print(
        fmt::format("Serving {} ({}). To fetch it, run:\n\n  dagferry get {} --from {} {}\n",
                    root.path.empty() ? "a stream" : escape(root.path.native()),
                    format_size(root.bytes.value_or(0)), root.cid.to_string(), address,
                    destination_flags(root, context.arguments.import.as_file)));
  }
  if (roots.size() > commands_shown_max) {
    console.print(fmt::format("Also serving {} more roots; 'dagferry ls' lists them.\n",
                              roots.size() - commands_shown_max));
  }
  if (roots.empty()) {
    console.print(
        fmt::format("No root to serve yet; 'dagferry add PATH' adds one. Then run:\n\n"
                    "  dagferry get CID --from {}\n",
                    address));
  }
  for (std::size_t at = 1; at < addresses.size(); ++at) {
    console.print(
        fmt::format("{}  {}", at == 1 ? "Other addresses of this machine:\n" : "", addresses[at]));
  }
  if (const auto& pushers = context.arguments.accept_push; !pushers.empty()) {
    const bool anyone = std::ranges::find(pushers, "any") != pushers.end();
    const std::string& inbox = context.arguments.inbox;
    console.print(fmt::format("{}{} may push into {}, with:\n\n  dagferry push PATH --to {}\n",
                              addresses.size() > 1 ? "\n" : "",
                              anyone ? "Anyone" : "The peers that you named",
                              inbox.empty() ? "the repo" : quote(inbox), address));
  }
  console.print("Anyone who can reach this machine and has the CID may fetch it. Ctrl-C stops.");
}

Result<void> announce_as_json(const Context& context, const Serving& serving) {
  Json roots = Json::array();
  for (const Root& root : serving.roots()) {
    Json& object = roots.emplace_back(Json::object());
    set_name(object, "path", root.path);
    object["cid"] = root.cid.to_string();
  }
  const std::string peer = TRY(context.node.peer_id());
  context.console.print_json(
      {{"event", "ready"}, {"peer", peer}, {"addresses", serving.addresses()}, {"roots", roots}});
  return {};
}

}  // namespace

int run_serve(const Context& context) {
  const Result<Serving> serving = start_serving(context);
  if (!serving) return context.fail_with(serving.error());
  // Hashing is over, and what it freed should not stay with a process that may run for months.
  ::malloc_trim(0);
  context.caller.on_listening(serving->listening());
  if (!context.caller.was_listening.empty()) {
    // It has changed hands, and was announced before.
  } else if (!context.arguments.json) {
    announce(context, *serving);
  } else if (const auto announced = announce_as_json(context, *serving); !announced) {
    return context.fail_with(announced.error());
  }
  std::latch stopped(1);
  const std::stop_callback on_stop(context.caller.stop, [&stopped] { stopped.count_down(); });
  stopped.wait();
  return context.caller.is_handed_back() ? exit_interrupted : exit_ok;
}

}  // namespace dagferry::cli
