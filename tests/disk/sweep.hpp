// Runs one command of a real node again and again, with a fault at each file system call in turn.
#pragma once

#include "dagferry/node.hpp"
#include "support/memory_file_system.hpp"

namespace dagferry::test {

inline constexpr const char* swept_repo = "/home/repo";

// Both checks throw if they fail.
struct SweptCommand {
  // Runs on a node of `swept_repo`. It must succeed also when it has done so before.
  std::function<Result<void>(Node&)> run;
  // What success promises.
  std::function<void(MemoryFileSystem&)> check_done;
  // What holds at every moment.
  std::function<void(MemoryFileSystem&)> check_harmless;
};

// Both start from a copy of `before`, and return what went wrong in the first few runs that did.
// After each fault the command is run again, and must then succeed.
std::vector<std::string> sweep_failures(const MemoryFileSystem& before,
                                        const SweptCommand& command);
// The chosen syncs do nothing.
std::vector<std::string> sweep_crashes(const MemoryFileSystem& before, const SweptCommand& command,
                                       const MemoryFileSystem::Choice& skipped_syncs = nullptr);

}  // namespace dagferry::test
