#pragma once

#include <atomic>
#include <mutex>

#include "api/views.hpp"
#include "support/stream.hpp"
#include "ui/exit_code.hpp"

namespace dagferry::app {

using api::error_as_json;
using api::Json;
using api::json_or_null;
using api::set_name;

// Starts every error and notice.
inline constexpr std::string_view program_prefix = "dagferry: ";

// One command's standard output and error. Safe to use from several threads.
class Console {
 public:
  // Shortly after `stop`, it gives up on output that nobody reads.
  Console(int output, int error, bool json, const std::stop_token& stop);

  // A line on standard output. Bytes in JSON that are not UTF-8 become U+FFFD.
  void print(std::string_view line);
  void print_json(const Json& object);
  // The same, with "event" before the other fields.
  void print_event(std::string_view event, const Json& fields);
  // A line on standard error, in place of the status line.
  void tell(std::string_view line);
  void warn(std::string_view message) { tell(fmt::format("{}{}", program_prefix, message)); }
  // Tells of the error that ends the command, and returns its exit code. A closed pipe ends it
  // without a word.
  int report(const Error& error);

  // The columns of the terminal on standard error, or 0 if there is none.
  [[nodiscard]] std::size_t terminal_width() const;
  // Rewrites the terminal's last line. Empty text removes it.
  void show_status(std::string_view text);

  // Fires when a write finds standard output closed by its reader.
  [[nodiscard]] std::stop_token reader_gone() const { return reader_gone_.get_token(); }
  // Why output was lost, if any was.
  [[nodiscard]] const std::optional<Error>& output_error() const { return output_error_; }
  // With --json, prints a reported error as the last line. Returns `exit_code`, unless
  // output was lost.
  int finish(int exit_code);

 private:
  void write_error(std::string_view text);
  void clear_status();

  std::mutex mutex_;
  int error_descriptor_;
  Stream output_;
  Stream error_;
  bool has_status_ = false;
  std::optional<Error> output_error_;
  std::stop_source reader_gone_;
  bool json_;
  std::optional<Error> reported_;
  std::atomic<bool> ends_with_error_ = false;
};

}  // namespace dagferry::app
