#include "base/numbers.hpp"
#include "base/result.hpp"
#include "base/text.hpp"
#include "dagferry/http.hpp"

namespace dagferry {

Result<HostPort> HostPort::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool in_brackets = host.starts_with('[') && host.ends_with(']');
  if (in_brackets) host = host.substr(1, host.size() - 2);
  const auto port = colon == std::string_view::npos
                        ? std::nullopt
                        : parse_number<std::uint16_t>(text.substr(colon + 1));
  if (!port || host.empty() ||
      host.find_first_of(in_brackets ? "/ " : "/ :") != std::string_view::npos) {
    return fail(ErrorCode::invalid_argument,
                "{} is not HOST:PORT; write it like 127.0.0.1:5080 or [::1]:5080", quote(text));
  }
  return HostPort{lower_case(host), *port};
}

std::string HostPort::to_string() const {
  return host.contains(':') ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

}  // namespace dagferry
