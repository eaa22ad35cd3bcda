#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "base/text.hpp"
#include "cli/guest.hpp"
#include "cli/owner.hpp"

namespace dagferry::cli {
namespace {

using namespace std::chrono_literals;

// An owner that is starting or leaving holds the lock and has no socket.
constexpr std::chrono::milliseconds retry_interval = 10ms;
constexpr std::chrono::milliseconds owner_wait_max = 20s;

// A stream that the caller closed would otherwise get its number reused for one of our files.
void fill_standard_streams() {
  for (int number = 0; number <= STDERR_FILENO; ++number) {
    if (::fcntl(number, F_GETFD) < 0 && ::open("/dev/null", O_RDWR) != number)
      std::_Exit(exit_failed);
  }
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

// The first signal asks for an orderly stop, and a second leaves at once. Must come before any
// other thread is started, since they inherit the mask.
std::stop_token stop_on_signals() {
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  sigset_t signals{};
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  const std::stop_source stop;
  std::thread([signals, stop] {
    int number = 0;
    ::sigwait(&signals, &number);
    stop.request_stop();
    ::sigwait(&signals, &number);
    std::_Exit(exit_interrupted);
  }).detach();
  return stop.get_token();
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

Result<std::string> find_repo(const Arguments& arguments) {
  if (!arguments.repo.empty()) return arguments.repo;
  if (std::string repo = environment("DAGFERRY_REPO"); !repo.empty()) return repo;
  if (const std::string data = environment("XDG_DATA_HOME"); data.starts_with('/')) {
    return data + "/dagferry";
  }
  if (const std::string home = environment("HOME"); !home.empty()) {
    return home + "/.local/share/dagferry";
  }
  return fail(ErrorCode::invalid_argument, "HOME is not set, so give the repo with --repo");
}

// Runs the command as the repo's owner, or hands it to the owner, until one of them finishes it.
Result<int> run_in_repo(const std::vector<std::string>& words, const Arguments& arguments,
                        Caller& caller) {
  const std::string repo = TRY(find_repo(arguments));
  for (std::chrono::milliseconds waited{};; waited += retry_interval) {
    Result<Node> node = Node::open(repo);
    if (node) {
      Owner owner(*node, repo);
      const int code = run_command(*node, arguments, caller);
      owner.finish_streams(caller.stop);
      return code;
    }
    if (node.error().code != ErrorCode::repo_in_use || waited >= owner_wait_max) {
      return std::unexpected(node.error());
    }
    if (auto socket = TRY(ControlSocket::connect(repo))) {
      if (const auto code = TRY(hand_over(*std::move(socket), words, arguments, caller)))
        return *code;
      waited = {};
    }
    if (caller.stop.stop_requested()) return store::fail_interrupted();
    std::this_thread::sleep_for(retry_interval);
  }
}

int run(const std::vector<std::string>& words) {
  fill_standard_streams();
  raise_descriptor_limit();
  // A request's jobs run on any worker. With a heap for each thread, each would keep its own peak.
  ::mallopt(M_ARENA_MAX, 1);
  Caller caller{.stop = stop_on_signals()};
  Console console(caller.output, caller.error, {});
  const auto parsed = parse_arguments(words);
  if (const auto* reply = std::get_if<Reply>(&parsed)) {
    if (reply->exit_code == exit_ok) {
      console.print(trim(reply->text));
    } else {
      console.tell(trim(reply->text));
    }
    return reply->exit_code;
  }
  const auto& arguments = std::get<Arguments>(parsed);
  const Result<int> code = run_in_repo(words, arguments, caller);
  return code ? *code : report_failure(arguments, console, code.error());
}

}  // namespace
}  // namespace dagferry::cli

int main(int count, char** words) {
  try {
    const std::span all(words, static_cast<std::size_t>(count));
    return dagferry::cli::run({all.begin() + std::min(count, 1), all.end()});
  } catch (const std::exception& error) {
    // Out of memory, threads or descriptors.
    std::ignore = std::fprintf(stderr, "dagferry: %s\n", error.what());
    return dagferry::cli::exit_failed;
  }
}
