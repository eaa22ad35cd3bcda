#include "daemon/service.hpp"

#include "dagferry/upkeep.hpp"
#include "support/result.hpp"

namespace dagferry::app {

Result<void> Service::check_storage(const StorageOptions& wanted) const {
  if ((wanted.store.empty() || wanted.store == Upkeep(*node_).store()) &&
      (wanted.catalog.empty() || wanted.catalog == catalog_))
    return {};
  return fail(ErrorCode::invalid_argument,
              "this repo is in use with another --store or --catalog; leave them out, or use "
              "another --repo");
}

Result<std::shared_ptr<AdminServer>> Service::open_admin(const HttpOptions& options,
                                                         const AdminAccess& access) {
  const std::scoped_lock lock(mutex_);
  if (std::shared_ptr<AdminServer> open = admin_.lock()) {
    if ((options.address == admin_options_.address || options.address == open->address()) &&
        options.certificate.has_value() == admin_options_.certificate.has_value() &&
        open->access() == access)
      return open;
    return fail(
        ErrorCode::invalid_argument,
        "this repo already has an admin port, at {}; leave out --admin, or give the same settings",
        open->url());
  }
  auto opened = std::make_shared<AdminServer>(TRY(AdminServer::open(*node_, options, access)));
  admin_ = opened;
  admin_options_ = options;
  return opened;
}

}  // namespace dagferry::app
