#include "options.hpp"

#include <nanobind/stl/filesystem.h>

#include <cmath>

#include "dagferry/text.hpp"

namespace dagferry::python {
namespace {

[[noreturn]] void refuse(const std::string& why) { raise({ErrorCode::invalid_argument, why}); }

// The value may be a secret, so only its type is named.
template <typename T>
T convert(nb::handle value, const char* name, const char* expected) {
  T converted{};
  if (nb::try_cast(value, converted)) return converted;
  PyErr_Format(PyExc_TypeError, "%s must be %s, and cannot be this %s", name, expected,
               Py_TYPE(value.ptr())->tp_name);
  throw nb::python_error();
}

nb::handle given(const nb::dict& options, const char* name) {
  const nb::handle value = PyDict_GetItemString(options.ptr(), name);
  return value.is_valid() && !value.is_none() ? value : nb::handle();
}

std::string as_text(nb::handle value, const char* name) {
  return convert<std::filesystem::path>(value, name, "text without null characters").native();
}

std::string text_in(const nb::dict& options, const char* name) {
  const nb::handle value = given(options, name);
  return value.is_valid() ? as_text(value, name) : "";
}

// One text counts as a list of one, and not as its letters.
std::vector<std::string> as_texts(nb::handle value, const char* name) {
  if (nb::isinstance<nb::str>(value) || nb::isinstance<nb::bytes>(value) ||
      !nb::hasattr(value, "__iter__"))
    return {as_text(value, name)};
  std::vector<std::string> texts;
  for (const nb::handle one : value) texts.push_back(as_text(one, name));
  return texts;
}

std::vector<std::string> texts_in(const nb::dict& options, const char* name) {
  const nb::handle value = given(options, name);
  return value.is_valid() ? as_texts(value, name) : std::vector<std::string>();
}

bool flag_in(const nb::dict& options, const char* name) {
  const nb::handle value = given(options, name);
  return value.is_valid() && convert<bool>(value, name, "True or False");
}

std::optional<std::uint64_t> count_in(const nb::dict& options, const char* name) {
  const nb::handle value = given(options, name);
  if (!value.is_valid()) return std::nullopt;
  return convert<std::uint64_t>(value, name, "an int that is not negative");
}

MonitorOptions monitor_in(const nb::dict& options) {
  constexpr double seconds_max = 1e9;
  MonitorOptions monitor;
  const nb::handle value = given(options, "timeout");
  if (!value.is_valid()) return monitor;
  const auto seconds = convert<double>(value, "timeout", "a number of seconds");
  if (std::isnan(seconds) || seconds <= 0) refuse("the timeout must be above zero");
  monitor.accept_timeout = monitor.idle_timeout = std::chrono::ceil<std::chrono::milliseconds>(
      std::chrono::duration<double>(std::min(seconds, seconds_max)));
  monitor.complete_timeout = std::min(monitor.complete_timeout, monitor.idle_timeout);
  return monitor;
}

std::optional<Profile> profile_in(const nb::dict& options) {
  const std::string name = text_in(options, "profile");
  if (name.empty()) return std::nullopt;
  if (name == "unixfs-v1-2025") return Profile::unixfs_v1_2025;
  if (name == "unixfs-v0-2015") return Profile::unixfs_v0_2015;
  if (name == "sync") return Profile::sync;
  refuse("there is no profile " + quote(name) + "; use unixfs-v1-2025, unixfs-v0-2015 or sync");
}

Cid parse_root(const std::string& text) {
  const Target target = value_or_raise(Target::parse(text));
  if (target.path.empty() && target.name.empty()) return target.root;
  refuse(quote(text) + " is neither a path that exists nor a CID");
}

}  // namespace

Request Request::of(const nb::dict& options) {
  Request request;
  GetRequest& get = request.get;
  get.sources = texts_in(options, "sources");
  get.rate_limit = count_in(options, "rate_limit").value_or(0);
  get.monitor = monitor_in(options);
  if (const std::string what = text_in(options, "what"); Ticket::resembles(what)) {
    request.ticket = value_or_raise(Ticket::parse(what));
    value_or_raise(request.ticket->apply_to(get));
  } else {
    get.target = value_or_raise(Target::parse(what));
  }
  get.search = get.sources.empty() && get.target.gateway.empty() && get.target.peer_name().empty();
  if (get.token.empty()) get.token = text_in(options, "token");
  return request;
}

Request Request::under(nb::handle path) const {
  Request request = *this;
  for (std::string& name : as_texts(path, "the path"))
    request.get.target.path.push_back(std::move(name));
  return request;
}

// A sender may have chosen it, so it must not lead out of the working folder.
std::string Request::copy_name() const {
  const Target& target = get.target;
  std::string name = target.name.empty() ? target.root.to_string() : target.name;
  if (!target.peer_name().empty()) name = target.peer_name();
  if (!target.path.empty()) name = target.path.back();
  if (target.path.empty() && ticket) name = value_or_raise(ticket->copy_name());
  std::error_code absent;
  if (name == "." || name == ".." || name.contains('/') || name.contains('\0') ||
      (ticket && std::filesystem::is_symlink(name, absent)))
    refuse(quote(name) + " cannot name the destination; give one with to=");
  return name;
}

std::filesystem::path path_in(const nb::dict& options, const char* name) {
  return text_in(options, name);
}

NodeOptions node_options(const nb::dict& options) {
  NodeOptions node;
  node.routing = {.routers = texts_in(options, "routers"),
                  .bootstrap = texts_in(options, "bootstrap")};
  if (const std::string network = text_in(options, "network"); !network.empty())
    node.routing.network = value_or_raise(parse_network(network));
  return node;
}

Destination destination(const nb::dict& options) {
  return {.kind = flag_in(options, "car") ? Destination::Kind::car : Destination::Kind::files,
          .path = path_in(options, "to"),
          .overwrite = flag_in(options, "overwrite"),
          .update = flag_in(options, "update"),
          .delete_extra = flag_in(options, "delete"),
          .dry_run = flag_in(options, "dry_run"),
          .allow_expansion = flag_in(options, "allow_expansion"),
          .free_space_floor = count_in(options, "min_free"),
          .exclude = texts_in(options, "exclude")};
}

ExcludeOptions exclude_options(const nb::dict& options) { return {texts_in(options, "exclude")}; }

AddRequest add_request(const nb::dict& options) {
  return {.path = path_in(options, "path"),
          .options = {.profile = profile_in(options),
                      .copy = flag_in(options, "copy"),
                      .exclude = exclude_options(options)},
          .name = text_in(options, "name"),
          .only_hash = flag_in(options, "only_hash")};
}

PushRequest push_request(const nb::dict& options) {
  const std::string root = text_in(options, "root");
  return {.root = root.empty() ? Cid() : parse_root(root),
          .addresses = texts_in(options, "to"),
          .name = text_in(options, "called"),
          .token = text_in(options, "token"),
          .rate_limit = count_in(options, "rate_limit").value_or(0),
          .monitor = monitor_in(options)};
}

ServeOptions serve_options(const nb::dict& options) {
  ServeOptions serve{.listen = texts_in(options, "listen"),
                     .accept_push = texts_in(options, "accept_push"),
                     .inbox = path_in(options, "inbox"),
                     .tokens = texts_in(options, "tokens"),
                     .push_quota = count_in(options, "push_quota"),
                     .relays = texts_in(options, "relays"),
                     .announce = flag_in(options, "announce"),
                     .watch = flag_in(options, "watch")};
  if (given(options, "allow").is_valid()) serve.allow = texts_in(options, "allow");
  AddRequest source = add_request(options);
  for (const std::string& path : texts_in(options, "paths")) {
    source.path = path;
    serve.sources.push_back(source);
  }
  if (!source.name.empty() && serve.sources.size() != 1) refuse("a name needs exactly one path");
  return serve;
}

EventFilter event_filter(const nb::dict& options) {
  return {.peer = text_in(options, "peer"), .blocks = flag_in(options, "blocks")};
}

}  // namespace dagferry::python
