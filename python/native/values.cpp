#include "values.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>

#include <utility>

#include "dagferry/text.hpp"

namespace dagferry::python {
namespace {

nb::object class_called(const char* name) {
  return nb::module_::import_("dagferry._values").attr(name);
}

nb::object text_or_none(std::string_view text) {
  return text.empty() ? nb::none() : to_python(text);
}

nb::object cid_or_none(const Cid& cid) {
  return cid.empty() ? nb::none() : to_python(cid.to_string());
}

nb::object exception_of(const Error& error, nb::handle outcome) {
  return class_called("error_of")(to_python(to_string(error.code)), to_python(error.message),
                                  outcome);
}

std::string_view name_of(Event::Kind kind) {
  constexpr std::array names{"request_queued",  "request_started",    "block_queued",
                             "block_sent",      "block_failed",       "block_received",
                             "receive_error",   "response_completed", "cancelled_by_peer",
                             "response_failed", "request_finished",   "transfer_changed",
                             "access_refused"};
  static_assert(names.size() == std::to_underlying(Event::Kind::access_refused) + 1);
  return names.at(std::to_underlying(kind));
}

}  // namespace

nb::object to_python(std::string_view text) {
  PyObject* decoded =
      PyUnicode_DecodeFSDefaultAndSize(text.data(), static_cast<Py_ssize_t>(text.size()));
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal(decoded);
}

nb::object to_python(const Progress& progress) {
  return class_called("Progress")(to_python(to_string(progress.phase)), progress.blocks,
                                  progress.bytes, progress.total_bytes, progress.wire_bytes);
}

nb::object to_python(const Entry& entry) {
  constexpr std::array types{"file", "folder", "symlink", "other", "missing"};
  return class_called("Entry")(to_python(entry.name), cid_or_none(entry.cid),
                               types.at(std::to_underlying(entry.type)), entry.size);
}

nb::object to_python(const Change& change) {
  return class_called("Change")(to_python(to_string(change.kind)), to_python(change.path),
                                text_or_none(change.kept_as));
}

nb::object to_python(const Event& event) {
  const bool is_of_transfer = event.kind == Event::Kind::transfer_changed;
  return class_called("Event")(
      to_python(name_of(event.kind)), to_python(event.peer), text_or_none(event.transfer),
      is_of_transfer ? to_python(to_string(event.transfer_status)) : nb::none(),
      cid_or_none(is_of_transfer ? event.transfer_root : event.block.cid),
      is_of_transfer ? event.transfer_bytes : event.block.size,
      event.error ? exception_of(*event.error, nb::none()) : nb::none(), event.dropped_before);
}

void raise(const Error& error, nb::handle outcome) {
  const nb::object exception = exception_of(error, outcome);
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
  throw nb::python_error();
}

Result<void> check_whole(const Missing& missing, const Skipped& skipped) {
  const auto partial = [](ErrorCode code, std::string message, const std::string& reason) {
    if (!reason.empty()) message += ": " + reason;
    return std::unexpected(Error{code, "the result is partial: " + message});
  };
  if (missing.count > 0) {
    const MissingLink first = missing.links.empty() ? MissingLink() : missing.links.front();
    return partial(ErrorCode::not_found,
                   "it lacks " + count_of(missing.count, "block") +
                       (first.path.empty() ? "" : ", first at " + quote(first.path)),
                   first.reason);
  }
  if (skipped.count == 0) return {};
  const SkippedEntry first = skipped.entries.empty() ? SkippedEntry() : skipped.entries.front();
  return partial(ErrorCode::io,
                 "it leaves out " + count_of(skipped.count, "path") +
                     (first.path.empty() ? "" : ", first " + quote(first.path)),
                 first.reason);
}

nb::object conclude(const Outcome& outcome, const std::filesystem::path& path) {
  nb::dict gaps;
  for (const MissingLink& link : outcome.missing.links)
    gaps[to_python(link.path)] = to_python(link.reason.empty() ? "not found" : link.reason);
  for (const SkippedEntry& entry : outcome.skipped.entries)
    gaps[to_python(entry.path)] = to_python(entry.reason);
  nb::object converted = class_called("Outcome")(
      cid_or_none(outcome.root), path.empty() ? nb::none() : nb::cast(path),
      outcome.sequence == 0 ? nb::none() : nb::cast(outcome.sequence), outcome.progress.blocks,
      outcome.progress.bytes, outcome.progress.wire_bytes, to_python(outcome.changes.list), gaps);
  if (outcome.error) raise(*outcome.error, converted);
  if (const Result<void> whole = check_whole(outcome.missing, outcome.skipped); !whole)
    raise(whole.error(), converted);
  if (outcome.status != Outcome::Status::completed)
    raise({ErrorCode::not_found, "the result is partial"}, converted);
  return converted;
}

}  // namespace dagferry::python
