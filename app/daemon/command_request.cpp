#include "daemon/command_request.hpp"

namespace dagferry::app {
namespace {

using Strings = std::vector<std::string>;

constexpr std::size_t restriction_bytes_max = 32 << 10;

}  // namespace

Json encode_request(const CommandRequest& request) {
  Strings environment;
  for (const auto& [name, value] : request.invocation.environment)
    environment.push_back(fmt::format("{}={}", name, value));
  Json message{{"version", request.version},
               {"words", request.invocation.words},
               {"environment", environment},
               {"folder", request.invocation.folder.native()},
               {"umask", request.umask},
               {"stand_ins", request.stand_ins},
               {"can_run_again", request.can_run_again}};
  message.update(encode_listening(request.was_listening));
  message.update(encode_restriction(request.was_restricted));
  return message;
}

CommandRequest decode_request(const Json& message) {
  Invocation invocation{.words = message.value("words", Strings()),
                        .folder = message.value("folder", "")};
  for (const std::string& entry : message.value("environment", Strings()))
    invocation.environment[entry.substr(0, entry.find('='))] = entry.substr(entry.find('=') + 1);
  return {.version = message.value("version", ""),
          .invocation = std::move(invocation),
          .umask = message.value("umask", mode_t{022}),
          .stand_ins = message.value("stand_ins", Strings()),
          .can_run_again = message.value("can_run_again", true),
          .was_listening = decode_listening(message),
          .was_restricted = decode_restriction(message)};
}

Json encode_listening(const Listening& listening) {
  return {
      {"listening", listening.peers}, {"admin", listening.admin}, {"gateway", listening.gateway}};
}

Listening decode_listening(const Json& message) {
  return {message.value("listening", Strings()), message.value("admin", ""),
          message.value("gateway", "")};
}

Json encode_restriction(const std::optional<AccessRules>& rules) {
  Json fields;
  if (rules) fields["tokens"] = rules->tokens;
  if (rules && rules->allow) fields["allow"] = *rules->allow;
  if (Json::to_cbor(fields).size() > restriction_bytes_max) fields = Json{{"allow", Json::array()}};
  return {{"restricted", fields}};
}

std::optional<AccessRules> decode_restriction(const Json& message) {
  const Json fields = message.value("restricted", Json());
  if (fields.is_null()) return std::nullopt;
  AccessRules rules{.tokens = fields.value("tokens", Strings())};
  if (fields.contains("allow")) rules.allow = fields.value("allow", Strings());
  return rules;
}

}  // namespace dagferry::app
