#include "lib/record/harmless.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "lib/record/command_line.h"
#include "lib/record/masking.h"
#include "lib/record/script.h"
#include "lib/record/tools.h"
#include "lib/sys/text.h"

namespace jobhook::record {
namespace {

using Text = std::string_view;
using Kind = Tool::Kind;

constexpr size_t kMostDigits = 5;  // A port has this many, and a one-time code more.
constexpr size_t kLongestName = 64;
constexpr size_t kLongestCluster = 4;  // As in "-fsSL".
constexpr int kDeepestScript = 3;
constexpr int kMostLookups = 256;

// Letters, digits and the `others`.
bool is_made_of(Text word, Text others) {
  return !word.empty() && std::ranges::all_of(word, [&](char c) {
    return sys::is_letter(c) || sys::is_digit(c) || sys::contains(others, {&c, 1});
  });
}

bool is_plain_path(Text word) { return is_made_of(word, "/._+-") && !word.starts_with('-'); }

// Made-up strings have more digits than names do.
bool is_name(Text word, Text others) {
  return is_made_of(word, others) && word.size() <= kLongestName &&
         std::ranges::count_if(word, sys::is_digit) <= std::ptrdiff_t{kMostDigits};
}

bool is_lower_case_name(Text word, Text others) { return is_name(word, others) && sys::lower(word) == word; }

bool is_short_number(Text word) {
  const Text number = word.substr(0, word.find_first_not_of("0123456789."));
  const auto digits = static_cast<size_t>(std::ranges::count_if(number, sys::is_digit));
  const Text unit = word.substr(number.size());
  return digits > 0 && digits <= kMostDigits && number.size() <= digits + 1 && unit.size() <= 3 &&
         (unit.empty() ||
          sys::is_among(sys::lower(unit), "% b k m g t kb mb gb tb ki mi gi kib mib gib ms s h d"));
}

// Whether the value after this word may well be a password, which may well be "1234" or "root".
bool may_ask_for_secret(Text word) {
  return sys::is_among(word, "-p -P -a -w") || (word.size() <= kLongestName && names_a_secret(word));
}

// "tests/test_a.py::Suite::test_b[x]" without its parameters, which can be anything.
std::optional<std::string> test_id(Text word) {
  const Text id = word.substr(0, word.find('['));
  const Text file = id.substr(0, id.find("::"));
  if (!is_plain_path(file) || !file.ends_with(".py") || !is_made_of(id, "/._+-:")) return std::nullopt;
  return std::string{id}.append(id == word ? "" : kGap);
}

// Asks about a bounded number of paths, however long the command line is.
class Files {
 public:
  explicit Files(const IsFile& is_file) : is_file_{is_file} {}

  bool has(Text path) {
    return !path.empty() && path.size() <= kLongestArgument && ++lookups_ <= kMostLookups && is_file_(path);
  }

  bool has_program(Text name) {
    constexpr std::array kFolders{"/usr/bin/", "/bin/", "/usr/local/bin/", "/usr/sbin/", "/sbin/"};
    if (sys::contains(name, "/")) return has(name);
    return is_plain_path(name) &&
           std::ranges::any_of(kFolders, [&](const char* folder) { return has(folder + std::string{name}); });
  }

 private:
  const IsFile& is_file_;
  int lookups_ = 0;
};

std::string harmless_script(Text script, Files& files, int depth);

// Takes the words of one command in turn, since what a word is depends on those before it.
class CommandWords {
 public:
  // With no program, that is still to come, as at the start of a line of a script.
  CommandWords(std::optional<Text> program, Files& files, int depth)
      : tool_{find_tool(program.value_or("exec"))}, files_{&files}, depth_{depth} {}

  std::string next(Text word) {
    std::string kept = word.size() > 1 && word.starts_with('-') ? option(word) : operand(word);
    previous_ = word.substr(0, kLongestName + 1);
    return kept;
  }

  [[nodiscard]] std::string value(Text word, bool may_be_secret) const {
    const bool is_harmless = may_be_secret ? word.find_first_of("/.") != Text::npos && files_->has(word)
                                           : word.empty() || sys::is_among(word, "- ! = != ] ]] {}") ||
                                                 is_short_number(word) || files_->has(word);
    return std::string{is_harmless ? word : kGap};
  }

 private:
  [[nodiscard]] bool is(Kind kind) const { return tool_ != nullptr && tool_->kind == kind; }
  [[nodiscard]] bool follows(Text Tool::*options) const {
    return tool_ != nullptr && sys::is_among(previous_, tool_->*options);
  }
  [[nodiscard]] bool may_be_secret() const {
    return previous_.find_first_of("=/") == Text::npos && !has_source_ending(previous_) &&
           may_ask_for_secret(previous_);
  }

  // A password can start with a dash too.
  [[nodiscard]] bool is_options_name(Text name) const {
    const Text letters = name.substr(1);
    if (is_common_option(name) || (letters.size() == 1 && is_made_of(letters, "-"))) return true;
    const bool is_long = letters.starts_with('-') || (tool_ != nullptr && tool_->has_long_options &&
                                                      !may_ask_for_secret(name.substr(0, 2)));
    if (may_be_secret())
      return is_long && is_lower_case_name(name, "-") && std::ranges::none_of(name, sys::is_digit);
    if (is_long) return is_name(name, letters.starts_with('X') ? "-_.+:" : "-_.+");
    return is_short_number(letters) ||
           (letters.size() <= kLongestCluster && sys::lower(letters).front() != 'p' &&
            std::ranges::all_of(letters, sys::is_letter));
  }

  std::string option(Text word) {
    const Text name = word.substr(0, word.find('='));
    const bool is_property =
        name.starts_with("-D") && name != word && is_name(name, "-_.") && !may_be_secret();
    // With one dash and no long options, all after the first letter may be one value.
    const bool may_have_value = name.starts_with("--") || is_common_option(name) ||
                                (tool_ != nullptr && tool_->has_long_options && name.size() > 2);
    has_script_ |= is(Kind::kShell) && !name.starts_with("--") && sys::contains(name, "c");
    if (name == word ? is_options_name(name) : is_property || (may_have_value && is_options_name(name))) {
      if (name == word) return std::string{word};
      return std::string{name} + "=" + value(word.substr(name.size() + 1), may_ask_for_secret(name));
    }
    if (may_be_secret() || !sys::is_letter(word[1])) return std::string{kGap};
    return std::string{word.substr(0, 2)} +
           value(word.substr(2), may_ask_for_secret(word.substr(0, 2)) || !is_short_number(word.substr(2)));
  }

  std::string operand(Text word) {
    if (std::exchange(has_script_, false)) {
      tool_ = nullptr;
      return depth_ < kDeepestScript ? harmless_script(word, *files_, depth_ + 1) : std::string{kGap};
    }
    if (auto kept = subject(word)) return std::move(*kept);
    // As in "bs=80M". Of any other, the name may be the start of a secret.
    const Text name = word.substr(0, word.find('='));
    if (name.size() + 1 < word.size() && is_name(name, "_") && !may_be_secret() && !names_a_secret(name) &&
        value(word.substr(name.size() + 1), false) != kGap)
      return std::string{word};
    return value(word, may_be_secret());
  }

  // The script, module or class that a launcher runs. The arguments after it are for that.
  bool is_launched(Text word) {
    const bool is_class = is(Kind::kJvm) && is_made_of(word, "._$");
    const bool is_named = follows(&Tool::subject_options) ? is_plain_path(word) : is_class;
    const bool is_harmless = is_named || (is_plain_path(word) && has_source_ending(word));
    tool_ = sys::contains(word, "/") || is_harmless ? find_tool(word) : nullptr;
    return is_harmless;
  }

  bool is_wrapped_program(Text word) {
    if (sys::contains(word, "=") || is_short_number(word) || may_be_secret()) return false;
    const Tool* known = is_plain_path(word) || word.size() == 1 ? find_tool(word) : nullptr;
    const bool is_program =
        (known != nullptr && !sys::contains(word, "/")) || is_shell_word(word) || files_->has_program(word);
    // What is no program may be the value of one of the wrapper's options.
    if (is_program || !previous_.starts_with('-')) tool_ = known;
    return is_program;
  }

  bool is_subject(Text word) {
    const bool is_named = follows(&Tool::subject_options);
    switch (tool_->kind) {
      case Kind::kWrapper:
        return is_wrapped_program(word);
      case Kind::kShell:
      case Kind::kInterpreter:
      case Kind::kJvm:
        return !follows(&Tool::value_options) && is_launched(word);
      case Kind::kCompiler:
        return is_plain_path(word) && (is_named || previous_ == "-o" || has_source_ending(word));
      case Kind::kBuilder:
        return is_lower_case_name(word, "/._-") && !is_short_number(word) && sys::is_lower(word.front()) &&
               !may_be_secret();
      case Kind::kSubcommands:
        return !may_be_secret() && (is_common_verb(word) || sys::is_among(word, tool_->own_words) ||
                                    (is_named && is_lower_case_name(word, ":_-")));
      case Kind::kTestRunner:
      case Kind::kPlain:
        break;
    }
    return false;
  }

  std::optional<std::string> subject(Text word) {
    if (is(Kind::kTestRunner)) return test_id(word);
    return tool_ != nullptr && is_subject(word) ? std::optional{std::string{word}} : std::nullopt;
  }

  const Tool* tool_;
  Files* files_;
  int depth_;
  std::string previous_;
  bool has_script_ = false;
};

// Each word must be harmless by itself, so no mistake in parsing the script can let a secret through.
std::string harmless_words(Text script, CommandWords command, Files& files, int depth) {
  std::string result;
  while (!script.empty() && result.size() <= kLongestArgument) {
    const ScriptWord word = take_word(script);
    if (word.starts_here_document()) return result.append(word.before).append(kGap);
    if (word.starts_command()) command = {std::nullopt, files, depth};
    const std::string kept = word.text.empty()       ? ""
                             : word.is_redirection() ? command.value(word.value, false)
                                                     : command.next(word.value);
    if (kept == kGap && word.before == " " && result.ends_with(" " + kept)) continue;
    result += word.before;
    if (kept == word.value) {
      result += word.text;
    } else {
      result += sys::contains(kept, " ") ? "'" + kept + "'" : kept;
    }
  }
  return result;
}

std::string harmless_script(Text script, Files& files, int depth) {
  return harmless_words(script, {std::nullopt, files, depth}, files, depth);
}

// "postgres: USER DATABASE HOST(PORT) SELECT" and "[pytest-xdist running] TEST" say what is being done.
std::optional<std::string> known_title(Text title) {
  if (title == "[pytest-xdist idle]") return std::string{title};
  if (constexpr Text kRunning = "[pytest-xdist running] "; title.starts_with(kRunning))
    return std::string{kRunning} + test_id(title.substr(kRunning.size())).value_or(std::string{kGap});
  if (!title.starts_with("postgres: ")) return std::nullopt;
  std::string kept;
  for (const Text word : sys::split(title.substr(0, kLongestArgument)))
    kept.append(kept.empty() ? "" : " ").append(is_name(word, "_-:/[]") ? word : kGap);
  return kept;
}

// A process that sets its title has all of that in its first argument.
std::string harmless_program(Text word, Files& files) {
  if (auto title = known_title(word)) return std::move(*title);
  const Text first = word.substr(0, word.find(' '));
  const Text program = first.substr(0, first.size() - (first.ends_with(':') ? 1 : 0));
  const bool is_plain = program.empty() || is_made_of(program, "/._+-[]()");
  if ((is_plain && first == word) || files.has(word)) return std::string{word};
  return std::string{is_plain || files.has(first) ? first : kGap} +
         harmless_words(word.substr(first.size()), {program, files, 0}, files, 0);
}

}  // namespace

std::vector<std::string> harmless_part(const std::vector<std::string>& arguments, const IsFile& is_file) {
  if (arguments.empty()) return {};
  Files files{is_file};
  std::vector<std::string> kept{harmless_program(arguments.front(), files)};
  CommandWords command{arguments.front(), files, 0};
  for (size_t i = 1; i < arguments.size(); ++i) kept.push_back(command.next(arguments[i]));
  return kept;
}

std::string harmless_name(std::string_view name) {
  return std::string{name.substr(0, name.find_first_of(" =:", 1))};
}

}  // namespace jobhook::record
