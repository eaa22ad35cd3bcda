#pragma once

#include "commands/commands.hpp"
#include "daemon/output_relay.hpp"

namespace dagferry::app {

// The streams that a command reads and writes, kept by the command's own process. They let it be
// run again from its start when the repo's owner leaves, so an owner never has to wait for a pipe,
// whose other end may well be waiting for that owner to exit.
class Streams {
 public:
  Streams(const Arguments& arguments, Caller& caller)
      : arguments_(&arguments), caller_(&caller), standard_output_(caller.output) {}

  // Call this first. Waits for a FIFO's reader, and keeps the FIFO open from one run to the next.
  Result<void> open_output();
  // Call this before a run in another process.
  Result<void> prepare_for_handover();
  // Reads each input to its end, into a file without a name on the repo's disk.
  Result<void> spool_inputs(const std::string& repo);
  // False if a run would use up an input.
  [[nodiscard]] bool can_run_again() const { return unspooled_.empty(); }

  // Calls `run` with the caller's descriptors set for it. Its result is the exit code, or nothing
  // if the command is still to be run.
  using Run = std::function<Result<std::optional<int>>()>;
  Result<std::optional<int>> with_run(const Run& run);

 private:
  // An input that can be read again from `start`.
  struct Input {
    Descriptor file;
    off_t start = 0;
  };

  Result<void> find_inputs();
  Result<void> keep_in_memory(const std::string& path);
  [[nodiscard]] Result<Descriptor> spool(const std::string& path, const std::string& repo) const;

  const Arguments* arguments_;
  Caller* caller_;
  int standard_output_;
  bool is_prepared_ = false;
  // The output's path as it was typed, unless it is standard output.
  std::string output_path_;
  Descriptor output_;
  std::optional<OutputRelay> relay_;
  // By their paths as they were typed.
  std::map<std::string, Input> inputs_;
  std::vector<std::string> unspooled_;
};

}  // namespace dagferry::app
