// The only file that includes Beast, which is slow to compile.

#include "runtime/http_server.hpp"

#include <netinet/tcp.h>
#include <sys/resource.h>

#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/ip/network_v6.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <boost/url/parse.hpp>
#include <list>
#include <thread>

namespace dagferry::detail {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using net::http::Request;
using net::http::Response;
using SystemError = boost::system::error_code;
using Socket = asio::generic::stream_protocol::socket;
using TlsContext = std::shared_ptr<asio::ssl::context>;

constexpr std::size_t pool_threads = 8;
constexpr std::uint32_t head_bytes_max = 16 << 10;
constexpr std::size_t body_bytes_max = 64 << 10;
// Beast throws at a field of about 64 KiB.
constexpr std::size_t field_bytes_max = 60 << 10;
// Otherwise the kernel would hold megabytes for each client that does not read.
constexpr int unsent_bytes_max = 128 << 10;
// For a TLS handshake, and from the end of one response to the end of the next request.
constexpr Duration request_timeout = std::chrono::seconds(20);
// For a route to give its response or its next slice. Some routes hash files.
constexpr Duration route_timeout = std::chrono::minutes(10);
// With no byte taken.
constexpr Duration write_timeout = std::chrono::seconds(30);
// A socket that is closed with input unread is reset, and the client could lose our answer.
constexpr Duration linger_time = std::chrono::seconds(1);
// When descriptors run out, a waiting connection would wake us without end.
constexpr Duration accept_retry_delay = std::chrono::milliseconds(100);

// Leaves most of the process's descriptors to peers and files.
std::size_t connection_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp<std::size_t>(limit.rlim_cur / 4, 16, 1024);
}

Result<TlsContext> make_tls_context(const Certificate& certificate, std::string_view port) {
  auto context = std::make_shared<asio::ssl::context>(asio::ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(context->native_handle(), TLS1_2_VERSION);
  // OpenSSL would ask the terminal for the password of an encrypted key.
  context->set_password_callback([](std::size_t, auto) { return std::string(); });
  SystemError error;
  if (context->use_certificate_chain(asio::buffer(certificate.chain), error))
    return fail(ErrorCode::invalid_argument,
                "cannot use the {} port's certificate, which must be PEM: {}", port,
                error.message());
  if (context->use_private_key(asio::buffer(certificate.private_key), asio::ssl::context::pem,
                               error) ||
      SSL_CTX_check_private_key(context->native_handle()) != 1) {
    ERR_clear_error();
    return fail(ErrorCode::invalid_argument,
                "the {} port's key must be its certificate's own, in PEM and without a password",
                port);
  }
  return context;
}

// An IPv4 client of an IPv6 socket counts as IPv4. With `as_network`, IPv6 is cut to its /64.
std::string name_of(const asio::ip::address& address, bool as_network) {
  if (address.is_v4()) return address.to_string();
  const asio::ip::address_v6 v6 = address.to_v6();
  if (v6.is_v4_mapped()) return make_address_v4(asio::ip::v4_mapped, v6).to_string();
  return as_network
             ? asio::ip::network_v6(asio::ip::address_v6(v6.to_bytes()), 64).canonical().to_string()
             : v6.to_string();
}

Result<Request> to_request(http::request<http::string_body> message, Request request) {
  // Browsers and curl leave some bytes unescaped that RFC 3986 forbids, such as brackets.
  const std::string target = percent_encode(message.target(), "%/?&=+");
  const auto url = boost::urls::parse_origin_form(target);
  if (!url)
    return fail(ErrorCode::invalid_argument, "{} is not a valid path", quote(message.target()));
  request.method = message.method_string();
  request.path = url->path();
  for (const boost::urls::param& parameter : url->params({/*space_as_plus_=*/true})) {
    if (!parameter.key.empty()) request.query.emplace(parameter.key, parameter.value);
  }
  for (const auto& field : message) {
    const auto [entry, is_new] = request.headers.try_emplace(lower_case(field.name_string()));
    entry->second.append(is_new ? "" : ",").append(field.value());
  }
  request.body = std::move(message.body());
  return request;
}

// A socket with or without TLS. It erases the types of buffers and handlers, so that Beast's
// templates and those of TLS are each compiled once.
struct ClientStream {
  using executor_type = Socket::executor_type;  // NOLINT(readability-identifier-naming): Asio's.
  using Handler = std::move_only_function<void(SystemError, std::size_t)>;

  executor_type get_executor() { return socket.get_executor(); }
  void async_read_some(const auto& sequence, Handler handler) {
    const asio::mutable_buffer buffer = *asio::buffer_sequence_begin(sequence);
    if (tls) return tls->async_read_some(buffer, std::move(handler));
    socket.async_read_some(buffer, std::move(handler));
  }
  void async_write_some(const auto& sequence, Handler handler) {
    const std::vector<asio::const_buffer> buffers(asio::buffer_sequence_begin(sequence),
                                                  asio::buffer_sequence_end(sequence));
    if (tls) return tls->async_write_some(buffers, std::move(handler));
    socket.async_write_some(buffers, std::move(handler));
  }

  Socket socket;
  std::optional<asio::ssl::stream<Socket&>> tls;
};

class HttpConnection;

// What the connections of one server share. The routes are destroyed last, because the responses
// in both contexts refer to them.
struct HttpContext {
  runtime::HttpRoutes routes;
  // The connection whose last response ended longest ago is first. Only the I/O thread uses it.
  std::list<HttpConnection*> connections;
  asio::io_context io{1};
  asio::io_context pool;
};

// One client's requests, answered in turn. It lives on the I/O thread, and always has a deadline.
class HttpConnection : public std::enable_shared_from_this<HttpConnection> {
 public:
  // `origin` has the fields that all of its requests share.
  HttpConnection(HttpContext& context, Socket socket, Request origin)
      : context_(&context),
        position_(context.connections.insert(context.connections.end(), this)),
        stream_{std::move(socket)},
        origin_(std::move(origin)) {}
  HttpConnection(const HttpConnection&) = delete;
  HttpConnection& operator=(const HttpConnection&) = delete;
  ~HttpConnection() {
    if (stream_.socket.is_open()) context_->connections.erase(position_);
  }

  void start(const TlsContext& tls) {
    if (!tls) return read_request();
    close_after(request_timeout);
    stream_.tls.emplace(stream_.socket, *tls);
    stream_.tls->async_handshake(asio::ssl::stream_base::server,
                                 then(&HttpConnection::on_handshake));
  }

  // The routes bound their streams, so these connections cannot fill the server.
  [[nodiscard]] bool is_busy() const { return is_with_pool_ || response_.stream; }

  void close() {
    if (!stream_.socket.is_open()) return;
    SystemError ignored;
    std::ignore = stream_.socket.close(ignored);
    timer_.cancel();
    context_->connections.erase(position_);
  }

 private:
  using Step = void (HttpConnection::*)(SystemError);

  // Does nothing once the connection is closed, and closes it if the step throws.
  void run_step(auto step, auto&&... arguments) {
    try {
      if (stream_.socket.is_open()) (this->*step)(std::forward<decltype(arguments)>(arguments)...);
    } catch (const std::exception&) {
      close();
    }
  }

  // A completion handler that keeps the connection alive.
  struct Continuation {
    void operator()(SystemError error, std::size_t /*bytes*/ = 0) const {
      self->run_step(step, error);
    }
    std::shared_ptr<HttpConnection> self;
    Step step;
  };
  Continuation then(Step step) { return {shared_from_this(), step}; }

  void set_timer(Instant time, void (HttpConnection::*action)()) {
    timer_.expires_at(time);
    timer_.async_wait(
        [self = shared_from_this(), action, serial = ++timer_serial_](SystemError error) {
          // A timer that has already fired cannot be cancelled.
          if (!error && serial == self->timer_serial_) self->run_step(action);
        });
  }
  void close_after(Duration timeout) {
    set_timer(std::chrono::steady_clock::now() + timeout, &HttpConnection::close);
  }

  // Runs `job` on the pool, and hands its result or its exception to `done` on the I/O thread.
  template <typename T>
  void run_on_pool(auto job, void (HttpConnection::*done)(Result<T>)) {
    is_with_pool_ = true;
    close_after(route_timeout);
    post(context_->pool, [self = shared_from_this(), job = std::move(job), done]() mutable {
      asio::io_context& io = self->context_->io;
      Result<T> result;
      try {
        result = job();
      } catch (const std::exception& error) {
        result = fail(ErrorCode::io, "the server failed: {}", escape(error.what()));
      }
      post(io, [self = std::move(self), result = std::move(result), done]() mutable {
        self->is_with_pool_ = false;
        self->run_step(done, std::move(result));
      });
    });
  }

  void on_handshake(SystemError error) { error ? close() : read_request(); }

  void read_request() {
    parser_.emplace().header_limit(head_bytes_max);
    parser_->body_limit(body_bytes_max);
    close_after(request_timeout);
    http::async_read(stream_, input_, *parser_, then(&HttpConnection::on_request));
  }

  void on_request(SystemError error) {
    if (error == http::error::header_limit || error == http::error::body_limit ||
        error == http::error::buffer_overflow) {
      return refuse(
          413, make_error(ErrorCode::limit, "a request may have {} of headers and a body of {}",
                          format_size(head_bytes_max), format_size(body_bytes_max)));
    }
    if (error == http::error::end_of_stream ||
        (error && error.category() != make_error_code(http::error::bad_method).category()))
      return close();
    if (error)
      return refuse(400, make_error(ErrorCode::invalid_argument, "this is not valid HTTP: {}",
                                    error.message()));
    has_chunks_ = parser_->get().version() >= 11;
    keeps_alive_ = has_chunks_ && parser_->keep_alive();
    is_head_only_ = parser_->get().method() == http::verb::head;
    Result<Request> request = to_request(parser_->release(), origin_);
    if (!request) return refuse(400, request.error());
    run_on_pool([this, request = *std::move(request)] { return context_->routes.answer(request); },
                &HttpConnection::on_answer);
  }

  void on_answer(Result<Response> response) {
    response ? respond(*std::move(response)) : refuse(500, response.error());
  }

  void refuse(int status, const Error& error) {
    keeps_alive_ = false;
    respond(context_->routes.refuse(status, error));
  }

  void respond(Response response) {
    // A route may repeat parts of the URL in its headers, and escaping makes them longer.
    for (const auto& [name, value] : response.headers) {
      if (value.size() > field_bytes_max)
        return refuse(413, make_error(ErrorCode::limit, "the URL is too long for {}", name));
    }
    response_ = std::move(response);
    message_ = {};
    message_.result(static_cast<unsigned>(response_.status));
    if (!response_.type.empty()) message_.set(http::field::content_type, response_.type);
    message_.set("X-Content-Type-Options", "nosniff");
    for (const auto& [name, value] : response_.headers) message_.insert(name, value);
    message_.keep_alive(keeps_alive_);
    if (response_.status == 204 || response_.status == 304) {
      is_head_only_ = true;
    } else if (!response_.stream || response_.stream_bytes) {
      message_.content_length(response_.stream_bytes.value_or(response_.body.size()));
    } else {
      message_.chunked(has_chunks_);
    }
    serializer_.emplace(message_).split(is_head_only_ || response_.stream);
    set_body(response_.body, response_.stream != nullptr);
    write();
  }

  void set_body(std::string_view bytes, bool has_more) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): a serializer only reads.
    message_.body() = {bytes.empty() ? nullptr : const_cast<char*>(bytes.data()), bytes.size(),
                       has_more};
  }

  void write() {
    close_after(write_timeout);
    http::async_write_some(stream_, *serializer_, then(&HttpConnection::on_written));
  }

  void on_written(SystemError error) {
    if (error == http::error::need_buffer) return pull();
    if (error) return close();
    if (!(is_head_only_ ? serializer_->is_header_done() : serializer_->is_done())) return write();
    response_ = {};
    is_head_only_ = false;
    context_->connections.splice(context_->connections.end(), context_->connections, position_);
    if (keeps_alive_) return read_request();
    close_after(linger_time);
    if (!stream_.tls) return linger({});
    stream_.tls->async_shutdown(then(&HttpConnection::linger));
  }

  void pull() {
    run_on_pool([this] { return response_.stream(); }, &HttpConnection::on_slice);
  }

  void on_slice(Result<std::optional<net::http::Slice>> slice) {
    // Without the last chunk, the client can tell a stream that failed from one that ended.
    if (!slice) return linger({});
    const net::http::Slice next = slice->value_or(net::http::Slice());
    set_body(next.bytes, slice->has_value());
    if (next.not_before == Instant::min()) return write();
    set_timer(next.not_before, &HttpConnection::write);
  }

  void linger(SystemError error) {
    response_ = {};
    std::ignore = stream_.socket.shutdown(Socket::shutdown_send, error);
    close_after(linger_time);
    discard_input(error);
  }

  void discard_input(SystemError error) {
    if (error) return close();
    input_.clear();
    stream_.socket.async_read_some(input_.prepare(head_bytes_max),
                                   ClientStream::Handler(then(&HttpConnection::discard_input)));
  }

  HttpContext* context_;
  std::list<HttpConnection*>::iterator position_;
  ClientStream stream_;
  Request origin_;
  asio::steady_timer timer_{context_->io};
  std::uint64_t timer_serial_ = 0;
  // Its size is all that bounds the trailer of a chunked request. A body passes through in parts.
  boost::beast::flat_buffer input_{head_bytes_max};
  std::optional<http::request_parser<http::string_body>> parser_;
  Response response_;
  http::response<http::buffer_body> message_;
  std::optional<http::response_serializer<http::buffer_body>> serializer_;
  bool has_chunks_ = true;
  bool keeps_alive_ = false;
  bool is_head_only_ = false;
  bool is_with_pool_ = false;
};

}  // namespace

// Accepts connections, and owns the threads.
class HttpLoop {
 public:
  explicit HttpLoop(runtime::HttpRoutes routes) : context_{std::move(routes)} {}
  // Waits for the routes that are running. The members then drop every connection.
  ~HttpLoop() {
    stop_.request_stop();
    context_.io.stop();
    context_.pool.stop();
  }

  // Asio and std::jthread throw if the system refuses a descriptor, a port or a thread.
  static Result<std::shared_ptr<HttpLoop>> start(runtime::HttpRoutes routes,
                                                 const HttpOptions* options) {
    const std::string action = options != nullptr
                                   ? "cannot listen on " + escape(options->address.to_string())
                                   : "cannot serve HTTP";
    try {
      auto loop = std::make_shared<HttpLoop>(std::move(routes));
      if (options != nullptr) TRY(loop->listen(*options, action));
      loop->start_thread(loop->context_.io);
      for (std::size_t count = 0; count < pool_threads; ++count)
        loop->start_thread(loop->context_.pool);
      return loop;
    } catch (const boost::system::system_error& error) {
      return fail_system(action, error.code().value());
    } catch (const std::system_error& error) {
      return fail_system(action + ": cannot start a thread", error.code().value());
    }
  }

  void adopt(Descriptor descriptor) {
    post(context_.io, [this, descriptor = std::move(descriptor)]() mutable {
      Socket socket(context_.io);
      SystemError error;
      if (socket.assign({AF_UNIX, 0}, descriptor.get(), error)) return;
      std::ignore = descriptor.release();
      admit(std::move(socket), {});
    });
  }

 private:
  friend class dagferry::HttpServer;

  void start_thread(asio::io_context& context) {
    threads_.emplace_back([&context, work = make_work_guard(context)] {
      while (!context.stopped()) {
        try {
          context.run();
        } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
          // From Beast's own handlers. The connection that it served ends at its deadline.
        }
      }
    });
  }

  Result<void> listen(const HttpOptions& options, const std::string& action) {
    if (options.certificate)
      tls_ = TRY(make_tls_context(*options.certificate, context_.routes.name));
    address_ = options.address;
    SystemError error;
    const auto found = tcp::resolver(context_.io)
                           .resolve(address_.host, std::to_string(address_.port),
                                    tcp::resolver::numeric_service, error);
    if (error) return fail(ErrorCode::invalid_argument, "{}: {}", action, error.message());
    // Every client tries a name's IPv4 address, and not every one its IPv6 address.
    const auto v4 = std::find_if(found.begin(), found.end(),
                                 [](const auto& one) { return one.endpoint().address().is_v4(); });
    const tcp::endpoint endpoint = *(v4 != found.end() ? v4 : found.begin());
    if (!tls_ && !options.behind_proxy && !endpoint.address().is_loopback()) {
      token_safety_ =
          fail(ErrorCode::invalid_argument,
               "tokens would reach the {0} port at {1} unencrypted; give --{0}-cert and --{0}-key, "
               "listen on 127.0.0.1, or give '--behind-proxy {0}' if a proxy with TLS is in front",
               context_.routes.name, escape(address_.to_string()));
    }
    if (context_.routes.needs_tokens) TRY(token_safety_);
    acceptor_ = tcp::acceptor(context_.io, endpoint);
    address_.port = acceptor_.local_endpoint().port();
    HostPort reachable = address_;
    if (endpoint.address().is_unspecified())
      reachable.host = endpoint.address().is_v4() ? "127.0.0.1" : "::1";
    url_ = (tls_ ? "https://" : "http://") + reachable.to_string();
    accept();
    return {};
  }

  void accept() {
    acceptor_.async_accept([this](SystemError error, tcp::socket socket) {
      if (error) {
        retry_timer_.expires_after(accept_retry_delay);
        return retry_timer_.async_wait([this](SystemError) { accept(); });
      }
      accept();
      std::ignore = socket.set_option(tcp::no_delay(true), error);
      ::setsockopt(socket.native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &unsent_bytes_max,
                   sizeof unsent_bytes_max);
      Request origin{.local_host = name_of(socket.local_endpoint(error).address(), false),
                     .client = name_of(socket.remote_endpoint(error).address(), true)};
      admit(std::move(socket), std::move(origin));
    });
  }

  // At the limit, the connection that has been idle longest makes room.
  void admit(Socket socket, Request origin) {
    if (context_.connections.size() >= connections_max_) {
      const auto idle = std::ranges::find(context_.connections, false, &HttpConnection::is_busy);
      if (idle == context_.connections.end()) return;
      (*idle)->close();
    }
    origin.stop = stop_.get_token();
    std::make_shared<HttpConnection>(context_, std::move(socket), std::move(origin))->start(tls_);
  }

  HttpContext context_;
  std::stop_source stop_;
  std::size_t connections_max_ = connection_limit();
  HostPort address_;
  std::string url_;
  Result<void> token_safety_;
  TlsContext tls_;
  tcp::acceptor acceptor_{context_.io};
  asio::steady_timer retry_timer_{context_.io};
  std::vector<std::jthread> threads_;
};

}  // namespace dagferry::detail

namespace dagferry {

const HostPort& HttpServer::address() const { return loop_->address_; }
const std::string& HttpServer::url() const { return loop_->url_; }
Result<void> HttpServer::check_tokens_are_safe() const { return loop_->token_safety_; }

Result<void> HttpServer::set_certificate(const Certificate& certificate) const {
  if (!url().starts_with("https:"))
    return fail(ErrorCode::invalid_argument, "{} was opened without TLS; adding it needs a restart",
                url());
  detail::TlsContext tls = TRY(detail::make_tls_context(certificate, loop_->context_.routes.name));
  post(loop_->context_.io, [loop = loop_.get(), tls = std::move(tls)] { loop->tls_ = tls; });
  return {};
}

Result<HttpServer> runtime::listen_for_http(const HttpOptions& options, HttpRoutes routes) {
  return HttpServer(TRY(detail::HttpLoop::start(std::move(routes), &options)));
}

Result<std::shared_ptr<detail::HttpLoop>> runtime::start_http_loop(HttpRoutes routes) {
  return detail::HttpLoop::start(std::move(routes), nullptr);
}

void runtime::adopt_socket(detail::HttpLoop& loop, Descriptor socket) {
  loop.adopt(std::move(socket));
}

}  // namespace dagferry
