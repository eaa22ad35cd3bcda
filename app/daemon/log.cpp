#include "daemon/log.hpp"

#include <boost/algorithm/string/case_conv.hpp>

namespace dagferry::app {
namespace {

constexpr std::chrono::milliseconds log_flush_interval{50};
constexpr std::chrono::milliseconds log_closing_time{500};
constexpr std::size_t events_per_flush = 512;
constexpr std::size_t unwritten_bytes_max = 1 << 20;
constexpr std::chrono::minutes complaint_interval{1};
constexpr std::size_t complaints_max = 100;

std::string_view level_name(LogLevel level) {
  return std::array{"debug", "info", "warn", "error"}.at(std::to_underlying(level));
}

// As in logfmt. Nothing in a value can pass for another field.
std::string format_field(const Json& value) {
  if (!value.is_string()) return value.dump();
  const auto& text = value.get_ref<const std::string&>();
  if (!text.empty() && text.find_first_of(" =\"") == std::string::npos) return text;
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string format_line(LogLevel level, std::string_view message, const Json& fields,
                        bool as_json) {
  Json object{{"time", api::format_time(api::calendar_now())},
              {"level", level_name(level)},
              {"message", message}};
  object.update(fields);
  if (as_json) return api::dump(object) + "\n";
  std::string line;
  for (const auto& field : object.items())
    line +=
        fmt::format("{}{}={}", line.empty() ? "" : " ", field.key(), format_field(field.value()));
  return line + "\n";
}

Json with_error(Json fields, const std::optional<Error>& error) {
  if (error) fields.update({{"code", to_string(error->code)}, {"cause", error->message}});
  return fields;
}

}  // namespace

Log::Log(Node& node, int descriptor, const Arguments& arguments)
    : node_(&node),
      events_(node.subscribe({.blocks = false})),
      level_(arguments.log_level),
      as_json_(arguments.log_json),
      output_(descriptor, "the log", abandon_.get_token()),
      running_(std::async(std::launch::async, [this] { run(); })) {}

Log::~Log() {
  closing_ = true;
  running_.wait_for(log_closing_time);
  abandon_.request_stop();
}

void Log::configure(const Arguments& arguments) {
  level_ = arguments.log_level;
  as_json_ = arguments.log_json;
}

void Log::write(LogLevel level, std::string_view message, const Json& fields) {
  if (level < level_) return;
  const std::string line = format_line(level, message, fields, as_json_);
  const std::scoped_lock lock(mutex_);
  if (unwritten_.size() < unwritten_bytes_max) {
    unwritten_ += line;
  } else {
    ++dropped_;
  }
}

void Log::run() {
  for (bool is_last = false; !is_last && events_; flush()) {
    is_last = closing_;
    auto wait = is_last ? std::chrono::milliseconds() : log_flush_interval;
    for (std::size_t count = 0; count < events_per_flush; ++count) {
      const auto event = events_->next(std::exchange(wait, {}));
      if (!event) {
        write(LogLevel::warn, "the log fell behind, and lacks some events");
        events_ = node_->subscribe({.blocks = false});
      }
      if (!event || !*event) break;
      write_event(**event);
    }
  }
}

void Log::flush() {
  std::unique_lock lock(mutex_);
  std::string lines = std::exchange(unwritten_, {});
  if (dropped_ > 0) {
    lines += format_line(LogLevel::warn, "the log was not read, and lacks some lines",
                         {{"lines", std::exchange(dropped_, 0)}}, as_json_);
  }
  lock.unlock();
  std::ignore = output_.write(lines);
}

void Log::write_event(const Event& event) {
  if (event.dropped_before > 0)
    write(LogLevel::warn, "the log fell behind, and lacks some events",
          {{"events", event.dropped_before}});
  if (event.kind == Event::Kind::transfer_changed) return write_transfer_event(event);
  if (event.request != 0) {
    if (level_ > LogLevel::debug) return;
    return write(LogLevel::debug, api::event_as_json(event).first,
                 with_error({{"request", event.request}, {"peer", event.peer}}, event.error));
  }
  if (const auto now = std::chrono::steady_clock::now();
      now - complaints_since_ > complaint_interval) {
    complained_of_.clear();
    complaints_since_ = now;
  }
  const char* message =
      event.kind == Event::Kind::access_refused ? "access refused" : "unreadable message";
  if (complained_of_.size() < complaints_max && complained_of_.insert(message + event.peer).second)
    write(LogLevel::warn, message, with_error({{"peer", event.peer}}, event.error));
}

void Log::write_transfer_event(const Event& event) {
  using enum TransferEvent;
  const TransferEvent change = event.transfer_event;
  const bool is_trouble =
      change == disconnected || change == send_data_error || change == receive_data_error;
  LogLevel level = is_trouble ? LogLevel::warn : LogLevel::debug;
  std::string message = is_trouble ? "transfer stalled" : "transfer changed";
  if (change == accept) {
    level = LogLevel::info;
    message = "transfer accepted";
  } else if (change == cleanup_complete) {
    level = event.transfer_status == TransferStatus::failed ? LogLevel::error : LogLevel::info;
    message = "transfer " + boost::to_lower_copy(std::string(to_string(event.transfer_status)));
  }
  if (level < level_) return;
  write(level, message,
        with_error({{"id", event.transfer},
                    {"event", to_string(change)},
                    {"role", event.direction == Direction::incoming ? "sender" : "receiver"},
                    {"peer", event.peer},
                    {"root", event.transfer_root.to_string()},
                    {"bytes", event.transfer_bytes}},
                   is_trouble || change == cleanup_complete ? event.error : std::nullopt));
}

}  // namespace dagferry::app
