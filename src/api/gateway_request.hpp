#pragma once

#include "api/message.hpp"
#include "node/exporter.hpp"

namespace dagferry::api {

// What a client of the trustless gateway asks for.
struct GatewayRequest {
  enum class Format : std::uint8_t { raw, car };

  Format format = Format::raw;
  detail::Exporter::Selection selection;
  // The URL alone does not say which answer this is.
  bool was_negotiated = false;

  // Fails with `invalid_argument` on a mistake, and with `unsupported` if Accept allows nothing
  // that we have.
  static Result<GatewayRequest> parse(const Request& request);

  [[nodiscard]] std::string content_type() const;
  // Equal for two requests with the same body.
  [[nodiscard]] std::string etag() const;
  // The query that names this answer, whatever the headers.
  [[nodiscard]] std::string query() const;
};

}  // namespace dagferry::api
