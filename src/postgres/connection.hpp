#pragma once

#include <functional>
#include <memory>

#include "base/bytes.hpp"
#include "base/result.hpp"

struct pg_conn;
struct pg_result;

namespace dagferry::postgres {

// A value in PostgreSQL's binary form. Strings are bytea, since paths need not be UTF-8.
struct Parameter {
  // NOLINTBEGIN(google-explicit-constructor): a statement's values are listed as they are.
  Parameter(std::int64_t number);
  Parameter(std::uint64_t number) : Parameter(static_cast<std::int64_t>(number)) {}
  Parameter(bool flag);
  Parameter(ByteView data);
  Parameter(std::string_view text) : Parameter(as_bytes(text)) {}
  Parameter(const std::string& text) : Parameter(as_bytes(text)) {}
  Parameter(const std::vector<std::int64_t>& numbers);
  Parameter(const std::vector<std::string>& texts);
  // NOLINTEND(google-explicit-constructor)
  Parameter(const char* text) = delete;

  unsigned type;
  Bytes bytes;
};
using Parameters = std::initializer_list<Parameter>;

// A result row, valid during the call that it is passed to. NULL reads as zero or empty.
class Row {
 public:
  Row(const pg_result* result, int row) : result_(result), row_(row) {}

  [[nodiscard]] ByteView bytes(int column) const;
  [[nodiscard]] std::string text(int column) const { return std::string(as_text(bytes(column))); }
  [[nodiscard]] std::uint64_t count(int column) const { return read_big_endian(bytes(column)); }
  [[nodiscard]] std::int64_t integer(int column) const {
    return static_cast<std::int64_t>(count(column));
  }
  [[nodiscard]] bool flag(int column) const { return count(column) != 0; }

 private:
  const pg_result* result_;
  int row_;
};
using OnRow = std::function<void(const Row&)>;

// One connection, for one thread at a time. Every wait has a deadline, and every error is
// `unavailable`.
class Connection {
 public:
  // Its host and database, without the password. Fails with `invalid_argument`.
  static Result<std::string> describe(const std::string& url);
  // `name` is for errors.
  static Result<Connection> open(const std::string& url, std::string name);

  // Returns how many rows it has given or changed.
  Result<std::uint64_t> run(const char* sql, Parameters parameters = {}, const OnRow& on_row = {});
  // Of the last row, or zero.
  Result<std::int64_t> number(const char* sql, Parameters parameters = {});
  // Several statements.
  Result<void> run_script(const char* sql);

  // The last error was of a restart, a broken link or a deadlock. The connection is then of no use.
  [[nodiscard]] bool should_retry() const { return should_retry_; }

 private:
  struct Close {
    void operator()(pg_conn* connection) const;
    void operator()(pg_result* result) const;
  };
  using Answer = std::unique_ptr<pg_result, Close>;

  Result<Answer> await_answer(bool was_sent);
  Result<void> await_input();
  std::unexpected<Error> fail_with(const char* message);

  std::string name_;
  std::unique_ptr<pg_conn, Close> connection_;
  bool should_retry_ = false;
};

}  // namespace dagferry::postgres
