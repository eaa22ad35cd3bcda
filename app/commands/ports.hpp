// The HTTP ports of `serve` and `relay`.
#pragma once

#include "commands/commands.hpp"

namespace dagferry::app {

// `name` is "admin" or "gateway". A command that has changed hands keeps the port that it `had`.
Result<HttpOptions> http_options(const std::string& name, const PortArguments& port,
                                 const Context& context, const std::string& had);
Result<AdminAccess> admin_access_in(const Arguments& arguments, const Context& context);
// Null without --admin.
Result<std::shared_ptr<AdminServer>> open_admin_port(const Context& context);

Json admin_as_json(const AdminServer& admin);
void announce_admin(const Context& context, const AdminServer& admin);

}  // namespace dagferry::app
