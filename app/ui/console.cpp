#include "ui/console.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

namespace dagferry::app {
namespace {

constexpr std::string_view erase_line = "\r\x1b[K";
constexpr std::size_t default_width = 80;

}  // namespace

Console::Console(int output, int error, bool json, const std::stop_token& stop)
    : error_descriptor_(error),
      output_(output, "standard output", stop, Stream::last_lines_patience),
      error_(error, "standard error", stop, Stream::last_lines_patience),
      json_(json) {}

void Console::print(std::string_view line) {
  const std::scoped_lock lock(mutex_);
  if (output_error_) return;
  clear_status();
  const Result<void> written = output_.write(fmt::format("{}\n", line));
  if (written) return;
  output_error_ = written.error();
  if (output_error_->code == ErrorCode::broken_pipe) reader_gone_.request_stop();
}

void Console::print_json(const Json& object) {
  ends_with_error_ =
      object.value("event", Json()) == "done" && !object.value("error", Json()).is_null();
  print(api::dump(object));
}

void Console::print_event(std::string_view event, const Json& fields) {
  Json line{{"event", event}};
  line.update(fields);
  print_json(line);
}

void Console::tell(std::string_view line) {
  const std::scoped_lock lock(mutex_);
  clear_status();
  write_error(fmt::format("{}\n", line));
}

int Console::report(const Error& error) {
  reported_ = error;
  if (error.code == ErrorCode::broken_pipe ||
      (error.code == ErrorCode::interrupted && reader_gone_.stop_requested()))
    return exit_broken_pipe;
  warn(error.message);
  if (error.code == ErrorCode::interrupted) return exit_interrupted;
  return error.code == ErrorCode::invalid_argument ? exit_usage : exit_failed;
}

std::size_t Console::terminal_width() const {
  winsize size{};
  if (::ioctl(error_descriptor_, TIOCGWINSZ, &size) != 0) return 0;
  return size.ws_col > 0 ? size.ws_col : default_width;
}

void Console::show_status(std::string_view text) {
  const std::scoped_lock lock(mutex_);
  if (text.empty()) return clear_status();
  has_status_ = true;
  write_error(fmt::format("\r{}\x1b[K", text));
}

void Console::clear_status() {
  if (std::exchange(has_status_, false)) write_error(erase_line);
}

// There is nowhere left to report a failure to.
void Console::write_error(std::string_view text) { std::ignore = error_.write(text); }

int Console::finish(int exit_code) {
  show_status({});
  if (json_ && reported_ && !ends_with_error_)
    print_json({{"event", "error"}, {"error", error_as_json(reported_)}});
  if (!output_error_ || exit_code != exit_ok) return exit_code;
  return report(*output_error_);
}

}  // namespace dagferry::app
