#include "node/names.hpp"

#include <fmt/format.h>

#include <ranges>

#include "base/text.hpp"
#include "node/addresses.hpp"
#include "node/fetch_plan.hpp"
#include "node/versions/asking.hpp"
#include "proto/routing/content_path.hpp"
#include "transfer/addresses.hpp"

namespace dagferry {
namespace {

// A fetch that is further back in the journal is not looked for.
constexpr std::size_t records_searched_max = 4096;

// Where a name search on the loop meets the thread that waits for it.
struct NameWait {
  std::mutex mutex;
  std::condition_variable_any changed;
  std::string notice;
  std::optional<Result<Target>> result;

  template <typename Field, typename Value>
  void set(Field NameWait::* field, Value value) {
    const std::scoped_lock lock(mutex);
    this->*field = std::move(value);
    changed.notify_all();
  }
};

Result<Target> look_up_name(detail::Core& core, const GetRequest& request, const Watch& watch) {
  TRY(check_options(request.routing));
  NameWait wait;
  routing::Router::NameRequest asked{
      .target = request.target,
      .options = request.routing,
      .ca_file = request.ca_file,
      .on_notice = [&wait](std::string text) { wait.set(&NameWait::notice, std::move(text)); },
      .on_done = [&wait](Result<Target> end) { wait.set(&NameWait::result, std::move(end)); }};
  asked.target.name = TRY(routing::parse_name(request.target.name));
  for (const std::string& source : request.sources) {
    std::string_view url = trim(source);
    while (url.ends_with('/')) url.remove_suffix(1);
    if (transfer::is_gateway_url(url)) asked.gateways.emplace_back(url);
  }
  const std::shared_ptr<detail::Network> network = TRY(core.network());
  if (watch.on_progress) watch.on_progress({.phase = Phase::searching});
  std::unique_ptr<routing::NameSearch> search = network->call(
      [&](auto& parts, Instant now) { return parts.router.resolve(std::move(asked), now); });

  std::unique_lock lock(wait.mutex);
  while (wait.changed.wait(lock, watch.stop, [&] { return wait.result || !wait.notice.empty(); }) &&
         !wait.notice.empty()) {
    const std::string notice = std::exchange(wait.notice, {});
    lock.unlock();
    if (watch.on_notice) watch.on_notice(notice);
    lock.lock();
  }
  lock.unlock();
  network->call([&](auto&, Instant) { search = nullptr; });
  return wait.result.value_or(fail_interrupted());
}

// A fetch that failed with nothing gained is not continued, since its root may be gone for good.
Result<std::optional<Target>> find_unfinished(storage::Journal& journal, const std::string& key) {
  const std::vector<std::string> ids = TRY(journal.select({}));
  for (const std::string& id : ids | std::views::reverse | std::views::take(records_searched_max)) {
    const std::optional<storage::JournalRow> row = TRY(journal.find(id));
    if (!row || !as_text(row->body).contains(key)) continue;
    const Result<transfer::Record> record = transfer::Record::from_row(*row);
    if (!record || record->name_key != key) continue;
    const TransferInfo& info = record->info;
    const bool has_failed =
        info.status == TransferStatus::failed || info.status == TransferStatus::failing;
    if (has_failed ? info.transferred_bytes == 0 : record->is_ending()) break;
    if (const auto plan = detail::FetchPlan::decode(record->plan))
      return Target{plan->root, plan->target_path};
  }
  return std::nullopt;
}

}  // namespace

std::string detail::name_key_of(const GetRequest& request) {
  if (request.target.name.empty() || !request.target.peer_name().empty() ||
      request.destination.dry_run)
    return "";
  std::error_code no_folder;
  const std::filesystem::path path =
      std::filesystem::weakly_canonical(
          std::filesystem::absolute(request.destination.path, no_folder), no_folder) /
      "";
  return fmt::format("/ipns/{}/{} {} {}", request.target.name, fmt::join(request.target.path, "/"),
                     std::to_underlying(request.destination.kind), path.native());
}

Result<Target> detail::target_of_fetch(Core& core, const GetRequest& request, const Watch& watch) {
  if (request.target.name.empty() || !request.target.peer_name().empty()) return request.target;
  const bool can_continue = request.destination.descriptor < 0 && !request.destination.store &&
                            !request.destination.dry_run;
  const std::optional<Target> begun =
      can_continue ? TRY(find_unfinished(core.repo().journal(), name_key_of(request)))
                   : std::nullopt;
  if (!begun) return look_up_name(core, request, watch);
  if (watch.on_notice) {
    watch.on_notice(fmt::format("continuing with {}, which {} stood for when this fetch began",
                                begun->root.to_string(), escape(request.target.name)));
  }
  return *begun;
}

Result<Target> Node::resolve_name(const GetRequest& request, const Watch& watch) {
  if (request.target.name.empty()) return request.target;
  if (const std::string_view name = request.target.peer_name(); !name.empty())
    return Target{TRY(detail::ask_for_newest(*core_, request, name, watch.stop)).root,
                  request.target.path};
  Target target = TRY(look_up_name(*core_, TRY(detail::normalize_sources(request)), watch));
  target.gateway = request.target.gateway;
  return target;
}

}  // namespace dagferry
