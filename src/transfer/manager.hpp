#pragma once

#include <random>

#include "transfer/transfer.hpp"

namespace dagferry::transfer {

// All of a node's transfers. It owns no socket, thread, file or clock: after any input to a
// transfer, and after any job's `done`, call advance() until it returns false, and then commit().
class Manager {
 public:
  // `config` must outlive it. See Context::add_remotes.
  Manager(const Config& config, std::function<Result<void>(Transfer&)> add_remotes);
  Manager(const Manager&) = delete;
  Manager& operator=(const Manager&) = delete;
  ~Manager();

  // Takes in an unfinished record of an earlier run. It does nothing until it is woken.
  void restore(Record record, Instant now);
  void wake_stored(Instant now);
  // Continues the unfinished transfer with the same key, unless that has a caller. Only a transfer
  // with addresses enters the journal.
  Transfer& open(TransferSpec spec, Instant now);
  // For a transfer that a peer opens. Fills in the record's ID and time.
  Transfer& accept(Record record, const net::PeerId& peer, Instant now);
  // The application's verdict on a fetch. Ignores one that has ended.
  void steer(RequestId fetch, Verdict verdict);
  // Ends the transfers that peers have opened, and that fail the test.
  void revoke(const std::function<Result<void>(const Record&)>& test, Instant now);
  // After the configuration's limits have changed.
  void apply_limits() { context_.slots.fill(); }

  // Interrupts the transfers that have callers, and saves the others as they are.
  void close(Instant now);
  [[nodiscard]] bool is_closing() const { return is_closing_; }
  [[nodiscard]] bool is_closed() const;

  bool advance(Instant now);
  void commit(Instant now);
  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const;

  // Null if it has finished.
  [[nodiscard]] Transfer* find(const TransferId& id) const;
  [[nodiscard]] std::size_t size() const { return transfers_.size(); }
  void for_each(const std::function<void(const Transfer&)>& visit) const {
    for (const auto& [id, transfer] : transfers_) visit(*transfer);
  }
  [[nodiscard]] std::set<TransferId> in_condition(const std::vector<Condition>& conditions) const;
  void add_totals(NodeStats& stats) const;
  // Each line is a fault in dagferry.
  void audit(std::vector<std::string>& faults) const;

 private:
  Transfer& add(Record record, const net::PeerId& peer, bool is_journaled);
  void remove(const Transfer& transfer);
  void name_and_date(TransferInfo& info, Instant now);

  Context context_;
  std::mt19937_64 random_;
  std::map<TransferId, std::unique_ptr<Transfer>> transfers_;
  // Ours, by the request that would continue them.
  std::map<std::string, TransferId> by_key_;
  // In the order in which they were stored.
  std::vector<TransferId> stored_;
  std::map<TransferStatus, std::uint64_t> finished_;
  bool has_woken_stored_ = false;
  bool is_closing_ = false;
};

}  // namespace dagferry::transfer
