#include "cli/guest.hpp"

#include <array>

#include "base/text.hpp"

namespace dagferry::cli {
namespace {

using ipld::Value;

constexpr std::chrono::milliseconds stop_check_interval{50};
constexpr std::chrono::seconds silence_max{20};

Result<Value> describe_command(const Caller& caller) {
  std::error_code error;
  const std::string folder = std::filesystem::current_path(error);
  if (error) return fail_system("cannot find the working folder", error.value());
  const mode_t mask = ::umask(0);
  ::umask(mask);
  std::vector<std::string> environment;
  environment.reserve(caller.invocation.environment.size());
  for (const auto& [name, value] : caller.invocation.environment)
    environment.push_back(fmt::format("{}={}", name, value));
  return Value(ipld::Map{{"version", Value(std::string(version()))},
                         {"words", to_value(caller.invocation.words)},
                         {"environment", to_value(environment)},
                         {"folder", Value(folder)},
                         {"umask", Value::integer(mask)},
                         {"listening", to_value(caller.was_listening.peers)},
                         {"admin", Value(caller.was_listening.admin)},
                         {"gateway", Value(caller.was_listening.gateway)},
                         {"restricted", to_value(caller.was_restricted)}});
}

}  // namespace

Result<std::optional<int>> hand_over(ControlSocket socket, const Arguments& arguments,
                                     Caller& caller) {
  const int owner = TRY(socket.peer_process());
  const std::array streams{caller.input, caller.output, caller.error};
  if (!socket.send(TRY(describe_command(caller)), streams)) return std::nullopt;
  const std::stop_callback on_stop(caller.stop, [&socket] { socket.close_sending(); });

  // The owner's first message comes before it touches a stream.
  bool started = false;
  for (std::chrono::milliseconds silence{}; silence < silence_max; silence += stop_check_interval) {
    if (caller.hangups->take()) std::ignore = socket.send(Value::map_of("reload", Value(true)));
    const auto message = socket.receive(stop_check_interval);
    if (message && !*message) continue;
    if (!message || (*message)->find("again") != nullptr) {
      if (!started || !caller.uses_stream(arguments)) return std::nullopt;
      return fail(ErrorCode::repo_in_use,
                  "process {}, which owned the repo, ended in the middle of this command's stream; "
                  "run the command again",
                  owner);
    }
    started = true;
    silence = {};
    if (const Value* listening = (*message)->find("listening")) {
      caller.was_listening = {to_strings(listening), text_field(**message, "admin"),
                              text_field(**message, "gateway")};
    }
    if (const Value* rules = (*message)->find("restricted"))
      caller.was_restricted = to_rules(rules);
    if (const Value* code = (*message)->find("exit")) return code->as_int64().value_or(exit_failed);
  }
  return fail(ErrorCode::repo_in_use,
              "process {} owns the repo and has not answered for {}; is it suspended?", owner,
              format_duration(silence_max));
}

}  // namespace dagferry::cli
