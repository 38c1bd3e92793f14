#include "lib/http/parser.h"

#include <fmt/format.h>

#include <climits>
#include <utility>

namespace jobhook::http {
namespace {

Parser& owner_of(http_parser* state) { return *static_cast<Parser*>(state->data); }

}  // namespace

const http_parser_settings& Parser::callbacks() {
  static const http_parser_settings kCallbacks = [] {
    ::http_parser_set_max_header_size(kLargestHead);
    http_parser_settings settings{};
    settings.on_url = [](http_parser* state, const char* at, size_t size) {
      owner_of(state).target.append(at, size);
      return 0;
    };
    settings.on_headers_complete = [](http_parser* state) { return owner_of(state).end_head(); };
    settings.on_body = [](http_parser* state, const char* at, size_t size) {
      if (owner_of(state).keeps_body) owner_of(state).body.append(at, size);
      return 0;
    };
    settings.on_message_complete = [](http_parser* state) {
      owner_of(state).pause_for(Event::kEnd);
      return 0;
    };
    return settings;
  }();
  return kCallbacks;
}

void Parser::pause_for(Event event) {
  event_ = event;
  ::http_parser_pause(&state_, 1);
}

// Returns 1 to tell the library that no body follows, whatever the headers say.
int Parser::end_head() {
  pause_for(Event::kHead);
  if (type_ == HTTP_REQUEST) return 0;
  const bool has_body = !answers_head_request && status() >= HTTP_STATUS_OK &&
                        status() != HTTP_STATUS_NO_CONTENT && status() != HTTP_STATUS_NOT_MODIFIED;
  const bool has_length = (state_.flags & F_CHUNKED) != 0 || state_.content_length != ULLONG_MAX;
  begins_stream_ = status() == HTTP_STATUS_SWITCHING_PROTOCOLS || (has_body && !has_length);
  return has_body ? 0 : 1;
}

void Parser::begin_message() {
  ::http_parser_init(&state_, type_);
  target.clear();
  body.clear();
  keeps_body = begins_stream_ = false;
}

std::string Parser::method() const { return ::http_method_str(static_cast<http_method>(state_.method)); }

Parser::Event Parser::parse(std::string_view& bytes) {
  if (bytes.empty()) return Event::kNone;  // To the library, that is the end of the stream.
  state_.data = this;
  bytes.remove_prefix(::http_parser_execute(&state_, &callbacks(), bytes.data(), bytes.size()));
  const auto error = static_cast<http_errno>(state_.http_errno);
  if (error == HPE_HEADER_OVERFLOW)
    throw StatusError{kHeadTooLarge, fmt::format("jobhook: the headers are over {} MiB", kLargestHead >> 20)};
  if (error != HPE_OK && error != HPE_PAUSED) {
    throw StatusError{type_ == HTTP_REQUEST ? kBadRequest : kBadGateway,
                      fmt::format("jobhook: malformed HTTP: {}", ::http_errno_description(error))};
  }
  ::http_parser_pause(&state_, 0);
  return std::exchange(event_, Event::kNone);
}

}  // namespace jobhook::http
