#include "node/versions/fetching.hpp"

#include "base/text.hpp"
#include "node/addresses.hpp"
#include "node/fetch_plan.hpp"
#include "node/names.hpp"
#include "node/versions/asking.hpp"
#include "node/versions/shared_copy.hpp"

namespace dagferry::detail {
namespace {

constexpr int versions_tried_max = 8;
// For a source that watches its files to publish the change that a fetch has run into.
constexpr Duration next_version_patience = std::chrono::seconds(3);

// Where a request writes, and what earlier fetches have left there.
struct Place {
  FetchPlan plan;
  // The one saved last comes last.
  std::vector<repo::OutputRecord> outputs;

  static Result<Place> of(repo::Repo& repo, const GetRequest& request) {
    Place place{TRY(FetchPlan::make(request))};
    TRY(place.plan.place(request, repo));
    if (!place.has_path()) return place;
    const FetchPlan& plan = place.plan;
    place.outputs = TRY(repo.catalog().outputs_at(plan.path));
    if (place.outputs.empty() && !plan.name_in_folder.empty())
      place.outputs = TRY(repo.catalog().outputs_at(plan.path + "/" + plan.name_in_folder));
    return place;
  }

  [[nodiscard]] bool has_path() const { return plan.can_be_stored && !plan.path.empty(); }
  [[nodiscard]] bool can_be_updated() const {
    return has_path() && plan.kind == Destination::Kind::files && !plan.bytes && !plan.dry_run;
  }
  [[nodiscard]] bool is_unfinished() const {
    return !outputs.empty() && std::ranges::none_of(outputs, &repo::OutputRecord::walked_to_end);
  }
};

Result<void> check_can_share(const GetRequest& request, const Place& place) {
  const bool is_whole = request.target.path.empty() && request.scope == Scope::all &&
                        !request.bytes && request.selector.empty() && !request.start &&
                        place.plan.exclude.empty();
  if (!is_whole || !place.plan.can_be_stored || place.plan.dry_run) {
    return fail(ErrorCode::invalid_argument,
                "only a whole root, with nothing excluded, that is written to a path or to the "
                "repo can be shared");
  }
  if (!place.plan.name_in_folder.empty())
    return fail(ErrorCode::invalid_argument,
                "the path of a copy that is shared must end in a name");
  return {};
}

Result<Outcome> try_version(Core& core, GetRequest request,
                            const std::optional<NameVersion>& version, const Cid& base,
                            const Watch& watch) {
  FetchTerms terms = version ? TRY(pin_version(core, request, *version, watch)) : FetchTerms();
  terms.base = base;
  if (!request.share) return run_fetch(core, request, terms, watch);

  request = TRY(normalize_sources(std::move(request)));
  terms.name_key = name_key_of(request);
  request.target = TRY(target_of_fetch(core, request, watch));
  const Place place = TRY(Place::of(core.repo(), request));
  TRY(check_can_share(request, place));
  SharedCopy copy = TRY(SharedCopy::begin(core, request, place.plan.path, version, watch.stop));
  terms.sharing = copy.sharing();
  if (!copy.has(base)) terms.base = {};
  Outcome outcome = run_fetch(core, request, terms, watch);
  if (outcome.status != Outcome::Status::completed) return outcome;
  if (const Result<void> shared = copy.finish(outcome); !shared) {
    outcome.status = Outcome::Status::failed;
    outcome.error = fail("the copy is whole, but cannot be shared", shared.error()).error();
  }
  return outcome;
}

bool source_lacks_blocks(const Outcome& outcome) {
  if (!outcome.error) return outcome.missing.count > 0;
  return !outcome.root.empty() && (outcome.error->code == ErrorCode::not_found ||
                                   outcome.error->code == ErrorCode::source_changed);
}

// Nothing if none comes. A `send` reads its files again when it is asked, which can take long.
std::optional<NameVersion> find_newer(Core& core, const GetRequest& request, std::string_view name,
                                      std::uint64_t after, const std::stop_token& stop) {
  if (!has_peer_sources(core, request).value_or(false)) return std::nullopt;
  const Duration patience =
      request.is_of_send ? Duration(bounded(request.monitor.idle_timeout)) : next_version_patience;
  const Instant deadline = std::chrono::steady_clock::now() + patience;
  Result<std::optional<NameVersion>> heard = ask_for_newest(core, request, name, stop);
  while (heard && *heard && (*heard)->sequence <= after) {
    const Instant asked = std::chrono::steady_clock::now();
    heard = await_newer(core, request, name, after, deadline, stop);
    // A peer that answers at once, with nothing new, will not do better.
    const bool has_waited = std::chrono::steady_clock::now() - asked >= names::hold_time / 2;
    if (heard && *heard && (*heard)->sequence <= after && !has_waited) return std::nullopt;
  }
  return heard.value_or(std::nullopt);
}

Result<Outcome> try_versions(Core& core, GetRequest request, const Watch& watch) {
  const std::string name = request.is_of_send ? request.target.root.to_string()
                                              : std::string(request.target.peer_name());
  std::optional<NameVersion> version;
  if (!request.is_of_send) {
    version = TRY(ask_for_newest(core, request, name, watch.stop));
    request.target.root = version->root;
  }
  const Place place = TRY(Place::of(core.repo(), request));
  Destination& destination = request.destination;
  // What one version has written there and the next lacks must then go.
  const bool owns_destination = !destination.update && !destination.overwrite &&
                                (place.outputs.empty() || request.is_of_send);
  const auto move_on_to = [&](const NameVersion& newer) {
    version = newer;
    destination.update = true;
    destination.delete_extra = destination.delete_extra || owns_destination;
  };

  // An earlier run may have gone on to a newer version already.
  const auto is_of_ticket = [&](const repo::OutputRecord& one) {
    return one.root == request.target.root;
  };
  if (request.is_of_send && place.can_be_updated() &&
      std::ranges::any_of(place.outputs, is_of_ticket) && !is_of_ticket(place.outputs.back())) {
    if (const auto newest = ask_for_newest(core, request, name, watch.stop)) move_on_to(*newest);
  }

  std::uint64_t wire_bytes = 0;
  Cid last_root;
  for (int tried = 1;; ++tried) {
    Outcome outcome = fetch_version(core, request, version, {}, watch);
    wire_bytes = outcome.progress.wire_bytes += wire_bytes;
    if (!source_lacks_blocks(outcome) || !place.can_be_updated() || tried == versions_tried_max ||
        std::exchange(last_root, outcome.root) == outcome.root)
      return outcome;
    const auto newer = find_newer(core, request, name, version ? version->sequence : 1, watch.stop);
    if (!newer) return outcome;
    if (watch.on_notice) watch.on_notice("the source has changed; going on with its new version");
    move_on_to(*newer);
  }
}

}  // namespace

Outcome outcome_of(const Error& error) {
  const bool stopped = error.code == ErrorCode::interrupted;
  return {.status = stopped ? Outcome::Status::interrupted : Outcome::Status::failed,
          .error = error};
}

Result<FetchTerms> pin_version(Core& core, GetRequest& request, const NameVersion& version,
                               const Watch& watch) {
  request.target.root = version.root;
  const Place place = TRY(Place::of(core.repo(), request));
  Destination& destination = request.destination;
  if (place.has_path() && !request.is_of_send) {
    repo::Catalog& catalog = core.repo().catalog();
    const std::uint64_t reached =
        place.outputs.empty() ? 0 : TRY(catalog.sequence(version.name, place.plan.path));
    if (version.sequence < reached) {
      return fail(ErrorCode::source_changed,
                  "the source has version {1} of @{0}, but {2} has had version {3}; to go back, "
                  "first run 'dagferry rm @{0}'",
                  version.name, version.sequence, quote(place.plan.path), reached);
    }
    if (version.sequence > reached && !place.plan.dry_run)
      TRY(catalog.set_sequence(version.name, place.plan.path, version.sequence));
    // The version that an interrupted fetch began with may be gone.
    const auto is_of_version = [&](const repo::OutputRecord& one) {
      return one.root == version.root;
    };
    if (reached > 0 && place.is_unfinished() && place.can_be_updated() &&
        !std::ranges::all_of(place.outputs, is_of_version))
      destination.update = true;
  }
  if (version.has_omissions && watch.on_notice) {
    watch.on_notice(fmt::format("the source could not read all of this version{}",
                                destination.delete_extra ? ", so nothing is deleted" : ""));
  }
  if (version.has_omissions) destination.delete_extra = false;
  const bool can_get_attributes = !request.voucher && request.protocol != Protocol::bitswap &&
                                  request.protocol != Protocol::filecoin;
  return FetchTerms{.sequence = request.is_of_send ? 0 : version.sequence,
                    .profile = version.profile,
                    .needs_attributes = version.has_attributes && can_get_attributes};
}

Outcome fetch_version(Core& core, const GetRequest& request,
                      const std::optional<NameVersion>& version, const Cid& base,
                      const Watch& watch) {
  Result<Outcome> outcome = try_version(core, request, version, base, watch);
  return outcome ? *std::move(outcome) : outcome_of(outcome.error());
}

Outcome fetch_whole_version(Core& core, const GetRequest& request, const Watch& watch) {
  if (request.target.peer_name().empty() && !request.is_of_send)
    return fetch_version(core, request, std::nullopt, {}, watch);
  Result<Outcome> outcome = try_versions(core, request, watch);
  return outcome ? *std::move(outcome) : outcome_of(outcome.error());
}

}  // namespace dagferry::detail
