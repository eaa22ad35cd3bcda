// The routes under /imports.

#include "api/body.hpp"
#include "api/routes.hpp"
#include "api/values.hpp"
#include "dagferry/address.hpp"

namespace dagferry::api {
namespace {

Result<std::filesystem::path> source_in(const Body& body) {
  if (std::string url = TRY(body.text("path")); is_object_url(url)) return url;
  std::filesystem::path path = TRY(body.absolute_path("path"));
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  if (error) return fail_system("cannot read " + quote(path.native()), error.value());
  // A pipe or a device could hold the thread for ever.
  if (is_directory(status) || is_regular_file(status)) return path;
  return fail(ErrorCode::invalid_argument, "{} is not a file or a folder", quote(path.native()));
}

void add_result(Json& object, const Added& added) {
  for (const Root& root : added.roots)
    object["subjects"].push_back(root.name.empty() ? root.cid.to_string() : "@" + root.name);
  if (added.skipped.count > 0) {
    const SkippedEntry& first = added.skipped.entries.front();
    object["warnings"].push_back(
        fmt::format("it leaves out what could not be read ({}), first {}: {}", added.skipped.count,
                    quote(first.path), first.reason));
  }
  if (added.missing.count > 0) {
    object["warnings"].push_back(
        fmt::format("the DAG is partial: it lacks {}", count_of(added.missing.count, "block")));
  }
}

Json import_as_json(const Imports::State& state) {
  Json object{{"number", state.number},
              {"bytes", state.progress.bytes},
              {"total_bytes", json_or_null(state.progress.total_bytes)},
              {"finished", state.result.has_value()},
              {"subjects", Json::array()},
              {"warnings", state.warnings},
              {"error", nullptr}};
  set_name(object, "path", state.path);
  if (!state.result) return object;
  if (const Result<Added>& added = *state.result) {
    add_result(object, *added);
  } else {
    object["error"] = error_as_json(added.error());
  }
  return object;
}

}  // namespace

Result<Response> get_imports(const Call& call) {
  Json imports = Json::array();
  for (const Imports::State& state : call.imports.list()) imports.push_back(import_as_json(state));
  return json_response({{"imports", imports}});
}

Result<Response> start_import(const Call& call) {
  const Body body = TRY(Body::parse(call.request.body));
  TRY(body.check_names({"path", "name", "private", "copy", "exclude"}));
  AddRequest request;
  request.path = TRY(source_in(body));
  if (body.has("name")) request.name = TRY(parse_peer_name(TRY(body.text("name"))));
  TRY(body.read("private", request.is_private, "true or false"));
  TRY(body.read("copy", request.options.copy, "true or false"));
  TRY(body.read("exclude", request.options.exclude.patterns, "a list of strings"));
  return json_response(import_as_json(TRY(call.imports.start(std::move(request)))), 202);
}

Result<Response> cancel_import(const Call& call) {
  return json_response(import_as_json(TRY(call.imports.cancel(TRY(parse_count(call.id))))));
}

}  // namespace dagferry::api
