// `get`, and `export`, which is a get from the repo alone.
#include "commands/fetch_request.hpp"
#include "commands/transfer_report.hpp"
#include "dagferry/address.hpp"
#include "dagferry/diagnostics.hpp"
#include "dagferry/names.hpp"
#include "dagferry/text.hpp"
#include "ui/change_report.hpp"
#include "ui/gap_report.hpp"

namespace dagferry::app {
namespace {

// The sender chose this name, so it must not lead out of the working folder.
Result<std::string> name_in_ticket(const Ticket& ticket, const Caller& caller) {
  const Result<std::string> name = ticket.copy_name();
  if (!name) return fail(ErrorCode::invalid_argument, "{}; name it with -o", name.error().message);
  std::error_code absent;
  if (!std::filesystem::is_symlink(caller.resolve(*name), absent))
    return *name == "-" ? "./-" : *name;
  return fail(ErrorCode::invalid_argument,
              "the ticket calls the copy {}, which is a symlink here; name it with -o",
              quote(*name));
}

Result<std::string> destination_name(const Context& context, const Target& target) {
  const Arguments& arguments = context.arguments;
  if (arguments.car) return *arguments.car;
  if (arguments.output) return *arguments.output;
  if (arguments.command == Command::export_dag) {
    return fail(ErrorCode::invalid_argument, "export needs a destination: -o DEST or --car FILE");
  }
  if (target.path.empty() && arguments.ticket)
    return name_in_ticket(*arguments.ticket, context.caller);
  if (target.path.empty() && !target.peer_name().empty()) return std::string(target.peer_name());
  if (target.path.empty()) return target.name.empty() ? target.root.to_string() : target.name;
  const std::string& name = target.path.back();
  if (name == "." || name == ".." || name.contains('/') || name.contains('\0')) {
    return fail(ErrorCode::invalid_argument, "{} cannot name the destination; give one with -o",
                quote(name));
  }
  return name == "-" ? "./-" : name;
}

Result<GetRequest> make_request(const Context& context, const std::string& name) {
  const Arguments& arguments = context.arguments;
  GetRequest request = arguments.request;
  if (arguments.command == Command::get) {
    request = TRY(make_fetch_request(context));
  } else if (arguments.target) {
    // An export reads only the repo, also when it is given a link.
    request.target = *arguments.target;
    request.target.gateway.clear();
  }
  if (is_object_url(name))
    return fail(ErrorCode::invalid_argument,
                "a copy cannot be written to a bucket; push it to a node that has a --store");
  request.detached = arguments.detach;
  const bool is_car = arguments.car || (arguments.ticket && arguments.ticket->is_car &&
                                        !arguments.output && request.target.path.empty());
  request.destination.kind = is_car ? Destination::Kind::car : Destination::Kind::files;
  request.destination.overwrite = arguments.force;
  request.destination.free_space_floor = arguments.limits.free_space_floor;
  if (!is_standard_output(destination_in(arguments))) {
    request.destination.path = context.caller.resolve(name);
  } else if (arguments.json) {
    return fail(ErrorCode::invalid_argument, "--json and the data cannot share standard output");
  } else {
    request.destination.descriptor = context.caller.output;
  }
  return request;
}

void tell_sources(Console& console, const std::vector<SourceShare>& sources) {
  if (sources.size() < 2) return;
  for (const SourceShare& one : sources) {
    console.tell(fmt::format("{} gave {} in {}{}", one.source, format_size(one.bytes),
                             count_of(one.blocks, "block"),
                             one.error ? "; " + one.error->message : ""));
  }
}

void tell_changes(const Context& context, const Outcome& outcome) {
  const Destination& destination = context.arguments.request.destination;
  if (context.arguments.json || !destination.update) return;
  if (!destination.dry_run) return tell_removals_and_conflicts(context.console, outcome.changes);
  if (!outcome.error) print_plan(context.console, outcome.changes);
}

void tell_gaps(Console& console, const Outcome& outcome, const std::string& place) {
  if (outcome.missing.count > 0) {
    console.warn(fmt::format("{} is partial: it has {}, and the source lacks {} more", place,
                             format_amount(outcome.progress), outcome.missing.count));
    tell_missing(console, outcome.missing);
  }
  if (outcome.skipped.count == 0) return;
  console.warn(
      fmt::format("{} is partial: {} of its entries cannot be made", place, outcome.skipped.count));
  tell_skipped(console, outcome.skipped);
}

int summarise(const Context& context, const Outcome& outcome, const std::string& name,
              std::chrono::nanoseconds took) {
  const Destination& destination = context.arguments.request.destination;
  if (!context.arguments.json && !outcome.error) tell_sources(context.console, outcome.sources);
  tell_changes(context, outcome);
  if (outcome.error) return report_unfinished(context, outcome);
  std::string place = name == "-" ? "standard output" : escape(name);
  if (outcome.sequence > 0) place += fmt::format(" (version {})", outcome.sequence);
  if (destination.update && !context.arguments.json) {
    context.console.tell(
        fmt::format("{}: {}{}", place, format_counts(outcome.changes),
                    destination.dry_run ? " (a dry run, so nothing was done)" : ""));
  }
  if (outcome.status == Outcome::Status::partial) {
    tell_gaps(context.console, outcome, place);
    return exit_partial;
  }
  if (context.arguments.json || destination.dry_run) return exit_ok;
  context.console.tell(fmt::format("{}: {}, verified ({})", place, format_amount(outcome.progress),
                                   format_effort(outcome, "all from the repo", took)));
  return exit_ok;
}

void send_receipt_if_whole(const Context& context, const GetRequest& request,
                           const Outcome& outcome) {
  const std::optional<Ticket>& ticket = context.arguments.ticket;
  const bool wants_all = request.target.path.empty() && request.scope == Scope::all &&
                         !request.bytes && request.selector.empty() &&
                         !request.destination.dry_run && request.destination.exclude.empty();
  if (!ticket || !ticket->wants_receipt || !wants_all ||
      outcome.status != Outcome::Status::completed)
    return;
  const Result<void> sent =
      Access(context.node).send_receipt(*ticket, request, {.stop = context.caller.stop});
  // A copy that was whole already has most likely been reported by an earlier run.
  if (!sent && outcome.progress.wire_bytes > 0)
    context.console.warn("the sender has not heard that all has arrived: " + sent.error().message);
}

std::string advice_on_ticket(const Ticket& ticket, ErrorCode code) {
  if (code == ErrorCode::not_found)
    return "; the ticket may have been revoked, or its sender stopped";
  if (code != ErrorCode::unreachable || ticket.has_relay()) return "";
  return fmt::format(
      "; if the sender runs behind a NAT or a firewall, run 'dagferry relay --allow {}' on a "
      "machine "
      "that both can reach, and give that relay's address to the sender's --relay",
      ticket.peer);
}

void warn_if_not_served(const Context& context) {
  if (!context.arguments.request.share || Diagnostics(context.node).totals().serving) return;
  context.console.warn("the copy is offered only while 'dagferry serve' runs without paths");
}

void tell_update(const Context& context, const std::string& name, const NameVersion& version,
                 Outcome outcome) {
  Console& console = context.console;
  outcome.sequence = version.sequence;
  if (context.arguments.json) return print_done(console, version.root, outcome, "updated");
  const std::string place = fmt::format("{} (version {})", escape(name), version.sequence);
  tell_changes(context, outcome);
  if (outcome.error)
    return console.warn(fmt::format("{}: {}; trying again", place, outcome.error->message));
  console.tell(fmt::format("{}: {} ({} over the network)", place, format_counts(outcome.changes),
                           format_size(outcome.progress.wire_bytes)));
  tell_gaps(console, outcome, place);
}

Result<int> follow(const Context& context, const GetRequest& request, const std::string& name) {
  // Each update has a bar of its own.
  std::optional<ProgressBar> bar;
  const Watch watch{.on_progress =
                        [&](const Progress& progress) {
                          if (!bar) bar.emplace(context.console, context.arguments.json);
                          bar->update(progress);
                        },
                    .on_notice = [&](std::string_view notice) { context.console.warn(notice); },
                    .stop = context.caller.stop};
  const auto on_update = [&](const NameVersion& version, const Outcome& outcome) {
    bar.reset();
    tell_update(context, name, version, outcome);
  };
  TRY(Names(context.node).follow(request, {on_update}, watch));
  return context.caller.is_handed_back() ? exit_interrupted : exit_ok;
}

Result<void> detach_get(const Context& context, const GetRequest& request) {
  TRY(require_daemon(context));
  const Watch watch{.on_notice = [&](std::string_view notice) { context.console.warn(notice); },
                    .stop = context.caller.stop};
  return leave_with_daemon(context, TRY(context.node.start(request, watch)));
}

}  // namespace

Result<int> run_get(const Context& context) {
  const Arguments& arguments = context.arguments;
  const Target target = arguments.target.value_or(Target());
  const std::string name = TRY(destination_name(context, target));
  const GetRequest request = TRY(make_request(context, name));
  warn_if_not_served(context);
  if (arguments.follow) return follow(context, request, name);
  if (request.detached) {
    TRY(detach_get(context, request));
    return exit_ok;
  }

  const auto started = std::chrono::steady_clock::now();
  Outcome outcome = context.with_progress(
      arguments.json, [&](const Watch& watch) { return context.node.get(request, watch); });
  if (outcome.status == Outcome::Status::interrupted && context.caller.is_handed_back()) {
    return exit_interrupted;
  }
  send_receipt_if_whole(context, request, outcome);
  if (arguments.ticket && outcome.error)
    outcome.error->message += advice_on_ticket(*arguments.ticket, outcome.error->code);
  if (arguments.json)
    print_done(context.console, outcome.root.empty() ? target.root : outcome.root, outcome);
  return summarise(context, outcome, name, std::chrono::steady_clock::now() - started);
}

}  // namespace dagferry::app
