#include "lib/http/parser.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "lib/sys/text.h"

namespace jobhook::http {
namespace {

Parser& owner_of(llhttp_t* state) { return *static_cast<Parser*>(state->data); }

}  // namespace

const llhttp_settings_t& Parser::callbacks() {
  static const llhttp_settings_t kCallbacks = [] {
    llhttp_settings_t settings{};
    settings.on_header_field = [](llhttp_t* state, const char* at, size_t size) {
      if (owner_of(state).is_in_head_) owner_of(state).name_.append(at, size);
      return 0;
    };
    settings.on_header_value = [](llhttp_t* state, const char* at, size_t size) {
      Parser& parser = owner_of(state);
      if (parser.is_in_head_) parser.headers_[sys::lower(parser.name_)].append(at, size);
      return 0;
    };
    settings.on_header_value_complete = [](llhttp_t* state) {
      owner_of(state).name_.clear();
      return 0;
    };
    settings.on_headers_complete = [](llhttp_t* state) { return owner_of(state).end_head(); };
    settings.on_body = [](llhttp_t* state, const char* at, size_t size) {
      if (owner_of(state).keeps_body) owner_of(state).body.append(at, size);
      return 0;
    };
    settings.on_message_complete = [](llhttp_t* state) -> int {
      owner_of(state).progress_.has_ended = true;
      return HPE_PAUSED;
    };
    return settings;
  }();
  return kCallbacks;
}

// Returns 1 to tell the library that no body follows, whatever the headers say.
int Parser::end_head() {
  progress_.has_head = true;
  is_in_head_ = false;
  if (type_ == HTTP_REQUEST) return 0;
  const bool has_body = !answers_head_request && status() >= HTTP_STATUS_OK &&
                        status() != HTTP_STATUS_NO_CONTENT && status() != HTTP_STATUS_NOT_MODIFIED;
  const bool has_length = (state_.flags & (F_CHUNKED | F_CONTENT_LENGTH)) != 0;
  begins_stream_ = status() == HTTP_STATUS_SWITCHING_PROTOCOLS || (has_body && !has_length);
  return has_body ? 0 : 1;
}

void Parser::begin_message() {
  ::llhttp_init(&state_, type_, &callbacks());
  // As Go does, which then goes by the chunks.
  ::llhttp_set_lenient_chunked_length(&state_, 1);
  // Go takes a header that is folded over lines, and llhttp 9 otherwise does not. The engine judges the rest.
  ::llhttp_set_lenient_headers(&state_, 1);
  target = body = std::string{};
  headers_.clear();
  head_size_ = 0;
  is_in_head_ = true;
  keeps_body = begins_stream_ = false;
}

std::string Parser::method() const { return ::llhttp_method_name(static_cast<llhttp_method>(state_.method)); }

std::string Parser::header(const std::string& name) const {
  const auto found = headers_.find(name);
  return found == headers_.end() ? "" : sys::lower(sys::trim(found->second));
}

size_t Parser::execute(std::string_view bytes) {
  state_.data = this;
  const llhttp_errno result = ::llhttp_execute(&state_, bytes.data(), bytes.size());
  if (result == HPE_OK) return bytes.size();
  if (result == HPE_PAUSED) return static_cast<size_t>(::llhttp_get_error_pos(&state_) - bytes.data());
  throw StatusError{type_ == HTTP_REQUEST ? kBadRequest : kBadGateway,
                    fmt::format("jobhook: malformed HTTP: {}", ::llhttp_get_error_reason(&state_))};
}

// Go's servers take a line that ends without CR, and any byte over 127 in a target. The library does not, so
// it is given each line in the form that it wants.
void Parser::parse_head(std::string_view& bytes) {
  const std::string_view piece = bytes.substr(0, std::min(bytes.find('\n'), bytes.size() - 1) + 1);
  bytes.remove_prefix(piece.size());
  if ((head_size_ += piece.size()) > kLargestHead)
    throw StatusError{kHeadTooLarge, fmt::format("jobhook: the headers are over {} MiB", kLargestHead >> 20)};
  if (!line_.append(piece).ends_with('\n')) return;
  std::string line = std::exchange(line_, {});
  line.replace(line.size() - (line.ends_with("\r\n") ? 2 : 1), std::string::npos, "\r\n");
  if (const auto words =
          type_ == HTTP_REQUEST && target.empty() ? sys::split(line) : decltype(sys::split("")){};
      words.size() > 1) {
    target = words[1];
    progress_.is_http2 = kHttp2Preface.starts_with(line);
    std::ranges::replace_if(
        line, [](unsigned char byte) { return byte > 127; }, '_');
  }
  if (!progress_.is_http2) execute(line);
}

Parser::Progress Parser::parse(std::string_view& bytes) {
  progress_ = {};
  if (!is_in_head_ && !bytes.empty()) bytes.remove_prefix(execute(bytes));
  while (is_in_head_ && !bytes.empty() && !progress_.is_http2) parse_head(bytes);
  return progress_;
}

}  // namespace jobhook::http
