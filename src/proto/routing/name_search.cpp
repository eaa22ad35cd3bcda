#include "proto/routing/name_search.hpp"

#include "base/text.hpp"
#include "proto/routing/content_path.hpp"

namespace dagferry::routing {

NameSearch::NameSearch(Alarm::Queue& alarms, Config config, Target target, Instant now)
    : config_(std::move(config)),
      target_(std::move(target)),
      deadline_(now + timeout),
      alarm_(alarms, std::bind_front(&NameSearch::advance, this)) {
  alarm_.ring();
}

void NameSearch::advance(Instant now) {
  if (has_ended_) return;
  const Result<bool> has_root = follow(now);
  if (has_root == false) return alarm_.set(std::min(deadline_, step_->enough_at));
  has_ended_ = true;
  step_ = nullptr;
  std::exchange(config_.on_done,
                nullptr)(has_root ? Result<Target>(target_)
                                  : fail("cannot resolve /ipns/" + target_.name, has_root.error()));
}

Result<bool> NameSearch::follow(Instant now) {
  while (!target_.name.empty()) {
    if (!step_) {
      if (++depth_ > depth_max)
        return fail(ErrorCode::limit, "it leads through more than {} names", depth_max);
      start_step(now);
    }
    std::optional<Target> next = TRY(step_->key ? poll_key(now) : poll_domain(now));
    if (!next) return false;
    step_ = nullptr;
    target_.root = next->root;
    target_.name = next->name;
    target_.path.insert(target_.path.begin(), next->path.begin(), next->path.end());
  }
  return true;
}

void NameSearch::start_step(Instant now) {
  step_ = std::make_shared<Step>();
  if (const Result<net::PeerId> key = net::PeerId::parse(target_.name)) {
    step_->key = *key;
    std::exchange(config_.on_asking, [] {})();
    const Question question = Question::about(Question::Kind::name, *key);
    for (auto& query : ask_all(config_.systems, question, alarm_.ringer(), now))
      step_->origins.push_back({std::move(query)});
  } else if (config_.dns == nullptr) {
    step_->text = fail(ErrorCode::unsupported, "there is no DNS resolver");
  } else {
    config_.dns->look_up_text("_dnslink." + target_.name,
                              [this, weak = std::weak_ptr(step_)](auto records) {
                                if (weak.expired()) return;
                                step_->text = std::move(records);
                                alarm_.ring();
                              });
  }
}

Result<std::optional<Target>> NameSearch::poll_key(Instant now) {
  Step& step = *step_;
  bool is_asking = false;
  for (Origin& origin : step.origins) {
    for (const Bytes& bytes : origin.query->take().records) {
      Result<IpnsRecord> record = IpnsRecord::verify(*step.key, bytes, config_.calendar());
      if (!record) {
        origin.refusal = "gave an invalid record: " + record.error().message;
        continue;
      }
      if (step.best < *record) step.best = *std::move(record);
      step.enough_at = ++step.record_count >= records_enough
                           ? now
                           : std::min(step.enough_at, now + wait_for_newer);
    }
    is_asking |= !origin.query->is_done();
  }
  if (is_asking && now < std::min(deadline_, step.enough_at)) return std::nullopt;
  if (step.best) {
    Result<Target> target = parse_content_path(step.best->value);
    if (!target) return fail(ErrorCode::corrupt, "in its record, {}", target.error().message);
    return *std::move(target);
  }
  if (step.origins.empty()) {
    return fail(ErrorCode::invalid_argument,
                "with the network 'none', give a router, a bootstrap peer or a gateway to ask");
  }
  std::string asked;
  for (const Origin& origin : step.origins)
    asked += (asked.empty() ? "" : "; ") + origin.query->describe(origin.refusal);
  return fail(ErrorCode::not_found, "no valid record was found: {}", asked);
}

Result<std::optional<Target>> NameSearch::poll_domain(Instant now) {
  if (!step_->text && now < deadline_) return std::nullopt;
  if (!step_->text)
    return fail(ErrorCode::timeout, "DNS gave no answer within {}", format_duration(timeout));
  Result<Target> target = parse_dnslink(TRY(*step_->text));
  if (target) return *std::move(target);
  return fail(
      target.error().code == ErrorCode::not_found ? ErrorCode::not_found : ErrorCode::corrupt,
      "_dnslink.{}: {}", target_.name, target.error().message);
}

}  // namespace dagferry::routing
