#include "commands/announcement.hpp"

#include <algorithm>

#include "api/fetch_command.hpp"
#include "commands/ports.hpp"
#include "dagferry/text.hpp"

namespace dagferry::app {
namespace {

constexpr std::size_t commands_shown_max = 20;

std::string address_to_paste(const Serving& serving, const AccessRules& rules) {
  const std::vector<std::string>& addresses = serving.addresses();
  return api::source_words(addresses.empty() ? "ADDRESS" : addresses.front(), rules);
}

void announce_roots(const Context& context, const Serving& serving, const AccessRules& rules) {
  Console& console = context.console;
  const std::vector<Root>& roots = serving.roots();
  const std::string address = address_to_paste(serving, rules);
  for (const Root& root : std::span(roots).first(std::min(roots.size(), commands_shown_max))) {
    const std::string subject = root.name.empty() ? root.cid.to_string() : "@" + root.name;
    if (root.is_private) {
      console.print(
          fmt::format("Serving {} under its grants, since it is private. For a ticket, run:\n\n"
                      "  dagferry access grant {} --label LABEL\n",
                      root.path.empty() ? "a stream" : escape(root.path.native()), subject));
      continue;
    }
    console.print(fmt::format(
        "Serving {} ({}). To fetch it, run:\n\n  {}\n",
        root.path.empty() ? "a stream" : escape(root.path.native()),
        format_size(root.bytes.value_or(0)),
        api::fetch_command(root, address,
                           {context.arguments.import.as_file, context.arguments.watch})));
  }
  if (roots.size() > commands_shown_max) {
    console.print(fmt::format("Also serving {} more roots; 'dagferry ls' lists them.\n",
                              roots.size() - commands_shown_max));
  }
  if (roots.empty()) {
    console.print(
        fmt::format("No root to serve yet; 'dagferry add PATH' adds one. Then run:\n\n"
                    "  dagferry get CID --from {}\n",
                    address));
  }
  announce_other_addresses(console, serving.addresses());
}

void announce_access(const Context& context, const Serving& serving, const AccessRules& rules) {
  Console& console = context.console;
  const std::vector<std::string>& addresses = serving.addresses();
  const std::string address = address_to_paste(serving, rules);
  if (const auto& pushers = context.arguments.accept_push; !pushers.empty()) {
    const bool anyone = std::ranges::find(pushers, "any") != pushers.end();
    const char* everyone = rules.is_open() ? "Anyone" : "Whoever may fetch";
    const std::string& inbox = context.arguments.inbox;
    console.print(fmt::format("{}{} may push into {}, with:\n\n  dagferry push PATH --to {}\n",
                              addresses.size() > 1 ? "\n" : "",
                              anyone ? everyone : "The peers that you named",
                              inbox.empty() ? "the repo" : quote(inbox), address));
  }
  const auto is_listed = [](const Root& root) { return !root.name.empty() && !root.is_private; };
  std::string who = rules.is_open() && std::ranges::any_of(serving.roots(), is_listed)
                        ? "names can be listed, so anyone who can reach this machine"
                        : who_may_fetch(rules);
  who.front() = static_cast<char>(std::toupper(who.front()));
  const bool has_private = std::ranges::any_of(serving.roots(), &Root::is_private);
  console.print(fmt::format("{} may fetch {}. Ctrl-C stops.", who,
                            has_private ? "what is not private" : "it"));
}

Result<void> announce_as_json(const Context& context, const Serving& serving,
                              const AdminServer* admin,
                              const std::optional<GatewayServer>& gateway) {
  Json roots = Json::array();
  for (const Root& root : serving.roots()) {
    Json& object = roots.emplace_back(Json::object());
    set_name(object, "path", root.path);
    object["cid"] = root.cid.to_string();
    object["private"] = root.is_private;
    object["name"] = root.name.empty() ? Json() : Json(root.name);
    object["sequence"] = root.name.empty() ? Json() : Json(root.sequence);
  }
  const std::string peer = TRY(context.node.peer_id());
  Json line{
      {"event", "ready"}, {"peer", peer}, {"addresses", serving.addresses()}, {"roots", roots}};
  if (admin != nullptr) line["admin"] = admin_as_json(*admin);
  if (gateway) line["gateway"] = gateway->url();
  context.console.print_json(line);
  return {};
}

}  // namespace

void announce_other_addresses(Console& console, const std::vector<std::string>& addresses) {
  if (addresses.size() > 1) console.print("Other addresses of this machine:");
  for (std::size_t at = 1; at < addresses.size(); ++at) console.print("  " + addresses[at]);
}

std::string who_may_fetch(const AccessRules& rules) {
  if (rules.is_open()) return "anyone who can reach this machine and has the CID";
  const std::size_t allowed = rules.allow ? rules.allow->size() : 0;
  const std::string listed = fmt::format("the {} on the allow-list", count_of(allowed, "peer"));
  if (rules.tokens.empty()) return allowed == 0 ? "nobody" : "only " + listed;
  return allowed == 0 ? "only those with a token" : "only those with a token, and " + listed + ",";
}

Result<void> announce(const Context& context, const Serving& serving, const AccessRules& rules,
                      const AdminServer* admin, const std::optional<GatewayServer>& gateway) {
  if (context.arguments.json) return announce_as_json(context, serving, admin, gateway);
  announce_roots(context, serving, rules);
  if (gateway)
    context.console.print(fmt::format("The gateway is at {}/ipfs/CID?format=car", gateway->url()));
  if (admin != nullptr) announce_admin(context, *admin);
  announce_access(context, serving, rules);
  return {};
}

}  // namespace dagferry::app
