#pragma once

#include <http_parser.h>

#include <string>
#include <string_view>

#include "lib/http/message.h"

namespace jobhook::http {

// Finds where the heads and the ends of messages are in a stream of bytes.
class Parser {
 public:
  enum class Event { kNone, kHead, kEnd };

  explicit Parser(http_parser_type type) : type_{type} { begin_message(); }

  // Takes bytes off the front until the next event. Throws `StatusError` for a malformed or oversized
  // message.
  Event parse(std::string_view& bytes);
  void begin_message();

  // These are known from the head on.
  [[nodiscard]] std::string method() const;
  [[nodiscard]] int status() const { return static_cast<int>(state_.status_code); }
  // Whether the response is followed by bytes that are no longer HTTP, or that only the stream's end ends.
  [[nodiscard]] bool begins_stream() const { return begins_stream_; }

  std::string target;
  std::string body;  // Without its chunks' frames.
  bool keeps_body = false;
  bool answers_head_request = false;

 private:
  static const http_parser_settings& callbacks();
  int end_head();
  void pause_for(Event event);

  http_parser_type type_;
  http_parser state_{};
  Event event_ = Event::kNone;
  bool begins_stream_ = false;
};

}  // namespace jobhook::http
