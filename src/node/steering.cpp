#include "node/steering.hpp"

#include "base/text.hpp"
#include "node/fleet/foreign_transfers.hpp"

namespace dagferry::detail {

Result<void> run_on_live(Core& core, const TransferId& id, const LiveCommand& command) {
  const auto promise = std::make_shared<std::promise<Result<void>>>();
  std::future<Result<void>> answer = promise->get_future();
  const bool is_live = TRY(core.network())->call([&](Network::Parts& parts, Instant now) {
    transfer::Transfer* live = parts.transfers.find(id);
    if (live == nullptr || !live->is_journaled()) return false;
    command(*live, [promise](Result<void> result) { promise->set_value(std::move(result)); }, now);
    return true;
  });
  if (is_live) return answer.get();
  const auto row = TRY(core.repo().journal().find(id));
  if (!row) return fail(ErrorCode::not_found, "there is no transfer {}", quote(id));
  if (!row->finished && core.repo().fleet() != nullptr)
    return fail(ErrorCode::not_found, "another node runs transfer {}", id);
  return fail(ErrorCode::not_found, "transfer {} has finished: it is {}", id,
              to_string(TRY(transfer::Record::from_row(*row)).info.status));
}

Result<void> steer(Core& core, const TransferId& id, std::string_view action) {
  if (TRY(steer_foreign(core.repo(), id, action))) return {};
  return run_on_live(
      core, id, [&](transfer::Transfer& live, const transfer::Reply& reply, Instant now) {
        if (action == "pause") return live.pause(std::nullopt, reply, now);
        if (action == "cancel") return live.cancel(reply, now);
        if (action == "resume" && (live.is_awake() || live.record().info.detached))
          return live.resume(reply, now);
        if (action == "restart" && live.is_awake()) return live.restart(reply, now);
        reply(fail(
            ErrorCode::not_found,
            "nothing is there to run transfer {}; run its command again, or start 'dagferry serve'",
            id));
      });
}

}  // namespace dagferry::detail
