#pragma once

#include "transfer/config.hpp"

namespace dagferry::transfer {

// Writes changed records to the journal, many to a commit and one commit at a time.
class JournalWriter {
 public:
  // How long a change that nobody has been told of may wait.
  static constexpr Duration lazy_delay = std::chrono::seconds(2);

  // Nothing if the transfer is gone.
  using Snapshot = std::function<std::optional<storage::JournalRow>(const TransferId&)>;
  using OnSaved = std::function<void(const TransferId&, const Result<void>&, Instant now)>;

  JournalWriter(const Config& config, Snapshot snapshot, OnSaved on_saved)
      : config_(&config), snapshot_(std::move(snapshot)), on_saved_(std::move(on_saved)) {}

  void save(const TransferId& id) { urgent_.insert(id); }
  void save_lazily(const TransferId& id, Instant now);
  // Nothing of what save() was called for is still on its way.
  [[nodiscard]] bool is_saved(const TransferId& id) const {
    return !urgent_.contains(id) && !committing_.contains(id);
  }
  // From now on, old records are dropped also while nothing is written.
  void start_trimming(Instant now) { trim_at_ = now; }
  void flush() { urgent_.merge(std::exchange(lazy_, {})); }
  [[nodiscard]] bool is_idle() const { return !in_job_ && urgent_.empty(); }

  // After any input.
  void settle(Instant now);
  [[nodiscard]] Instant poll_timeout() const {
    return in_job_ ? never : std::min(lazy_at_, trim_at_);
  }

 private:
  void commit(Instant now);

  const Config* config_;
  Snapshot snapshot_;
  OnSaved on_saved_;
  std::set<TransferId> urgent_;
  std::set<TransferId> lazy_;
  std::set<TransferId> committing_;
  TransferId last_taken_;
  bool in_job_ = false;
  Instant lazy_at_ = never;
  Instant trim_at_ = never;
  // The first transfer that finishes in a run has the journal trimmed.
  std::size_t finishes_until_trim_ = 1;
};

}  // namespace dagferry::transfer
