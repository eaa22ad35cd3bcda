// The routes under /shares.

#include <algorithm>

#include "api/fetch_command.hpp"
#include "api/grant_views.hpp"
#include "api/routes.hpp"
#include "dagferry/names.hpp"
#include "dagferry/upkeep.hpp"
#include "node/access/tickets.hpp"
#include "node/listener.hpp"
#include "node/listing.hpp"
#include "node/shared_roots.hpp"

namespace dagferry::api {
namespace {

using detail::SharedRoot;

// One version of a name can be had by its CID.
Result<SharedRoot> find_shared_root(const Call& call) {
  const std::vector<SharedRoot> all =
      TRY(detail::list_shared_roots(detail::Core::of(call.node).repo()));
  const Target target = TRY(Target::parse(call.id));
  const std::string subject = target.name.empty() ? target.root.to_string() : target.name;
  const auto found = std::ranges::find(all, subject, &SharedRoot::subject);
  if (found != all.end()) return *found;
  for (const SharedRoot& one : all) {
    const auto version = std::ranges::find(one.roots, target.root, &Root::cid);
    if (version != one.roots.end()) return SharedRoot{subject, {*version}};
  }
  return fail(ErrorCode::not_found, "{} is not a root or a name of this repo", quote(subject));
}

bool is_chosen(const SharedRoot& shared, const std::string& search,
               const std::vector<std::string_view>& roots) {
  return std::ranges::any_of(shared.roots, [&](const Root& root) {
    const std::string cid = root.cid.to_string();
    if (!roots.empty() && std::ranges::find(roots, cid) == roots.end()) return false;
    return search.empty() ||
           lower_case(fmt::format("{}\n{}\n{}", shared.subject, cid, root.path.native()))
               .contains(search);
  });
}

// Describes shared roots as the node serves them now.
class ShareViews {
 public:
  static Result<ShareViews> of(Node& node) {
    detail::Core& core = detail::Core::of(node);
    const auto addresses =
        detail::with_peer_id(detail::current_addresses(core), TRY(core.identity().peer_id()));
    return ShareViews(node, addresses.empty() ? "ADDRESS" : addresses.front());
  }

  [[nodiscard]] Result<Json> describe(const SharedRoot& shared, bool with_ticket) const {
    Root root = shared.roots.front();
    const detail::Audience audience = TRY(audiences_.of(root));
    Json object{{"subject", shared.subject},
                {"roots", Json::array()},
                {"access", audience.rules ? access_as_json(*audience.rules) : Json()},
                {"grants", Json::array()},
                {"command", nullptr}};
    for (const Root& one : shared.roots) object["roots"].push_back(root_as_json(one));
    bool needs_no_secret = audience.rules.has_value();
    bool has_name = audience.has_name;
    for (const auto& [grant, is_in_force] : audience.grants) {
      object["grants"].emplace_back(grant_as_json(grant))["served"] = is_in_force;
      if (!is_in_force || grant.peer.empty() || audience.rules) continue;
      needs_no_secret = true;
      has_name = has_name || !grant.name.empty();
    }
    if (with_ticket) object["ticket"] = nullptr;
    if (!needs_no_secret) return object;
    if (!has_name || !shared.subject.starts_with('@')) root.name.clear();
    object["command"] =
        fetch_command(root, source_words(address_, audience.rules.value_or(AccessRules())),
                      {.as_file = !shared.is_car});
    if (with_ticket) object["ticket"] = TRY(ticket_for(root));
    return object;
  }

 private:
  ShareViews(Node& node, std::string address)
      : core_(&detail::Core::of(node)), audiences_(node), address_(std::move(address)) {}

  [[nodiscard]] Result<std::string> ticket_for(const Root& root) const {
    Ticket ticket = TRY(detail::make_ticket(
        *core_, {.root = root.name.empty() ? root.cid : Cid(), .name = root.name}));
    TRY(detail::name_copy(core_->repo(), ticket));
    return ticket.encode();
  }

  detail::Core* core_;
  detail::Audiences audiences_;
  std::string address_;
};

}  // namespace

Result<Response> get_shares(const Call& call) {
  const Page page = TRY(page_of(call.request));
  const std::string search = lower_case(call.request.parameter("search"));
  const std::string roots = call.request.parameter("root");
  std::vector<SharedRoot> all = TRY(detail::list_shared_roots(detail::Core::of(call.node).repo()));
  std::erase_if(all, [&search, cids = split(roots, ",")](const SharedRoot& one) {
    return !is_chosen(one, search, cids);
  });
  const ShareViews views = TRY(ShareViews::of(call.node));
  Json shares = Json::array();
  for (std::size_t at = page.offset; at < std::min(all.size(), page.offset + page.limit); ++at)
    shares.push_back(TRY(views.describe(all[at], false)));
  return json_response({{"total", all.size()}, {"shares", shares}});
}

Result<Response> get_share(const Call& call) {
  return json_response(
      TRY(TRY(ShareViews::of(call.node)).describe(TRY(find_shared_root(call)), true)));
}

Result<Response> get_entries(const Call& call) {
  const Page page = TRY(page_of(call.request));
  Target target{.root = TRY(find_shared_root(call)).roots.front().cid};
  const std::string path = call.request.parameter("path");
  for (const std::string_view name : split(path, "/")) target.path.emplace_back(name);
  Json entries = Json::array();
  const std::size_t total =
      TRY(detail::list_entries(detail::Core::of(call.node).repo(), target, page.offset, page.limit,
                               [&entries](const Entry& entry, std::uint64_t claimed_bytes) {
                                 entries.emplace_back(entry_as_json(entry))["claimed_bytes"] =
                                     claimed_bytes > 0 ? Json(claimed_bytes) : Json();
                               }));
  Json answer{{"total", total}, {"entries", entries}};
  set_name(answer, "path", path);
  return json_response(answer);
}

Result<Response> remove_share(const Call& call) {
  const SharedRoot shared = TRY(find_shared_root(call));
  TRY(shared.subject.starts_with('@')
          ? Names(call.node).remove(shared.subject, {.stop = call.request.stop})
          : Upkeep(call.node).remove(shared.roots.front().cid));
  return json_response({{"removed", shared.subject}});
}

}  // namespace dagferry::api
