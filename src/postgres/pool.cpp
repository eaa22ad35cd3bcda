#include "postgres/pool.hpp"

#include <optional>

#include "base/backoff.hpp"

namespace dagferry::postgres {
namespace {

constexpr std::size_t idle_connections_max = 6;

}  // namespace

Result<void> Pool::attempt(const Work& work, bool& should_retry) {
  std::optional<Connection> connection;
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  should_retry = true;
  if (!connection) connection = TRY(Connection::open(url_, name_));
  has_connected_ = true;
  Result<void> done = work(*connection);
  should_retry = !done && connection->should_retry();
  // Closing the connection rolls back. After a restart, the idle ones are broken too.
  const std::scoped_lock lock(mutex_);
  if (should_retry) idle_.clear();
  if (done && idle_.size() < idle_connections_max) idle_.push_back(*std::move(connection));
  return done;
}

Result<void> Pool::try_once(const Work& work) {
  bool should_retry = false;
  return attempt(work, should_retry);
}

Result<void> Pool::retry(const Work& work) {
  for (Backoff backoff;;) {
    bool should_retry = false;
    Result<void> done = attempt(work, should_retry);
    if (!should_retry ||
        !backoff.wait(has_connected_ ? Backoff::patience : Backoff::first_patience))
      return done;
  }
}

Result<void> Pool::transaction(const Work& work) {
  return retry([&work](Connection& connection) -> Result<void> {
    TRY(connection.run_script("BEGIN"));
    TRY(work(connection));
    return connection.run_script("COMMIT");
  });
}

Result<std::uint64_t> Pool::run(const char* sql, Parameters parameters, const OnRow& on_row) {
  std::uint64_t count = 0;
  TRY(retry([&](Connection& connection) -> Result<void> {
    count = TRY(connection.run(sql, parameters, on_row));
    return {};
  }));
  return count;
}

Result<std::int64_t> Pool::number(const char* sql, Parameters parameters) {
  std::int64_t value = 0;
  TRY(run(sql, parameters, [&value](const Row& row) { value = row.integer(0); }));
  return value;
}

}  // namespace dagferry::postgres
