#include "commands/commands.hpp"
#include "dagferry/text.hpp"

namespace dagferry::app {
namespace {

constexpr std::size_t key_file_bytes_max = 16 << 10;

Result<void> import_key(const Context& context, const std::string& path) {
  const std::string content = TRY(context.caller.read_file(path, key_file_bytes_max));
  const std::vector<std::uint8_t> key(content.begin(), content.end());
  auto imported = context.node.import_identity(key, context.arguments.force);
  if (!imported) return fail("cannot import " + quote(path), imported.error());
  return {};
}

Result<void> print_own_id(const Context& context) {
  if (context.arguments.key_file) TRY(import_key(context, *context.arguments.key_file));
  const std::string peer = TRY(context.node.peer_id());
  if (context.arguments.json) {
    context.console.print_json({{"peer", peer}});
  } else {
    context.console.print(peer);
  }
  return {};
}

Result<void> print_peer(const Context& context, const std::string& address) {
  const PeerInfo info = TRY(context.node.probe(address, {.stop = context.caller.stop}));
  const double milliseconds = static_cast<double>(info.round_trip.count()) / 1000;
  if (context.arguments.json) {
    context.console.print_json({{"peer", info.peer},
                                {"agent", info.agent},
                                {"round_trip_ms", milliseconds},
                                {"protocols", info.protocols}});
    return {};
  }
  context.console.print(fmt::format("peer        {}\nagent       {}\nround trip  {:.1f} ms",
                                    info.peer, info.agent, milliseconds));
  std::string_view label = "protocols";
  for (const std::string& protocol : info.protocols) {
    context.console.print(fmt::format("{:<12}{}", std::exchange(label, ""), protocol));
  }
  return {};
}

}  // namespace

Result<int> run_id(const Context& context) {
  const auto& address = context.arguments.address;
  TRY(address ? print_peer(context, *address) : print_own_id(context));
  return exit_ok;
}

}  // namespace dagferry::app
