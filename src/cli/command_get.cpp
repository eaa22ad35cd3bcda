// `get`, and `export`, which is a get from the repo alone.
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/meter.hpp"

namespace dagferry::cli {
namespace {

Result<std::string> destination_name(const Arguments& arguments, const Target& target) {
  if (arguments.car) return *arguments.car;
  if (arguments.output) return *arguments.output;
  if (arguments.command == Command::export_dag) {
    return fail(ErrorCode::invalid_argument, "export needs a destination: -o DEST or --car FILE");
  }
  if (target.path.empty()) return target.root.to_string();
  const std::string& name = target.path.back();
  if (name == "." || name == ".." || name.contains('/') || name.contains('\0')) {
    return fail(ErrorCode::invalid_argument, "{} cannot name the destination; give one with -o",
                quote(name));
  }
  return name == "-" ? "./-" : name;
}

bool writes_to_standard_output(const Arguments& arguments) {
  const std::string name = arguments.car.value_or(arguments.output.value_or(""));
  return name == "-" || name == "/dev/stdout";
}

Result<GetRequest> make_request(const Context& context, const std::string& name) {
  const Arguments& arguments = context.arguments;
  GetRequest request = arguments.request;
  request.target = arguments.target.value_or(Target());
  request.destination = {.kind = arguments.car ? Destination::Kind::car : Destination::Kind::files,
                         .overwrite = arguments.force};
  if (!writes_to_standard_output(arguments)) {
    request.destination.path = context.caller.resolve(name);
  } else if (arguments.json) {
    return fail(ErrorCode::invalid_argument, "--json and the data cannot share standard output");
  } else {
    request.destination.descriptor = context.caller.output;
  }
  return request;
}

void print_done(const Arguments& arguments, Console& console, const Outcome& outcome) {
  if (!arguments.json || !arguments.target || writes_to_standard_output(arguments)) return;
  const auto& error = outcome.error;
  console.print_json(
      {{"event", "done"},
       {"status", to_string(outcome.status)},
       {"root", arguments.target->root.to_string()},
       {"blocks", outcome.progress.blocks},
       {"bytes", outcome.progress.bytes},
       {"total_bytes", json_or_null(outcome.progress.total_bytes)},
       {"wire_bytes", outcome.progress.wire_bytes},
       // A lost connection ends the command, so there are none.
       {"restarts", 0},
       {"missing", missing_as_json(outcome.missing)},
       {"missing_count", outcome.missing.count},
       {"error",
        error ? Json{{"code", to_string(error->code)}, {"message", error->message}} : Json()}});
}

int summarise(const Context& context, const Outcome& outcome, const std::string& name,
              Duration took) {
  const Progress& progress = outcome.progress;
  if (outcome.error) {
    Error error = *outcome.error;
    const bool can_continue =
        error.code == ErrorCode::interrupted || error.code == ErrorCode::timeout ||
        error.code == ErrorCode::disconnected || error.code == ErrorCode::disk_full;
    if (can_continue && progress.bytes > 0) {
      error.message += "; what was verified is kept, so run the same command again to continue";
    }
    return context.console.report(error);
  }
  const std::string amount = fmt::format("{} in {} block{}", format_size(progress.bytes),
                                         progress.blocks, progress.blocks == 1 ? "" : "s");
  const std::string place = name == "-" ? "standard output" : escape(name);
  if (outcome.status == Outcome::Status::partial) {
    context.console.warn(fmt::format("{} is partial: it has {}, and the source lacks {} more",
                                     place, amount, outcome.missing.count));
    tell_missing(context.console, outcome.missing);
    return exit_partial;
  }
  if (context.arguments.json) return exit_ok;
  const std::string source = progress.wire_bytes == 0
                                 ? "all from the repo"
                                 : format_size(progress.wire_bytes) + " over the network";
  context.console.tell(
      fmt::format("{}: {}, verified ({}, {})", place, amount, source, format_duration(took)));
  return exit_ok;
}

}  // namespace

int report_failure(const Arguments& arguments, Console& console, const Error& error) {
  const bool stopped = error.code == ErrorCode::interrupted;
  if (arguments.command == Command::get || arguments.command == Command::export_dag) {
    print_done(arguments, console,
               {.status = stopped ? Outcome::Status::interrupted : Outcome::Status::failed,
                .error = error});
  }
  return console.report(error);
}

int run_get(const Context& context) {
  const Arguments& arguments = context.arguments;
  const auto name = destination_name(arguments, arguments.target.value_or(Target()));
  const auto request = name ? make_request(context, *name) : std::unexpected(name.error());
  if (!request) return report_failure(arguments, context.console, request.error());

  const Instant started = std::chrono::steady_clock::now();
  const Outcome outcome = [&] {
    Meter meter(context.console, arguments.json);
    return context.node.get(*request,
                            {.on_progress = [&](const Progress& now) { meter.update(now); },
                             .stop = context.caller.stop});
  }();
  if (outcome.status == Outcome::Status::interrupted && context.caller.is_handed_back()) {
    return exit_interrupted;
  }
  print_done(arguments, context.console, outcome);
  return summarise(context, outcome, *name, std::chrono::steady_clock::now() - started);
}

}  // namespace dagferry::cli
