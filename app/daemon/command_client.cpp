#include "daemon/command_client.hpp"

#include "base/text.hpp"

namespace dagferry::app {
namespace {

using ipld::Value;

constexpr std::chrono::milliseconds stop_check_interval{50};
constexpr std::chrono::seconds silence_max{20};

Result<Value> describe_command(const Caller& caller, bool can_run_again) {
  std::error_code error;
  const std::string folder = std::filesystem::current_path(error);
  if (error) return fail_system("cannot find the working folder", error.value());
  const mode_t mask = ::umask(0);
  ::umask(mask);
  std::vector<std::string> environment;
  environment.reserve(caller.invocation.environment.size());
  for (const auto& [name, value] : caller.invocation.environment)
    environment.push_back(fmt::format("{}={}", name, value));
  std::vector<std::string> stand_ins;
  stand_ins.reserve(caller.stand_ins.size());
  for (const auto& one : caller.stand_ins) stand_ins.push_back(one.first);
  return Value(ipld::Map{{"version", Value(std::string(version()))},
                         {"words", to_value(caller.invocation.words)},
                         {"environment", to_value(environment)},
                         {"folder", Value(folder)},
                         {"umask", Value::integer(mask)},
                         {"stand_ins", to_value(stand_ins)},
                         {"can_run_again", Value(can_run_again)},
                         {"listening", to_value(caller.was_listening.peers)},
                         {"admin", Value(caller.was_listening.admin)},
                         {"gateway", Value(caller.was_listening.gateway)},
                         {"restricted", to_value(caller.was_restricted)}});
}

}  // namespace

Result<std::optional<int>> hand_over(ControlSocket socket, const std::string& repo,
                                     Streams& streams, Caller& caller) {
  const int owner = TRY(socket.peer_process());
  std::vector descriptors{caller.input, caller.output, caller.error};
  for (const auto& one : caller.stand_ins) descriptors.push_back(one.second);
  const auto sent =
      socket.send(TRY(describe_command(caller, streams.can_run_again())), descriptors);
  if (!sent && sent.error().code == ErrorCode::limit) return std::unexpected(sent.error());
  if (!sent) return std::nullopt;
  const std::stop_callback on_stop(caller.stop, [&socket] { socket.close_sending(); });

  // The owner's first message comes before it touches a stream.
  bool started = false;
  for (std::chrono::milliseconds silence{}; silence < silence_max; silence += stop_check_interval) {
    if (caller.reload->take()) std::ignore = socket.send(Value::map_of("reload", Value(true)));
    const auto message = socket.receive(stop_check_interval);
    if (message && !*message) continue;
    if (!message || (*message)->find("again") != nullptr) {
      if (!started || streams.can_run_again()) return std::nullopt;
      return fail(ErrorCode::repo_in_use,
                  "process {}, which served the repo, was stopped in the middle of this command's "
                  "input; run the command again",
                  owner);
    }
    if ((*message)->find("spool") != nullptr) {
      TRY(streams.spool_inputs(repo));
      return std::nullopt;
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

}  // namespace dagferry::app
