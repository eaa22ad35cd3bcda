#pragma once

#include "dagferry/events.hpp"

namespace dagferry {

// Where the state machines publish their events.
class EventSink {
 public:
  virtual ~EventSink() = default;
  // If not, per-block records need not be kept.
  [[nodiscard]] virtual bool wants_blocks() const = 0;
  // Must not call back.
  virtual void publish(const Event& event) = 0;
};

}  // namespace dagferry
