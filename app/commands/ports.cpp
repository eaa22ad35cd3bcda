#include "commands/ports.hpp"

#include <unistd.h>

#include "commands/tokens.hpp"
#include "dagferry/text.hpp"

namespace dagferry::app {

Result<HttpOptions> http_options(const std::string& name, const PortArguments& port,
                                 const Context& context, const std::string& had) {
  constexpr std::size_t pem_bytes_max = 1 << 20;
  const std::vector<std::string>& proxied = context.arguments.behind_proxy;
  HttpOptions options{.address = HostPort::parse(had).value_or(port.address.value_or(HostPort())),
                      .behind_proxy = std::ranges::find(proxied, name) != proxied.end()};
  if (port.certificate_file.empty() != port.key_file.empty())
    return fail(ErrorCode::invalid_argument, "--{0}-cert and --{0}-key need each other", name);
  if (port.key_file.empty()) return options;
  std::string chain = TRY(context.caller.read_file(port.certificate_file, pem_bytes_max));
  std::string key = TRY(context.caller.read_file(port.key_file, pem_bytes_max));
  options.certificate = {std::move(chain), std::move(key)};
  return options;
}

Result<AdminAccess> admin_access_in(const Arguments& arguments, const Context& context) {
  return AdminAccess{TRY(read_admin_token(arguments.admin_token, context)),
                     {arguments.admin_hosts.begin(), arguments.admin_hosts.end()}};
}

Result<std::shared_ptr<AdminServer>> open_admin_port(const Context& context) {
  const Arguments& arguments = context.arguments;
  if (!arguments.admin.address) return nullptr;
  const HttpOptions options =
      TRY(http_options("admin", arguments.admin, context, context.caller.was_listening.admin));
  return context.service.open_admin(options, TRY(admin_access_in(arguments, context)));
}

Json admin_as_json(const AdminServer& admin) {
  return {{"url", admin.url()}, {"token", admin.access().token}};
}

// Output that is not a terminal may be a log, where the token must not be.
void announce_admin(const Context& context, const AdminServer& admin) {
  const TokenSource& source = context.arguments.admin_token;
  if (::isatty(context.caller.output) != 0 && source.file.empty() && !source.value) {
    return context.console.print(
        fmt::format("The dashboard is at {}/#token={}", admin.url(), admin.access().token));
  }
  const std::string file =
      source.file.empty() ? admin_token_path(context.service.repo()) : source.file;
  context.console.print(fmt::format("The dashboard is at {}, and its token is in {}", admin.url(),
                                    source.value ? "DAGFERRY_ADMIN_TOKEN" : escape(file)));
}

}  // namespace dagferry::app
