#include "session.hpp"

namespace dagferry::python {
namespace {

std::unexpected<Error> fail_closed(const std::string& what) {
  return std::unexpected(Error{ErrorCode::interrupted, "the " + what + " is closed"});
}

}  // namespace

Session::~Session() {
  close();
  if (is_inherited()) std::ignore = state_.release();
}

void Session::open(nb::handle on_tick, const std::filesystem::path& repo, NodeOptions options) {
  run_unless_closed(on_tick, [&](const Watch& watch) -> Result<void> {
    options.opening = watch;
    state_->parts = std::make_unique<Parts>(DAGFERRY_TRY(Node::open(repo, std::move(options))));
    return {};
  });
}

void Session::close() {
  if (is_inherited()) return;
  without_gil([this] {
    state_->closing.request_stop();
    const std::scoped_lock lock(state_->in_use);
    state_->files.clear();
    state_->servings.clear();
    state_->parts = nullptr;
  });
}

void Session::run_unless_closed(nb::handle on_tick, const Work& work) {
  if (is_inherited())
    raise({ErrorCode::repo_in_use, "the node belongs to the process that this was forked from"});
  wait_for(on_tick, [&](Watch watch) -> Result<void> {
    const std::shared_lock lock(state_->in_use);
    if (state_->closing.stop_requested()) return fail_closed("node");
    std::stop_source stop;
    const auto request_stop = [&stop] { stop.request_stop(); };
    const std::stop_callback by_caller(watch.stop, request_stop);
    const std::stop_callback by_closing(state_->closing.get_token(), request_stop);
    watch.stop = stop.get_token();
    return work(watch);
  });
}

void Session::run_if_open(nb::handle on_tick, const Work& work) {
  run_unless_closed(on_tick, [&](const Watch& watch) {
    return state_->parts ? work(watch) : fail_closed("node");
  });
}

void Session::keep(Key key, Serving serving) {
  const std::scoped_lock lock(state_->mutex);
  state_->servings.emplace(key, std::move(serving));
}

void Session::keep(Key key, OpenFile file) {
  const std::scoped_lock lock(state_->mutex);
  state_->files.emplace(key, std::make_shared<OpenFile>(std::move(file)));
}

Result<std::shared_ptr<OpenFile>> Session::file(Key key) {
  const std::scoped_lock lock(state_->mutex);
  const auto found = state_->files.find(key);
  if (found == state_->files.end()) return fail_closed("file");
  return found->second;
}

void Session::drop(Key key) {
  if (is_inherited()) return;
  without_gil([&] {
    const std::shared_lock use(state_->in_use);
    std::unique_lock lock(state_->mutex);
    // Destroying them may wait, so it comes after the lock is released.
    const auto serving = state_->servings.extract(key);
    const auto file = state_->files.extract(key);
    lock.unlock();
  });
}

}  // namespace dagferry::python
