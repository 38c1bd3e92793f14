#include "lib/config/settings_text.h"

#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::config {
namespace {

// Of the blank or comment that `text` starts with; 0 if there is none.
size_t filler_length(std::string_view text) {
  for (const std::string_view blank : {" ", "\t", "\r", "\n", "\xC2\xA0", "\xEF\xBB\xBF"}) {
    if (text.starts_with(blank)) return blank.size();
  }
  if (text.starts_with("//") || text.starts_with('#'))
    return std::min(text.find_first_of("\r\n"), text.size());
  return text.starts_with("/*") ? std::min(text.find("*/", 2), text.size()) + 2 : 0;
}

size_t string_length(std::string_view text) {
  size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return end + 1;
}

}  // namespace

std::string strict_json(std::string_view edited, std::string_view file) {
  std::string text{edited};
  char last = '[';   // The first character of the last token.
  size_t comma = 0;  // Where that token is, if it is a comma after a value.
  for (size_t at = 0; at < text.size();) {
    const std::string_view rest = edited.substr(at);
    const size_t filler = filler_length(rest);
    if (filler > rest.size()) sys::refuse("{}: a comment has no end; add the missing closing '*/'", file);
    if (filler > 0) {
      for (const size_t end = at + filler; at < end; ++at) {
        if (text[at] != '\n') text[at] = ' ';
      }
      continue;
    }
    if (comma != 0 && sys::contains("]}", rest.substr(0, 1))) text[comma] = ' ';
    comma = rest.front() == ',' && !sys::contains("[{,:", {&last, 1}) ? at : 0;
    last = rest.front();
    at += last == '"' ? string_length(rest) : 1;
  }
  return text;
}

}  // namespace jobhook::config
