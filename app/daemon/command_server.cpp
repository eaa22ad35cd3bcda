#include "daemon/command_server.hpp"

#include <poll.h>
#include <sched.h>
#include <sys/socket.h>

#include <future>

#include "base/text.hpp"

namespace dagferry::app {
namespace {

using ipld::Value;
using namespace std::chrono_literals;

constexpr std::size_t standard_streams = 3;
constexpr std::size_t visits_max = 256;
constexpr std::chrono::milliseconds check_interval = 20ms;
constexpr std::chrono::milliseconds request_timeout = 2s;
// How long a stopped command may wait for its output to be read.
constexpr std::chrono::milliseconds last_words_timeout = 2s;

Invocation invocation_in(const Value& request) {
  Invocation invocation{.words = to_strings(request.find("words")),
                        .folder = text_field(request, "folder")};
  for (const std::string& entry : to_strings(request.find("environment")))
    invocation.environment[entry.substr(0, entry.find('='))] = entry.substr(entry.find('=') + 1);
  return invocation;
}

// A thread can have a mask of its own. Where a sandbox forbids that, ours applies.
void adopt_umask(const Value& request) {
  const Value* mask = request.find("umask");
  if (mask == nullptr || ::unshare(CLONE_FS) != 0) return;
  ::umask(static_cast<mode_t>(mask->as_int64().value_or(022)));
}

bool is_writable(int descriptor) {
  pollfd watched{descriptor, POLLOUT, 0};
  return ::poll(&watched, 1, 0) != 0;
}

}  // namespace

// Without a socket, as on a file system that has none, other commands wait for us to end.
CommandServer::CommandServer(Service& service, bool is_daemon)
    : service_(&service),
      is_daemon_(is_daemon),
      listener_(ControlSocket::listen(service.repo()).value_or(Descriptor())) {
  if (listener_)
    acceptor_ = std::jthread([this](const std::stop_token& stop) { accept_until(stop); });
}

CommandServer::~CommandServer() {
  ControlSocket::unlink(service_->repo());
  acceptor_ = {};
  for (ClientSession& visit : sessions_) visit.thread.request_stop();
}

void CommandServer::accept_until(const std::stop_token& stop) {
  const std::stop_callback on_stop(stop, [this] { ::shutdown(listener_.get(), SHUT_RDWR); });
  while (!stop.stop_requested()) {
    Descriptor accepted(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (stop.stop_requested()) return;
    sessions_.remove_if([](const ClientSession& visit) { return visit.ended.load(); });
    // A guest that is turned away tries again.
    if (!accepted || sessions_.size() >= visits_max) {
      std::this_thread::sleep_for(check_interval);
      continue;
    }
    ClientSession& visit = sessions_.emplace_back();
    visit.thread = std::jthread(
        [this, &visit, accepted = std::move(accepted)](const std::stop_token& leaving) mutable {
          ControlSocket socket(std::move(accepted), false);
          attend(socket, leaving);
          visit.ended = true;
        });
  }
}

void CommandServer::attend(ControlSocket& socket, const std::stop_token& leaving) {
  const auto process = socket.peer_process();
  if (!process) return;
  if (socket.accept_guest(request_timeout)) return attend_guest(socket, *process, leaving);
  // If no thread can be started, the client finds its connection closed.
  std::ignore = service_->api().adopt(socket.descriptor());
}

void CommandServer::attend_guest(ControlSocket& socket, int process,
                                 const std::stop_token& leaving) {
  const auto request = socket.receive(request_timeout).value_or(std::nullopt);
  const std::vector<Descriptor> streams = socket.take_descriptors();
  if (!request || leaving.stop_requested()) return;
  const std::vector<std::string> stand_ins = to_strings(request->find("stand_ins"));
  if (streams.size() != standard_streams + stand_ins.size()) return;
  const Value* can_run_again = request->find("can_run_again");
  if (!is_daemon_ && can_run_again != nullptr && *can_run_again == Value(false)) {
    std::ignore = socket.send(Value::map_of("spool", Value(true)));
    return;
  }

  Caller caller{streams[0].get(), streams[1].get(), streams[2].get(), invocation_in(*request),
                process};
  caller.was_listening = {to_strings(request->find("listening")), text_field(*request, "admin"),
                          text_field(*request, "gateway")};
  caller.was_restricted = to_rules(request->find("restricted"));
  for (std::size_t at = 0; at < stand_ins.size(); ++at)
    caller.stand_ins[stand_ins[at]] = streams[standard_streams + at].get();
  caller.abandon = leaving;
  const auto parsed = parse_arguments(caller.invocation);
  const auto* arguments = std::get_if<Arguments>(&parsed);
  int code = exit_failed;
  if (text_field(*request, "version") != version()) {
    const Arguments known =
        arguments != nullptr ? *arguments : Arguments{.json = std::get<Reply>(parsed).json};
    Console console(caller.output, caller.error, known.json, leaving);
    console.finish(report_failure(
        known, console,
        make_error(ErrorCode::repo_in_use,
                   "the repo is in use by dagferry {}; stop that, or use the same version",
                   version())));
  } else if (arguments == nullptr) {
    // The configuration has changed since the guest read it.
    code = give_reply(std::get<Reply>(parsed), caller);
  } else {
    code = supervise(socket, *request, *arguments, caller, leaving);
  }
  const bool again = code == exit_interrupted && caller.is_handed_back();
  std::ignore = socket.send(again ? Value::map_of("again", Value(true))
                                  : Value::map_of("exit", Value::integer(code)));
}

int CommandServer::supervise(ControlSocket& socket, const Value& request,
                             const Arguments& arguments, Caller& caller,
                             const std::stop_token& leaving) {
  std::mutex sending;
  const auto send = [&](const Value& message) {
    const std::scoped_lock lock(sending);
    std::ignore = socket.send(message);
  };
  const std::stop_source stop;
  const std::stop_source abandon;
  const std::stop_source stopped_by_guest;
  caller.stop = stop.get_token();
  caller.abandon = abandon.get_token();
  caller.is_handed_back = [leaving, guest = stopped_by_guest.get_token()] {
    return leaving.stop_requested() && !guest.stop_requested();
  };
  caller.on_listening = [&send](const Listening& listening) {
    send(Value(ipld::Map{{"listening", to_value(listening.peers)},
                         {"admin", Value(listening.admin)},
                         {"gateway", Value(listening.gateway)}}));
  };
  caller.on_restricted = [&send](const std::optional<AccessRules>& rules) {
    send(Value(ipld::Map{{"restricted", to_value(rules)}}));
  };
  send(Value(ipld::Map()));
  std::future<int> code = std::async(std::launch::async, [&] {
    adopt_umask(request);
    return run_command(*service_, arguments, caller);
  });

  std::chrono::milliseconds quiet{};
  std::chrono::milliseconds stopping{};
  while (code.wait_for(check_interval) != std::future_status::ready) {
    const auto message = stop.stop_requested() ? std::nullopt : socket.receive(0ms);
    if (!message) stopped_by_guest.request_stop();
    if (message && *message) caller.reload->raise();
    if (stopped_by_guest.stop_requested() || leaving.stop_requested()) {
      stop.request_stop();
      if (!is_writable(caller.output) || !is_writable(caller.error)) stopping += check_interval;
    }
    if (stopping >= last_words_timeout) abandon.request_stop();
    quiet += check_interval;
    if (quiet >= ControlSocket::heartbeat) {
      send(Value(ipld::Map()));
      quiet = {};
    }
  }
  return code.get();
}

}  // namespace dagferry::app
