// The library's results and errors, as the classes of dagferry/_values.py.
#pragma once

#include <nanobind/nanobind.h>

#include "dagferry/node.hpp"

namespace dagferry::python {

namespace nb = nanobind;

// Bytes that are not UTF-8 survive, as in os.fsdecode().
nb::object to_python(std::string_view text);
nb::object to_python(const Progress& progress);
nb::object to_python(const Entry& entry);
nb::object to_python(const Change& change);
nb::object to_python(const Event& event);

template <typename T>
nb::object to_python(const std::vector<T>& all) {
  nb::list list;
  for (const T& one : all) list.append(to_python(one));
  return list;
}

template <typename T>
nb::object to_python(const std::optional<T>& value) {
  return value ? to_python(*value) : nb::none();
}

[[noreturn]] void raise(const Error& error, nb::handle outcome = nb::none());

template <typename T>
T value_or_raise(Result<T> result) {
  if (!result) raise(result.error());
  return detail::unwrap(std::move(result));
}

// Python's callers need not look at a result, so anything less than a whole one is an error.
Result<void> check_whole(const Missing& missing, const Skipped& skipped);
// Raises unless the transfer has completed. `path` is where a fetch has written.
nb::object conclude(const Outcome& outcome, const std::filesystem::path& path);

}  // namespace dagferry::python
