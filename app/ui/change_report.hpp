// What a fetch did to its destination, or would do, for people and as JSON.
#pragma once

#include "dagferry/progress.hpp"
#include "ui/console.hpp"

namespace dagferry::app {

Json changes_as_json(const Changes& changes);
// "2 added, 1 changed, 0 removed, 1 kept as a conflict"
std::string format_counts(const Changes& changes);
// A dry run's plan, on standard output.
void print_plan(Console& console, const Changes& changes);
// Names what an update removed, and what it kept of the user's.
void tell_removals_and_conflicts(Console& console, const Changes& changes);

}  // namespace dagferry::app
