#include "daemon/streams.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "dagferry/text.hpp"

namespace dagferry::app {
namespace {

constexpr std::chrono::milliseconds reader_check_interval{10};
constexpr std::size_t spool_buffer_bytes = 1 << 20;
// The largest key or file of tokens.
constexpr std::size_t secret_bytes_max = 1 << 20;

// A stream is what cannot be read again from its start: a pipe, a socket or a terminal.
bool is_stream(const std::string& path) {
  std::error_code absent;
  const std::filesystem::file_status status = std::filesystem::status(path, absent);
  return path == "-" || (is_other(status) && !is_block_file(status) && path != "/dev/null");
}

// A command that only reads prints a listing. One that changes something prints events.
bool prints_listing(const Arguments& arguments) {
  switch (arguments.command) {
    case Command::ls:
    case Command::diff:
    case Command::verify:
    case Command::doctor:
    case Command::peers:
    case Command::id:
      return true;
    case Command::get:
    case Command::export_dag:
      // With --json, the plan is a part of the last event.
      return arguments.request.destination.dry_run && !arguments.json;
    case Command::transfers:
      return arguments.action == Action::list || arguments.action == Action::show;
    case Command::access:
      return arguments.access_action == AccessAction::list;
    case Command::serve:
    case Command::relay:
    case Command::send:
    case Command::push:
    case Command::add:
    case Command::rm:
    case Command::gc:
      break;
  }
  return false;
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
  // Without a reader, a FIFO that is opened like this fails with ENXIO.
  while (std::filesystem::is_fifo(path, absent)) {
    output_ = Descriptor(::open(path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
    if (output_ || errno != ENXIO) break;
    if (caller_->stop.stop_requested()) return fail_interrupted();
    std::this_thread::sleep_for(reader_check_interval);
  }
  if (!output_) output_ = TRY(Descriptor::open(path, O_WRONLY));
  output_path_ = path;
  return {};
}

Result<void> Streams::prepare_for_handover() {
  if (std::exchange(is_prepared_, true)) return {};
  using enum OutputRelay::Content;
  if (output_) {
    relay_.emplace(data, output_.get(), quote(output_path_), caller_->stop);
  } else if (is_standard_output(destination_in(*arguments_)) && !arguments_->json) {
    relay_.emplace(data, standard_output_, "the output", caller_->stop);
  } else if (prints_listing(*arguments_)) {
    relay_.emplace(listing, standard_output_, "standard output", caller_->stop);
  } else if (arguments_->json && !is_daemon(arguments_->command)) {
    // As text, an event is short enough for a pipe to take it whole or not at all.
    relay_.emplace(events, standard_output_, "standard output", caller_->stop);
  }
  return find_inputs();
}

Result<void> Streams::find_inputs() {
  for (const std::string& path :
       {arguments_->key_file.value_or(""), arguments_->token.file, arguments_->admin_token.file,
        arguments_->gateway.certificate_file, arguments_->gateway.key_file,
        arguments_->admin.certificate_file, arguments_->admin.key_file}) {
    if (is_stream(path) && !inputs_.contains(path)) TRY(keep_in_memory(path));
  }
  for (const std::string& path : arguments_->paths) {
    struct stat status{};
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
  const std::string content = TRY(caller_->read_file(path, secret_bytes_max));
  Descriptor memory(::memfd_create("secret", MFD_CLOEXEC));
  if (!memory) return fail_system("cannot keep " + quote(path), errno);
  TRY(Stream(memory.get(), "memory", caller_->stop).write(content));
  inputs_[path] = {std::move(memory)};
  return {};
}

Result<void> Streams::spool_inputs(const std::string& repo) {
  for (const std::string& path : std::exchange(unspooled_, {})) {
    if (!inputs_.contains(path)) inputs_[path] = {TRY(spool(path, repo))};
  }
  return {};
}

Result<Descriptor> Streams::spool(const std::string& path, const std::string& repo) const {
  Descriptor source;
  if (path != "-") source = TRY(Descriptor::open(path, O_RDONLY));
  Stream from(source ? source.get() : caller_->input, source ? quote(path) : "the input",
              caller_->stop);
  Descriptor file = TRY(make_unnamed_file(repo));
  Stream to(file.get(), "a temporary copy of the input", caller_->stop);
  for (bool has_more = true; has_more;) {
    const std::string piece = TRY(from.read(spool_buffer_bytes));
    TRY(check_free_space(repo + "/input", piece.size(), arguments_->limits.free_space_floor));
    TRY(to.write(piece));
    has_more = piece.size() == spool_buffer_bytes;
  }
  return file;
}

Result<std::optional<int>> Streams::with_run(const Run& run) {
  for (const auto& [path, input] : inputs_) {
    ::lseek(input.file.get(), input.start, SEEK_SET);
    caller_->stand_ins[path] = input.file.get();
  }
  if (!relay_) return run();

  int& descriptor = output_ ? caller_->stand_ins[output_path_] : caller_->output;
  descriptor = TRY(relay_->begin_run());
  const Result<std::optional<int>> result = run();
  const Result<void> relayed = relay_->end_run();
  caller_->output = standard_output_;
  const std::optional<int> code = TRY(result);
  // The run has told of its own failure. The relay's failure looks like a closed pipe to it.
  if (code && !is_result(arguments_->command, *code) && (*code != exit_broken_pipe || relayed))
    return code;
  TRY(relayed);
  if (code) TRY(relay_->check_caught_up());
  return code;
}

}  // namespace dagferry::app
