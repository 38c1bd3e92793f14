#pragma once

#include <llhttp.h>

#include <map>
#include <string>
#include <string_view>

#include "lib/http/message.h"

namespace jobhook::http {

// Finds where the head and the end of an HTTP/1 message are in a stream of bytes.
class Parser {
 public:
  struct Progress {
    bool has_head = false;
    bool has_ended = false;
    bool is_http2 = false;  // The client speaks that instead, and nothing more is parsed.
  };

  explicit Parser(llhttp_type type) : type_{type} { begin_message(); }

  // Takes bytes off the front until the head or the message ends, and says which have ended with them.
  // Throws `StatusError` for a malformed or oversized message.
  Progress parse(std::string_view& bytes);
  void begin_message();

  // These are known from the head on.
  [[nodiscard]] std::string method() const;
  [[nodiscard]] int status() const { return state_.status_code; }
  // In lower case, as the name must be. Empty if there is none.
  [[nodiscard]] std::string header(const std::string& name) const;
  // Whether the response is followed by bytes that are no longer HTTP, or that only the stream's end ends.
  [[nodiscard]] bool begins_stream() const { return begins_stream_; }

  std::string target;
  std::string body;  // Without its chunks' frames.
  bool keeps_body = false;
  bool answers_head_request = false;

 private:
  static const llhttp_settings_t& callbacks();
  void parse_head(std::string_view& bytes);
  size_t execute(std::string_view bytes);
  int end_head();

  llhttp_type type_;
  llhttp_t state_{};
  Progress progress_;
  std::string line_;
  std::string name_;
  std::map<std::string, std::string> headers_;
  size_t head_size_ = 0;
  bool is_in_head_ = true;
  bool begins_stream_ = false;
};

}  // namespace jobhook::http
