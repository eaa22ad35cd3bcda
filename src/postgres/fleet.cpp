#include "postgres/fleet.hpp"

#include <unistd.h>

#include "base/backoff.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "postgres/schema.hpp"

namespace dagferry::postgres {
namespace {

constexpr Duration revision_interval = std::chrono::milliseconds(250);
constexpr int revisions_per_beat = 4;
constexpr std::size_t secret_bytes = 16;

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace

Result<std::unique_ptr<Fleet>> Fleet::join(const std::string& url, NodeId node,
                                           const std::string& store) {
  auto fleet = std::make_unique<Fleet>(url, TRY(Connection::describe(url)), node);
  TRY(prepare_schema(fleet->pool_));
  TRY(fleet->pool_.transaction(
      [&](Connection& connection) { return fleet->enter(connection, store); }));
  try {
    fleet->heartbeat_ = std::jthread(std::bind_front(&Fleet::beat_until, fleet.get()));
  } catch (const std::system_error& error) {
    return fail_system("cannot start a thread", error.code().value());
  }
  return fleet;
}

Result<void> Fleet::enter(Connection& connection, const std::string& store) {
  Bytes secret(secret_bytes);
  random_bytes(secret);
  TRY(connection.run("UPDATE fleet SET id = $1, secret = $2 WHERE id = 0",
                     {random_number(), ByteView(secret)}));
  TRY(connection.run("SELECT id, secret, store FROM fleet", {}, [this](const Row& row) {
    id_ = row.integer(0);
    secret_ = to_bytes(row.bytes(1));
    store_ = row.text(2);
  }));
  if (secret_.size() != secret_bytes)
    return fail(ErrorCode::corrupt,
                "the catalog {} has lost the row of its table 'fleet'; restore it from a backup",
                pool_.name());
  if (store_.empty() && store.empty())
    return fail(ErrorCode::invalid_argument, "the catalog {} is new; give it a store with --store",
                pool_.name());
  if (!store_.empty() && !store.empty() && store != store_)
    return fail(ErrorCode::invalid_argument, "the catalog {} has the store {}; give that, or none",
                pool_.name(), quote(store_));
  // An earlier process of this repo has left these.
  TRY(connection.run("DELETE FROM locks WHERE node = $1", {node_}));
  TRY(connection.run("DELETE FROM commands WHERE node = $1", {node_}));
  TRY(
      connection.run("INSERT INTO nodes VALUES ($1, $2, $3, now()) ON CONFLICT (id) DO UPDATE SET "
                     "host = $2, version = $3, seen = now(), is_serving = false",
                     {node_, host_name(), std::string_view(DAGFERRY_VERSION)}));
  return read_revision(connection);
}

// NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory throws here.
Fleet::~Fleet() {
  if (!heartbeat_.joinable()) return;
  heartbeat_ = {};
  std::ignore = pool_.try_once([this](Connection& connection) -> Result<void> {
    TRY(connection.run(
        "UPDATE nodes SET seen = now() - interval '10 seconds', is_serving = false WHERE id = $1",
        {node_}));
    return delete_released(connection);
  });
}

Result<void> Fleet::set_store(const std::string& store) {
  if (store == store_) return {};
  if (TRY(pool_.run("UPDATE fleet SET store = $1 WHERE store IN ('', $1)", {store})) == 0)
    return fail(ErrorCode::invalid_argument, "the catalog {} has another store", pool_.name());
  store_ = store;
  return {};
}

Result<bool> Fleet::has_mark(const std::string& name) {
  return TRY(pool_.run("SELECT FROM marks WHERE name = $1", {name})) > 0;
}

Result<std::vector<std::string>> Fleet::marks() {
  return pool_.select("SELECT name FROM marks", {}, [](const Row& row) { return row.text(0); });
}

Result<void> Fleet::set_mark(const std::string& name, bool is_set) {
  return write(News::yes,
               is_set ? "INSERT INTO marks VALUES ($1) ON CONFLICT DO NOTHING"
                      : "DELETE FROM marks WHERE name = $1",
               {name});
}

void Fleet::beat_until(const std::stop_token& stop) {
  for (int count = 0; sleep_unless_stopped(revision_interval, stop);
       count = (count + 1) % revisions_per_beat) {
    std::ignore = pool_.try_once([&](Connection& connection) -> Result<void> {
      if (count == 0 || !is_current()) TRY(beat(connection));
      return read_revision(connection);
    });
  }
}

Result<void> Fleet::beat(Connection& connection) {
  TRY(connection.run("UPDATE nodes SET seen = now() WHERE id = $1", {node_}));
  return delete_released(connection);
}

Result<void> Fleet::delete_released(Connection& connection) {
  std::unique_lock lock(mutex_);
  const std::vector<std::int64_t> ids(released_.begin(), released_.end());
  lock.unlock();
  if (ids.empty()) return {};
  TRY(connection.run("DELETE FROM locks WHERE id = ANY($1)", {ids}));
  lock.lock();
  for (const std::int64_t id : ids) released_.erase(id);
  return {};
}

Result<void> Fleet::read_revision(Connection& connection) {
  const Instant asked = std::chrono::steady_clock::now();
  note_revision(TRY(connection.number("SELECT revision FROM fleet")));
  read_at_ = asked;
  return {};
}

Result<void> Fleet::read_revision() {
  note_revision(TRY(pool_.number("SELECT revision FROM fleet")));
  return {};
}

void Fleet::note_revision(std::int64_t revision) {
  const std::scoped_lock lock(mutex_);
  revision_ = std::max(revision_.load(), revision);
}

bool Fleet::is_current() const {
  return std::chrono::steady_clock::now() - read_at_.load() < std::chrono::seconds(1);
}

Result<Fleet::Lock> Fleet::try_lock(const std::string& name, bool is_shared) {
  const std::int64_t id = random_number();
  // Made first, since a commit whose answer is lost leaves a row too.
  Lock held(this, [id](Fleet* fleet) {
    {
      const std::scoped_lock lock(fleet->mutex_);
      fleet->held_.erase(id);
      fleet->released_.insert(id);
    }
    std::ignore = fleet->pool_.try_once(std::bind_front(&Fleet::delete_released, fleet));
  });
  bool is_ours = false;
  TRY(pool_.transaction([&](Connection& connection) -> Result<void> {
    TRY(connection.run("SELECT pg_advisory_xact_lock(hashtextextended(encode($1, 'hex'), 0))",
                       {name}));
    TRY(connection.run(
        "DELETE FROM locks WHERE id = $1 OR (name = $2 AND node NOT IN (TABLE live_nodes))",
        {id, name}));
    is_ours =
        0 < TRY(connection.run("INSERT INTO locks SELECT $1, $2, $3, $4 WHERE NOT EXISTS "
                               "(SELECT FROM locks WHERE name = $2 AND NOT (is_shared AND $4))",
                               {id, name, node_, is_shared}));
    return {};
  }));
  if (!is_ours) return nullptr;
  const std::scoped_lock lock(mutex_);
  held_.insert(id);
  return held;
}

// The rows stay until the transaction ends, so nobody takes a lock over in between.
Result<void> Fleet::check_locks(Connection& connection) {
  std::unique_lock lock(mutex_);
  std::set<std::int64_t> missing = held_;
  lock.unlock();
  if (missing.empty()) return {};
  TRY(connection.run("SELECT id FROM locks WHERE id = ANY($1) FOR KEY SHARE",
                     {std::vector(missing.begin(), missing.end())},
                     [&missing](const Row& row) { missing.erase(row.integer(0)); }));
  lock.lock();
  if (std::ranges::none_of(missing, [this](std::int64_t id) { return held_.contains(id); }))
    return {};
  return fail(ErrorCode::unavailable,
              "this node was out of touch with the catalog {} for so long that another has taken "
              "over; try again",
              pool_.name());
}

Result<void> Fleet::write(News news, const Pool::Work& work) {
  std::int64_t revision = 0;
  TRY(pool_.transaction([&](Connection& connection) -> Result<void> {
    TRY(check_locks(connection));
    TRY(work(connection));
    if (news == News::yes)
      revision =
          TRY(connection.number("UPDATE fleet SET revision = revision + 1 RETURNING revision"));
    return {};
  }));
  note_revision(revision);
  return {};
}

Result<void> Fleet::write(News news, const char* sql, Parameters parameters) {
  return write(news, [&](Connection& connection) -> Result<void> {
    TRY(connection.run(sql, parameters));
    return {};
  });
}

}  // namespace dagferry::postgres
