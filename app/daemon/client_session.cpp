#include "daemon/client_session.hpp"

#include <sched.h>
#include <sys/stat.h>

#include <future>

namespace dagferry::app {
namespace {

constexpr std::size_t standard_streams = 3;
constexpr std::chrono::milliseconds signal_check_interval{20};

}  // namespace

void ClientSession::run(int process, bool is_daemon) {
  const auto message = socket_->receive(ControlSocket::request_timeout).value_or(std::nullopt);
  const std::vector<Descriptor> streams = socket_->take_descriptors();
  if (!message || leaving_.stop_requested()) return;
  const CommandRequest request = decode_request(*message);
  if (streams.size() != standard_streams + request.stand_ins.size()) return;
  if (!is_daemon && !request.can_run_again) return send({{"spool", true}});

  Caller caller{streams[0].get(), streams[1].get(), streams[2].get(), request.invocation, process};
  caller.stop = leaving_;
  caller.was_listening = request.was_listening;
  caller.was_restricted = request.was_restricted;
  for (std::size_t at = 0; at < request.stand_ins.size(); ++at)
    caller.stand_ins[request.stand_ins[at]] = streams[standard_streams + at].get();
  const int code = run_request(request, caller);
  send(code == exit_interrupted && caller.is_handed_back() ? Json{{"again", true}}
                                                           : Json{{"exit", code}});
}

int ClientSession::run_request(const CommandRequest& request, Caller& caller) {
  const auto parsed = parse_arguments(caller.invocation);
  const auto* arguments = std::get_if<Arguments>(&parsed);
  if (request.version != version()) {
    const Arguments known =
        arguments != nullptr ? *arguments : Arguments{.json = std::get<Reply>(parsed).json};
    const auto refusal =
        fail(ErrorCode::repo_in_use,
             "the repo is in use by dagferry {}; stop that, or use the same version", version());
    Console console(caller.output, caller.error, known.json, caller.stop);
    return console.finish(report_failure(known, console, refusal.error()));
  }
  // The configuration has changed since the client read it.
  if (arguments == nullptr) return give_reply(std::get<Reply>(parsed), caller);
  return supervise(*arguments, caller, request.umask);
}

int ClientSession::supervise(const Arguments& arguments, Caller& caller, mode_t umask) {
  const std::stop_source stop;
  caller.stop = stop.get_token();
  caller.is_handed_back = [this] { return leaving_.stop_requested() && !is_stopped_by_client_; };
  caller.on_listening = [this](const Listening& listening) { send(encode_listening(listening)); };
  caller.on_restricted = [this](const auto& rules) { send(encode_restriction(rules)); };
  send(Json::object());
  std::future<int> code = std::async(std::launch::async, [&] {
    // A thread can have a mask of its own. Where a sandbox forbids that, ours applies.
    if (::unshare(CLONE_FS) == 0) ::umask(umask);
    return run_command(*service_, arguments, caller);
  });
  // If the loop throws, the future's destructor must not wait for a command that runs on.
  const auto request_stop = [](const std::stop_source* source) { source->request_stop(); };
  const std::unique_ptr<const std::stop_source, decltype(request_stop)> stop_on_exit(&stop);

  std::chrono::milliseconds quiet{};
  while (code.wait_for(signal_check_interval) != std::future_status::ready) {
    const auto message = stop.stop_requested() ? std::nullopt : socket_->receive({});
    if (!message) is_stopped_by_client_ = true;
    if (message && *message) caller.reload->raise();
    if (is_stopped_by_client_ || leaving_.stop_requested()) stop.request_stop();
    quiet += signal_check_interval;
    if (quiet >= ControlSocket::heartbeat) {
      send(Json::object());
      quiet = {};
    }
  }
  return code.get();
}

void ClientSession::send(const Json& message) {
  const std::scoped_lock lock(sending_);
  std::ignore = socket_->send(message);
}

}  // namespace dagferry::app
