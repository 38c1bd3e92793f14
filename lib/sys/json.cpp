#include "lib/sys/json.h"

#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::sys {
namespace {

// The parser does not recurse, but copying and printing do.
bool nests_within(const Json& json, int levels) {
  if (!json.is_structured()) return true;
  return levels > 0 && std::all_of(json.begin(), json.end(),
                                   [&](const Json& child) { return nests_within(child, levels - 1); });
}

}  // namespace

Json parse_json(std::string_view text, std::string_view subject, bool allow_comments) {
  constexpr size_t kLongestCause = 300;
  if (trim(text).empty()) refuse("{} is empty; it must be a JSON document", subject);
  try {
    Json json = Json::parse(text, nullptr, true, allow_comments);
    if (!nests_within(json, kDeepestJson)) {
      refuse("{} is nested more than {} levels deep; check what produced it", subject, kDeepestJson);
    }
    return json;
  } catch (const Json::exception& error) {
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find(' ') + 1);  // The library's own error id.
    refuse("{} is not valid JSON ({}); check that it is whole and well formed", subject,
           printable(cause.substr(0, kLongestCause)));
  }
}

std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace jobhook::sys
