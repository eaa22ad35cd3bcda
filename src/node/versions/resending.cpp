#include "node/versions/resending.hpp"

#include "base/text.hpp"
#include "node/serving.hpp"
#include "node/start_thread.hpp"
#include "repo/versions.hpp"

namespace dagferry::detail {
namespace {

constexpr std::size_t resent_versions_max = 4;

}  // namespace

NameVersion Resending::version_of(const repo::Import& imported) {
  const repo::RootRecord& root = imported.share.roots.front();
  return {.root = root.cid,
          .created = calendar_time(),
          .bytes = root.bytes,
          .has_attributes = !imported.share.attributes.empty(),
          .has_omissions = imported.skipped.count > 0,
          .is_private = true};
}

Result<std::unique_ptr<Resending>> Resending::start(
    Core& core, repo::ImportSpec spec, const repo::GrantRecord& grant, NameVersion first,
    std::function<void(std::string_view)> on_notice) {
  auto started = std::make_unique<Resending>();
  started->core_ = &core;
  started->spec_ = std::move(spec);
  started->spec_.copies_changed_files = true;
  started->grant_ = grant;
  started->version_ = std::move(first);
  started->version_.sequence = 1;
  started->on_notice_ = std::move(on_notice);
  started->offer();
  started->thread_ = TRY(start_thread(std::bind_front(&Resending::run, started.get())));
  return started;
}

Resending::~Resending() {
  thread_ = {};
  core_->names().remove_sent(grant_.label);
}

void Resending::run(const std::stop_token& stop) {
  while (true) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait(lock, stop, [this] { return stale_sequence_ >= version_.sequence; })) return;
    lock.unlock();
    // The number goes up even if the root stays, so that the receiver waits no longer.
    const std::uint64_t next = version_.sequence + 1;
    const Result<void> read = read_again(stop);
    if (stop.stop_requested()) return;
    if (!read && on_notice_) on_notice_("cannot read it again: " + read.error().message);
    version_.sequence = next;
    offer();
  }
}

Result<void> Resending::read_again(const std::stop_token& stop) {
  if (on_notice_) on_notice_(quote(spec_.path) + " has changed, so it is read again");
  repo::Import imported = TRY(repo::import(core_->repo(), spec_, {.stop = stop}));
  notify_of_gaps(imported, {.path = spec_.path}, {.on_notice = on_notice_});
  const NameVersion version = version_of(imported);
  repo::Reader blocks(core_->repo(), {});
  if (repo::is_empty_tree(blocks, version.root))
    return fail(ErrorCode::source_changed, "it is empty, and may not be mounted");
  TRY(core_->grants().make_private({version.root}, {}));
  version_ = version;
  imports_.push_back(std::move(imported));
  if (imports_.size() > resent_versions_max) imports_.pop_front();
  repo::Shares shares;
  for (const repo::Import& one : imports_) shares.insert(one.share.id);
  core_->served().extend_send(grant_.label, shares);
  return {};
}

void Resending::offer() {
  version_.name = grant_.root.to_string();
  const auto on_wanted = [this, sequence = version_.sequence] {
    const std::scoped_lock lock(mutex_);
    stale_sequence_ = sequence;
    changed_.notify_all();
  };
  core_->names().set_sent({grant_, version_, on_wanted});
  core_->wake_followers();
}

}  // namespace dagferry::detail
