#include "lib/report/commands.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "lib/record/command_line.h"
#include "lib/record/tools.h"
#include "lib/sys/text.h"

namespace jobhook::report {
namespace {

constexpr size_t kLongestShortCommand = 72;

using record::kGap;
using Words = std::span<const std::string>;

std::string without_folder(std::string_view word) {
  // A rewritten title or a script has blanks, and its slashes are no path's.
  const bool is_path = !sys::contains(word, " ") && !word.ends_with('/');
  return std::string{is_path ? word.substr(word.rfind('/') + 1) : word};
}

// Keeps both ends.
std::string without_middle(const std::string& text, size_t most) {
  if (text.size() <= most) return text;
  const auto at_character = [&](size_t at) {
    while (at < text.size() && !sys::starts_character(text[at])) ++at;
    return at;
  };
  return fmt::format("{}{}{}", text.substr(0, at_character(most / 3)), kGap,
                     text.substr(at_character(text.size() - most * 2 / 3)));
}

bool names_a_file(std::string_view word) {
  const size_t dot = word.rfind('.');
  return !word.starts_with('-') && word.find_first_of(" =(") == std::string_view::npos &&
         dot != std::string_view::npos && dot + 1 < word.size() &&
         word.find('/', dot) == std::string_view::npos &&
         std::isalpha(static_cast<unsigned char>(word[dot + 1])) != 0;
}

// "surefirebooter1418578589655693469.jar" becomes "surefirebooter*.jar".
std::string without_long_numbers(std::string word) {
  constexpr size_t kLeastDigits = 6;
  for (size_t at = word.find_first_of("0123456789"); at != std::string::npos;
       at = word.find_first_of("0123456789", at)) {
    const size_t length = std::min(word.find_first_not_of("0123456789-_", at), word.size()) - at;
    const bool is_long = length >= kLeastDigits;
    if (is_long) word.replace(at, length, "*");
    at += is_long ? 1 : length;
  }
  return word;
}

// A Go package, a crate, a jar or a main class.
std::optional<std::string> named_subject(Words words) {
  const record::Tool* tool = record::find_tool(words.front());
  if (tool == nullptr ||
      (tool->kind != record::Tool::Kind::kCompiler && tool->kind != record::Tool::Kind::kJvm))
    return std::nullopt;
  for (size_t i = 1; i < words.size(); ++i) {
    const bool is_class = tool->kind == record::Tool::Kind::kJvm && !words[i].starts_with('-') &&
                          !words[i].starts_with('@') && words[i] != kGap &&
                          !sys::is_among(words[i - 1], tool->value_options);
    if (!is_class && (words[i] == kGap || !sys::is_among(words[i - 1], tool->subject_options))) continue;
    // Maven makes a jar with a new name for each run of the tests.
    return sys::contains(words[i], "surefirebooter") ? without_long_numbers(without_folder(words[i]))
                                                     : words[i];
  }
  return std::nullopt;
}

// The file that it works on. A linker has many, so there it is the one that it writes.
std::optional<std::string> subject_in(Words words) {
  constexpr std::string_view kOtherFiles =
      "-o -MD -MMD -MF -MT -MQ -dumpbase -dumpbase-ext -dumpdir -auxbase -auxbase-strip -include -isystem -I "
      "-imacros -plugin -dynamic-linker -dependency-file -cp -classpath --require --import -r --config";
  if (auto named = named_subject(words)) return named;
  std::vector<std::string> files;
  std::optional<std::string> output;
  for (size_t i = 1; i < words.size(); ++i) {
    if (words[i - 1] == "-o" && words[i] != kGap) output = words[i];
    if (!sys::is_among(words[i - 1], kOtherFiles) && names_a_file(words[i])) files.push_back(words[i]);
  }
  if (files.size() > 3 && output) return output;
  return files.empty() ? std::nullopt : std::optional{files.front()};
}

std::string last_operand(Words words) {
  const auto last = std::find_if(words.rbegin(), words.rend() - 1, [](const std::string& word) {
    return !word.starts_with('-') && word != kGap;
  });
  return last == words.rend() - 1 ? "" : *last;
}

// busybox runs some programs in a fork of its shell, which takes their name but keeps its arguments.
bool has_shells_command_line(const record::Process& process) {
  const record::Tool* tool = record::find_tool(process.argv->front());
  return tool != nullptr && tool->kind == record::Tool::Kind::kShell && !process.name.empty() &&
         record::find_tool(process.name) != tool && process.name != "busybox" &&
         std::ranges::none_of(*process.argv, [&](const std::string& word) {
           return without_folder(word).starts_with(process.name);
         });
}

// With its own name for the program where the line has none, and no two gaps in a row.
std::vector<std::string> words_of(const record::Process& process) {
  if (process.role) return {*process.role};
  if (!process.argv || process.argv->empty() || has_shells_command_line(process)) return {process.name};
  std::vector<std::string> words = *process.argv;
  if (words.front().empty() || words.front() == kGap) words.front() = process.name;
  words.erase(std::unique(words.begin(), words.end(),
                          [](const auto& one, const auto& next) { return one == kGap && next == kGap; }),
              words.end());
  return words;
}

std::vector<std::string> portable_words_of(const record::Process& process) {
  std::vector<std::string> words = words_of(process);
  for (size_t i = 0; i < words.size(); ++i) {
    // A Go package is the same everywhere.
    if (i == 0 || words[i - 1] != "-p") words[i] = without_long_numbers(without_folder(words[i]));
  }
  return words;
}

// The program, and all of its arguments or only the telling one.
std::vector<std::string> shortened(std::vector<std::string> words) {
  words.front() = without_folder(words.front());
  const bool is_short = fmt::formatted_size("{}", fmt::join(words, " ")) <= kLongestShortCommand;
  const auto subject = subject_in(words);
  if (words.size() == 1 || (is_short && (!subject || sys::has(words, *subject)))) return words;
  return {words.front(), std::string{kGap}, subject.value_or(last_operand(words))};
}

std::string line_of(const std::vector<std::string>& words) {
  return without_middle(std::string{sys::trim(fmt::format("{}", fmt::join(words, " ")))},
                        kLongestShortCommand + 24);
}

}  // namespace

std::string short_command(const record::Process& process) { return line_of(shortened(words_of(process))); }

std::string portable_command(const record::Process& process) {
  return line_of(shortened(portable_words_of(process)));
}

std::string subject_of_command(const record::Process& process) {
  record::Process lasting = process;
  // A temporary file has a new name in each run. A known tool's subject is a source file, wherever it is.
  if (lasting.argv && lasting.argv->size() > 1 && record::find_tool(lasting.argv->front()) == nullptr)
    std::replace_if(
        lasting.argv->begin() + 1, lasting.argv->end(),
        [](const std::string& word) { return sys::contains(word, "/tmp"); }, kGap);
  const std::vector<std::string> words = portable_words_of(lasting);
  return process.role || sys::contains(words.front(), " ") ? words.front() : subject_in(words).value_or("");
}

std::string long_command(const record::Process& process, size_t most) {
  const std::string whole = fmt::format("{}", fmt::join(words_of(process), " "));
  return whole.size() <= most ? whole : short_command(process);
}

std::string quoted_command(const record::Process& process) {
  return process.argv ? fmt::format("`{}`", short_command(process))
                      : fmt::format("{} (pid {})", process.name, process.pid);
}

}  // namespace jobhook::report
