#pragma once

#include "base/frame_reader.hpp"
#include "base/timers.hpp"
#include "net/host.hpp"
#include "proto/names/message.hpp"

namespace dagferry::names {

// Answers peers' questions about our names, at once or when there is a newer version.
class Server final : public net::Protocol {
 public:
  // Gives the versions that the peer may learn of, or why it may read nothing. It must not block.
  using Lookup =
      std::function<Result<std::vector<NameVersion>>(const std::string& peer, const Question&)>;

  // Of answers that their askers have yet to take. Beyond this, a list is refused with a reset.
  static constexpr std::size_t unsent_bytes_max = 16 << 20;

  explicit Server(net::Host& host) : host_(&host) { host.add_protocol(*this); }

  void set_lookup(Lookup lookup) { lookup_ = std::move(lookup); }
  // Call it when the names, or the access to them, have changed.
  void reconsider(Instant now);
  void handle_timeout(Instant now);
  [[nodiscard]] Instant poll_timeout() const { return deadlines_.next(); }

  [[nodiscard]] std::string_view name() const override { return protocol_name; }
  void on_accepted(net::StreamRef stream, Instant now) override;
  void on_data(net::StreamRef stream, ByteView data, Instant now) override;
  void on_ended(net::StreamRef stream, Instant now) override;
  void on_failed(net::StreamRef stream, const Error& error, Instant now) override;
  void on_sent(net::StreamRef stream, std::size_t bytes, Instant now) override;

 private:
  struct Exchange {
    FrameReader frames{question_bytes_max};
    std::optional<Question> question;
    // Above zero once it is answered.
    std::size_t unsent_bytes = 0;

    [[nodiscard]] bool is_held() const { return question && unsent_bytes == 0; }
  };

  void answer(net::StreamRef stream, const Question& question, bool may_hold, Instant now);
  void reset(net::StreamRef stream);
  void forget(net::StreamRef stream);

  net::Host* host_;
  Lookup lookup_;
  std::map<net::StreamRef, Exchange> exchanges_;
  Timers<net::StreamRef> deadlines_;
  std::size_t unsent_bytes_ = 0;
};

}  // namespace dagferry::names
