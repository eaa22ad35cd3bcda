#include "commands/receive_command.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "dagferry/text.hpp"

namespace dagferry::app {
namespace {

constexpr std::chrono::milliseconds command_check_interval{10};
constexpr std::chrono::seconds command_retry_interval{10};
// A service manager signals the command and us together.
constexpr std::chrono::seconds wait_for_own_signal{2};
constexpr int command_lock_descriptor = 3;

// What the command leaves running in the background must not keep the lock.
constexpr const char* command_wrapper =
    R"(/bin/sh -c "$1" 3>&-; code=$?; printf %s "$2" >&3; exit $code)";

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& one : strings) pointers.push_back(one.data());
  pointers.push_back(nullptr);
  return pointers;
}

bool has_ended(const Descriptor& lock, const TransferId& transfer) {
  std::string written(transfer.size() + 1, '\0');
  return ::pread(lock.get(), written.data(), written.size(), 0) == std::ssize(transfer) &&
         written.starts_with(transfer);
}

// If no thread can be started, the child stays a zombie until this process ends.
void reap_later(int child) {
  std::ignore = catching([child] {
    std::thread([child] { ::waitpid(child, nullptr, 0); }).detach();
    return 0;
  });
}

}  // namespace

void ReceiveCommand::set(std::string command) {
  {
    const std::scoped_lock lock(mutex_);
    command_ = std::move(command);
  }
  wake();
}

void ReceiveCommand::wake() {
  const std::scoped_lock lock(mutex_);
  is_woken_ = true;
  changed_.notify_all();
}

std::jthread ReceiveCommand::start(Serving serving) {
  return std::jthread([this, serving = std::move(serving)](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::unique_lock lock(mutex_);
      if (!changed_.wait(lock, stop, [this] { return is_woken_ && !command_.empty(); })) return;
      is_woken_ = false;
      const std::string command = command_;
      lock.unlock();
      const Result<bool> ran = run_next(serving, command, stop);
      if (!ran && !stop.stop_requested()) {
        log_->write(LogLevel::error, "cannot run --on-receive yet",
                    {{"cause", ran.error().message}});
        std::ignore = sleep(command_retry_interval, stop);
      }
      if (ran.value_or(true)) wake();
    }
  });
}

Result<void> ReceiveCommand::sleep(std::chrono::milliseconds time, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, stop, time, [] { return false; });
  if (stop.stop_requested()) return fail_interrupted();
  return {};
}

Result<bool> ReceiveCommand::run_next(const Serving& serving, const std::string& command,
                                      const std::stop_token& stop) {
  const Descriptor lock =
      TRY(Descriptor::open(context_->service.repo() + "/on-receive", O_RDWR | O_CREAT));
  while (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return fail_system("cannot lock the repo's on-receive", errno);
    TRY(sleep(command_check_interval, stop));
  }
  const std::optional<Delivery> delivery = TRY(serving.next_delivery());
  if (!delivery) return false;
  if (!has_ended(lock, delivery->transfer)) {
    if (::ftruncate(lock.get(), 0) != 0)
      return fail_system("cannot write the repo's on-receive", errno);
    const int child = TRY(spawn(command, *delivery, lock.get()));
    int status = 0;
    while (::waitpid(child, &status, WNOHANG) == 0) {
      if (sleep(command_check_interval, stop)) continue;
      // The process of a serve that was handed over lives on.
      if (context_->caller.process) reap_later(child);
      return fail_interrupted();
    }
    if (WIFSIGNALED(status)) TRY(sleep(wait_for_own_signal, stop));
    Json fields{{"transfer", delivery->transfer}, {"root", delivery->root.to_string()}};
    if (WIFSIGNALED(status)) fields["signal"] = WTERMSIG(status);
    if (WIFEXITED(status)) fields["exit_code"] = WEXITSTATUS(status);
    log_->write(status == 0 ? LogLevel::info : LogLevel::error,
                status == 0 ? "--on-receive has run" : "--on-receive failed", fields);
  }
  TRY(serving.acknowledge(*delivery));
  return true;
}

Result<int> ReceiveCommand::spawn(const std::string& command, const Delivery& delivery,
                                  int lock) const {
  const Caller& caller = context_->caller;
  std::map<std::string, std::string> variables = caller.invocation.environment;
  for (char** entry = environ; *entry != nullptr; entry = std::next(entry)) {
    const std::string_view text = *entry;
    // This process may be that of another command, whose settings are not the caller's.
    if (text.starts_with("DAGFERRY_")) continue;
    variables.emplace(text.substr(0, text.find('=')), text.substr(text.find('=') + 1));
  }
  variables["DAGFERRY_REPO"] = context_->service.repo();
  variables["DAGFERRY_RECEIVED_PATH"] = delivery.path;
  variables["DAGFERRY_RECEIVED_ROOT"] = delivery.root.to_string();
  variables["DAGFERRY_RECEIVED_FROM"] = delivery.sender;
  std::vector<std::string> environment;
  environment.reserve(variables.size());
  for (const auto& [name, value] : variables)
    environment.push_back(fmt::format("{}={}", name, value));
  std::vector<std::string> words{"sh", "-c", command_wrapper, "sh", command, delivery.transfer};
  const std::filesystem::path folder = caller.resolve(".");

  posix_spawn_file_actions_t actions{};
  ::posix_spawn_file_actions_init(&actions);
  // Standard output is for our own JSON.
  ::posix_spawn_file_actions_adddup2(&actions, caller.error, STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, caller.error, STDERR_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, lock, command_lock_descriptor);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  ::posix_spawn_file_actions_addclosefrom_np(&actions, command_lock_descriptor + 1);
  // It gets none of our blocked or ignored signals, and no Ctrl-C from our terminal.
  posix_spawnattr_t attributes{};
  ::posix_spawnattr_init(&attributes);
  sigset_t signals{};
  sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSID);
  pid_t child = 0;
  const int error = ::posix_spawn(&child, "/bin/sh", &actions, &attributes,
                                  pointers_to(words).data(), pointers_to(environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return fail_system("cannot start /bin/sh in " + quote(folder.native()), error);
  return child;
}

}  // namespace dagferry::app
