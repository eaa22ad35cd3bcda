#include "api/grant_views.hpp"
#include "commands/commands.hpp"
#include "dagferry/text.hpp"
#include "support/result.hpp"
#include "ui/table.hpp"

namespace dagferry::app {
namespace {

std::string subject_of(const GrantInfo& grant) {
  return grant.name.empty() ? grant.root.to_string() : "@" + grant.name;
}

Result<void> grant_access(const Context& context) {
  const Granted granted = TRY(context.with_progress(false, [&](const Watch& watch) {
    return Access(context.node).grant(context.arguments.grant, watch);
  }));
  if (!granted.is_served) {
    context.console.warn(
        "no running serve offers this root; the ticket works once 'dagferry serve' runs without "
        "paths, or with this root's");
  }
  if (context.arguments.json) {
    context.console.print_event("done", TRY(api::granted_as_json(granted)));
    return {};
  }
  const std::string& peer = granted.grant.peer;
  context.console.tell(fmt::format(
      "The {} is private. {} can fetch it with:", granted.grant.name.empty() ? "root" : "name",
      peer.empty() ? "Whoever has this ticket" : "Only " + peer));
  context.console.print("dagferry get " + TRY(granted.ticket.encode()));
  return {};
}

Result<void> list_grants(const Context& context) {
  const std::vector<GrantInfo> grants = Access(context.node).list();
  Table table({"LABEL", "ROOT", "FOR", "EXPIRES"});
  for (const GrantInfo& grant : grants) {
    if (context.arguments.json) context.console.print_json(api::grant_as_json(grant));
    const std::string expiry =
        grant.expires ? api::time_until(*grant.expires, api::calendar_now()) : "never";
    table.add({grant.label, subject_of(grant), grant.peer.empty() ? "its ticket" : grant.peer,
               grant.is_expired ? "expired " + expiry : expiry});
  }
  if (context.arguments.json) return {};
  grants.empty() ? context.console.tell("There are no grants.")
                 : context.console.print(table.text());
  return {};
}

Result<void> revoke_access(const Context& context) {
  const GrantInfo grant = TRY(Access(context.node).revoke(context.arguments.grant.label));
  if (context.arguments.json) {
    context.console.print_event("done", api::grant_as_json(grant));
  } else {
    context.console.print(
        fmt::format("Revoked {}. {} stays private.", grant.label, subject_of(grant)));
  }
  return {};
}

}  // namespace

Result<int> run_access(const Context& context) {
  constexpr std::array actions{list_grants, grant_access, revoke_access};
  TRY(actions.at(std::to_underlying(context.arguments.access_action))(context));
  return exit_ok;
}

}  // namespace dagferry::app
