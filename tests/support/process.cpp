#include "support/process.hpp"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

namespace dagferry::test {
namespace {

constexpr int silence_milliseconds_max = 180'000;

std::pair<Descriptor, Descriptor> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw std::runtime_error("cannot make a pipe");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

}  // namespace

Process::Process(std::vector<std::string> words) {
  auto [child_input, input] = make_pipe();
  auto [output, child_output] = make_pipe();
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, child_input.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, child_output.get(), STDOUT_FILENO);
  const int error = ::posix_spawn(&id_, pointers[0], &actions, nullptr, pointers.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::runtime_error("cannot start " + words[0]);
  input_ = std::move(input);
  output_ = std::move(output);
}

Process::~Process() {
  ::kill(id_, SIGKILL);
  ::waitpid(id_, nullptr, 0);
}

void Process::send(const std::string& line) {
  if (::write(input_.get(), (line + "\n").data(), line.size() + 1) != std::ssize(line) + 1) {
    throw std::runtime_error("the child has stopped reading");
  }
}

nlohmann::json Process::next() {
  while (!unread_.contains('\n')) {
    std::array<char, 4096> buffer{};
    pollfd watched{output_.get(), POLLIN, 0};
    const ssize_t size = ::poll(&watched, 1, silence_milliseconds_max) == 1
                             ? ::read(output_.get(), buffer.data(), buffer.size())
                             : 0;
    if (size <= 0) throw std::runtime_error("the child has ended, or is silent");
    unread_.append(buffer.data(), static_cast<std::size_t>(size));
  }
  const std::string line = unread_.substr(0, unread_.find('\n'));
  unread_.erase(0, line.size() + 1);
  return nlohmann::json::parse(line);
}

nlohmann::json Process::await(std::string_view event) {
  while (true) {
    nlohmann::json line = next();
    if (line["event"] == event) return line;
  }
}

}  // namespace dagferry::test
