#include "node/fetch_plan.hpp"

#include "base/text.hpp"
#include "ipld/dag_cbor.hpp"
#include "node/core.hpp"
#include "store/output.hpp"
#include "unixfs/path_guide.hpp"
#include "unixfs/selectors.hpp"

namespace dagferry::detail {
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
std::string request_key(const GetRequest& request, const ipld::Query& query) {
  using ipld::Value;
  const StartPoint start = request.start.value_or(StartPoint());
  const ipld::List parts{Value::integer(std::to_underlying(request.destination.kind)),
                         Value(request.target.root), query.syntax, Value(normal_path(start.path)),
                         Value(ipld::Integer{false, start.offset})};
  return to_hex(ipld::sha256(ipld::dag_cbor::encode(Value(parts))));
}

// Resolves the parents, and leaves the last name alone: a symlink there is not followed.
Result<std::string> absolute_destination(fs::path path) {
  if (path.empty()) return invalid("the destination's path is empty");
  const std::string shown = quote(path.native());
  while (!path.has_filename() && path.has_relative_path()) path = path.parent_path();
  const bool names_a_folder =
      !path.has_filename() || path.filename() == "." || path.filename() == "..";
  std::error_code error;
  const fs::path parent = path.has_parent_path() ? path.parent_path() : ".";
  const fs::path resolved =
      names_a_folder ? fs::canonical(path, error) : fs::canonical(parent, error) / path.filename();
  if (error) return fail_system("cannot write to " + shown, error.value());
  return resolved.string();
}

Result<std::unique_ptr<ipld::Destination>> make_destination(const Destination& wanted,
                                                            store::Repo& repo,
                                                            store::OutputSpec spec) {
  if (wanted.kind == Destination::Kind::blocks) {
    if (wanted.store) return store::make_application_output(repo, wanted.store);
    return store::make_block_output(repo, std::move(spec));
  }
  if (wanted.store) return invalid("a block store takes blocks, not files or a CAR");
  const bool is_car = wanted.kind == Destination::Kind::car;
  std::error_code absent;
  // Such as /dev/null, or a named pipe.
  if (wanted.descriptor >= 0 || fs::is_other(fs::status(wanted.path, absent))) {
    spec.descriptor = wanted.descriptor;
    spec.path = wanted.path;
    return (is_car ? store::make_car_stream : store::make_file_stream)(repo, std::move(spec));
  }
  spec.path = TRY(absolute_destination(wanted.path));
  return (is_car ? store::make_car_output : store::make_tree_output)(repo, std::move(spec));
}

}  // namespace

Result<FetchPlan> FetchPlan::make(const GetRequest& request, store::Repo& repo,
                                  std::stop_token stop) {
  const Target& target = request.target;
  if (target.root.empty()) return invalid("the request has no root");
  if (request.idle_timeout.count() <= 0) return invalid("the idle timeout must be above zero");
  if (request.start && request.destination.kind == Destination::Kind::files) {
    return invalid("files cannot be written from a starting point; fetch a CAR or blocks");
  }
  TRY(graphsync::check_sendable(request.extensions));
  FetchPlan plan;
  for (const std::string& source : request.sources)
    plan.sources.push_back(TRY(parse_source(source)));

  const auto subset = TRY(subset_of(request.bytes));
  ipld::Query query =
      TRY(unixfs::path_query(target.path, TRY(selector_at_target(request, subset))));
  plan.destination = TRY(make_destination(request.destination, repo,
                                          {.root = target.root,
                                           .request = request_key(request, query),
                                           .overwrite = request.destination.overwrite,
                                           .target = {target.path.size(), subset},
                                           .stop = std::move(stop)}));
  plan.wanted = {target.root, std::move(query), target.path};
  if (request.start) {
    plan.wanted.start = unixfs::guide_to(normal_path(request.start->path), request.start->offset);
  }
  return plan;
}

}  // namespace dagferry::detail
