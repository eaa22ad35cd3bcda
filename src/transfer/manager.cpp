#include "transfer/manager.hpp"

#include "transfer/addresses.hpp"

namespace dagferry::transfer {

Manager::Manager(const Config& config, std::function<Result<void>(Transfer&)> add_remotes)
    : context_{config,
               JournalWriter(
                   config,
                   [this](const TransferId& id) {
                     const Transfer* transfer = find(id);
                     return transfer != nullptr ? std::optional(transfer->record().to_row())
                                                : std::nullopt;
                   },
                   [this](const TransferId& id, const Result<void>& result, Instant now) {
                     if (Transfer* transfer = find(id)) transfer->handle_saved(result, now);
                   }),
               Slots(config.limits), std::move(add_remotes)},
      random_(config.seed) {}

// One by one, since a transfer that goes passes its slot on to another.
Manager::~Manager() {
  while (!transfers_.empty()) transfers_.extract(transfers_.begin());
}

Transfer* Manager::find(const TransferId& id) const {
  const auto found = transfers_.find(id);
  return found == transfers_.end() ? nullptr : found->second.get();
}

void Manager::name_and_date(TransferInfo& info, Instant now) {
  info.id.clear();
  while (info.id.empty() || transfers_.contains(info.id))
    info.id = fmt::format("{:012x}", random_() >> 16U);
  info.created = context_.config.calendar.time_of(now);
}

Transfer& Manager::add(Record record, const net::PeerId& peer, bool is_journaled) {
  if (!record.key.empty()) by_key_[record.key] = record.info.id;
  std::unique_ptr<Transfer>& transfer = transfers_[record.info.id];
  transfer = std::make_unique<Transfer>(context_, std::move(record), peer, is_journaled);
  return *transfer;
}

void Manager::remove(const Transfer& transfer) {
  const auto keyed = by_key_.find(transfer.record().key);
  if (keyed != by_key_.end() && keyed->second == transfer.id()) by_key_.erase(keyed);
  if (transfer.is_journaled()) ++finished_[transfer.record().info.status];
  transfers_.extract(transfers_.find(transfer.id()));
}

void Manager::restore(Record record, Instant now) {
  const net::PeerId peer = net::PeerId::parse(record.info.peer).value_or(net::PeerId());
  stored_.push_back(record.info.id);
  add(std::move(record), peer, true).restore(now);
}

void Manager::wake_stored(Instant now) {
  if (is_closing_ || std::exchange(has_woken_stored_, true)) return;
  context_.journal.start_trimming(now);
  for (const TransferId& id : std::exchange(stored_, {})) {
    if (Transfer* transfer = find(id)) transfer->wake(now);
  }
}

Transfer& Manager::open(TransferSpec spec, Instant now) {
  const auto keyed = by_key_.find(spec.record.key);
  Transfer* transfer = keyed == by_key_.end() ? nullptr : find(keyed->second);
  const bool is_taken = transfer != nullptr && transfer->has_caller();
  const bool continues = transfer != nullptr && !is_taken && !transfer->record().is_ending();
  if (!continues) {
    Record record = spec.record;
    const bool is_local = record.is_local();
    if (is_taken) record.key.clear();
    name_and_date(record.info, now);
    if (is_local) record.info.peer = spec.peer.to_string();
    if (!record.addresses.empty()) record.info.peer = name_of_source(record.addresses.front());
    transfer = &add(std::move(record), spec.peer, !is_local);
  }
  transfer->open(std::move(spec), continues, now);
  if (is_closing_) transfer->sleep(now);
  return *transfer;
}

Transfer& Manager::accept(Record record, const net::PeerId& peer, Instant now) {
  name_and_date(record.info, now);
  Transfer& transfer = add(std::move(record), peer, false);
  transfer.restore(now);
  transfer.wake(now);
  return transfer;
}

void Manager::steer(RequestId fetch, Verdict verdict) {
  const auto found = context_.fetches.find(fetch);
  if (found == context_.fetches.end()) return;
  found->second->driver()->steer(std::move(verdict));
  found->second->touch();
}

void Manager::revoke(const std::function<Result<void>(const Record&)>& test, Instant now) {
  for (const auto& [id, transfer] : transfers_) {
    if (transfer->record().info.is_initiator) continue;
    if (const auto allowed = test(transfer->record()); !allowed)
      transfer->fail_with(allowed.error(), now);
  }
}

void Manager::close(Instant now) {
  is_closing_ = true;
  for (const auto& [id, transfer] : transfers_) transfer->sleep(now);
}

bool Manager::is_closed() const {
  return is_closing_ && context_.journal.is_idle() &&
         std::ranges::all_of(transfers_, [](const auto& one) { return one.second->is_at_rest(); });
}

bool Manager::advance(Instant now) {
  const std::vector<TransferId> changed = std::exchange(context_.changed, {});
  for (const TransferId& id : changed) {
    Transfer* transfer = find(id);
    if (transfer == nullptr) continue;
    transfer->advance(now);
    if (transfer->is_gone()) remove(*transfer);
  }
  return !changed.empty();
}

void Manager::commit(Instant now) {
  if (is_closing_) context_.journal.flush();
  context_.journal.settle(now);
}

void Manager::handle_timeout(Instant now) {
  while (const auto id = context_.timers.pop_due(now)) transfers_.at(*id)->touch();
}

Instant Manager::poll_timeout() const {
  return std::min(context_.journal.poll_timeout(), context_.timers.next());
}

std::set<TransferId> Manager::in_condition(const std::vector<Condition>& conditions) const {
  std::set<TransferId> ids;
  for (const auto& [id, transfer] : transfers_) {
    if (std::ranges::find(conditions, transfer->condition()) != conditions.end())
      ids.insert(ids.end(), id);
  }
  return ids;
}

void Manager::add_totals(NodeStats& stats) const {
  stats.outgoing = context_.fetches.size();
  stats.transfers = transfers_.size();
  stats.finished = finished_;
  stats.restarts = context_.restarts;
  for (const auto& [id, transfer] : transfers_) {
    if (!transfer->is_journaled()) continue;
    ++stats.statuses[transfer->record().info.status];
    ++stats.conditions[transfer->condition()];
  }
}

void Manager::audit(std::vector<std::string>& faults) const {
  for (const auto& [id, transfer] : transfers_) transfer->audit(faults);
}

}  // namespace dagferry::transfer
