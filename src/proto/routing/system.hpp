// What a delegated router and a DHT have in common.
#pragma once

#include "proto/routing/provider_finder.hpp"

namespace dagferry::routing {

struct Question {
  enum class Kind : std::uint8_t { providers, peer, name };

  static Question about(Kind kind, const net::PeerId& peer);

  Kind kind = Kind::providers;
  // Of a block, or with the codec libp2p-key.
  Cid cid;
};

struct Answers {
  // Their addresses have passed keep_usable(), and may be none.
  std::vector<Provider> peers;
  // IPNS records, which are not verified yet.
  std::vector<Bytes> records;
};

// One question to one system. It ends by a deadline, and destroying it cancels it.
class Query {
 public:
  virtual ~Query() = default;

  // What has come since the last call.
  Answers take() { return std::exchange(answers_, {}); }
  // It may leave something to take.
  [[nodiscard]] bool is_done() const { return end_.has_value(); }
  // Who was asked, and `result` or why it failed.
  [[nodiscard]] std::string describe(std::string_view result) const;

 protected:
  [[nodiscard]] virtual std::string subject() const = 0;

  Answers answers_;
  std::optional<Result<void>> end_;
};

class System {
 public:
  virtual ~System() = default;

  // `wake` is called when the query has something new, and must not call it. Null if the system
  // does not answer such questions.
  virtual std::unique_ptr<Query> ask(const Question& question, std::function<void()> wake,
                                     Instant now) = 0;
};

using Systems = std::vector<std::shared_ptr<System>>;

std::vector<std::unique_ptr<Query>> ask_all(const Systems& systems, const Question& question,
                                            const std::function<void()>& wake, Instant now);

// Leaves a few addresses that we can dial or send HTTP to, and with `public_only`, no private one.
void keep_usable(Provider& peer);

}  // namespace dagferry::routing
