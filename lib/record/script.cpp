#include "lib/record/script.h"

#include <algorithm>

#include "lib/sys/text.h"

namespace jobhook::record {
namespace {

constexpr std::string_view kBetweenWords = " \t\r\n;&|()<>`";

}  // namespace

bool ScriptWord::is_redirection() const { return before.find_first_of("<>") != std::string_view::npos; }

bool ScriptWord::starts_command() const {
  const size_t last = before.find_last_of("\n;&|(`");
  const bool is_escaped = last != std::string_view::npos && last > 0 && before[last - 1] == '\\';
  return last != std::string_view::npos && !is_escaped && !is_redirection();
}

bool ScriptWord::starts_here_document() const { return sys::contains(before, "<<"); }

ScriptWord take_word(std::string_view& script) {
  size_t start = 0;
  while (start < script.size() &&
         (sys::contains(kBetweenWords, script.substr(start, 1)) || script.substr(start, 2) == "\\\n"))
    ++start;
  ScriptWord word{.before = script.substr(0, start)};
  size_t end = start;
  for (char quote = 0; end < script.size(); ++end) {
    const char c = script[end];
    if (quote == 0 && sys::contains(kBetweenWords, {&c, 1})) break;
    if (c == '\\' && quote != '\'' && end + 1 < script.size()) {
      word.value += script[++end];
    } else if (quote == 0 ? c == '\'' || c == '"' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      word.value += c;
    }
  }
  word.text = script.substr(start, end - start);
  script.remove_prefix(end);
  return word;
}

}  // namespace jobhook::record
