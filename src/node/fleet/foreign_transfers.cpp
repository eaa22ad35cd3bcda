#include "node/fleet/foreign_transfers.hpp"

#include "node/access/served_set.hpp"

namespace dagferry::detail {
namespace {

using Foreign = postgres::Roster::Foreign;

// The details of a state are the numbers of what it waits on and of its phase, and then its cause.
void apply_state(const Foreign& foreign, TransferInfo& info) {
  info.node = foreign.host;
  info.waiting_on = foreign.is_node_live ? WaitingOn::disk : WaitingOn::daemon;
  info.condition = foreign.is_node_live ? Condition::waiting : Condition::stalled;
  info.progress.phase = foreign.is_node_live ? Phase::queued : Phase::stalled;
  info.cause = foreign.is_node_live ? "its node has yet to report on it"
                                    : "its node has stopped, or cannot reach the catalog";
  if (!foreign.is_node_live || !foreign.state || foreign.state->details.size() < 2) return;
  const std::string& details = foreign.state->details;
  info.condition = foreign.state->condition;
  info.waiting_on = static_cast<WaitingOn>(details[0]);
  info.progress.phase = static_cast<Phase>(details[1]);
  info.cause = details.substr(2);
}

Result<void> end_foreign(repo::Repo& repo, const Foreign& foreign, const Error& cause) {
  transfer::Record record = TRY(transfer::Record::from_row(foreign.row));
  const bool is_cancel = cause.code == ErrorCode::cancelled;
  const Time now = calendar_time();
  record.info.status = is_cancel ? TransferStatus::cancelled : TransferStatus::failed;
  record.info.error = cause;
  record.info.finished = now;
  record.info.deadline.reset();
  record.add_to_timeline(
      {now, is_cancel ? TransferEvent::cancel : TransferEvent::error, cause.message});
  record.add_to_timeline({now, TransferEvent::cleanup_complete});
  return repo.journal().write({record.to_row()});
}

}  // namespace

postgres::Roster::State state_of(const transfer::Transfer& transfer) {
  const std::string numbers{static_cast<char>(transfer.waiting_on()),
                            static_cast<char>(transfer.progress().phase)};
  return {transfer.condition(), numbers + transfer.cause()};
}

Result<void> describe_foreign(repo::Repo& repo, std::vector<TransferInfo>& transfers) {
  std::vector<TransferId> ids;
  for (const TransferInfo& info : transfers) {
    if (!is_finished(info.status) && !info.waiting_on) ids.push_back(info.id);
  }
  if (repo.fleet() == nullptr || ids.empty()) return {};
  for (const Foreign& foreign : TRY(postgres::Roster(*repo.fleet()).foreign_transfers(ids)))
    apply_state(foreign, *std::ranges::find(transfers, foreign.row.id, &TransferInfo::id));
  return {};
}

std::string encode_answer(const Result<void>& result) {
  return result ? "" : static_cast<char>(result.error().code) + result.error().message;
}

Result<bool> steer_foreign(repo::Repo& repo, const TransferId& id, std::string_view action) {
  if (repo.fleet() == nullptr) return false;
  postgres::Roster roster(*repo.fleet());
  const std::vector<Foreign> found = TRY(roster.foreign_transfers({id}));
  if (found.empty()) return false;
  if (found.front().is_node_live) {
    const std::string answer = TRY(roster.ask(id, action));
    if (answer.empty()) return true;
    return std::unexpected(Error{static_cast<ErrorCode>(answer.front()), answer.substr(1)});
  }
  if (action != "cancel") {
    return fail(
        ErrorCode::disconnected,
        "the node on {} that ran transfer {} is gone; start it again, or cancel the transfer",
        found.front().host, id);
  }
  TRY(end_foreign(repo, found.front(), {ErrorCode::cancelled, "the transfer was cancelled"}));
  return true;
}

Result<void> end_overdue_foreign(repo::Repo& repo) {
  for (const Foreign& foreign :
       TRY(postgres::Roster(*repo.fleet()).overdue_transfers(calendar_time()))) {
    // A damaged record must not keep the others from ending.
    std::ignore = end_foreign(
        repo, foreign,
        make_error(ErrorCode::timeout, "its node on {} was gone until its deadline", foreign.host));
  }
  return {};
}

}  // namespace dagferry::detail
