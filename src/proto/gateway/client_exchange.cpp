#include "proto/gateway/client_exchange.hpp"

#include "base/limits.hpp"
#include "base/text.hpp"
#include "car/decoder.hpp"

namespace dagferry::gateway {
namespace {

constexpr std::string_view accepted_car_type = "application/vnd.ipld.car";
constexpr std::string_view accepted_raw_type = "application/vnd.ipld.raw";
// A tiny block takes far more memory than it took on the wire.
constexpr std::size_t blocks_per_job_max = 2048;

net::HttpRequest http_request_for(const Endpoint& endpoint, const Exchange::Target& target) {
  const char* scope = target.is_subtree ? "all" : "block";
  return {
      fmt::format("{}/ipfs/{}?format={}", endpoint.url, target.root.to_string(),
                  target.is_car ? fmt::format("car&dag-scope={}", scope) : "raw"),
      {target.is_car ? fmt::format("Accept: {}; version=1; order=dfs; dups=n", accepted_car_type)
                     : fmt::format("Accept: {}", accepted_raw_type)},
      endpoint.token,
      endpoint.ca_file,
      endpoint.public_only};
}

Verdict not_trustless(std::string_view content_type) {
  return {Verdict::Kind::wrong_format,
          make_error(ErrorCode::protocol, "it is not a trustless gateway: it answered with {}",
                     quote(content_type.substr(0, quirks::explanation_bytes_max)))};
}

}  // namespace

// The body of a response with status 200, and what has been decoded of it.
struct Exchange::Body {
  // These two belong to the owner's thread, and the rest to the job while there is one.
  bool has_job = false;
  std::function<void()> wake;

  Target target;
  std::string content_type;
  Bytes input;
  ByteView unread;
  // Set if no input follows this.
  std::optional<Result<void>> end;
  Progress progress;
  // The last job stopped at its limit, and not for lack of input.
  bool has_more = false;

  Bytes raw_block;
  car::Decoder decoder;
  std::uint64_t size = 0;
  Bytes tail;
  // The decoder wanted more than the body had.
  bool is_cut = false;
  std::optional<Error> car_error;
  std::uint64_t size_at_error = 0;

  void accept_input() {
    unread = input;
    size += input.size();
    append(tail, unread.last(std::min(input.size(), quirks::appended_bytes_max)));
    if (tail.size() > quirks::appended_bytes_max)
      tail.erase(tail.begin(), tail.end() - std::ptrdiff_t{quirks::appended_bytes_max});
  }

  void decode() { progress.verdict = target.is_car ? decode_car() : decode_raw(); }

  std::optional<Verdict> decode_raw() {
    append(raw_block, unread);
    if (raw_block.size() <= limits::block_bytes) {
      if (!end) return std::nullopt;
      if (!*end) return broken(end->error(), 0);
      if (auto block = ipld::Block::verify(target.root, Buffer::copy_of(raw_block))) {
        progress.blocks.push_back(*std::move(block));
        return Verdict();
      }
    }
    if (!content_type.starts_with(accepted_raw_type)) return not_trustless(content_type);
    return broken(make_error(ErrorCode::corrupt, "it sent bytes that do not match block {}",
                             target.root.to_string()),
                  0);
  }

  std::optional<Verdict> decode_car() {
    has_more = false;
    while (!car_error && !decoder.has_ended()) {
      has_more = progress.blocks.size() == blocks_per_job_max;
      if (has_more) return std::nullopt;
      if (decoder.needs_input()) {
        is_cut = unread.empty();
        if (is_cut && !end) return std::nullopt;
        const MutableBytes space = is_cut ? MutableBytes() : decoder.space(unread.size());
        const ByteView piece = take(unread, space.size());
        copy_bytes(piece, space);
        decoder.commit(piece.size());
      } else if (auto section = decoder.step(); !section) {
        car_error = {is_cut ? ErrorCode::disconnected : ErrorCode::corrupt,
                     section.error().message};
        size_at_error = size - unread.size();
      } else if (*section) {
        progress.blocks.push_back(std::move((*section)->block));
      }
    }
    const bool broke_off = is_cut && !*end;
    if (!car_error && !broke_off) return Verdict();
    // Only the body's end tells a corrupt CAR from one with an error message after it.
    if (!end && size - size_at_error <= quirks::appended_bytes_max) return std::nullopt;
    return broken(broke_off ? end->error() : *car_error, size - decoder.section_offset());
  }

  [[nodiscard]] Verdict broken(const Error& error, std::uint64_t undecoded_bytes) const {
    if (auto verdict = end ? quirks::judge_appended_text(tail, undecoded_bytes) : std::nullopt)
      return *std::move(verdict);
    if (!target.is_car || error.code != ErrorCode::disconnected)
      return {Verdict::Kind::failed, error};
    return quirks::judge_cut_car(error, target.is_subtree, undecoded_bytes);
  }
};

Exchange::Exchange(net::HttpClient& http, const Endpoint& endpoint, Target target,
                   const std::function<void()>& wake)
    : target_(std::move(target)),
      sent_token_(!endpoint.token.empty()),
      response_(http.get(http_request_for(endpoint, target_), wake)),
      body_(std::make_shared<Body>()) {
  body_->wake = wake;
  body_->target = target_;
}

Exchange::~Exchange() { body_->wake = nullptr; }

Exchange::Progress Exchange::poll(const JobQueue& jobs, std::uint64_t& received_bytes) {
  if (body_->has_job) return {};
  Progress progress = std::exchange(body_->progress, {});
  if (progress.verdict) return progress;
  if (!body_->has_more) {
    body_->end = response_->read(body_->input);
    received_bytes += body_->input.size();
    if (body_->input.empty() && !body_->end) return progress;
    const std::optional<net::HttpHead>& head = response_->head();
    if (!head) return {.verdict = Verdict{Verdict::Kind::failed, body_->end->error()}};
    if (head->status != 200) return {.verdict = read_error_page(*head)};
    if (target_.is_car && !head->content_type.starts_with(accepted_car_type))
      return {.verdict = not_trustless(head->content_type)};
    body_->content_type = head->content_type;
    body_->accept_input();
  }
  body_->has_job = true;
  jobs({[body = body_] { body->decode(); },
        [body = body_](Instant) {
          body->has_job = false;
          // A copy, because the call may destroy the exchange.
          if (const auto wake = body->wake) wake();
        }});
  return progress;
}

std::optional<Verdict> Exchange::read_error_page(const net::HttpHead& head) {
  append(error_page_, body_->input);
  if (!body_->end && error_page_.size() < quirks::explanation_bytes_max) return std::nullopt;
  return quirks::judge_status(head, error_page_, sent_token_);
}

}  // namespace dagferry::gateway
