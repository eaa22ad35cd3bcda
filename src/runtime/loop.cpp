#include "runtime/loop.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <thread>

#include "base/os/fork_guard.hpp"
#include "runtime/quic_sockets.hpp"
#include "runtime/resolver_pool.hpp"
#include "runtime/tcp_sockets.hpp"

namespace dagferry::runtime {

struct Loop::Parts {
  boost::asio::io_context context{1};
  boost::asio::executor_work_guard<boost::asio::io_context::executor_type> keep_running{
      context.get_executor()};
  boost::asio::steady_timer timer{context};
  // These three need the rest of the loop.
  std::optional<TcpSockets> sockets;
  std::optional<QuicSockets> quic;
  std::optional<ResolverPool> resolver;
  std::thread thread;
};

Loop::Loop(net::Host& host, Machine& machine)
    : host_(&host), machine_(&machine), parts_(std::make_unique<Parts>()) {
  parts_->sockets.emplace(*this, host);
  parts_->quic.emplace(*this, host);
  host.set_resolver(parts_->resolver.emplace(*this));
}

// NOLINTNEXTLINE(bugprone-exception-escape): if the thread cannot be stopped, we must not go on.
Loop::~Loop() { stop(); }

boost::asio::io_context& Loop::context() { return parts_->context; }
net::TextResolver& Loop::text_resolver() { return *parts_->resolver; }

Result<void> Loop::start() {
  try {
    parts_->thread = std::thread([this] { context().run(); });
  } catch (const std::system_error& error) {
    return fail_system("cannot start a thread", error.code().value());
  }
  return {};
}

void Loop::stop() {
  if (parts_->thread.joinable()) {
    post([this](Instant now) {
      parts_->sockets->say_goodbye(now);
      parts_->quic->say_goodbye();
      context().stop();
    });
    parts_->thread.join();
  }
  parts_->resolver->stop();
}

void Loop::post(Task task) {
  boost::asio::post(context(), [this, task = std::move(task)]() mutable { run(std::move(task)); });
}

void Loop::after(Duration delay, Task task) {
  const auto timer = std::make_shared<boost::asio::steady_timer>(context(), delay);
  timer->async_wait([this, timer, task = std::move(task)](auto) mutable { run(std::move(task)); });
}

// Every input goes through here, so that its consequences are always carried out.
void Loop::run(Task task) {
  const ForkGuard guard;
  const Instant now = std::chrono::steady_clock::now();
  task(now);
  machine_->settle(now);
  // The next round waits its turn behind other input.
  const bool tcp_has_more = parts_->sockets->flush(now);
  const bool has_more = parts_->quic->flush(now) || tcp_has_more;
  if (has_more && !std::exchange(next_round_posted_, true))
    post([this](Instant) { next_round_posted_ = false; });

  const Instant due = std::min(host_->poll_timeout(), machine_->poll_timeout());
  if (due >= timer_due_) return;
  timer_due_ = due;
  parts_->timer.expires_at(std::max(due, Instant()));
  parts_->timer.async_wait([this](boost::system::error_code cancelled) {
    if (cancelled) return;
    timer_due_ = never;
    run([this](Instant at) {
      host_->handle_timeout(at);
      machine_->handle_timeout(at);
    });
  });
}

}  // namespace dagferry::runtime
