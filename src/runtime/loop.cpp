#include "runtime/loop.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <thread>

#include "runtime/resolver_pool.hpp"
#include "runtime/tcp_sockets.hpp"

namespace dagferry::runtime {

class Loop::Impl {
 public:
  Impl(net::Host& host, Machine& machine) : host_(&host), machine_(&machine) {}

  // These need a complete loop.
  void attach(Loop& loop) {
    sockets_ = std::make_unique<TcpSockets>(loop, *host_);
    resolver_ = std::make_unique<ResolverPool>(loop);
    host_->set_resolver(*resolver_);
  }

  Result<void> start() {
    try {
      thread_ = std::thread([this] { context_.run(); });
    } catch (const std::system_error& error) {
      return fail_system("cannot start a thread", error.code().value());
    }
    return {};
  }

  void stop() {
    if (thread_.joinable()) {
      post([this](Instant now) {
        sockets_->say_goodbye(now);
        context_.stop();
      });
      thread_.join();
    }
    resolver_->stop();
  }

  void post(Task task) {
    boost::asio::post(context_, [this, task = std::move(task)]() mutable { run(task); });
  }

  void after(Duration delay, Task task) {
    const auto timer = std::make_shared<boost::asio::steady_timer>(context_, delay);
    timer->async_wait([this, timer, task = std::move(task)](auto) mutable { run(task); });
  }

  // Every input goes through here, so that its consequences are always carried out.
  void run(auto&& input) {
    const Instant now = std::chrono::steady_clock::now();
    input(now);
    machine_->settle(now);
    // The next round waits its turn behind other input.
    if (sockets_->flush(now) && !std::exchange(next_round_posted_, true)) {
      post([this](Instant) { next_round_posted_ = false; });
    }
    arm_timer();
  }

  boost::asio::io_context& context() { return context_; }
  ResolverPool& resolver() { return *resolver_; }

 private:
  void arm_timer() {
    const Instant due = std::min(host_->poll_timeout(), machine_->poll_timeout());
    if (due >= timer_due_) return;
    timer_due_ = due;
    timer_.expires_at(std::max(due, Instant()));
    timer_.async_wait([this](boost::system::error_code cancelled) {
      if (cancelled) return;
      timer_due_ = never;
      run([this](Instant now) {
        host_->handle_timeout(now);
        machine_->handle_timeout(now);
      });
    });
  }

  net::Host* host_;
  Machine* machine_;
  boost::asio::io_context context_{1};
  boost::asio::executor_work_guard<boost::asio::io_context::executor_type> keep_running_{
      context_.get_executor()};
  boost::asio::steady_timer timer_{context_};
  Instant timer_due_ = never;
  bool next_round_posted_ = false;
  std::unique_ptr<TcpSockets> sockets_;
  std::unique_ptr<ResolverPool> resolver_;
  std::thread thread_;
};

Loop::Loop(net::Host& host, Machine& machine) : impl_(std::make_unique<Impl>(host, machine)) {
  impl_->attach(*this);
}
// NOLINTNEXTLINE(bugprone-exception-escape): if the thread cannot be stopped, we must not go on.
Loop::~Loop() { stop(); }

Result<void> Loop::start() { return impl_->start(); }
void Loop::stop() { impl_->stop(); }
void Loop::post(Task task) { impl_->post(std::move(task)); }
boost::asio::io_context& Loop::context() { return impl_->context(); }
void Loop::run(Task task) { impl_->run(task); }
net::TextResolver& Loop::text_resolver() { return impl_->resolver(); }
void Loop::after(Duration delay, Task task) { impl_->after(delay, std::move(task)); }

}  // namespace dagferry::runtime
