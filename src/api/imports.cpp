#include "api/imports.hpp"

#include <algorithm>

#include "base/result.hpp"
#include "node/start_thread.hpp"

namespace dagferry::api {
namespace {

constexpr std::ptrdiff_t running_imports_max = 4;
constexpr std::size_t remembered_imports_max = 10;
constexpr std::size_t import_warnings_max = 20;

}  // namespace

Result<Imports::State> Imports::start(AddRequest request) {
  const std::scoped_lock lock(mutex_);
  const auto has_ended = [](const Import& one) { return one.state.result.has_value(); };
  if (std::ranges::count(imports_, false, has_ended) >= running_imports_max) {
    return fail(ErrorCode::busy, "{} paths are being added; wait for one, or cancel it",
                running_imports_max);
  }
  if (imports_.size() >= remembered_imports_max)
    imports_.erase(std::ranges::find_if(imports_, has_ended));
  Import& import = imports_.emplace_back(Import{{++last_number_, request.path}});
  auto thread = detail::start_thread(
      std::bind_front(&Imports::run, this, std::ref(import.state), std::move(request)));
  if (!thread) {
    imports_.pop_back();
    return std::unexpected(thread.error());
  }
  import.thread = *std::move(thread);
  return import.state;
}

void Imports::run(State& state, const AddRequest& request, const std::stop_token& stop) {
  const auto on_progress = [&](const Progress& progress) {
    const std::scoped_lock lock(mutex_);
    state.progress = progress;
  };
  const auto on_notice = [&](std::string_view notice) {
    const std::scoped_lock lock(mutex_);
    if (state.warnings.size() < import_warnings_max) state.warnings.emplace_back(notice);
  };
  Result<Added> added = node_->add(request, {on_progress, on_notice, stop});
  const std::scoped_lock lock(mutex_);
  state.result = std::move(added);
}

Result<Imports::State> Imports::cancel(std::uint64_t number) {
  const std::scoped_lock lock(mutex_);
  const auto found =
      std::ranges::find(imports_, number, [](const Import& one) { return one.state.number; });
  if (found == imports_.end()) return fail(ErrorCode::not_found, "there is no import {}", number);
  found->thread.request_stop();
  return found->state;
}

std::vector<Imports::State> Imports::list() const {
  const std::scoped_lock lock(mutex_);
  std::vector<State> states;
  std::ranges::transform(imports_.rbegin(), imports_.rend(), std::back_inserter(states),
                         &Import::state);
  return states;
}

}  // namespace dagferry::api
