#pragma once

#include "base/frame_reader.hpp"
#include "base/timers.hpp"
#include "net/host.hpp"
#include "proto/names/message.hpp"

namespace dagferry::names {

// Asks peers about their names, each time on a stream of its own.
class Client final : private net::Protocol {
 public:
  using Id = std::uint64_t;
  // Gets `rejected` for a refusal, and `unsupported` from a peer without the protocol.
  using Callback = std::move_only_function<void(Result<std::vector<NameVersion>>)>;

  explicit Client(net::Host& host) : host_(&host) {}

  // The addresses are those of one peer. Calls back once, by a deadline and never at once.
  Id ask(std::vector<net::Multiaddr> addresses, Question question, Callback callback);
  // There is then no callback. It ignores a question that has ended.
  void cancel(Id id);

  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const { return deadlines_.next(); }

 private:
  struct Exchange {
    Question question;
    Callback callback;
    std::optional<net::StreamRef> stream;
    FrameReader frames{answer_bytes_max};
  };

  [[nodiscard]] std::string_view name() const override { return protocol_name; }
  void on_accepted(net::StreamRef stream, Instant /*now*/) override { host_->reset_stream(stream); }
  void on_data(net::StreamRef stream, ByteView data, Instant now) override;
  void on_ended(net::StreamRef stream, Instant now) override;
  void on_failed(net::StreamRef stream, const Error& error, Instant now) override;

  void send(Id id, const Result<net::ConnectionId>& connection, Instant now);
  void finish(Id id, Result<std::vector<NameVersion>> result);

  net::Host* host_;
  Id last_id_ = 0;
  std::map<Id, Exchange> exchanges_;
  std::map<net::StreamRef, Id> streams_;
  Timers<Id> deadlines_;
};

}  // namespace dagferry::names
