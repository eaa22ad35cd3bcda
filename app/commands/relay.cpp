#include "dagferry/relay.hpp"

#include "commands/announcement.hpp"
#include "commands/ports.hpp"
#include "daemon/log.hpp"

namespace dagferry::app {
namespace {

Result<void> announce_relay(const Context& context, const Relay& relay, const AdminServer* admin) {
  const std::vector<std::string>& addresses = relay.addresses();
  Console& console = context.console;
  if (context.arguments.json) {
    const std::string peer = TRY(context.node.peer_id());
    Json line{{"event", "ready"}, {"peer", peer}, {"addresses", addresses}};
    if (admin != nullptr) line["admin"] = admin_as_json(*admin);
    console.print_json(line);
    return {};
  }
  console.print(fmt::format(
      "Relaying for {}. On such a machine, run:\n\n  dagferry send PATH --relay {}\n",
      std::ranges::count(context.arguments.relay.allow, "any") > 0 ? "anyone"
                                                                   : "the peers that you named",
      addresses.empty() ? "ADDRESS" : addresses.front()));
  announce_other_addresses(console, addresses);
  if (admin != nullptr) announce_admin(context, *admin);
  console.print("Ctrl-C stops.");
  return {};
}

}  // namespace

Result<int> run_relay(const Context& context) {
  const Arguments& arguments = context.arguments;
  const Caller& caller = context.caller;
  Log log(context.node, caller.error, arguments);
  const std::shared_ptr<AdminServer> admin = TRY(open_admin_port(context));
  RelayOptions options = arguments.relay;
  options.listen =
      caller.was_listening.peers.empty() ? arguments.listen : caller.was_listening.peers;
  options.rate = arguments.rates.both;
  options.rate_per_peer = arguments.peer_rates.both;
  const Watch watch{.on_notice = [&log](auto notice) { log.write(LogLevel::warn, notice); }};
  const Relay relay = TRY(Relay::start(context.node, options, watch));
  caller.on_listening({relay.listening(), admin ? admin->address().to_string() : ""});
  // A relay that was handed over from another process has announced itself already.
  if (caller.was_listening.peers.empty()) TRY(announce_relay(context, relay, admin.get()));
  log.write(LogLevel::info, "relaying", {{"version", version()}});
  while (caller.reload->wait(caller.stop))
    log.write(LogLevel::warn, "a relay takes new settings only by a restart");
  if (caller.is_handed_back()) return exit_interrupted;
  log.write(LogLevel::info, "stopping");
  return exit_ok;
}

}  // namespace dagferry::app
