// The missing blocks and skipped entries of a partial result, for people and as JSON.
#pragma once

#include "dagferry/progress.hpp"
#include "ui/console.hpp"

namespace dagferry::app {

Json missing_as_json(const Missing& missing);
void tell_missing(Console& console, const Missing& missing);
Json skipped_as_json(const Skipped& skipped);
void tell_skipped(Console& console, const Skipped& skipped);

}  // namespace dagferry::app
