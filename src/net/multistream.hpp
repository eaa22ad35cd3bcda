#pragma once

#include <string>
#include <vector>

#include "base/frame_reader.hpp"

namespace dagferry::net {

// multistream-select: the opener proposes protocols until the other side echoes one.
class Multistream {
 public:
  enum class Role : std::uint8_t { opener, accepter };

  // `protocols` are proposed in this order, or are those accepted.
  Multistream(Role role, std::vector<std::string> protocols);

  // Consumes input up to the end of the negotiation; the rest belongs to the protocol. Fails with
  // `unsupported` if every proposal was refused.
  Result<void> handle_bytes(ByteView& input);
  // What to send. There is something from the start.
  Bytes take_output() { return std::exchange(output_, {}); }
  // Empty until both sides agree.
  [[nodiscard]] const std::string& agreed() const { return agreed_; }
  [[nodiscard]] bool has_refused() const { return refusals_ > 0; }

 private:
  Result<void> handle_token(std::string_view token);
  void send(std::string_view token);

  Role role_;
  std::vector<std::string> protocols_;
  FrameReader tokens_;
  Bytes output_;
  bool greeted_ = false;
  std::size_t refusals_ = 0;
  std::string agreed_;
};

}  // namespace dagferry::net
