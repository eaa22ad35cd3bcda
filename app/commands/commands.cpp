#include "commands/commands.hpp"

#include "commands/transfer_report.hpp"
#include "dagferry/address.hpp"
#include "dagferry/text.hpp"
#include "support/strings.hpp"

namespace dagferry::app {
namespace {

// The number in /dev/fd/N and its like, as a shell's <(...) passes it.
std::optional<std::string> descriptor_named_by(std::string_view path) {
  if (path == "/dev/stdin") return "0";
  if (path == "/dev/stdout") return "1";
  for (const std::string_view prefix : {"/dev/fd/", "/proc/self/fd/"}) {
    if (path.starts_with(prefix)) return std::string(path.substr(prefix.size()));
  }
  return std::nullopt;
}

}  // namespace

std::filesystem::path Caller::resolve(const std::string& path) const {
  if (stand_ins.contains(path)) return path_of_descriptor(stand_ins.at(path));
  const auto descriptor = descriptor_named_by(path);
  if (descriptor && process) return fmt::format("/proc/{}/fd/{}", *process, *descriptor);
  return path.empty() ? std::filesystem::path() : invocation.folder / path;
}

Result<std::string> Caller::read_file(const std::string& path, std::size_t bytes_max) const {
  Descriptor file;
  if (path != "-" || stand_ins.contains(path))
    file = TRY(Descriptor::open(resolve(path), O_RDONLY));
  std::string content =
      TRY(Stream(file ? file.get() : input, quote(path), stop).read(bytes_max + 1));
  if (content.size() <= bytes_max) return content;
  return fail(ErrorCode::invalid_argument, "{} is larger than {}", quote(path),
              format_size(bytes_max));
}

AddRequest Context::add_request(const std::string& path) const {
  AddRequest request{.options = arguments.import,
                     .free_space_floor = arguments.limits.free_space_floor,
                     .is_private = arguments.is_private,
                     .name = arguments.name,
                     .versions = arguments.versions,
                     .allow_empty = arguments.allow_empty};
  request.only_hash = arguments.only_hash;
  if (caller.stand_ins.contains(path)) {
    request.descriptor = caller.stand_ins.at(path);
  } else if (path == "-") {
    request.descriptor = caller.input;
  } else if (is_object_url(path)) {
    request.path = path;
  } else {
    request.path = caller.resolve(path);
  }
  return request;
}

Result<Added> Context::add(const AddRequest& request) const {
  return with_progress(false, [&](const Watch& watch) { return node.add(request, watch); });
}

int run_command(Service& service, const Arguments& arguments, const Caller& caller) {
  const std::map<Command, Result<int> (*)(const Context&)> commands{
      {Command::serve, run_serve},
      {Command::send, run_send},
      {Command::relay, run_relay},
      {Command::access, run_access},
      {Command::get, run_get},
      {Command::push, run_push},
      {Command::add, run_add},
      {Command::export_dag, run_get},
      {Command::ls, run_ls},
      {Command::diff, run_diff},
      {Command::rm, run_rm},
      {Command::gc, run_gc},
      {Command::verify, run_verify},
      {Command::id, run_id},
      {Command::transfers, run_transfers},
      {Command::peers, run_peers},
      {Command::doctor, run_doctor}};
  Console console(caller.output, caller.error, arguments.json, caller.stop);
  // A closed pipe stops a command, but not a daemon, whose output only announces it.
  const std::stop_source stop;
  const auto request_stop = [&stop] { stop.request_stop(); };
  const std::stop_callback on_signal(caller.stop, request_stop);
  const std::stop_callback on_closed_pipe(
      is_daemon(arguments.command) ? std::stop_token() : console.reader_gone(), request_stop);
  Caller stoppable = caller;
  stoppable.stop = stop.get_token();

  const Context context{service, service.node(), arguments, stoppable, console};
  const Result<int> code = catching([&]() -> Result<int> {
    TRY(service.check_storage(arguments.storage));
    const int returned = TRY(commands.at(arguments.command)(context));
    const std::optional<Error>& lost = console.output_error();
    if (lost && (is_result(arguments.command, returned) || caller.is_handed_back()))
      return std::unexpected(*lost);
    return returned;
  });
  if (code) return console.finish(*code);
  if (code.error().code == ErrorCode::interrupted && caller.is_handed_back())
    return exit_interrupted;
  return console.finish(report_failure(arguments, console, code.error()));
}

bool is_result(Command command, int exit_code) {
  return exit_code == exit_ok || exit_code == exit_partial ||
         (command == Command::diff && exit_code == exit_different) ||
         ((command == Command::verify || command == Command::doctor) && exit_code == exit_failed);
}

int report_failure(const Arguments& arguments, Console& console, const Error& error) {
  const Command command = arguments.command;
  if (arguments.json &&
      (command == Command::get || command == Command::export_dag || command == Command::push)) {
    const bool stopped = error.code == ErrorCode::interrupted;
    print_done(console, arguments.target.value_or(Target()).root,
               {.status = stopped ? Outcome::Status::interrupted : Outcome::Status::failed,
                .error = error});
  }
  const int code = console.report(error);
  return command == Command::diff && code == exit_failed ? exit_trouble : code;
}

int give_reply(const Reply& reply, const Caller& caller) {
  Console console(caller.output, caller.error, reply.json, caller.stop);
  if (!reply.error) {
    console.print(trim(reply.text));
    return console.finish(exit_ok);
  }
  report_failure({.command = reply.command, .json = reply.json}, console, *reply.error);
  if (!reply.text.empty()) console.tell(trim(reply.text));
  return console.finish(exit_usage);
}

Result<int> catching(const std::function<Result<int>()>& work) {
  try {
    return work();
  } catch (const std::exception& error) {
    return std::unexpected(error_of(error));
  }
}

}  // namespace dagferry::app
