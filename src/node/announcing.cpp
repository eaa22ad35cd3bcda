#include "node/announcing.hpp"

#include "node/start_thread.hpp"

namespace dagferry::detail {
namespace {

constexpr std::chrono::milliseconds offer_check_interval{250};
// Only the catalog shows that a root was removed.
constexpr std::chrono::minutes catalog_check_interval{1};
constexpr std::size_t unread_reports_max = 64;

}  // namespace

Result<void> Announcing::check(Network& network, const RoutingOptions& options) {
  if (network.call([&](auto& parts, Instant) { return !parts.router.dhts(options).empty(); }))
    return {};
  return fail(ErrorCode::invalid_argument,
              "announcing needs a DHT; with the network 'none', give a bootstrap peer");
}

Result<std::unique_ptr<Announcing>> Announcing::start(
    Core& core, ServedSet::Id offer, const ServeOptions& options,
    const std::vector<net::Multiaddr>& addresses) {
  auto started = std::make_unique<Announcing>(core, offer, options);
  Announcing& self = *started;
  self.network_->call([&](Network::Parts& parts, Instant) {
    for (std::shared_ptr<routing::Dht>& dht : parts.router.dhts(options.routing)) {
      self.is_public_ |= dht->is_public();
      self.announcers_.push_back(std::make_unique<routing::Announcer>(
          std::move(dht),
          routing::Announcer::Config{
              .addresses = addresses,
              .is_allowed = [&core, offer] { return core.served().is_open_to_all(offer); },
              .on_report = std::bind_front(&Announcing::report, &self)}));
    }
  });
  self.thread_ = TRY(start_thread(std::bind_front(&Announcing::run, &self)));
  return started;
}

Announcing::Announcing(Core& core, ServedSet::Id offer, const ServeOptions& options)
    : core_(&core),
      network_(core.running_network()),
      offer_(offer),
      on_notice_(options.on_notice),
      on_announced_(options.on_announced) {}

// NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory throws here.
Announcing::~Announcing() {
  thread_ = {};
  network_->call([this](auto&, Instant) { announcers_.clear(); });
}

void Announcing::set_circuits(const std::vector<net::Multiaddr>& circuits) {
  network_->call([&](auto&, Instant) {
    for (const auto& announcer : announcers_) announcer->set_circuits(circuits);
  });
}

void Announcing::run(const std::stop_token& stop) {
  // Each change to what is served, or to whom, makes a new set.
  std::shared_ptr<const repo::Shares> seen;
  for (auto next_read = Instant::min(); !stop.stop_requested();) {
    const Instant now = std::chrono::steady_clock::now();
    const std::shared_ptr<const repo::Shares> served = core_->served().shares();
    if (std::exchange(seen, served) != served || next_read <= now) {
      if (const auto read = update_roots(); !read) report(fail("cannot announce", read.error()));
      next_read = now + catalog_check_interval;
    }
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, stop, offer_check_interval, [this] { return !reports_.empty(); });
    const std::vector<Result<std::string>> reports = std::exchange(reports_, {});
    lock.unlock();
    for (const Result<std::string>& news : reports) {
      if (news && on_announced_) on_announced_(*news);
      if (!news && on_notice_) on_notice_(news.error().message);
    }
  }
}

Result<void> Announcing::update_roots() {
  const std::optional<repo::Shares> open = core_->served().open_shares(offer_);
  if (std::exchange(was_open_, open.has_value()) != open.has_value()) {
    if (!open)
      report(fail(ErrorCode::rejected, "nothing is announced, because not everyone may fetch it"));
    if (open && is_public_)
      report("announcing the roots, and our addresses, in the public IPFS DHT");
  }
  std::vector<Cid> roots;
  for (const repo::ShareRecord& share : TRY(core_->repo().catalog().shares())) {
    if (!open || !open->contains(share.id)) continue;
    for (const repo::RootRecord& root : share.roots) {
      if (root.complete || root.bytes > 0) roots.push_back(root.cid);
    }
  }
  network_->call([&](auto&, Instant) {
    for (const auto& announcer : announcers_) announcer->set_roots(roots);
  });
  return {};
}

void Announcing::report(const Result<std::string>& news) {
  const std::scoped_lock lock(mutex_);
  if (reports_.size() < unread_reports_max) reports_.push_back(news);
  changed_.notify_all();
}

}  // namespace dagferry::detail
