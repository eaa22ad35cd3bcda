// `rm`, `gc`, `verify` and `doctor`.

#include <algorithm>

#include "commands/commands.hpp"
#include "dagferry/names.hpp"
#include "dagferry/text.hpp"
#include "dagferry/upkeep.hpp"

namespace dagferry::app {
namespace {

void print_findings(const Context& context, const std::vector<Finding>& findings) {
  for (const Finding& finding : findings) {
    if (context.arguments.json) {
      context.console.print_event("finding", api::finding_as_json(finding));
    } else {
      context.console.print(fmt::format("{:<8} {}\n{:<8} To do: {}", to_string(finding.severity),
                                        finding.message, "", finding.remedy));
    }
  }
}

void print_result(const Context& context, const Json& fields, const std::string& text) {
  context.arguments.json ? context.console.print_event("done", fields)
                         : context.console.print(text);
}

Json error_for(std::uint64_t faults) {
  if (faults == 0) return nullptr;
  return api::error_as_json(Error{ErrorCode::corrupt, "found " + count_of(faults, "fault")});
}

}  // namespace

// As with rm(1), one that fails does not spare the others.
Result<int> run_rm(const Context& context) {
  std::optional<Error> failure;
  for (const Target& target : context.arguments.targets) {
    const std::string_view name = target.peer_name();
    const Result<void> removed =
        name.empty() ? Upkeep(context.node).remove(target.root)
                     : Names(context.node).remove(name, {.stop = context.caller.stop});
    if (!removed) {
      if (failure) context.console.warn(failure->message);
      failure = removed.error();
      continue;
    }
    const std::string subject = name.empty() ? target.root.to_string() : target.name;
    print_result(
        context, name.empty() ? Json{{"root", subject}} : Json{{"name", name}},
        fmt::format("Forgot {}. Your files stay, and 'dagferry gc' gives the repo's space back.",
                    subject));
  }
  if (failure) return std::unexpected(*failure);
  return exit_ok;
}

Result<int> run_gc(const Context& context) {
  const Collected collected = TRY(context.with_progress(
      false, [&](const Watch& watch) { return Upkeep(context.node).collect(watch); }));
  if (collected.skipped_packs > 0) {
    context.console.warn(
        fmt::format("left alone {} that is being written, or has a block for which the disk has no "
                    "room; run gc again later",
                    count_of(collected.skipped_packs, "pack")));
  }
  print_result(
      context,
      {{"blocks", collected.blocks},
       {"bytes", collected.bytes},
       {"pushes", collected.pushes},
       {"skipped_packs", collected.skipped_packs}},
      fmt::format("Gave back {}: {} that nothing needs{}.", format_size(collected.bytes),
                  count_of(collected.blocks, "block"),
                  collected.pushes == 0 ? ""
                                        : fmt::format(", and what unfinished pushes had left ({})",
                                                      collected.pushes)));
  return exit_ok;
}

Result<int> run_verify(const Context& context) {
  const std::optional<Target>& target = context.arguments.target;
  const auto verify = [&](const Watch& watch) -> Result<Verified> {
    std::optional<Cid> root;
    if (target) root = TRY(context.node.resolve_name({.target = *target}, watch)).root;
    return Upkeep(context.node).verify(root, watch);
  };
  const Verified verified = TRY(context.with_progress(false, verify));
  print_findings(context, verified.faults);
  const std::uint64_t faults = verified.fault_count;
  print_result(context,
               {{"blocks", verified.blocks},
                {"bytes", verified.bytes},
                {"faults", faults},
                {"error", error_for(faults)}},
               fmt::format("Checked {} in {}: {}.", format_size(verified.bytes),
                           count_of(verified.blocks, "block"),
                           faults == 0 ? "all are sound" : count_of(faults, "fault")));
  return faults == 0 ? exit_ok : exit_failed;
}

Result<int> run_doctor(const Context& context) {
  const Diagnostics diagnostics(context.node);
  const auto examine = [&](const Watch& watch) -> Result<std::vector<Finding>> {
    if (context.arguments.repair) TRY(Upkeep(context.node).repair(watch));
    return diagnostics.examine(watch);
  };
  const std::vector<Finding> findings = TRY(context.with_progress(false, examine));
  print_findings(context, findings);
  const auto faults = static_cast<std::uint64_t>(
      std::ranges::count(findings, Finding::Severity::fault, &Finding::severity));
  const std::uint64_t warnings = findings.size() - faults;
  const NodeStats stats = diagnostics.totals();
  print_result(
      context, {{"faults", faults}, {"warnings", warnings}, {"error", error_for(faults)}},
      fmt::format(
          "Compared {}, {}, {} of reservations and the store: {}.",
          count_of(stats.transfers, "live transfer"),
          count_of(stats.incoming + stats.outgoing, "request"), format_size(stats.reserved_bytes),
          findings.empty() ? "all is well"
                           : count_of(faults, "fault") + " and " + count_of(warnings, "warning")));
  return faults == 0 ? exit_ok : exit_failed;
}

}  // namespace dagferry::app
