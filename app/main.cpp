#include <malloc.h>
#include <openssl/crypto.h>
#include <sodium.h>
#include <sqlite3.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "daemon/command_client.hpp"
#include "daemon/command_server.hpp"
#include "daemon/signals.hpp"
#include "dagferry/text.hpp"

namespace dagferry::app {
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

std::map<std::string, std::string> read_environment() {
  std::map<std::string, std::string> variables;
  for (char** next = environ; *next != nullptr; ++next) {
    const std::string_view entry = *next;
    const std::string_view name = entry.substr(0, entry.find('='));
    if (name != entry &&
        (name.starts_with("DAGFERRY_") || name == "HOME" || name == "PATH" ||
         name == "XDG_DATA_HOME" || name == "SSL_CERT_FILE" || name == "CURL_CA_BUNDLE"))
      variables.emplace(name, entry.substr(name.size() + 1));
  }
  return variables;
}

// The repo is free again when this returns.
int run_as_owner(Node node, const std::string& repo, const Arguments& arguments,
                 const Caller& caller) {
  Service service(node, repo, arguments.storage.catalog);
  const CommandServer server(service, is_daemon(arguments.command));
  return run_command(service, arguments, caller);
}

// Runs the command as the repo's owner, or hands it to the owner, until one of them finishes it.
Result<int> run_in_repo(const Arguments& arguments, Caller& caller) {
  Console console(caller.output, caller.error, arguments.json, caller.stop);
  const Watch opening{.on_notice = [&console](std::string_view text) { console.warn(text); },
                      .stop = caller.stop};
  std::error_code error;
  const std::string repo = std::filesystem::absolute(arguments.repo, error);
  if (error) return fail_system("cannot use the repo " + quote(arguments.repo), error.value());
  Streams streams(arguments, caller);
  TRY(streams.open_output());
  for (std::chrono::milliseconds waited{};; waited += retry_interval) {
    Result<Node> node =
        Node::open(arguments.repo, {.opening = opening, .storage = arguments.storage});
    if (node) {
      const auto run = [&] { return run_as_owner(*std::move(node), repo, arguments, caller); };
      return TRY(streams.with_run(run)).value_or(exit_failed);
    }
    if (node.error().code != ErrorCode::repo_in_use || waited >= owner_wait_max) {
      return std::unexpected(node.error());
    }
    // This may wait for a secret on a pipe, so it comes before the owner starts to wait for us.
    TRY(streams.prepare_for_handover());
    if (auto socket = TRY(ControlSocket::connect(repo))) {
      const auto run = [&] { return CommandClient(*std::move(socket), streams, caller).run(repo); };
      if (const auto code = TRY(streams.with_run(run))) return *code;
      waited = {};
    }
    if (caller.stop.stop_requested()) return fail_interrupted();
    std::this_thread::sleep_for(retry_interval);
  }
}

// Other Unix tools die of SIGPIPE too, and shells expect that.
void end_by_closed_pipe() {
  std::ignore = std::signal(SIGPIPE, SIG_DFL);
  std::ignore = std::raise(SIGPIPE);
}

[[noreturn]] void end_out_of_memory() {
  std::ignore = std::fputs("dagferry: out of memory\n", stderr);
  std::_Exit(exit_failed);
}

// After a failed allocation, OpenSSL may crash, or call a good signature bad. So it sees none.
void guard_openssl_allocations() {
  constexpr CRYPTO_realloc_fn resize = [](void* memory, std::size_t size, const char*, int) {
    void* const resized = std::realloc(memory, size);
    if (resized == nullptr && size > 0) end_out_of_memory();
    return resized;
  };
  constexpr CRYPTO_malloc_fn allocate = [](std::size_t size, const char* file, int line) {
    return resize(nullptr, size, file, line);
  };
  constexpr CRYPTO_free_fn release = [](void* memory, const char*, int) { std::free(memory); };
  CRYPTO_set_mem_functions(allocate, resize, release);
}

// For an exception that nothing caught, on any thread. A shortage of memory or threads is reported
// as an error. Anything else is a fault of ours, and aborts.
[[noreturn]] void end_by_exception() {
  try {
    if (const std::exception_ptr thrown = std::current_exception()) std::rethrow_exception(thrown);
  } catch (const std::bad_alloc&) {
    end_out_of_memory();
  } catch (const std::exception& exception) {
    std::ignore = std::fprintf(stderr, "dagferry: %s\n", error_of(exception).message.c_str());
    if (dynamic_cast<const std::system_error*>(&exception) != nullptr) std::_Exit(exit_failed);
  }
  std::abort();
}

int run(const std::vector<std::string>& words) {
  fill_standard_streams();
  guard_openssl_allocations();
  if (sodium_init() < 0) throw std::runtime_error("cannot start libsodium");
  raise_descriptor_limit();
  // A request's jobs run on any worker. With a heap for each thread, each would keep its own peak.
  ::mallopt(M_ARENA_MAX, 1);
  // Between large buffers, the fast bins are swept so often that they cost more than they save.
  ::mallopt(M_MXFAST, 0);
  // By default, SQLite counts each allocation under a lock, and fills a cache before it is needed.
  sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
  sqlite3_config(SQLITE_CONFIG_PAGECACHE, nullptr, 0, 0);
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  // If our parent left it ignored, the exit code of --on-receive would be lost.
  std::ignore = std::signal(SIGCHLD, SIG_DFL);
  Caller caller{.invocation = {words, read_environment()}};
  const auto parsed = parse_arguments(caller.invocation);
  if (const auto* reply = std::get_if<Reply>(&parsed)) return give_reply(*reply, caller);
  const auto& arguments = std::get<Arguments>(parsed);
  const Result<int> code = catching([&] {
    listen_for_signals(caller, arguments);
    return run_in_repo(arguments, caller);
  });
  if (code) return *code;
  Console console(caller.output, caller.error, arguments.json, caller.stop);
  return console.finish(report_failure(arguments, console, code.error()));
}

}  // namespace
}  // namespace dagferry::app

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape): see end_by_exception()
  std::set_terminate(dagferry::app::end_by_exception);
  const std::span all(words, static_cast<std::size_t>(count));
  const int code = dagferry::app::run({all.begin() + std::min(count, 1), all.end()});
  if (code == dagferry::app::exit_broken_pipe) dagferry::app::end_by_closed_pipe();
  return code;
}
