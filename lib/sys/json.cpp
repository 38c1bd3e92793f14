#include "lib/sys/json.h"

#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::sys {
namespace {

// Looked at first, since the parser would build all of a deep document, and copying it would recurse.
bool nests_too_deeply(std::string_view text) {
  int depth = 0;
  for (size_t at = 0; at < text.size() && depth <= kDeepestJson; ++at) {
    const char c = text[at];
    depth += static_cast<int>(c == '[' || c == '{') - static_cast<int>(c == ']' || c == '}');
    if (c == '"') {
      for (++at; at < text.size() && text[at] != '"';) at += text[at] == '\\' ? 2 : 1;
    }
  }
  return depth > kDeepestJson;
}

}  // namespace

Json parse_json(std::string_view text, std::string_view subject) {
  constexpr size_t kLongestCause = 300;
  if (trim(text).empty()) refuse("{} is empty; it must be a JSON document", subject);
  if (nests_too_deeply(text))
    refuse("{} is nested more than {} levels deep; check what produced it", subject, kDeepestJson);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find(' ') + 1);  // The library's own error id.
    refuse("{} is not valid JSON ({}); check that it is whole and well formed", subject,
           printable(cause.substr(0, kLongestCause)));
  }
}

std::optional<Json> parse_state(std::string_view text) {
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) return std::nullopt;
  return std::optional<Json>{std::in_place, std::move(json)};
}

std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace jobhook::sys
