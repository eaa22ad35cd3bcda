#pragma once

#include <mutex>

#include "cli/exit_code.hpp"
#include "http/views.hpp"
#include "store/pipe.hpp"

namespace dagferry::cli {

using http::error_as_json;
using http::Json;
using http::json_or_null;
using http::set_name;

// Starts every error and notice.
inline constexpr std::string_view program_prefix = "dagferry: ";

// One command's standard output and error. Safe to use from several threads.
class Console {
 public:
  // `abandon` ends a write that nobody reads.
  Console(int output, int error, const std::stop_token& abandon);

  // A line on standard output. Bytes in JSON that are not UTF-8 become U+FFFD.
  void print(std::string_view line);
  void print_json(const Json& object);
  // A line on standard error, in place of the status line.
  void tell(std::string_view line);
  void warn(std::string_view message) { tell(fmt::format("{}{}", program_prefix, message)); }
  // Tells of the error, and returns its exit code.
  int report(const Error& error);

  // The columns of the terminal on standard error, or 0 if there is none.
  [[nodiscard]] std::size_t terminal_width() const;
  // Rewrites the terminal's last line. Empty text removes it.
  void show_status(std::string_view text);

  // `exit_code`, unless output was lost.
  int finish(int exit_code);

 private:
  void write_error(std::string_view text);
  void clear_status();

  std::mutex mutex_;
  int error_descriptor_;
  store::Pipe output_;
  store::Pipe error_;
  bool has_status_ = false;
  std::optional<Error> output_error_;
};

}  // namespace dagferry::cli
