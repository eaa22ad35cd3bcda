// Python's keyword arguments, as the library's requests.
#pragma once

#include "dagferry/ticket.hpp"
#include "values.hpp"

namespace dagferry::python {

// What to read, and from where.
struct Request {
  GetRequest get;
  std::optional<Ticket> ticket;

  static Request of(const nb::dict& options);
  [[nodiscard]] Request under(nb::handle path) const;
  // What its copy is called if the user does not say.
  [[nodiscard]] std::string copy_name() const;
  // Whether a copy of that name is a CAR, as its sender's was.
  [[nodiscard]] bool is_car() const { return ticket && ticket->is_car && get.target.path.empty(); }
};

// Each raises TypeError with the option's name. None stands for the default.
std::filesystem::path path_in(const nb::dict& options, const char* name);
NodeOptions node_options(const nb::dict& options);
Destination destination(const nb::dict& options);
AddRequest add_request(const nb::dict& options);
PushRequest push_request(const nb::dict& options);
ServeOptions serve_options(const nb::dict& options);
ExcludeOptions exclude_options(const nb::dict& options);
EventFilter event_filter(const nb::dict& options);

}  // namespace dagferry::python
