#include "node/fetch_plan.hpp"

#include "base/text.hpp"
#include "ipld/dag_cbor.hpp"
#include "ipld/fields.hpp"
#include "proto/graphsync/extensions.hpp"
#include "repo/attribute_lookup.hpp"
#include "repo/exclusions.hpp"
#include "repo/output/existing_entry.hpp"
#include "repo/output/output.hpp"
#include "repo/store.hpp"
#include "unixfs/path_filter.hpp"
#include "unixfs/path_guide.hpp"
#include "unixfs/selectors.hpp"

namespace dagferry {

// These names are part of the journal's format, so they stay.
// NOLINTBEGIN(misc-use-internal-linkage): they are found through their argument's namespace.

void list_fields(ByteRange& range, auto&& field) {
  field("from", range.from);
  field("to", range.to);
}

void list_fields(StartPoint& start, auto&& field) {
  field("path", start.path);
  field("offset", start.offset);
}

}  // namespace dagferry

namespace dagferry::detail {

void list_fields(FetchPlan::Extension& extension, auto&& field) {
  field("name", extension.name);
  field("value", extension.value);
}

void list_fields(FetchPlan& plan, auto&& field) {
  field("root", plan.root);
  field("target_path", plan.target_path);
  field("selector", plan.selector);
  field("bytes", plan.bytes);
  field("start", plan.start);
  field("priority", plan.priority);
  field("extensions", plan.extensions);
  field("kind", plan.kind);
  field("path", plan.path);
  field("overwrite", plan.overwrite);
  field("update", plan.update);
  field("delete_extra", plan.delete_extra);
  field("name_in_folder", plan.name_in_folder);
  field("allow_expansion", plan.allow_expansion);
  field("exclude", plan.exclude);
  field("umask", plan.umask);
  field("free_space_floor", plan.free_space_floor);
  field("request_key", plan.request_key);
  field("needs_attributes", plan.terms.needs_attributes);
}

// NOLINTEND(misc-use-internal-linkage)

namespace {

namespace fs = std::filesystem;
using Subset = ipld::Selector::Subset;

std::unexpected<Error> invalid(std::string_view why) {
  return fail(ErrorCode::invalid_argument, "{}", why);
}

Result<std::optional<Subset>> subset_of(const std::optional<ByteRange>& bytes) {
  if (!bytes) return std::nullopt;
  if ((bytes->from < 0) == (bytes->to < 0) && bytes->from > bytes->to) {
    return invalid("the range of bytes starts after its end");
  }
  const bool to_the_end = bytes->to == -1 || bytes->to == INT64_MAX;
  return Subset{bytes->from, to_the_end ? INT64_MAX : bytes->to + 1};
}

Result<ipld::Value> selector_at_target(const GetRequest& request, std::optional<Subset> subset) {
  if (!request.selector.empty()) {
    if (subset || request.scope != Scope::all) {
      return invalid("a selector cannot be combined with a scope or a range of bytes");
    }
    const auto query = TRY(ipld::Query::from_json(request.selector));
    if (request.destination.kind == Destination::Kind::files && !query.selector->is_whole_dag()) {
      return invalid("what a selector picks cannot be written as files; fetch it as a CAR (--car)");
    }
    return query.syntax;
  }
  if (request.scope == Scope::block) {
    if (subset) return invalid("a range of bytes cannot be combined with the scope 'block'");
    return ipld::Query::one_block().syntax;
  }
  if (subset || request.scope == Scope::entity) return unixfs::entity_selector(subset);
  return ipld::Query::whole_dag().syntax;
}

std::string normal_path(std::string_view path) {
  std::string normal;
  for (const char c : path) {
    if (c != '/' || (!normal.empty() && normal.back() != '/')) normal += c;
  }
  if (normal.ends_with('/')) normal.pop_back();
  return normal;
}

// Stored, so it must stay the same in later releases.
std::string key_of(const GetRequest& request, const ipld::Query& query) {
  using ipld::Value;
  const StartPoint start = request.start.value_or(StartPoint());
  const ipld::List parts{Value::integer(std::to_underlying(request.destination.kind)),
                         Value(request.target.root), query.syntax, Value(normal_path(start.path)),
                         Value(ipld::Integer{false, start.offset})};
  return to_hex(ipld::sha256(ipld::dag_cbor::encode(Value(parts))));
}

// A symlink that the user has put there is followed. One that a DAG has put there is not, or the
// next version could be written wherever the sender likes.
Result<std::string> absolute_destination(fs::path path, repo::Repo& repo) {
  if (path.empty()) return invalid("the destination's path is empty");
  const std::string shown = quote(path.native());
  FileSystem& file_system = repo.file_system();
  while (!path.has_filename() && path.has_relative_path()) path = path.parent_path();
  const bool names_a_folder =
      !path.has_filename() || path.filename() == "." || path.filename() == "..";
  const fs::path parent = path.has_parent_path() ? path.parent_path() : ".";
  const auto folder = file_system.resolve(names_a_folder ? path : parent);
  if (!folder) return fail_system("cannot write to " + shown, folder.error().number);
  if (names_a_folder) return *folder;

  std::string place = fs::path(*folder) / path.filename();
  const auto status = TRY(file_system.status_of(place));
  if (!status || !S_ISLNK(status->st_mode)) return place;
  repo::Reader blocks(repo, {});
  const auto link = TRY(repo::ExistingEntry::look_up(repo, blocks, place, *status));
  // Format 1 has no record of symlinks, but one of each destination.
  if (link.written() ? TRY(link.our_content()).has_value()
                     : std::ranges::any_of(TRY(repo.catalog().outputs_at(place)),
                                           &repo::OutputRecord::walked_to_end))
    return place;
  const auto followed = file_system.resolve(place);
  if (!followed) return fail_system("cannot follow the symlink " + shown, followed.error().number);
  return *followed;
}

std::string name_for_top(const Target& target) {
  const bool has_name =
      !target.path.empty() && target.path.back() != "." && target.path.back() != ".." &&
      !target.path.back().empty() &&
      target.path.back().find_first_of(std::string_view("/\0", 2)) == std::string::npos;
  if (has_name) return target.path.back();
  return target.peer_name().empty() ? target.root.to_string() : std::string(target.peer_name());
}

Result<void> place_destination(const GetRequest& request, repo::Repo& repo, FetchPlan& plan) {
  const Destination& wanted = request.destination;
  if (wanted.kind == Destination::Kind::blocks) {
    plan.can_be_stored = !wanted.store;
    return {};
  }
  if (wanted.store) return invalid("a block store takes blocks, not files or a CAR");
  std::error_code absent;
  // Such as /dev/null, or a named pipe.
  plan.can_be_stored = wanted.descriptor < 0 && !fs::is_other(fs::status(wanted.path, absent));
  plan.path =
      plan.can_be_stored ? TRY(absolute_destination(wanted.path, repo)) : wanted.path.string();
  const fs::path last = wanted.path.filename();
  if (plan.can_be_stored && (last.empty() || last == "." || last == "..")) {
    plan.name_in_folder = name_for_top(request.target);
    if (wanted.kind == Destination::Kind::car)
      plan.path = fs::path(plan.path) / (std::exchange(plan.name_in_folder, {}) + ".car");
  }
  return {};
}

// The source has applied an ignore file that came from it, and may since have changed it.
Result<std::vector<std::string>> own_ignore_patterns(const std::string& folder, repo::Repo& repo) {
  const std::string path = fmt::format("{}/{}", folder, repo::ignore_file_name);
  const auto status = repo.file_system().status_of(path).value_or(std::nullopt);
  if (!status) return {};
  repo::Reader blocks(repo, {});
  const auto file = TRY(repo::ExistingEntry::look_up(repo, blocks, path, *status));
  if (TRY(file.our_content())) return {};
  return repo::read_ignore_file(repo.file_system(), path);
}

Result<void> place_exclusions(const Destination& wanted, repo::Repo& repo, FetchPlan& plan) {
  if (plan.kind == Destination::Kind::files && plan.can_be_stored) {
    plan.exclude = TRY(own_ignore_patterns(plan.path, repo));
  } else if (!wanted.exclude.empty()) {
    return invalid("only files that are written to a path can be excluded");
  }
  std::ranges::copy(wanted.exclude, std::back_inserter(plan.exclude));
  TRY(IgnoreRules::of(plan.exclude));
  if (plan.exclude.empty()) return {};
  const Bytes both = ipld::dag_cbor::encode(
      ipld::Value(ipld::List{ipld::Value(plan.request_key), ipld::to_value(plan.exclude)}));
  plan.request_key = to_hex(ipld::sha256(both));
  return {};
}

}  // namespace

Result<FetchPlan> FetchPlan::make(const GetRequest& request) {
  const Target& target = request.target;
  if (target.root.empty()) return invalid("the request has no root");
  if (request.start && request.destination.kind == Destination::Kind::files) {
    return invalid("files cannot be written from a starting point; fetch a CAR or blocks");
  }
  TRY(graphsync::check_sendable(request.extensions));
  const auto subset = TRY(subset_of(request.bytes));
  const ipld::Query query =
      TRY(unixfs::path_query(target.path, TRY(selector_at_target(request, subset))));
  FetchPlan plan{.root = target.root,
                 .target_path = target.path,
                 .selector = ipld::dag_cbor::encode(query.syntax),
                 .bytes = request.bytes,
                 .start = request.start,
                 .priority = request.priority,
                 .kind = request.destination.kind,
                 .overwrite = request.destination.overwrite,
                 .update = request.destination.update,
                 .delete_extra = request.destination.delete_extra,
                 .dry_run = request.destination.dry_run,
                 .allow_expansion = request.destination.allow_expansion,
                 .free_space_floor = request.destination.free_space_floor,
                 .request_key = key_of(request, query)};
  for (const auto& [name, value] : request.extensions) plan.extensions.push_back({name, value});
  return plan;
}

Result<void> FetchPlan::place(const GetRequest& request, repo::Repo& repo) {
  TRY(place_destination(request, repo, *this));
  TRY(place_exclusions(request.destination, repo, *this));
  if (kind == Destination::Kind::files) umask = repo::current_umask();
  if (delete_extra && !update) return invalid("only an update can delete extra files");
  if (dry_run && (!update || request.detached))
    return invalid("only an update that is not detached can be a dry run");
  if (update && (kind != Destination::Kind::files || !can_be_stored || bytes))
    return invalid("only a whole file or a folder can be updated; give its path with -o");
  return {};
}

Bytes FetchPlan::encode() const { return ipld::dag_cbor::encode(ipld::to_value(*this)); }

Result<FetchPlan> FetchPlan::decode(ByteView stored) {
  FetchPlan plan;
  if (ipld::from_value(TRY(ipld::dag_cbor::decode(stored)), plan)) return plan;
  return fail(ErrorCode::corrupt, "the journal's record of what to fetch is damaged");
}

Result<fetch::Driver::Setup> FetchPlan::set_up(repo::Repo& repo, const Destination& given,
                                               std::stop_token stop) const {
  fetch::Driver::Setup setup{.info = {.root = root, .selector = selector, .priority = priority}};
  for (const Extension& extension : extensions)
    setup.info.extensions[extension.name] = extension.value;
  fetch::Wanted& wanted = setup.fetch.wanted;
  wanted = {root, TRY(ipld::Query::from_syntax(TRY(ipld::dag_cbor::decode(selector)))),
            target_path};
  setup.fetch.refreshes_attributes = update || overwrite;
  setup.fetch.find_attributes = [&repo](const Cid& tree, const std::vector<std::string>& under) {
    return repo::find_attributes(repo, tree, under, nullptr);
  };
  const IgnoreRules excluded = TRY(IgnoreRules::of(exclude));
  wanted.filter = excluded.empty() ? terms.filter : unixfs::make_path_filter(excluded);
  if (start) wanted.start = unixfs::guide_to(normal_path(start->path), start->offset);

  repo::OutputSpec spec{.root = root,
                        .request = request_key,
                        .path = path,
                        .name_in_folder = name_in_folder,
                        .overwrite = overwrite,
                        .update = update,
                        .delete_extra = delete_extra,
                        .dry_run = dry_run,
                        .excluded = excluded,
                        .umask = umask,
                        .free_space_floor = free_space_floor,
                        .target = {target_path.size(), TRY(subset_of(bytes)),
                                   allow_expansion ? "" : "--allow-expansion"},
                        .descriptor = given.descriptor,
                        .stop = std::move(stop),
                        .sharing = terms.sharing,
                        .needs_attributes = terms.needs_attributes,
                        .base = terms.base};
  if (!repo.store().empty()) setup.save_interval_min = repo::store_save_interval;
  std::unique_ptr<storage::Destination>& output = setup.fetch.destination;
  if (kind == Destination::Kind::blocks) {
    output = can_be_stored ? repo::make_block_output(repo, std::move(spec))
                           : repo::make_application_output(repo, given.store);
  } else if (kind == Destination::Kind::car) {
    output = (can_be_stored ? repo::make_car_output : repo::make_car_stream)(repo, std::move(spec));
  } else {
    output =
        (can_be_stored ? repo::make_tree_output : repo::make_file_stream)(repo, std::move(spec));
  }
  return setup;
}

}  // namespace dagferry::detail
