#include "dagferry/transfers.hpp"

#include "base/text.hpp"
#include "node/fleet/foreign_transfers.hpp"
#include "node/peer_search.hpp"
#include "node/steering.hpp"
#include "proto/datatransfer/inbound_channel.hpp"
#include "proto/datatransfer/outbound_channel.hpp"

namespace dagferry {
namespace {

using OnTransfer = std::function<void(const TransferInfo&)>;

constexpr std::size_t transfers_per_call = 512;

// Oldest first.
Result<std::vector<TransferId>> choose(detail::Core& core, const TransferFilter& filter) {
  storage::JournalFilter stored{.id_prefix = lower_case(filter.id_prefix)};
  if (!filter.peer.empty()) stored.peer = TRY(detail::find_peer(core, filter.peer)).to_string();
  for (const TransferStatus status : filter.statuses)
    stored.statuses |= 1ULL << (std::to_underlying(status) % 64U);
  if (filter.older_than) {
    stored.until =
        (detail::calendar_time() - bounded(*filter.older_than)).time_since_epoch().count();
  }
  std::vector<TransferId> ids = TRY(core.repo().journal().select(stored));
  if (filter.conditions.empty()) return ids;
  std::set<TransferId> live =
      TRY(core.network())->call([&filter](detail::Network::Parts& parts, Instant) {
        return parts.transfers.in_condition(filter.conditions);
      });
  if (postgres::Fleet* fleet = core.repo().fleet()) {
    const std::vector<TransferId> foreign =
        TRY(postgres::Roster(*fleet).foreign_in_condition(filter.conditions));
    live.insert(foreign.begin(), foreign.end());
  }
  std::erase_if(ids, [&live](const TransferId& id) { return !live.contains(id); });
  return ids;
}

// The journal lags behind a live transfer, and does not know what that waits on.
Result<void> bring_up_to_date(std::vector<TransferInfo>& page, detail::Core& core) {
  TRY(core.network())->call([&page](detail::Network::Parts& parts, Instant) {
    for (TransferInfo& info : page) {
      const transfer::Transfer* live = parts.transfers.find(info.id);
      if (live == nullptr || is_finished(info.status)) continue;
      if (live->is_saved()) {
        info = live->describe();
      } else {
        // Nobody hears of a change before it is durable.
        info.waiting_on = WaitingOn::disk;
        info.condition = Condition::waiting;
        info.cause = "a change is being written to the journal";
      }
    }
  });
  TRY(detail::describe_foreign(core.repo(), page));
  for (TransferInfo& info : page) {
    if (is_finished(info.status) || info.waiting_on) continue;
    // It finished in between.
    if (const auto row = TRY(core.repo().journal().find(info.id)))
      info = TRY(transfer::Record::from_row(*row)).info;
  }
  return {};
}

Result<void> scan(detail::Core& core, const TransferFilter& filter, const TransferPage& page,
                  const OnTransfer& on_transfer,
                  const std::function<void(const TransferId&, const Error&)>& on_damaged) {
  std::vector<TransferId> ids = TRY(choose(core, filter));
  if (page.newest_first) std::ranges::reverse(ids);
  std::span<const TransferId> left = std::span(ids).subspan(std::min(page.offset, ids.size()));
  left = left.first(std::min(page.limit, left.size()));
  while (!left.empty()) {
    std::vector<TransferInfo> batch;
    for (; !left.empty() && batch.size() < transfers_per_call; left = left.subspan(1)) {
      const auto row = TRY(core.repo().journal().find(left.front()));
      if (!row) continue;
      if (auto record = transfer::Record::from_row(*row)) {
        batch.push_back(std::move(record->info));
      } else {
        on_damaged(row->id, record.error());
      }
    }
    TRY(bring_up_to_date(batch, core));
    for (const TransferInfo& info : batch) {
      // It may have moved on since it was chosen.
      if (filter.statuses.empty() || std::ranges::count(filter.statuses, info.status) > 0)
        on_transfer(info);
    }
  }
  return {};
}

}  // namespace

Result<void> Transfers::list(const TransferFilter& filter, const OnTransfer& on_transfer,
                             const TransferPage& page) const {
  Result<void> intact;
  TRY(scan(*node_->core_, filter, page, on_transfer,
           [&intact](const TransferId&, const Error& error) {
             intact = fail(error.code, "{}; a prune without filters forgets it", error.message);
           }));
  return intact;
}

Result<std::size_t> Transfers::count(const TransferFilter& filter) const {
  return TRY(choose(*node_->core_, filter)).size();
}

Result<TransferInfo> Transfers::find(std::string_view id_prefix) const {
  TransferInfo found;
  std::size_t count = 0;
  if (!id_prefix.empty()) {
    TRY(list({.id_prefix = std::string(id_prefix)}, [&](const TransferInfo& info) {
      if (++count == 1) found = info;
    }));
  }
  if (count == 1) return found;
  if (count == 0) return fail(ErrorCode::not_found, "there is no transfer {}", quote(id_prefix));
  return fail(ErrorCode::invalid_argument,
              "{} transfers have IDs that start with {}; give more of it", count, quote(id_prefix));
}

Result<void> Transfers::pause(const TransferId& id) const {
  return detail::steer(*node_->core_, id, "pause");
}

Result<void> Transfers::resume(const TransferId& id) const {
  return detail::steer(*node_->core_, id, "resume");
}

Result<void> Transfers::restart(const TransferId& id) const {
  return detail::steer(*node_->core_, id, "restart");
}

Result<void> Transfers::cancel(const TransferId& id) const {
  return detail::steer(*node_->core_, id, "cancel");
}

Result<void> Transfers::send_voucher(const TransferId& id, Voucher voucher) const {
  return detail::run_on_live(
      *node_->core_, id, [&](transfer::Transfer& live, const transfer::Reply& reply, Instant now) {
        auto* ours = dynamic_cast<datatransfer::OutboundChannel*>(live.channel());
        if (ours == nullptr)
          return reply(fail(ErrorCode::invalid_argument,
                            "only the initiator of transfer {} sends vouchers", id));
        ours->send_voucher(std::move(voucher), reply, now);
      });
}

Result<void> Transfers::revalidate(const TransferId& id, Validation validation) const {
  return detail::run_on_live(
      *node_->core_, id, [&](transfer::Transfer& live, const transfer::Reply& reply, Instant now) {
        auto* theirs = dynamic_cast<datatransfer::InboundChannel*>(live.channel());
        if (theirs == nullptr)
          return reply(fail(ErrorCode::invalid_argument,
                            "only the responder of transfer {} sets terms", id));
        theirs->revalidate(std::move(validation), reply, now);
      });
}

Result<std::uint64_t> Transfers::prune(const TransferFilter& filter) const {
  std::vector<TransferId> ids;
  const auto add_finished = [&ids](const TransferInfo& info) {
    if (is_finished(info.status)) ids.push_back(info.id);
  };
  const auto add_damaged = [&](const TransferId& id, const Error&) {
    if (filter.statuses.empty() && filter.peer.empty() && !filter.older_than &&
        filter.conditions.empty())
      ids.push_back(id);
  };
  TRY(scan(*node_->core_, filter, {}, add_finished, add_damaged));
  TRY(node_->core_->repo().journal().remove(ids));
  return ids.size();
}

Result<void> Transfers::resume_stored() const {
  TRY(node_->core_->network())->call([](detail::Network::Parts& parts, Instant now) {
    parts.transfers.wake_stored(now);
  });
  return {};
}

}  // namespace dagferry
