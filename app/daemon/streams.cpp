#include "daemon/streams.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <thread>

#include "base/os/file_system.hpp"
#include "base/text.hpp"
#include "repo/space_guard.hpp"

namespace dagferry::app {
namespace {

constexpr std::chrono::milliseconds reader_check_interval{10};
constexpr std::size_t spool_buffer_bytes = 1 << 20;
// Of a key or a file of tokens.
constexpr std::size_t secret_bytes_max = 1 << 20;

std::string destination_in(const Arguments& arguments) {
  return arguments.car.value_or(arguments.output.value_or(""));
}

bool is_standard_output(const std::string& path) { return path == "-" || path == "/dev/stdout"; }

// Opening it again would not lead back to its start.
bool is_stream(const std::string& path) {
  std::error_code absent;
  const std::filesystem::file_status status = std::filesystem::status(path, absent);
  return path == "-" || (is_other(status) && !is_block_file(status) && path != "/dev/null");
}

// Other commands print too little to be held up by their reader, or print events, which may repeat.
bool prints_listing(const Arguments& arguments) {
  return arguments.command == Command::ls ||
         (arguments.command == Command::transfers &&
          (arguments.action == "list" || arguments.action == "show"));
}

Result<Descriptor> make_unnamed_file(const std::string& folder) {
  Descriptor file(::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
  if (file) return file;
  // Some file systems lack O_TMPFILE.
  std::string path = folder + "/input-XXXXXX";
  file = Descriptor(::mkostemp(path.data(), O_CLOEXEC));
  if (file && ::unlink(path.c_str()) == 0) return file;
  return fail_system("cannot make a temporary file in " + quote(folder), errno);
}

}  // namespace

Result<void> Streams::open_output() {
  const std::string path = destination_in(*arguments_);
  if (arguments_->detach || is_standard_output(path) || !is_stream(path)) return {};
  std::error_code absent;
  auto opened = posix_file_system().open(path, O_WRONLY);
  while (!opened && opened.error().number == ENXIO && std::filesystem::is_fifo(path, absent)) {
    if (caller_->stop.stop_requested()) return fail_interrupted();
    std::this_thread::sleep_for(reader_check_interval);
    opened = posix_file_system().open(path, O_WRONLY);
  }
  output_ = TRY(std::move(opened));
  output_path_ = path;
  return {};
}

Result<void> Streams::prepare_for_handover() {
  if (std::exchange(is_prepared_, true)) return {};
  if (output_.is_open()) {
    relay_.emplace(output_.descriptor(), quote(output_path_), caller_->stop);
  } else if (is_standard_output(destination_in(*arguments_)) && !arguments_->json) {
    relay_.emplace(standard_output_, "the output", caller_->stop);
  } else if (prints_listing(*arguments_)) {
    // The line that tells of an interruption must still get through.
    relay_.emplace(standard_output_, "standard output", std::stop_token());
  }
  return find_inputs();
}

Result<void> Streams::find_inputs() {
  for (const std::string& path :
       {arguments_->key_file.value_or(""), arguments_->token.file, arguments_->admin_token.file}) {
    if (is_stream(path) && !inputs_.contains(path)) TRY(keep_in_memory(path));
  }
  for (const std::string& path : arguments_->paths) {
    FileStatus status{};
    if (path == "-" && ::fstat(caller_->input, &status) == 0 && S_ISREG(status.st_mode)) {
      Descriptor file(::fcntl(caller_->input, F_DUPFD_CLOEXEC, 0));
      if (!file) return fail_system("cannot use standard input", errno);
      inputs_[path] = {std::move(file), ::lseek(caller_->input, 0, SEEK_CUR)};
    } else if (is_stream(path)) {
      unspooled_.push_back(path);
    }
  }
  return {};
}

// A secret must not reach the disk.
Result<void> Streams::keep_in_memory(const std::string& path) {
  const Bytes content = TRY(caller_->read_file(path, secret_bytes_max));
  Descriptor memory(::memfd_create("secret", MFD_CLOEXEC));
  if (!memory) return fail_system("cannot keep " + quote(path), errno);
  Pipe copy(memory.get(), "memory", caller_->stop);
  TRY(copy.write(content));
  inputs_[path] = {std::move(memory)};
  return copy.flush();
}

Result<void> Streams::spool_inputs(const std::string& repo) {
  for (const std::string& path : std::exchange(unspooled_, {})) {
    if (!inputs_.contains(path)) inputs_[path] = {TRY(spool(path, repo))};
  }
  return {};
}

Result<Descriptor> Streams::spool(const std::string& path, const std::string& repo) const {
  File source;
  if (path != "-") source = TRY(posix_file_system().open(path, O_RDONLY));
  Pipe from(source.is_open() ? source.descriptor() : caller_->input,
            source.is_open() ? quote(path) : "the input", caller_->stop);
  Descriptor file = TRY(make_unnamed_file(repo));
  Pipe to(file.get(), "a temporary copy of the input", caller_->stop);
  const repo::SpaceFloor floor;
  repo::SpaceGuard guard(posix_file_system(), floor);
  for (Bytes buffer(spool_buffer_bytes); buffer.size() == spool_buffer_bytes;) {
    buffer.resize(TRY(from.read(buffer)));
    TRY(guard.spend(repo + "/input", buffer.size()));
    TRY(to.write(buffer));
  }
  TRY(to.flush());
  return file;
}

Result<std::optional<int>> Streams::with_run(const Run& run) {
  for (const auto& [path, input] : inputs_) {
    ::lseek(input.file.get(), input.start, SEEK_SET);
    caller_->stand_ins[path] = input.file.get();
  }
  if (!relay_) return run();

  int& descriptor = output_.is_open() ? caller_->stand_ins[output_path_] : caller_->output;
  descriptor = TRY(relay_->begin_run());
  const Result<std::optional<int>> result = run();
  const Result<void> relayed = relay_->end_run();
  caller_->output = standard_output_;
  const std::optional<int> code = TRY(result);
  // The run has told of its own failure. The relay's failure looks like a closed pipe to it.
  if (code && *code != exit_ok && *code != exit_partial && (*code != exit_broken_pipe || relayed))
    return code;
  TRY(relayed);
  if (code) TRY(relay_->check_caught_up());
  return code;
}

}  // namespace dagferry::app
