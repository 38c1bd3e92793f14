#include "lib/report/terminal.h"

#include <fmt/format.h>

#include <fmt/ranges.h>
#include <numeric>

#include "lib/report/advice.h"
#include "lib/report/processes.h"
#include "lib/report/summary.h"
#include "lib/report/trace_lines.h"
#include "lib/sys/text.h"

namespace jobhook::report {
namespace {

constexpr std::string_view kColumnGap = "  ";
constexpr std::string_view kCutMark = "...";
constexpr size_t kNarrowestName = 9;

// fmt pads by display width, in which East Asian characters and emoji take two columns.
size_t width_of(std::string_view text) {
  const size_t room = 2 * text.size() + 1;
  return room - (fmt::formatted_size("{:{}}", text, room) - text.size());
}

// The longest start of valid UTF-8 that fits `width`.
std::string_view head_of(std::string_view text, size_t width) {
  size_t fits = 0;
  for (size_t end = 1, used = 0; end <= text.size(); ++end) {
    if (end < text.size() && !sys::starts_character(text[end])) continue;
    used += width_of(text.substr(fits, end - fits));
    if (used > width) break;
    fits = end;
  }
  return text.substr(0, fits);
}

// Generated names tend to differ at their ends.
std::string cut_to(std::string_view text, size_t width) {
  const size_t full = width_of(text);
  if (full <= width) return std::string{text};
  const std::string_view head = head_of(text, (width - kCutMark.size()) / 2);
  const size_t room = width - kCutMark.size() - width_of(head);
  return fmt::format("{}{}{}", head, kCutMark, text.substr(head_of(text, full - room + 1).size()));
}

// A CI runner takes a line that starts with "::" for a command, even after blanks.
std::string unlike_a_command(std::string text) {
  const size_t start = text.find_first_not_of(' ');
  return start != std::string::npos && text.compare(start, 2, "::") == 0 ? text.insert(start, "\\") : text;
}

// Keeps a figure with its unit, and "(pid" with its number.
std::vector<std::string> unbreakable_words(std::string_view text) {
  std::vector<std::string> words;
  for (const std::string_view word : sys::split(text, " ")) {
    if (!words.empty() && (words.back() == "(pid" || (word.size() >= 3 && word.substr(1, 2) == "iB"))) {
      words.back() += fmt::format(" {}", word);
    } else {
      words.emplace_back(word);
    }
  }
  return words;
}

std::string_view colour_of(const RunRecord& run) {
  const auto outcome = run.outcome();
  if (!outcome || outcome == Outcome::kUnknown) return "\033[1m";
  if (outcome == Outcome::kCompleted && run.leftover_count() == 0 && run.escapes.empty()) return "\033[1;32m";
  return outcome == Outcome::kCompleted || outcome == Outcome::kCancelled ? "\033[1;33m" : "\033[1;31m";
}

}  // namespace

std::string wrapped(std::string_view text, std::string_view lead) {
  const size_t room = kTerminalWidth - lead.size();
  std::vector<std::string> lines;
  for (const std::string& word : unbreakable_words(sys::printable(text))) {
    if (!lines.empty() && width_of(lines.back()) + 1 + width_of(word) <= room) {
      lines.back() += " " + word;
      continue;
    }
    for (std::string rest = word; !rest.empty(); rest.erase(0, lines.back().size())) {
      rest = unlike_a_command(std::move(rest));
      lines.emplace_back(head_of(rest, room));
    }
  }
  return fmt::format("{}{}\n", lead, fmt::join(lines, "\n" + std::string(lead.size(), ' ')));
}

std::string table_text(Table table, size_t width) {
  auto& rows = table.rows;
  rows.emplace(rows.begin());
  for (const Column& column : table.columns) rows.front().push_back(column.heading);
  std::vector<size_t> widths(table.columns.size());
  for (auto& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) {
      row[i] = i == 0 ? unlike_a_command(sys::printable(row[i])) : sys::printable(row[i]);
      widths[i] = std::max(widths[i], width_of(row[i]));
    }
  }
  const size_t total = std::accumulate(widths.begin(), widths.end(), kColumnGap.size() * (widths.size() - 1));
  size_t excess = total - std::min(total, width);
  for (size_t i = 0; i < widths.size(); ++i) {
    if (table.columns[i].kind != Column::Kind::kName || widths[i] <= kNarrowestName) continue;
    const size_t taken = std::min(excess, widths[i] - kNarrowestName);
    widths[i] -= taken;
    excess -= taken;
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) {
      const std::string cell = cut_to(row[i], widths[i]);
      const std::string padding(widths[i] - width_of(cell), ' ');
      if (i > 0) text += kColumnGap;
      text += table.columns[i].kind == Column::Kind::kFigure ? padding + cell : cell + padding;
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string processes_text(const RunRecord& run, size_t width) {
  std::string text = wrapped(headline(run));
  const std::vector<Table> tables = process_tables(run, width == SIZE_MAX ? 2 * kTerminalWidth : width / 2);
  for (const Table& table : tables) text += fmt::format("\n{}:\n{}", table.title, table_text(table, width));
  return text + (tables.empty() ? "The record has no processes. A very short task may have none.\n" : "");
}

std::string report_text(const RunRecord& run, bool with_colour) {
  std::string text = wrapped(headline(run));
  if (with_colour) text.insert(text.size() - 1, "\033[0m").insert(0, colour_of(run));
  for (const std::string& sentence : explanation(run)) text += wrapped(sentence);
  for (const Table& table : overview_tables(run)) text += "\n" + table_text(table);
  const Sentences traces = trace_lines(run);
  if (!traces.empty()) text += "\n";
  for (const std::string& line : traces) text += sys::printable(line) + "\n";
  const Sentences next_time = advice(run);
  if (!next_time.empty()) text += "\nNext time:\n";
  for (const std::string& sentence : next_time) text += wrapped(sentence, "- ");
  return text + "\n" + wrapped(byline(run));
}

}  // namespace jobhook::report
