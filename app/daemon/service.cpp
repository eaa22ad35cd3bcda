#include "daemon/service.hpp"

namespace dagferry::app {

Result<std::shared_ptr<api::AdminPort>> Service::open_admin(const api::Endpoint& endpoint,
                                                            const api::AdminPort::Rules& rules) {
  const std::scoped_lock lock(mutex_);
  if (std::shared_ptr<api::AdminPort> open = admin_.lock()) {
    if (open->is_at(endpoint) && open->rules() == rules) return open;
    return fail(
        ErrorCode::invalid_argument,
        "this repo already has an admin port, at {}; leave out --admin, or give the same settings",
        open->url());
  }
  std::shared_ptr<api::AdminPort> opened = TRY(api::AdminPort::open(endpoint, api_, rules));
  admin_ = opened;
  return opened;
}

}  // namespace dagferry::app
