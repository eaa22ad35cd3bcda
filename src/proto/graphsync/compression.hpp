// The extension dagferry/zstd/1. docs/reference/extensions.md specifies it.
#pragma once

#include "proto/graphsync/outbox.hpp"

namespace dagferry::graphsync {

// Replaces runs of one response's messages by compressed ones, where that pays on a link of this
// many bytes a second. Zero is a link that is not measured yet. Each run is compressed by itself,
// and a message with extensions, which may be secret, is in none.
std::vector<OutgoingMessage> compress_messages(std::vector<OutgoingMessage> messages,
                                               const WireId& id, std::uint64_t link_rate);

[[nodiscard]] bool is_compressed(const Message& message);
// The responses that a compressed message stands for.
Result<Message> decompress_message(const Message& message);

}  // namespace dagferry::graphsync
