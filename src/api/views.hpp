// The JSON that the admin API and the command line both give. Its fields stay for good.
#pragma once

#include <nlohmann/json.hpp>

#include "dagferry/diagnostics.hpp"
#include "dagferry/node.hpp"

namespace dagferry::api {

using Json = nlohmann::ordered_json;

// On one line, in ASCII. Bytes that are not UTF-8 become U+FFFD.
std::string dump(const Json& value);

template <typename T>
Json json_or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}
// Sets `key`. Beside it go `<key>_hex` if the bytes are not UTF-8 and so cannot be told exactly,
// and `<key>_escaped` if they are not safe to show.
void set_name(Json& object, const std::string& key, const std::string& bytes);

Time calendar_now();
// RFC 3339, in UTC.
std::string format_time(Time time);
// "in 5 s", "2 min ago"
std::string time_until(Time time, Time now);
// For a live transfer: what happens next, and when.
std::string what_is_next(const TransferInfo& transfer, Time now);
std::string_view name_of(Root::Origin origin);
std::string_view name_of(Entry::Type type);

template <typename Enum>
Json name_or_null(const std::optional<Enum>& value) {
  return value ? Json(to_string(*value)) : Json();
}

Json error_as_json(const std::optional<Error>& error);
Json transfer_as_json(const TransferInfo& transfer, bool with_history);
Json peer_as_json(const PeerStats& peer, bool with_requests);
Json fleet_node_as_json(const FleetNode& node);
Json root_as_json(const Root& root);
Json entry_as_json(const Entry& entry);
// It has no token.
Json access_as_json(const AccessRules& rules);
Json version_as_json(const NameVersion& version);
Json finding_as_json(const Finding& finding);
Json stats_as_json(const NodeStats& stats);
// The event's name, and its data.
std::pair<std::string_view, Json> event_as_json(const Event& event);

// Those that need a look come first.
void sort_by_urgency(std::vector<PeerStats>& peers);

}  // namespace dagferry::api
