#include "commands/fetch_request.hpp"

#include "commands/tokens.hpp"

namespace dagferry::app {
namespace {

// From the caller's own variables, although the repo's owner may be another process.
std::filesystem::path ca_file_of(const Caller& caller) {
  const auto& variables = caller.invocation.environment;
  for (const char* name : {"CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    const auto found = variables.find(name);
    if (found != variables.end() && !found->second.empty()) return caller.resolve(found->second);
  }
  return {};
}

}  // namespace

Result<GetRequest> make_fetch_request(const Context& context) {
  const Arguments& arguments = context.arguments;
  GetRequest request = arguments.request;
  request.target = arguments.target.value_or(Target());
  request.search = request.sources.empty() && request.target.gateway.empty() &&
                   request.target.peer_name().empty();
  request.monitor = arguments.monitor;
  request.routing = arguments.routing;
  request.rate_limit = arguments.rates.both;
  request.ca_file = ca_file_of(context.caller);
  const std::optional<Ticket>& ticket = arguments.ticket;
  if (ticket) TRY(ticket->apply_to(request));
  if (!request.search && (!ticket || ticket->secret.empty())) TRY(add_tokens(context, request));
  return request;
}

}  // namespace dagferry::app
