#include "cli/service.hpp"

namespace dagferry::cli {

Result<std::shared_ptr<http::AdminPort>> Service::open_admin(const http::Endpoint& endpoint,
                                                             const http::AdminPort::Rules& rules) {
  const std::scoped_lock lock(mutex_);
  if (std::shared_ptr<http::AdminPort> open = admin_.lock()) {
    if (open->is_at(endpoint) && open->rules() == rules) return open;
    return fail(
        ErrorCode::invalid_argument,
        "this repo already has an admin port, at {}; leave out --admin, or give the same settings",
        open->url());
  }
  std::shared_ptr<http::AdminPort> opened = TRY(http::AdminPort::open(endpoint, api_, rules));
  admin_ = opened;
  return opened;
}

}  // namespace dagferry::cli
