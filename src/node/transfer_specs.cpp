#include "node/transfer_specs.hpp"

#include "base/limits.hpp"
#include "base/text.hpp"
#include "ipld/dag_cbor.hpp"
#include "net/url.hpp"
#include "node/addresses.hpp"
#include "node/fetch_plan.hpp"
#include "proto/datatransfer/vouchers.hpp"
#include "repo/dag_stats.hpp"
#include "repo/reader.hpp"
#include "repo/versions.hpp"
#include "transfer/addresses.hpp"
#include "transfer/credentials.hpp"
#include "unixfs/profile_finder.hpp"

namespace dagferry::detail {
namespace {

constexpr std::uint32_t stall_checks_max = 1000;
constexpr std::chrono::milliseconds monitor_time_max = std::chrono::years(10);

// Without a closing slash, or the "/ipfs" that some write there.
Result<std::string> parse_gateway_url(std::string_view given) {
  // A password with a slash in it would pass for a host and a path, and be shown as those.
  if (given.contains('@')) TRY(net::Url::parse(std::string(given)));
  std::string_view url = given;
  while (url.ends_with('/')) url.remove_suffix(1);
  const std::size_t host_at = given.find("//") + 2;
  const std::string_view path = url.substr(std::min(url.find('/', host_at), url.size()));
  if (path.ends_with("/ipfs")) url.remove_suffix(5);
  const auto is_plain = [](char c) { return c > ' ' && c < 0x7F && c != '?' && c != '#'; };
  if (url.size() > host_at && url[host_at] != '/' && !path.contains("/ipfs/") &&
      std::ranges::all_of(url, is_plain))
    return std::string(url);
  return fail(ErrorCode::invalid_argument,
              "'{}' is not a gateway's URL; give it without the CID, like https://gateway.example",
              transfer::name_of_source(given));
}

using GatewayTokens = std::map<std::string, std::string>;

// By the names of their gateways.
Result<GatewayTokens> gateway_tokens_of(const GetRequest& request) {
  std::vector<std::pair<std::string, std::string>> by_url(request.gateway_tokens.begin(),
                                                          request.gateway_tokens.end());
  // With several sources, nothing says which of them the token is for.
  if (!request.token.empty() && request.sources.size() == 1 &&
      transfer::is_gateway_url(trim(request.sources.front())))
    by_url.emplace_back(trim(request.sources.front()), request.token);
  GatewayTokens tokens;
  for (const auto& [url, token] : by_url) {
    if (!transfer::is_gateway_url(url))
      return fail(ErrorCode::invalid_argument, "a gateway's token must be given by its URL");
    TRY(check_token(token));
    const std::string name = transfer::name_of_source(TRY(parse_gateway_url(url)));
    tokens.emplace(name, token);
  }
  return tokens;
}

// So that blocks of files that the repo has never seen need not be fetched.
Result<void> learn_destination(const FetchPlan& plan, repo::Repo& repo, const Watch& watch) {
  const auto status = TRY(repo.file_system().status_of(plan.path));
  if (!status || (!S_ISDIR(status->st_mode) && !S_ISREG(status->st_mode))) return {};
  const std::vector<repo::ShareRecord> shares = TRY(repo.catalog().shares());
  if (TRY(repo.index().has_files_under(plan.path)) ||
      std::ranges::find(shares, plan.path, &repo::ShareRecord::path) != shares.end())
    return {};
  const auto learn = [&](const unixfs::Profile& profile) -> Result<void> {
    const repo::ImportSpec spec{.path = plan.path,
                                .settings = {.profile = profile, .exclude = plan.exclude},
                                .as_file = true,
                                .add = false};
    return repo.remove_shares({TRY(repo::import(repo, spec, watch)).share.id});
  };
  if (const unixfs::Profile* named = repo::profile_called(plan.terms.profile)) return learn(*named);
  repo::Reader reader(repo, {});
  if (const unixfs::Profile* known = unixfs::find_profile(reader, plan.root)) return learn(*known);
  TRY(learn(unixfs::profile_v1));
  return learn(unixfs::profile_sync);
}

// What gets and pushes have in common. Without addresses, the peer is left as ourselves.
template <typename Request>
Result<transfer::TransferSpec> begin_spec(const Request& request,
                                          const std::vector<std::string>& addresses,
                                          const net::PeerId& self,
                                          const GatewayTokens& gateway_tokens = {}) {
  const std::optional<Voucher>& voucher = request.voucher;
  transfer::TransferSpec spec{.peer = self};
  transfer::Record& record = spec.record;
  record.monitor = TRY(checked(request.monitor));
  if (!request.token.empty()) TRY(check_token(request.token));
  record.rate_limit = request.rate_limit;
  for (const std::string& text : addresses) {
    if (std::same_as<Request, GetRequest> && transfer::is_gateway_url(trim(text))) {
      if (record.addresses.empty()) spec.peer = {};
      record.addresses.push_back(TRY(parse_gateway_url(trim(text))));
      continue;
    }
    const net::Multiaddr address = TRY(parse_source(text));
    // What is here is used in any case.
    if (address.peer == self) continue;
    if (record.addresses.empty()) spec.peer = address.peer.value_or(self);
    record.addresses.push_back(address.to_string());
  }
  record.credentials = TRY(transfer::make_credentials(record.addresses, self.to_string(),
                                                      request.token, gateway_tokens));
  if (voucher) {
    TRY(datatransfer::check_voucher(*voucher));
    record.has_custom_voucher = true;
    record.info.vouchers = {{voucher->type, datatransfer::canonical(voucher->value)}};
  }
  return spec;
}

}  // namespace

Result<MonitorOptions> checked(MonitorOptions monitor) {
  const std::initializer_list<std::pair<const char*, std::chrono::milliseconds*>> times{
      {"stall interval", &monitor.stall_interval},
      {"restart back-off", &monitor.restart_backoff},
      {"accept timeout", &monitor.accept_timeout},
      {"idle timeout", &monitor.idle_timeout},
      {"complete timeout", &monitor.complete_timeout}};
  for (const auto& [name, time] : times) {
    if (time->count() <= 0)
      return fail(ErrorCode::invalid_argument, "the {} must be above zero", name);
    *time = std::min(*time, monitor_time_max);
  }
  if (monitor.stall_checks == 0 || monitor.stall_checks > stall_checks_max) {
    return fail(ErrorCode::invalid_argument, "the number of stall checks must be from 1 to {}",
                stall_checks_max);
  }
  return monitor;
}

Result<transfer::TransferSpec> plan_get(const GetRequest& request, const FetchTerms& terms,
                                        Core& core, const Watch& watch, std::stop_token stop) {
  FetchPlan plan = TRY(FetchPlan::make(request));
  TRY(plan.place(request, core.repo()));
  plan.terms = terms;
  fetch::Driver::Setup setup = TRY(plan.set_up(core.repo(), request.destination, std::move(stop)));
  const auto network =
      TRY(request.sources.empty() && !request.search ? core.local_network() : core.network());
  transfer::TransferSpec spec = TRY(
      begin_spec(request, request.sources, network->peer_id(), TRY(gateway_tokens_of(request))));
  transfer::Record& record = spec.record;
  if (request.search) {
    if (request.voucher)
      return fail(ErrorCode::invalid_argument,
                  "a voucher of your own needs a source, not a search");
    record.search = request.routing;
    if (record.addresses.empty()) spec.peer = {};
  }
  const bool is_local = record.is_local();
  if (request.voucher && request.protocol != Protocol::automatic &&
      request.protocol != Protocol::data_transfer) {
    return fail(ErrorCode::invalid_argument,
                "a voucher of your own needs the protocol data-transfer");
  }
  const bool needs_channel = request.voucher || request.protocol == Protocol::data_transfer ||
                             request.protocol == Protocol::filecoin;
  if (request.protocol == Protocol::http ||
      (needs_channel && std::ranges::any_of(record.addresses, transfer::is_gateway_url)))
    return fail(ErrorCode::invalid_argument,
                "the protocol is for peers; with a gateway, leave it at auto");
  if (transfer::group_sources(record.addresses).size() > limits::sources)
    return fail(ErrorCode::invalid_argument, "a fetch may have {} sources", limits::sources);
  if (request.detached && (is_local || !plan.can_be_stored)) {
    return fail(ErrorCode::invalid_argument, "a detached transfer needs {}",
                is_local ? "a source other than this repo"
                         : "a path or the repo to write to, not a stream or a store");
  }
  record.wanted_protocol = request.voucher ? Protocol::data_transfer : request.protocol;
  if (is_local) record.wanted_protocol = Protocol::graphsync;
  record.info.protocol = record.wanted_protocol == Protocol::automatic ? Protocol::data_transfer
                                                                       : record.wanted_protocol;
  record.info.root = request.target.root;
  record.info.selector = setup.info.selector;
  record.info.name = plan.path;
  record.info.detached = request.detached;
  record.priority = request.priority;
  std::error_code no_folder;
  record.ca_file = std::filesystem::absolute(request.ca_file, no_folder);
  if (plan.can_be_stored && !plan.dry_run && !is_local) {
    record.key = fmt::format("get {} {}", plan.request_key, plan.path);
    record.plan = plan.encode();
  }
  if (plan.update && !is_local) TRY(learn_destination(plan, core.repo(), watch));
  setup.has_reader = !is_local && !plan.can_be_stored && !request.destination.store;
  spec.fetch = std::move(setup);
  spec.is_shared = terms.sharing.has_value();
  return spec;
}

Result<transfer::TransferSpec> plan_push(const PushRequest& request, Core& core,
                                         const Watch& watch) {
  if (request.root.empty()) return fail(ErrorCode::invalid_argument, "the request has no root");
  if (request.detached && request.store)
    return fail(ErrorCode::invalid_argument, "a detached push cannot read from a store");
  transfer::TransferSpec spec = TRY(begin_spec(request, TRY(expand_fleet_names(request.addresses)),
                                               TRY(core.network())->peer_id()));
  transfer::Record& record = spec.record;
  if (record.addresses.empty()) {
    return fail(ErrorCode::invalid_argument,
                "a push needs the address of a peer with another repo than this one");
  }
  if (!request.voucher) record.info.vouchers = {datatransfer::push_voucher(request.name)};
  TRY(datatransfer::check_voucher(record.info.vouchers.front()));

  if (watch.on_progress) watch.on_progress({.phase = Phase::checking});
  const std::unique_ptr<storage::BlockSource> source =
      request.store ? std::make_unique<storage::ApplicationStore>(request.store)
                    : core.read_everything();
  repo::DagMeasurer measurer(core.repo(), watch.stop);
  const repo::DagStats stats = TRY(measurer.measure_dag(request.root, *source));
  spec.missing = std::move(measurer.missing());
  if (!stats.complete && spec.missing.links.front().cid == request.root) {
    const std::string& why = spec.missing.links.front().reason;
    return fail(why.empty() ? ErrorCode::not_found : ErrorCode::source_changed,
                "the root {} was not found: {}", request.root.to_string(),
                why.empty() ? "it is not in the repo" : why);
  }
  record.info.is_pull = false;
  record.info.name = request.name;
  record.info.root = request.root;
  record.info.selector = ipld::dag_cbor::encode(ipld::Query::whole_dag().syntax);
  record.info.detached = request.detached;
  record.info.progress.total_bytes = stats.bytes;
  record.total_blocks = stats.blocks;
  spec.store = request.store;
  if (!request.store) {
    // The same push continues in whatever order its peers are given.
    std::set<std::string> peers;
    for (const std::string& address : record.addresses)
      peers.insert(transfer::name_of_source(address));
    record.key = fmt::format("push {} {}", request.root.to_string(), *peers.begin());
    // The repo is all that it needs.
    record.plan = ipld::dag_cbor::encode(ipld::Value(ipld::Map()));
  }
  return spec;
}

}  // namespace dagferry::detail
