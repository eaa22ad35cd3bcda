#pragma once

#include <mutex>
#include <nlohmann/json.hpp>

#include "cli/exit_code.hpp"
#include "store/pipe.hpp"

namespace dagferry::cli {

using Json = nlohmann::ordered_json;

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
  void warn(std::string_view message) { tell(fmt::format("dagferry: {}", message)); }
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

template <typename T>
Json json_or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

inline Json error_as_json(const std::optional<Error>& error) {
  return error ? Json{{"code", to_string(error->code)}, {"message", error->message}} : Json();
}

// Sets `key`, and beside it `<key>_hex` if the bytes are not UTF-8 and so cannot be told exactly.
void set_name(Json& object, const std::string& key, const std::string& bytes);

}  // namespace dagferry::cli
