#pragma once

#include <functional>

#include "dagferry/policy.hpp"
#include "dagferry/progress.hpp"

namespace dagferry::test {

// A policy made of functions, each optional.
struct Hooks final : Policy {
  std::function<std::optional<Admission>(const RequestInfo&)> request;
  std::function<Verdict(const RequestInfo&, const BlockInfo&)> queued;
  std::function<Verdict(const RequestInfo&, const Extensions&)> update;
  std::function<Verdict(const RequestInfo&, int, const Extensions&)> response;
  std::function<Verdict(const RequestInfo&, const BlockInfo&, std::string_view)> received;
  std::function<std::optional<Voucher>(const TransferInfo&)> result;

  std::optional<Admission> on_request(const RequestInfo& info) override {
    return request ? request(info) : Admission{};
  }
  Verdict on_block_queued(const RequestInfo& info, const BlockInfo& block) override {
    return queued ? queued(info, block) : Verdict{};
  }
  Verdict on_update(const RequestInfo& info, const Extensions& extensions) override {
    return update ? update(info, extensions) : Verdict{};
  }
  Verdict on_response(const RequestInfo& info, int status, const Extensions& extensions) override {
    return response ? response(info, status, extensions) : Verdict{};
  }
  Verdict on_block_received(const RequestInfo& info, const BlockInfo& block,
                            std::string_view path) override {
    return received ? received(info, block, path) : Verdict{};
  }
  std::optional<Voucher> on_voucher_result(const TransferInfo& transfer) override {
    return result ? result(transfer) : std::nullopt;
  }
};

// A validator made of a function. Without one, it accepts.
struct Terms final : Validator {
  std::function<Validation(const TransferInfo&, Occasion)> answer;

  Validation validate(const TransferInfo& transfer, Occasion occasion) override {
    return answer ? answer(transfer, occasion) : Validation{.accepted = true};
  }
};

// A voucher or a result whose value is a number, and that number back.
inline constexpr const char* test_voucher_type = "test/voucher";
Voucher amount(std::uint64_t number, const std::string& type = test_voucher_type);
std::uint64_t amount_in(const Voucher& voucher);

// The extension "test/note" with a string, and that string back; empty if there is none.
Extensions note(const std::string& text);
std::string note_in(const Extensions& extensions);

// "completed", "partial", or the status with its error.
std::string describe(const Outcome& outcome);

}  // namespace dagferry::test
