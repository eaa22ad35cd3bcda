// The table of settings. Flags, variables, keys, the manual page and completions all come from it.

#include "config/settings.hpp"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>

#include "api/values.hpp"
#include "config/sizes.hpp"
#include "dagferry/address.hpp"
#include "dagferry/text.hpp"
#include "support/strings.hpp"

namespace dagferry::app {
namespace {

using Setter = Setting::Setter;
using Values = Setting::Values;

// `field` gives the member of the arguments that takes the parsed value.
Setter one(auto parse, auto field) {
  return [parse, field](Arguments& arguments, Values values) -> Result<void> {
    std::invoke(field, arguments) = TRY(parse(values.back()));
    return {};
  };
}

Setter each(Result<std::string> (*parse)(std::string_view), auto field) {
  return [parse, field](Arguments& arguments, Values values) -> Result<void> {
    std::vector<std::string> parsed;
    for (const std::string& value : values) parsed.push_back(TRY(parse(value)));
    std::invoke(field, arguments) = std::move(parsed);
    return {};
  };
}

template <typename Part, typename Member>
auto within(Part Arguments::* part, Member Part::* member) {
  return [part, member](Arguments& arguments) -> Member& { return arguments.*part.*member; };
}

Setter of_monitor(auto parse, auto member) {
  return [set = one(parse, within(&Arguments::monitor, member))](Arguments& arguments,
                                                                 Values values) -> Result<void> {
    TRY(set(arguments, values));
    TRY(check_options(arguments.monitor));
    return {};
  };
}

Setter of_limits(auto parse, auto member) { return one(parse, within(&Arguments::limits, member)); }

Result<std::string> parse_path(std::string_view text) {
  if (!text.empty() && !text.contains('\0')) return std::string(text);
  return fail(ErrorCode::invalid_argument, "{} is not a path", quote(text));
}

Result<HostPort> parse_host_port(std::string_view text) { return HostPort::parse(trim(text)); }

Result<std::string> parse_port_name(std::string_view text) {
  return api::parse_choice(text, "port", {"admin", "gateway"});
}

Result<std::string> parse_host_name(std::string_view text) {
  if (const auto endpoint = HostPort::parse(fmt::format("{}:0", trim(text)))) return endpoint->host;
  return fail(ErrorCode::invalid_argument,
              "{} is not a host; write it like admin.example.org, with no port", quote(text));
}

Result<std::optional<std::uint64_t>> parse_quota(std::string_view text) {
  if (boost::iequals(trim(text), "none")) return std::nullopt;
  return TRY(parse_size(text));
}

Result<std::uint32_t> parse_bound(std::string_view text) {
  if (const auto count = api::parse_count(text); count && *count > 0) return count;
  return fail(ErrorCode::invalid_argument, "{} is not a whole number above zero", quote(text));
}

// GraphSync needs two while it replaces one, and data-transfer has up to 16 messages under way.
Result<std::uint32_t> parse_streams(std::string_view text) {
  constexpr std::uint32_t streams_min = 20;
  const std::uint32_t count = TRY(parse_bound(text));
  if (count >= streams_min) return count;
  return fail(ErrorCode::invalid_argument, "honest peers need {} streams or more", streams_min);
}

Result<LogLevel> parse_log_level(std::string_view text) {
  const std::vector<std::string_view> names{"debug", "info", "warn", "error", "off"};
  const std::string name = TRY(api::parse_choice(text, "log level", names));
  return static_cast<LogLevel>(std::ranges::find(names, name) - names.begin());
}

Result<bool> parse_is_json(std::string_view text) {
  return TRY(api::parse_choice(text, "log format", {"text", "json"})) == "json";
}

Result<std::string> parse_command(std::string_view text) {
  if (!text.empty() && !text.contains('\0')) return std::string(text);
  return fail(ErrorCode::invalid_argument, "{} is not a command", quote(text));
}

Result<bool> parse_compression(std::string_view text) {
  return TRY(api::parse_choice(text, "compression", {"auto", "off"})) == "auto";
}

Result<bool> parse_switch(std::string_view text) {
  if (text == "1" || text == "0") return text == "1";
  return TRY(api::parse_choice(text, "value", {"true", "false"})) == "true";
}

// It may have a password, so no error repeats it.
Result<std::string> parse_catalog(std::string_view text) {
  std::string url(trim(text));
  if (url.starts_with("postgresql://") || url.starts_with("postgres://")) return url;
  return fail(ErrorCode::invalid_argument,
              "a catalog is written like postgresql://USER@HOST/DATABASE");
}

std::vector<Setting> storage_settings() {
  return {{.name = "store",
           .type = "s3://BUCKET/PREFIX",
           .help = "Keep the packs of blocks in this bucket [as before, or the repo]",
           .set = one(parse_object_url, within(&Arguments::storage, &StorageOptions::store)),
           .for_all = true},
          {.name = "catalog",
           .type = "postgresql://...",
           .help = "Be a node of the fleet whose roots and transfers are in this database",
           .set = one(parse_catalog, within(&Arguments::storage, &StorageOptions::catalog)),
           .for_all = true}};
}

std::vector<Setting> network_settings() {
  return {{.name = "network",
           .type = "public|none",
           .help = "Whether the public IPFS routers and DHT may be asked [public]",
           .set = one(parse_network, within(&Arguments::routing, &RoutingOptions::network)),
           .for_searches = true,
           .for_send = true},
          {.name = "router",
           .type = "URL...",
           .help = "Ask this delegated router, in place of the public ones",
           .set = each(parse_router_url, within(&Arguments::routing, &RoutingOptions::routers)),
           .for_searches = true},
          {.name = "bootstrap",
           .type = "ADDRESS...",
           .help = "Join the DHT through this peer; a private address means the LAN DHT",
           .set = each(parse_bootstrap_address,
                       within(&Arguments::routing, &RoutingOptions::bootstrap)),
           .for_searches = true,
           .for_send = true},
          {.name = "relay",
           .type = "ADDRESS...",
           .help = "Be reachable through this relay, in place of public ones",
           .set = each(parse_relay_address, &Arguments::relays),
           .for_send = true},
          {"announce", "", "Make the roots known in the DHT, if anyone may fetch them",
           one(parse_switch, &Arguments::announce)}};
}

std::vector<Setting> serving_settings() {
  return {{"paths", "PATH...", "What to serve [all that was added to the repo]",
           each(parse_path, &Arguments::paths)},
          {.name = "listen",
           .type = "MULTIADDR...",
           .help = "Like /ip4/0.0.0.0/tcp/4001 [every interface, on the repo's own port]",
           .set = each(parse_listen_address, &Arguments::listen),
           .for_send = true,
           .for_relay = true},
          {"cars", "DIR...", "Serve every CAR in this folder",
           each(parse_path, &Arguments::car_folders)},
          {"name", "NAME", "Publish the path as the next version of @NAME",
           one(parse_peer_name, &Arguments::name)},
          {"watch", "", "Publish a new version whenever a path changes",
           one(parse_switch, &Arguments::watch)},
          {"versions", "N", "Retain this many versions, which copies the data [as before, or 1]",
           one(parse_bound, &Arguments::versions)},
          {"allow-empty", "", "Publish a source that has become empty",
           one(parse_switch, &Arguments::allow_empty)},
          {"gateway", "HOST:PORT", "Also serve over HTTP, as a trustless gateway",
           one(parse_host_port, within(&Arguments::gateway, &PortArguments::address))}};
}

std::vector<Setting> access_settings() {
  return {
      {"allow", "PEER_ID...", "Serve only these peers, and those with a token [everyone]",
       each(parse_peer_id, &Arguments::allow)},
      {.name = "token-file",
       .type = "FILE",
       .help = "serve accepts any of its lines as a token; get and push prove that they know "
               "the first [$DAGFERRY_TOKEN]",
       .set = one(parse_path, within(&Arguments::token, &TokenSource::file)),
       .for_transfers = true},
      {"accept-push", "PEER_ID|any...", "Let this peer push to us [nobody]",
       each(parse_peer_or_any, &Arguments::accept_push)},
      {"inbox", "DIR", "Write what is pushed into this folder [the repo]",
       one(parse_path, &Arguments::inbox)},
      {"inbox-per-sender", "", "Give each sender a folder in the inbox, named by its peer ID",
       one(parse_switch, &Arguments::inbox_per_sender)},
      {"on-receive", "COMMAND", "Run this in a shell once for each push that has arrived whole",
       one(parse_command, &Arguments::on_receive)},
      {"push-quota", "SIZE", "Refuse a push that is larger [none]",
       one(parse_quota, &Arguments::push_quota)},
      {.name = "min-free",
       .type = "SIZE",
       .help = "Write nothing that would leave less free on its disk [1% of it, at most 256MiB]",
       .set = of_limits(parse_size, &Limits::free_space_floor),
       .for_writers = true}};
}

std::vector<Setting> rate_settings() {
  const auto in_all = [](auto member) {
    return one(parse_rate, within(&Arguments::rates, member));
  };
  const auto per_peer = [](auto member) {
    return one(parse_rate, within(&Arguments::peer_rates, member));
  };
  return {
      {.name = "limit-rate",
       .type = "RATE",
       .help = "Bytes a second, like 10MiB; for serve, each way and in all [none]",
       .set = in_all(&Rates::both),
       .for_transfers = true,
       .for_relay = true},
      {"limit-send-rate", "RATE", "Of all sending", in_all(&Rates::send)},
      {"limit-receive-rate", "RATE", "Of all receiving", in_all(&Rates::receive)},
      {.name = "limit-peer-rate",
       .type = "RATE",
       .help = "Each way, with each peer [none]",
       .set = per_peer(&Rates::both),
       .for_relay = true},
      {"limit-peer-send-rate", "RATE", "Of sending to each peer", per_peer(&Rates::send)},
      {"limit-peer-receive-rate", "RATE", "Of receiving from each peer", per_peer(&Rates::receive)},
      {"compression", "auto|off", "Compress for dagferry peers where it pays [auto]",
       of_limits(parse_compression, &Limits::compress)}};
}

std::vector<Setting> limit_settings() {
  return {{"max-connections", "N", "Connections that peers have open [2048]",
           of_limits(parse_bound, &Limits::connections)},
          {"max-peer-connections", "N", "Connections that one peer has open [16]",
           of_limits(parse_bound, &Limits::connections_per_peer)},
          {"max-handshakes", "N", "Connections that are still shaking hands [512]",
           of_limits(parse_bound, &Limits::handshakes)},
          {"max-streams", "N", "Streams that a peer has open on one connection [64]",
           of_limits(parse_streams, &Limits::streams)},
          {"max-requests", "N", "Peers' requests that run at once [1024]",
           of_limits(parse_bound, &Limits::running)},
          {"max-peer-requests", "N", "One peer's requests that run at once [32]",
           of_limits(parse_bound, &Limits::running_per_peer)},
          {"max-transfers", "N", "Our own transfers, and pushes to us, that move at once [1024]",
           of_limits(parse_bound, &Limits::transfers)},
          {"max-peer-transfers", "N", "Transfers that move at once with one peer [64]",
           of_limits(parse_bound, &Limits::transfers_per_peer)},
          {"send-budget", "SIZE", "Memory for blocks that wait to be sent [256MiB]",
           of_limits(parse_size, &Limits::send_budget)},
          {"peer-send-budget", "SIZE", "One peer's part of the send budget [8MiB]",
           of_limits(parse_size, &Limits::send_budget_per_peer)},
          {"journal-age", "TIME", "Forget finished transfers after this long [7d]",
           of_limits(api::parse_duration, &Limits::journal_age)}};
}

std::vector<Setting> watching_settings() {
  std::vector<Setting> all{
      {"admin", "HOST:PORT", "The dashboard, the API and the metrics, behind a token",
       one(parse_host_port, within(&Arguments::admin, &PortArguments::address))},
      {"admin-token-file", "FILE",
       "The admin token [$DAGFERRY_ADMIN_TOKEN, or admin.token in the repo]",
       one(parse_path, within(&Arguments::admin_token, &TokenSource::file))},
      {"admin-host", "NAME...", "Another name by which the admin port is reached",
       each(parse_host_name, &Arguments::admin_hosts)},
      {"log-level", "debug|info|warn|error|off", "The least that is logged [info]",
       one(parse_log_level, &Arguments::log_level)},
      {"log-format", "text|json", "Of the log, on standard error [text]",
       one(parse_is_json, &Arguments::log_json)}};
  for (Setting& setting : all) setting.for_relay = true;
  return all;
}

std::vector<Setting> tls_settings() {
  const auto file = [](auto port, auto member) { return one(parse_path, within(port, member)); };
  std::vector<Setting> all{
      {"gateway-cert", "FILE", "The gateway's certificate chain, in PEM [plain HTTP]",
       file(&Arguments::gateway, &PortArguments::certificate_file)},
      {"gateway-key", "FILE", "Its private key, in PEM",
       file(&Arguments::gateway, &PortArguments::key_file)},
      {"admin-cert", "FILE", "The admin port's certificate chain, in PEM [plain HTTP]",
       file(&Arguments::admin, &PortArguments::certificate_file)},
      {"admin-key", "FILE", "Its private key, in PEM",
       file(&Arguments::admin, &PortArguments::key_file)},
      {"behind-proxy", "admin|gateway...",
       "A proxy with TLS is in front, so this port may take tokens over plain HTTP",
       each(parse_port_name, &Arguments::behind_proxy)}};
  for (Setting& setting : all) setting.for_relay = !setting.name.starts_with("gateway");
  return all;
}

std::vector<Setting> monitor_settings() {
  using Monitor = MonitorOptions;
  std::vector<Setting> all{
      {"stall-interval", "TIME", "Restart if too little moves for this long [30s]",
       of_monitor(api::parse_duration, &Monitor::stall_interval)},
      {"stall-checks", "N", "Checks in each interval [10]",
       of_monitor(api::parse_count, &Monitor::stall_checks)},
      {"stall-min-bytes", "SIZE", "What must move in an interval; 0 for no checks [1KiB]",
       of_monitor(parse_size, &Monitor::stall_min_bytes)},
      {"max-restarts", "N", "Fail after this many in a row with no progress [15]",
       of_monitor(api::parse_count, &Monitor::max_restarts)},
      {"restart-backoff", "TIME", "The first wait; it doubles up to 5m [1s]",
       of_monitor(api::parse_duration, &Monitor::restart_backoff)},
      {"accept-timeout", "TIME", "Fail if the peer has not accepted by then [1h]",
       of_monitor(api::parse_duration, &Monitor::accept_timeout)},
      {"idle-timeout", "TIME", "Fail after this long with no progress [1h]",
       of_monitor(api::parse_duration, &Monitor::idle_timeout)},
      {"complete-timeout", "TIME", "How long the end may take once the data has moved [10m]",
       of_monitor(api::parse_duration, &Monitor::complete_timeout)}};
  for (Setting& setting : all) setting.for_transfers = true;
  return all;
}

}  // namespace

Result<std::string> parse_peer_or_any(std::string_view text) {
  return boost::iequals(trim(text), "any") ? "any" : parse_peer_id(text);
}

std::string Setting::variable() const {
  std::string upper = "DAGFERRY_";
  for (const char c : name) upper += c == '-' ? '_' : static_cast<char>(std::toupper(c));
  return upper;
}

const std::vector<Setting>& settings() {
  static const std::vector<Setting> all = [] {
    std::vector<Setting> table;
    const auto add = [&table](const char* group, std::vector<Setting> members) {
      for (Setting& setting : members) {
        setting.group = group;
        table.push_back(std::move(setting));
      }
    };
    add("Options", serving_settings());
    add("Access", access_settings());
    add("IPFS network", network_settings());
    add("Fleet", storage_settings());
    add("Rates", rate_settings());
    add("Limits", limit_settings());
    add("Admin port and log", watching_settings());
    add("HTTPS", tls_settings());
    add("Stalls, restarts and deadlines", monitor_settings());
    return table;
  }();
  return all;
}

}  // namespace dagferry::app
