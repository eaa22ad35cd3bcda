#pragma once

#include <future>
#include <list>

#include "s3/status_cache.hpp"

namespace dagferry::s3 {

// Turns small reads of objects into few large requests, and makes those ahead of a reader that goes
// from start to end. All readers share its memory. Safe to use from several threads.
class RangeCache {
 public:
  RangeCache(Client& client, StatusCache& statuses) : client_(&client), statuses_(&statuses) {}
  RangeCache(const RangeCache&) = delete;
  RangeCache& operator=(const RangeCache&) = delete;
  ~RangeCache() { stop_.request_stop(); }

  // Reads at least one byte of this version, from an offset within it. Fails as Client::get().
  Result<std::size_t> read(const Url& url, const ObjectStatus& version, std::uint64_t offset,
                           MutableBytes out);
  // Starts on the object's first bytes, and so learns its status too.
  void expect(const Url& url);
  // Waits for what expect() has started.
  void await_expected(const Url& url);

 private:
  using Place = std::pair<std::string, std::uint64_t>;
  using Future = std::shared_future<Result<Client::Range>>;

  struct Entry {
    Place place;
    std::size_t size = 0;
    // How many bytes right before it were read in sequence.
    std::uint64_t streak = 0;
    Future range;
    // Nobody has read from it yet.
    bool is_ahead = false;
    Instant made = std::chrono::steady_clock::now();

    [[nodiscard]] std::uint64_t end() const { return place.second + size; }
  };
  using Entries = std::list<Entry>;

  Future use(const Url& url, const ObjectStatus& version, std::uint64_t offset,
             std::uint64_t& start);
  Entries::iterator find(const std::string& name, std::uint64_t offset);
  // It stops short of the next entry. Gives the end if there is no thread for reading ahead.
  Entries::iterator add(const Url& url, const ObjectStatus* version, Entry entry);
  void read_ahead(const Url& url, const ObjectStatus& version, const Entry& from);
  [[nodiscard]] bool has_room_ahead(std::size_t size) const;
  void drop(Entries::iterator entry);
  void make_room(std::size_t size);

  Client* client_;
  StatusCache* statuses_;
  std::stop_source stop_;
  std::mutex mutex_;
  std::size_t bytes_ = 0;
  std::map<Place, Entries::iterator> by_place_;
  // The one used last is last. Destroying one waits for its thread.
  Entries entries_;
};

}  // namespace dagferry::s3
