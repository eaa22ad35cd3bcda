// The only file that includes Beast, which is slow to compile.

#include "api/conversation.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <ranges>

#include "base/text.hpp"

namespace dagferry::api {
namespace {

namespace beast = boost::beast;
using Parser = beast::http::request_parser<beast::http::string_body>;

constexpr std::uint32_t head_bytes_max = 16 << 10;
constexpr std::size_t body_bytes_max = 64 << 10;
// From the end of one request to the end of the next.
constexpr Duration request_timeout = std::chrono::seconds(20);
// With no byte taken.
constexpr Duration write_timeout = std::chrono::seconds(30);
// A socket that is closed with input unread is reset, and the client could lose our answer.
constexpr Duration linger_time = std::chrono::seconds(1);

std::string_view view_of(beast::string_view text) { return {text.data(), text.size()}; }

std::string decode_form(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '+', ' ');
  return percent_decode(spaced);
}

Request request_of(Parser::value_type parsed) {
  const std::string_view target = view_of(parsed.target());
  const std::size_t question_at = std::min(target.find('?'), target.size());
  Request request{.method = std::string(view_of(parsed.method_string())),
                  .path = percent_decode(target.substr(0, question_at)),
                  .body = std::move(parsed.body())};
  for (const std::string_view pair :
       split(target.substr(std::min(question_at + 1, target.size())), "&")) {
    const std::size_t equals_at = std::min(pair.find('='), pair.size());
    request.query.emplace(decode_form(pair.substr(0, equals_at)),
                          decode_form(pair.substr(std::min(equals_at + 1, pair.size()))));
  }
  for (const auto& field : parsed) {
    const auto [entry, is_new] =
        request.headers.try_emplace(lower_case(view_of(field.name_string())));
    entry->second += fmt::format("{}{}", is_new ? "" : ",", view_of(field.value()));
  }
  return request;
}

class Conversation final : private Stream {
 public:
  Conversation(int socket, std::stop_token stop) : socket_(socket), stop_(std::move(stop)) {}

  // False once the connection is of no more use.
  bool answer_next(const Handler& handler, std::atomic<bool>& is_answering) {
    Parser parser;
    parser.header_limit(head_bytes_max);
    parser.body_limit(body_bytes_max);
    parser.eager(true);
    if (const Result<void> read = read_request(parser); !read) {
      const ErrorCode code = read.error().code;
      if (code != ErrorCode::limit && code != ErrorCode::invalid_argument) return false;
      std::ignore = respond(error_response(code == ErrorCode::limit ? 413 : 400, to_string(code),
                                           read.error().message),
                            true, false);
      return false;
    }
    const bool keeps_alive = parser.keep_alive() && parser.get().version() >= 11;
    has_chunks_ = parser.get().version() >= 11;
    const Request request = request_of(parser.release());
    is_answering = true;
    const Response response = handler(request);
    // One who is refused, and does not read that, must not hold a place against others.
    is_answering = response.status < 400;
    const bool sent = respond(response, request.method != "HEAD", keeps_alive).has_value();
    is_answering = false;
    return sent && keeps_alive && !is_stopped();
  }

  void linger() {
    ::shutdown(socket_, SHUT_WR);
    const Instant deadline = std::chrono::steady_clock::now() + linger_time;
    while (receive(deadline)) unparsed_.clear();
  }

 private:
  Result<void> read_request(Parser& parser) {
    const Instant deadline = std::chrono::steady_clock::now() + request_timeout;
    while (!parser.is_done()) {
      beast::error_code error = beast::http::error::need_more;
      if (!unparsed_.empty()) unparsed_.erase(0, parser.put(boost::asio::buffer(unparsed_), error));
      if (error == beast::http::error::header_limit || error == beast::http::error::body_limit ||
          unparsed_.size() > head_bytes_max + body_bytes_max) {
        return fail(ErrorCode::limit, "a request may have {} of headers and a body of {}",
                    format_size(head_bytes_max), format_size(body_bytes_max));
      }
      if (error == beast::http::error::need_more) {
        TRY(receive(deadline));
      } else if (error) {
        return fail(ErrorCode::invalid_argument, "this is not valid HTTP: {}", error.message());
      }
    }
    return {};
  }

  Result<void> wait_for(short events, Instant deadline) const {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    pollfd watched{socket_, events, 0};
    if (left.count() > 0 && ::poll(&watched, 1, static_cast<int>(left.count())) != 0) return {};
    return fail(ErrorCode::timeout, "the client is too slow");
  }

  Result<void> receive(Instant deadline) {
    TRY(wait_for(POLLIN, deadline));
    std::array<char, 4096> buffer{};
    const ssize_t size = ::recv(socket_, buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return {};
    if (size <= 0 || stop_.stop_requested())
      return fail(ErrorCode::disconnected, "the client has gone");
    unparsed_.append(buffer.data(), static_cast<std::size_t>(size));
    return {};
  }

  Result<void> send(std::string_view bytes) const {
    while (!bytes.empty()) {
      TRY(wait_for(POLLOUT, std::chrono::steady_clock::now() + write_timeout));
      const ssize_t size = ::send(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (size < 0 && errno != EAGAIN && errno != EINTR) return fail_system("cannot answer", errno);
      if (size > 0) bytes.remove_prefix(static_cast<std::size_t>(size));
    }
    return {};
  }

  Result<void> respond(const Response& response, bool with_body, bool keeps_alive) {
    const auto status = beast::http::int_to_status(static_cast<unsigned>(response.status));
    std::string head =
        fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\nX-Content-Type-Options: nosniff\r\n",
                    response.status, view_of(beast::http::obsolete_reason(status)), response.type);
    for (const auto& [name, value] : response.headers)
      head += fmt::format("{}: {}\r\n", name, value);
    if (!keeps_alive) head += "Connection: close\r\n";
    if (status == beast::http::status::not_modified) return send(head + "\r\n");
    if (!response.stream) {
      return send(fmt::format("{}Content-Length: {}\r\n\r\n{}", head, response.body.size(),
                              with_body ? std::string_view(response.body) : ""));
    }
    in_chunks_ = has_chunks_ && !response.stream_bytes;
    if (response.stream_bytes)
      head += fmt::format("Content-Length: {}\r\n", *response.stream_bytes);
    TRY(send(head + (in_chunks_ ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n")));
    if (!with_body) return {};
    // Without the last chunk, the client can tell a stream that failed from one that ended.
    Result<void> streamed = response.stream(*this);
    if (streamed) return send(in_chunks_ ? "0\r\n\r\n" : "");
    TRY(write(response.sign_of_failure));
    return streamed;
  }

  Result<void> write(std::string_view bytes) override {
    if (bytes.empty() || !in_chunks_) return send(bytes);
    return send(fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes));
  }
  [[nodiscard]] bool is_stopped() const override { return stop_.stop_requested(); }

  int socket_;
  std::stop_token stop_;
  std::string unparsed_;
  bool has_chunks_ = true;
  bool in_chunks_ = true;
};

}  // namespace

std::string Request::bearer_token() const {
  const std::string value = header("authorization");
  const std::vector<std::string_view> words = split(value, " ");
  return words.size() == 2 && lower_case(words[0]) == "bearer" ? std::string(words[1]) : "";
}

void converse(int socket, const Handler& handler, const std::stop_token& stop,
              std::atomic<bool>& is_answering) {
  const std::stop_callback on_stop(stop, [socket] { ::shutdown(socket, SHUT_RDWR); });
  Conversation conversation(socket, stop);
  while (conversation.answer_next(handler, is_answering)) {
  }
  conversation.linger();
}

}  // namespace dagferry::api
