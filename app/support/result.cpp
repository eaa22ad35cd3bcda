#include "support/result.hpp"

#include <system_error>

#include "dagferry/text.hpp"

namespace dagferry::app {

Error error_of(const std::exception& exception) {
  if (dynamic_cast<const std::bad_alloc*>(&exception) != nullptr)
    return {ErrorCode::io, "out of memory"};
  const auto* system = dynamic_cast<const std::system_error*>(&exception);
  if (system != nullptr && system->code() == std::errc::resource_unavailable_try_again)
    return fail_system("cannot start a thread", EAGAIN).error();
  return {ErrorCode::io, escape(exception.what())};
}

}  // namespace dagferry::app
