#pragma once

#include <string>
#include <string_view>

namespace jobhook::record {

// One word of a shell's script.
struct ScriptWord {
  std::string_view before;  // The blanks and operators since the last.
  std::string_view text;    // Empty at the end of the script.
  std::string value;        // Without its quotes and backslashes.

  [[nodiscard]] bool is_redirection() const;
  [[nodiscard]] bool starts_command() const;
  [[nodiscard]] bool starts_here_document() const;
};

// Removes the first word from the script. It expands nothing, and any text is some series of words.
ScriptWord take_word(std::string_view& script);

}  // namespace jobhook::record
