#include "transfer/journal_writer.hpp"

namespace dagferry::transfer {
namespace {

// Encoding these takes the loop a few milliseconds.
constexpr std::size_t rows_per_commit = 256;
constexpr Duration trim_interval = std::chrono::hours(1);
constexpr std::size_t finishes_per_trim = 1024;

}  // namespace

void JournalWriter::save_lazily(const TransferId& id, Instant now) {
  lazy_.insert(id);
  lazy_at_ = std::min(lazy_at_, now + lazy_delay);
}

void JournalWriter::settle(Instant now) {
  if (in_job_) return;
  if (!urgent_.empty() || lazy_at_ <= now || trim_at_ <= now) commit(now);
}

void JournalWriter::commit(Instant now) {
  std::vector<storage::JournalRow> rows;
  const auto add = [&](const TransferId& id) {
    std::optional<storage::JournalRow> row = snapshot_(id);
    if (!row) return;
    if (row->finished && finishes_until_trim_ > 0) --finishes_until_trim_;
    rows.push_back(*std::move(row));
  };
  // In turn from where the last commit stopped, so that none is passed over for good.
  while (!urgent_.empty() && committing_.size() < rows_per_commit) {
    auto next = urgent_.upper_bound(last_taken_);
    last_taken_ = urgent_.extract(next == urgent_.end() ? urgent_.begin() : next).value();
    lazy_.erase(last_taken_);
    committing_.insert(last_taken_);
    add(last_taken_);
  }
  while (lazy_at_ <= now && !lazy_.empty() && rows.size() < 2 * rows_per_commit) {
    add(lazy_.extract(lazy_.begin()).value());
  }
  if (lazy_.empty()) lazy_at_ = never;

  std::optional<Time> trim_before;
  if (trim_at_ <= now || finishes_until_trim_ == 0) {
    trim_before = config_->calendar.time_of(now) - config_->limits.journal_age;
    finishes_until_trim_ = finishes_per_trim;
    if (trim_at_ != never) trim_at_ = now + trim_interval;
  }

  in_job_ = true;
  config_->run_journal(make_job(
      [journal = config_->journal, rows = std::move(rows), trim_before,
       keep = config_->limits.journal_length] {
        // What cannot be dropped now will be at the next try.
        if (trim_before) std::ignore = journal->trim(trim_before->time_since_epoch().count(), keep);
        return rows.empty() ? Result<void>() : journal->write(rows);
      },
      [this](const Result<void>& written, Instant done_at) {
        in_job_ = false;
        for (const TransferId& id : std::exchange(committing_, {})) on_saved_(id, written, done_at);
      }));
}

}  // namespace dagferry::transfer
