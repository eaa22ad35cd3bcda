#include "node/access/serve_rules.hpp"

#include "base/text.hpp"
#include "node/transfer_specs.hpp"

namespace dagferry::detail {
namespace {

Result<std::string> make_inbox(FileSystem& file_system, const std::string& given) {
  const bool is_new = !TRY(file_system.status_of(given));
  if (is_new) TRY(file_system.make_folders(given, 0777));
  const std::filesystem::path inbox = TRY(file_system.resolve(given));
  if (is_new) TRY(file_system.sync_folder(inbox.parent_path()));
  if (S_ISDIR(TRY(file_system.status_of(inbox)).value_or(FileStatus()).st_mode))
    return inbox.string();
  return fail(ErrorCode::io, "it is not a folder");
}

}  // namespace

Limits with_bounded_times(Limits limits) {
  for (auto* time : {&limits.pause_timeout, &limits.send_timeout, &limits.journal_age})
    *time = bounded(*time);
  return limits;
}

Result<ServeRules> ServeRules::of(const ServeOptions& options, FileSystem& file_system) {
  ServeRules rules{.push_quota = options.push_quota,
                   .inbox_per_sender = options.inbox_per_sender,
                   .record_deliveries = options.record_deliveries};
  rules.monitor = TRY(checked(options.monitor));
  if (options.limits) rules.limits = with_bounded_times(*options.limits);
  for (const std::string& pusher : options.accept_push) {
    if (pusher == "any") {
      rules.anyone_may_push = true;
    } else {
      rules.pushers.insert(TRY(net::PeerId::parse(pusher)).to_string());
    }
  }
  rules.access = TRY(normalize({options.allow, options.tokens}));
  if (options.inbox.empty()) return rules;
  const Result<std::string> inbox = make_inbox(file_system, options.inbox);
  if (!inbox) return fail("cannot use the inbox " + quote(options.inbox.native()), inbox.error());
  rules.inbox = *inbox;
  return rules;
}

Result<void> ServeRules::check_pusher(const std::string& peer) const {
  if (anyone_may_push || pushers.contains(peer)) return {};
  return fail(ErrorCode::rejected,
              "it accepts no push from us; it would with 'serve --accept-push {}'", peer);
}

}  // namespace dagferry::detail
