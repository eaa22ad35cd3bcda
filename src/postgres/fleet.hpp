#pragma once

#include <set>
#include <thread>

#include "base/time.hpp"
#include "postgres/pool.hpp"

namespace dagferry::postgres {

using NodeId = std::int64_t;

// One node's membership of a fleet: its heartbeat, its locks, and its view of what has changed. A
// node that is silent for 10 s loses its locks to whoever wants them. Safe to use from several
// threads.
class Fleet {
 public:
  // Held until it is destroyed. It must not outlive the Fleet.
  using Lock = std::shared_ptr<void>;
  // Whether other nodes must read the catalog again.
  enum class News : std::uint8_t { no, yes };

  // The fleet's first node must give the store, and any other may.
  static Result<std::unique_ptr<Fleet>> join(const std::string& url, NodeId node,
                                             const std::string& store);
  Fleet(std::string url, std::string name, NodeId node)
      : pool_(std::move(url), std::move(name)), node_(node) {}
  Fleet(const Fleet&) = delete;
  Fleet& operator=(const Fleet&) = delete;
  ~Fleet();

  Pool& pool() { return pool_; }
  [[nodiscard]] NodeId node() const { return node_; }
  // These three are the same on all nodes. A new fleet has no store until set_store().
  [[nodiscard]] std::int64_t id() const { return id_; }
  [[nodiscard]] const std::string& store() const { return store_; }
  [[nodiscard]] ByteView secret() const { return secret_; }

  Result<void> set_store(const std::string& store);

  // Whether the catalog has a flag of this name.
  Result<bool> has_mark(const std::string& name);
  Result<std::vector<std::string>> marks();
  Result<void> set_mark(const std::string& name, bool is_set);

  // Null if another holder is in the way.
  Result<Lock> try_lock(const std::string& name, bool is_shared);
  // A transaction that fails if this node has lost one of its locks.
  Result<void> write(News news, const Pool::Work& work);
  Result<void> write(News news, const char* sql, Parameters parameters);

  // Rises with each write that is news.
  [[nodiscard]] std::int64_t revision() const { return revision_; }
  // The revision was read within the last second.
  [[nodiscard]] bool is_current() const;
  Result<void> read_revision();

 private:
  Result<void> enter(Connection& connection, const std::string& store);
  void beat_until(const std::stop_token& stop);
  Result<void> beat(Connection& connection);
  Result<void> delete_released(Connection& connection);
  Result<void> read_revision(Connection& connection);
  Result<void> check_locks(Connection& connection);
  void note_revision(std::int64_t revision);

  Pool pool_;
  NodeId node_;
  std::int64_t id_ = 0;
  std::string store_;
  Bytes secret_;
  std::mutex mutex_;
  std::set<std::int64_t> held_;
  // Their rows may still be there.
  std::set<std::int64_t> released_;
  std::atomic<std::int64_t> revision_ = 0;
  std::atomic<Instant> read_at_ = Instant();
  std::jthread heartbeat_;
};

}  // namespace dagferry::postgres
