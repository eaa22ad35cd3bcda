#include "daemon/command_client.hpp"

#include <sys/stat.h>

#include "daemon/command_request.hpp"
#include "dagferry/text.hpp"

namespace dagferry::app {
namespace {

constexpr std::chrono::milliseconds reload_check_interval{50};
constexpr std::chrono::seconds silence_max{20};

}  // namespace

Result<void> CommandClient::send_request() {
  CommandRequest request{.version = std::string(version()),
                         .invocation = caller_->invocation,
                         .umask = ::umask(0),
                         .can_run_again = streams_->can_run_again(),
                         .was_listening = caller_->was_listening,
                         .was_restricted = caller_->was_restricted};
  ::umask(request.umask);
  std::error_code error;
  request.invocation.folder = std::filesystem::current_path(error);
  if (error) return fail_system("cannot find the working folder", error.value());
  std::vector descriptors{caller_->input, caller_->output, caller_->error};
  for (const auto& [path, descriptor] : caller_->stand_ins) {
    request.stand_ins.push_back(path);
    descriptors.push_back(descriptor);
  }
  const Result<void> sent = socket_.send(encode_request(request), descriptors);
  // A server that has hung up may have said why, so only our own mistake fails here.
  return !sent && sent.error().code == ErrorCode::limit ? sent : Result<void>();
}

Result<std::optional<int>> CommandClient::run(const std::string& repo) {
  const int server = TRY(socket_.peer_process());
  TRY(send_request());
  const std::stop_callback on_stop(caller_->stop, [this] { socket_.close_sending(); });

  // The server's first message comes before it touches a stream.
  bool started = false;
  for (std::chrono::milliseconds silence{}; silence < silence_max;
       silence += reload_check_interval) {
    if (caller_->reload->take()) std::ignore = socket_.send({{"reload", true}});
    const auto received = socket_.receive(reload_check_interval);
    if (received && !*received) continue;
    if (!received || (*received)->contains("again")) {
      if (!started || streams_->can_run_again()) return std::nullopt;
      return fail(ErrorCode::repo_in_use,
                  "process {}, which served the repo, was stopped in the middle of this command's "
                  "input; run the command again",
                  server);
    }
    const Json& message = **received;
    if (message.contains("error")) {
      return fail(ErrorCode::io, "process {}, which owns the repo, cannot run the command: {}",
                  server, message.value("error", ""));
    }
    if (message.contains("spool")) {
      TRY(streams_->spool_inputs(repo));
      return std::nullopt;
    }
    started = true;
    silence = {};
    if (message.contains("listening")) caller_->was_listening = decode_listening(message);
    if (message.contains("restricted")) caller_->was_restricted = decode_restriction(message);
    if (message.contains("exit")) return message.value("exit", exit_failed);
  }
  return fail(ErrorCode::repo_in_use,
              "process {} owns the repo and has not answered for {}; is it suspended?", server,
              format_duration(silence_max));
}

}  // namespace dagferry::app
