#include "commands/tokens.hpp"
#include "commands/transfer_report.hpp"
#include "dagferry/address.hpp"
#include "dagferry/text.hpp"
#include "ui/gap_report.hpp"

namespace dagferry::app {
namespace {

// A CAR is pushed as the DAG inside it, so the name loses its ".car".
std::string name_to_push(const std::filesystem::path& path, bool as_file) {
  std::error_code error;
  std::filesystem::path whole = std::filesystem::absolute(path, error).lexically_normal();
  if (!whole.has_filename()) whole = whole.parent_path();
  const bool is_car =
      !as_file && whole.extension() == ".car" && !std::filesystem::is_directory(whole, error);
  return is_car ? whole.stem() : whole.filename();
}

Result<void> find_source(const Context& context, PushRequest& request, Skipped& skipped) {
  const std::string& word = context.arguments.paths.front();
  AddRequest source = context.add_request(word);
  std::error_code absent;
  if (source.descriptor < 0 && !is_object_url(word) &&
      !std::filesystem::exists(std::filesystem::symlink_status(source.path, absent))) {
    const auto target = Target::parse(word);
    if (!target || !target->path.empty() || !target->name.empty()) {
      return fail(ErrorCode::invalid_argument, "{} is neither a path that exists nor a CID",
                  quote(word));
    }
    request.root = target->root;
    return {};
  }
  source.share = false;
  const Added added = TRY(context.add(source));
  if (added.roots.size() != 1) {
    return fail(ErrorCode::invalid_argument,
                "{} names {} roots; add it, and push each CID that you want", quote(word),
                added.roots.size());
  }
  request.root = added.roots.front().cid;
  skipped = added.skipped;
  if (skipped.count > 0) {
    context.console.warn(
        fmt::format("the push leaves out what could not be read ({})", skipped.count));
    tell_skipped(context.console, skipped);
  }
  if (source.descriptor < 0) request.name = name_to_push(source.path, source.options.as_file);
  return {};
}

}  // namespace

Result<int> run_push(const Context& context) {
  const Arguments& arguments = context.arguments;
  PushRequest request{.addresses = arguments.request.sources,
                      .rate_limit = arguments.rates.both,
                      .monitor = arguments.monitor,
                      .detached = arguments.detach};
  if (request.detached) TRY(require_daemon(context));
  TRY(add_tokens(context, request));
  Skipped skipped;
  TRY(find_source(context, request, skipped));
  if (request.detached) {
    const Watch watch{.stop = context.caller.stop};
    TRY(leave_with_daemon(context, TRY(context.node.start_push(request, watch))));
    return skipped.count > 0 ? exit_partial : exit_ok;
  }

  const auto started = std::chrono::steady_clock::now();
  Outcome outcome = context.with_progress(
      arguments.json, [&](const Watch& watch) { return context.node.push(request, watch); });
  if (outcome.status == Outcome::Status::interrupted && context.caller.is_handed_back())
    return exit_interrupted;
  if (skipped.count > 0 && outcome.status == Outcome::Status::completed)
    outcome.status = Outcome::Status::partial;
  const Skipped by_peer = outcome.skipped;
  outcome.skipped.count += skipped.count;
  outcome.skipped.entries.insert(outcome.skipped.entries.begin(), skipped.entries.begin(),
                                 skipped.entries.end());
  if (arguments.json) print_done(context.console, request.root, outcome);
  if (outcome.error) return report_unfinished(context, outcome);
  if (!arguments.json) context.console.print(request.root.to_string());
  if (by_peer.count > 0) {
    context.console.warn(
        fmt::format("the peer could not make all entries ({} left out)", by_peer.count));
    tell_skipped(context.console, by_peer);
  }
  if (outcome.missing.count > 0 && outcome.status == Outcome::Status::partial) {
    context.console.warn(fmt::format("the push is partial: the peer has {}, and we lack {} more",
                                     format_amount(outcome.progress), outcome.missing.count));
    tell_missing(context.console, outcome.missing);
    return exit_partial;
  }
  if (outcome.status == Outcome::Status::partial) return exit_partial;
  if (!arguments.json) {
    context.console.tell(fmt::format(
        "The peer has all {} ({})", format_amount(outcome.progress),
        format_effort(outcome, "it had them already", std::chrono::steady_clock::now() - started)));
  }
  return exit_ok;
}

}  // namespace dagferry::app
