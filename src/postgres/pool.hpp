#pragma once

#include <atomic>
#include <mutex>

#include "postgres/connection.hpp"

namespace dagferry::postgres {

// Lends connections, and tries again through a restart of the server, for up to 30 s. A commit
// whose answer is lost is made twice, so all work must be safe to repeat. Safe to use from several
// threads.
class Pool {
 public:
  using Work = std::function<Result<void>(Connection&)>;

  Pool(std::string url, std::string name) : url_(std::move(url)), name_(std::move(name)) {}

  // As Connection::describe() gives it.
  [[nodiscard]] const std::string& name() const { return name_; }

  // Rolls back if `work` fails.
  Result<void> transaction(const Work& work);
  // It does not wait for a server that is away.
  Result<void> try_once(const Work& work);
  Result<std::uint64_t> run(const char* sql, Parameters parameters = {}, const OnRow& on_row = {});
  Result<std::int64_t> number(const char* sql, Parameters parameters = {});

  template <typename Decode, typename Item = std::invoke_result_t<Decode, const Row&>>
  Result<std::vector<Item>> select(const char* sql, Parameters parameters, Decode decode) {
    std::vector<Item> items;
    TRY(run(sql, parameters, [&](const Row& row) { items.push_back(decode(row)); }));
    return items;
  }

 private:
  Result<void> retry(const Work& work);
  Result<void> attempt(const Work& work, bool& should_retry);

  std::string url_;
  std::string name_;
  std::mutex mutex_;
  std::vector<Connection> idle_;
  std::atomic<bool> has_connected_ = false;
};

}  // namespace dagferry::postgres
