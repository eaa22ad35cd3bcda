#include "postgres/connection.hpp"

#include <libpq-fe.h>
#include <poll.h>

#include <map>

#include "base/numbers.hpp"
#include "base/text.hpp"

namespace dagferry::postgres {
namespace {

// From pg_type.
enum TypeId : std::uint16_t {
  bool_id = 16,
  bytea_id = 17,
  int8_id = 20,
  bytea_array_id = 1001,
  int8_array_id = 1016
};

// Removing a large share is the longest statement.
constexpr std::chrono::minutes answer_timeout{5};

// Each query is meant to use an index, also while a new table has no statistics. A node that
// freezes within a transaction must not hold its locks for long.
constexpr const char* session_settings = R"(
  SET search_path = dagferry; SET jit = off; SET enable_seqscan = off; SET enable_hashjoin = off;
  SET enable_mergejoin = off; SET max_parallel_workers_per_gather = 0; SET work_mem = '32MB';
  SET idle_in_transaction_session_timeout = '15s'; SET default_transaction_isolation = 'read committed'
)";

Bytes array_head(std::size_t count, TypeId element) {
  Bytes head;
  // Dimensions, flags, the element's type, the size and the first index.
  for (const std::uint64_t word : {1UL, 0UL, std::uint64_t{element}, count, 1UL})
    append_big_endian(head, word, 4);
  return head;
}

}  // namespace

Parameter::Parameter(std::int64_t number) : type(int8_id) {
  append(bytes, big_endian_word(static_cast<std::uint64_t>(number)));
}

Parameter::Parameter(bool flag) : type(bool_id), bytes{static_cast<std::uint8_t>(flag)} {}
Parameter::Parameter(ByteView data) : type(bytea_id), bytes(to_bytes(data)) {}

Parameter::Parameter(const std::vector<std::int64_t>& numbers)
    : type(int8_array_id), bytes(array_head(numbers.size(), int8_id)) {
  for (const std::int64_t number : numbers) {
    append_big_endian(bytes, sizeof number, 4);
    append(bytes, big_endian_word(static_cast<std::uint64_t>(number)));
  }
}

Parameter::Parameter(const std::vector<std::string>& texts)
    : type(bytea_array_id), bytes(array_head(texts.size(), bytea_id)) {
  for (const std::string& text : texts) {
    append_big_endian(bytes, text.size(), 4);
    append(bytes, as_bytes(text));
  }
}

ByteView Row::bytes(int column) const {
  return as_bytes({PQgetvalue(result_, row_, column),
                   static_cast<std::size_t>(PQgetlength(result_, row_, column))});
}

void Connection::Close::operator()(pg_conn* connection) const { PQfinish(connection); }
void Connection::Close::operator()(pg_result* result) const { PQclear(result); }

// libpq's own error would repeat the URL. With an '@' or a '/' that is not escaped, a part of the
// password passes for the host or the database.
Result<std::string> Connection::describe(const std::string& url) {
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> options(
      url.starts_with("postgresql://") || url.starts_with("postgres://")
          ? PQconninfoParse(url.c_str(), nullptr)
          : nullptr,
      PQconninfoFree);
  std::map<std::string_view, std::string> values;
  for (const PQconninfoOption* one = options.get(); one != nullptr && one->keyword != nullptr;
       ++one) {
    if (one->val != nullptr) values[one->keyword] = one->val;
  }
  const std::string name =
      fmt::format("{}{}{}/{}", values["host"], values["port"].empty() ? "" : ":", values["port"],
                  values["dbname"]);
  if (options && !name.contains('@')) return escape(name);
  return fail(ErrorCode::invalid_argument,
              "a catalog is written like postgresql://USER:PASSWORD@HOST/DATABASE, with any of "
              "'@/%?' in the password percent-encoded");
}

Result<Connection> Connection::open(const std::string& url, std::string name) {
  // The URL comes last, so that it can override the rest.
  const std::array<const char*, 8> keys{
      "fallback_application_name", "connect_timeout",  "keepalives_idle", "keepalives_interval",
      "keepalives_count",          "tcp_user_timeout", "dbname",          nullptr};
  const std::array<const char*, 8> values{"dagferry", "10",    "5",         "5",
                                          "3",        "20000", url.c_str(), nullptr};
  Connection made;
  made.name_ = std::move(name);
  made.connection_.reset(PQconnectdbParams(keys.data(), values.data(), 1));
  PGconn* connection = made.connection_.get();
  if (PQstatus(connection) != CONNECTION_OK) return made.fail_with(PQerrorMessage(connection));
  PQsetNoticeProcessor(connection, [](void*, const char*) {}, nullptr);
  PQsetnonblocking(connection, 1);
  TRY(made.run_script(session_settings));
  return made;
}

std::unexpected<Error> Connection::fail_with(const char* message) {
  const std::string_view text = message == nullptr ? "" : message;
  return fail(ErrorCode::unavailable, "the catalog {}: {}", name_,
              escape(trim(text.substr(0, text.find('\n')))));
}

Result<void> Connection::await_input() {
  PGconn* connection = connection_.get();
  for (const Instant deadline = std::chrono::steady_clock::now() + answer_timeout;;) {
    const int unsent = PQflush(connection);
    if (unsent == 0 && PQisBusy(connection) == 0) return {};
    if (std::chrono::steady_clock::now() > deadline) return fail_with("it does not answer");
    pollfd socket{PQsocket(connection), static_cast<short>(unsent > 0 ? POLLIN | POLLOUT : POLLIN),
                  0};
    if (unsent >= 0) ::poll(&socket, 1, 1000);
    if (unsent < 0 || PQconsumeInput(connection) == 0) return fail_with(PQerrorMessage(connection));
  }
}

Result<Connection::Answer> Connection::await_answer(bool was_sent) {
  should_retry_ = true;
  if (!was_sent) return fail_with(PQerrorMessage(connection_.get()));
  Answer last;
  while (true) {
    TRY(await_input());
    Answer next(PQgetResult(connection_.get()));
    if (!next) break;
    if (!last || PQresultStatus(last.get()) != PGRES_FATAL_ERROR) last = std::move(next);
  }
  should_retry_ = PQresultStatus(last.get()) == PGRES_FATAL_ERROR;
  if (!should_retry_) return last;
  if (const char* code = PQresultErrorField(last.get(), PG_DIAG_SQLSTATE)) {
    // The classes of connections, transaction states, rollbacks and shutdowns.
    constexpr std::array<std::string_view, 4> temporary{"08", "25", "40", "57"};
    should_retry_ = std::ranges::count(temporary, std::string_view(code, 2)) > 0;
  }
  return fail_with(PQresultErrorMessage(last.get()));
}

Result<std::uint64_t> Connection::run(const char* sql, Parameters parameters, const OnRow& on_row) {
  std::vector<Oid> types;
  std::vector<const char*> values;
  std::vector<int> sizes;
  for (const Parameter& one : parameters) {
    types.push_back(one.type);
    values.push_back(one.bytes.empty() ? "" : as_text(one.bytes).data());
    sizes.push_back(static_cast<int>(one.bytes.size()));
  }
  const std::vector<int> binary(parameters.size(), 1);
  const Answer answer = TRY(await_answer(
      PQsendQueryParams(connection_.get(), sql, static_cast<int>(types.size()), types.data(),
                        values.data(), sizes.data(), binary.data(), 1) == 1));
  for (int row = 0; on_row && row < PQntuples(answer.get()); ++row) on_row(Row(answer.get(), row));
  return parse_number<std::uint64_t>(PQcmdTuples(answer.get())).value_or(0);
}

Result<std::int64_t> Connection::number(const char* sql, Parameters parameters) {
  std::int64_t value = 0;
  TRY(run(sql, parameters, [&value](const Row& row) { value = row.integer(0); }));
  return value;
}

Result<void> Connection::run_script(const char* sql) {
  TRY(await_answer(PQsendQuery(connection_.get(), sql) == 1));
  return {};
}

}  // namespace dagferry::postgres
