#include "lib/report/markdown.h"

#include <fmt/format.h>

#include "lib/report/advice.h"
#include "lib/report/processes.h"
#include "lib/report/summary.h"
#include "lib/report/trace_lines.h"
#include "lib/sys/text.h"

namespace jobhook::report {

// No line starts with users' text, so only what has a meaning within a line needs care.
std::string markdown_escaped(std::string_view text) {
  const std::string plain = sys::printable(text);
  std::string result;
  for (size_t i = 0; i < plain.size(); ++i) {
    const char c = plain[i];
    // Bare addresses become links, and :words: pictures.
    const bool joins =
        (c == ':' && i + 1 < plain.size() && plain[i + 1] != ' ' && !sys::is_digit(plain[i + 1])) ||
        (c == '.' && i >= 3 && sys::lower(plain.substr(i - 3, 3)) == "www");
    if (c == '<' || c == '>' || c == '&') {
      result += c == '<' ? "&lt;" : c == '>' ? "&gt;" : "&amp;";
    } else if (c == '@') {
      result += "@<!-- -->";  // Mentions and mail addresses are found after escapes are undone.
    } else {
      if (joins || sys::contains("\\`*_[]{}|~#$!", {&c, 1})) result += '\\';
      result += c;
    }
  }
  return result;
}

std::string markdown_table(const Table& table) {
  std::string text = fmt::format("\n### {}\n\n|", table.title);
  for (const Column& column : table.columns) text += fmt::format(" {} |", column.heading);
  text += "\n|";
  for (const Column& column : table.columns)
    text += column.kind == Column::Kind::kFigure ? " --: |" : " :-- |";
  for (const auto& row : table.rows) {
    text += "\n|";
    for (const std::string& cell : row) text += fmt::format(" {} |", markdown_escaped(cell));
  }
  return text + "\n";
}

std::string report_markdown(const RunRecord& run, bool with_processes) {
  std::string text = fmt::format("## {}\n", markdown_escaped(headline(run)));
  for (const std::string& sentence : explanation(run))
    text += fmt::format("\n{}\n", markdown_escaped(sentence));
  for (const Table& table : overview_tables(run)) text += markdown_table(table);
  for (const Table& table : with_processes ? process_tables(run, 0) : std::vector<Table>{})
    text += markdown_table(table);
  for (const std::string& line : trace_lines(run)) text += fmt::format("\n{}\n", markdown_escaped(line));
  const Sentences next_time = advice(run);
  if (!next_time.empty()) text += "\n### Next time\n\n";
  for (const std::string& sentence : next_time) text += fmt::format("- {}\n", markdown_escaped(sentence));
  return text + fmt::format("\n{}\n", markdown_escaped(byline(run)));
}

}  // namespace jobhook::report
