// usage: stopwatch PROGRAM [ARGUMENT...]
// Runs it, and then prints its wall seconds, CPU seconds and peak KiB on standard error. GNU time
// counts only hundredths of a second, and a child of Python would inherit Python's peak.
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <span>
#include <tuple>

namespace {

double seconds_of(timeval time) {
  return static_cast<double>(time.tv_sec) + (static_cast<double>(time.tv_usec) / 1e6);
}

}  // namespace

int main(int count, char** words) {
  if (count < 2) return 2;
  const std::span command = std::span(words, static_cast<std::size_t>(count)).subspan(1);
  const auto start = std::chrono::steady_clock::now();
  pid_t child = 0;
  if (::posix_spawnp(&child, command.front(), nullptr, nullptr, command.data(), environ) != 0) {
    std::ignore = std::fprintf(stderr, "cannot run %s\n", command.front());
    return 127;
  }
  int status = 0;
  rusage usage{};
  if (::wait4(child, &status, 0, &usage) != child) return 1;
  const std::chrono::duration<double> wall = std::chrono::steady_clock::now() - start;
  std::ignore =
      std::fprintf(stderr, "\n%f %f %ld\n", wall.count(),
                   seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime), usage.ru_maxrss);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
