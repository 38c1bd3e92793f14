#include "lib/report/html.h"

#include <fmt/format.h>

#include "lib/report/advice.h"
#include "lib/report/chart.h"
#include "lib/report/processes.h"
#include "lib/report/summary.h"
#include "lib/report/trace_lines.h"
#include "lib/report/words.h"
#include "lib/sys/text.h"

namespace jobhook::report {
namespace {

constexpr size_t kMostCharts = 8;

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --faint: #5f6b76; --rule: #8884; --bad: #c62828; --good: #1b7f3b; }
@media (prefers-color-scheme: dark) { :root { --faint: #9aa6b2; --bad: #ff7b72; --good: #56d364; } }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 936px; margin: 24px auto; padding: 0 16px; }
h1, h2, p, li, figcaption, .name { overflow-wrap: anywhere; }
h1 { font-size: 24px; margin: 0; }
h1.timeout, h1.out-of-memory, h1.lost, h1.failed { color: var(--bad); }
h1.completed { color: var(--good); }
h2 { font-size: 17px; margin: 24px 0 6px; }
p, ul { margin: 6px 0; }
.note, th { color: var(--faint); }
code { font-size: 13px; padding: 1px 4px; border-radius: 3px; background: var(--rule); }
figure { margin: 18px 0; }
figcaption span { margin-right: 16px; font-size: 13px; }
svg text { font-size: 12px; fill: var(--faint); }
.grid { stroke: var(--rule); }
.step { fill: currentColor; fill-opacity: .22; stroke: currentColor; stroke-width: 1.5; }
.total { fill: none; stroke: currentColor; }
.limit { stroke: currentColor; stroke-width: 1.5; stroke-dasharray: 7 5; }
.wait { fill: #e69f00; opacity: .16; }
.kill path { fill: var(--bad); stroke: var(--bad); }
.process rect { fill: currentColor; fill-opacity: .3; stroke: currentColor; }
.process text { fill: CanvasText; }
.process .label text { font-family: monospace; font-size: 11px; }
.kill text { fill: var(--bad); font-weight: 600; }
section { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: 4px 8px; border-bottom: 1px solid var(--rule); text-align: left; }
th { font-size: 13px; white-space: nowrap; }
.name { min-width: 7em; white-space: pre-wrap; }
.figure { text-align: right; white-space: nowrap; }
</style>
)";

std::string element(std::string_view tag, std::string_view kind, std::string_view text) {
  return fmt::format("<{0}{1}>{2}</{0}>", tag, kind.empty() ? "" : fmt::format(" class=\"{}\"", kind),
                     html_escaped(text));
}

// Sentences have commands between backticks.
std::string sentence_element(std::string_view tag, std::string_view kind, std::string_view text) {
  std::string html = element(tag, kind, text);
  for (size_t open = html.find('`'), close = 0;
       open != html.npos && (close = html.find('`', open + 1)) != html.npos; open = html.find('`', open))
    html.replace(close, 1, "</code>").replace(open, 1, "<code>");
  return html + "\n";
}

std::string html_table(const Table& table) {
  constexpr std::array kClasses{"name", "", "figure"};
  const auto cell = [&](std::string_view tag, size_t column, std::string_view text) {
    const char* kind = kClasses.at(static_cast<size_t>(table.columns[column].kind));
    return text.starts_with('`') ? sentence_element(tag, kind, text) : element(tag, kind, text);
  };
  std::string html = element("h2", "", table.title) + "\n<section><table>\n<tr>";
  for (size_t i = 0; i < table.columns.size(); ++i) html += cell("th", i, table.columns[i].heading);
  for (const auto& row : table.rows) {
    html += "</tr>\n<tr>";
    for (size_t i = 0; i < row.size(); ++i) html += cell("td", i, row[i]);
  }
  return html + "</tr>\n</table></section>\n";
}

std::string charts(const RunRecord& run) {
  if (run.parts.empty()) return chart_html(run);
  const auto hosts = neediest_first(run);
  std::string html;
  for (const RunRecord* part : first_few(hosts, kMostCharts)) {
    html += element("h2", "", "Host " + part->host) + chart_html(*part);
  }
  if (hosts.size() > kMostCharts) {
    html +=
        element("p", "note", fmt::format("Only the {} hosts that needed the most are charted.", kMostCharts));
  }
  return html;
}

}  // namespace

std::string html_escaped(std::string_view text) {
  constexpr std::string_view kSpecial = "&<>\"'";
  constexpr std::array kEntities{"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
  std::string html;
  for (const char c : sys::printable(text)) {
    const size_t special = kSpecial.find(c);
    html += special == std::string_view::npos ? std::string_view{&c, 1} : kEntities.at(special);
  }
  return html;
}

std::string report_html(const RunRecord& run) {
  const auto outcome = run.outcome();
  std::string html{kHead};
  html += element("title", "", headline(run)) + "\n</head>\n<body>\n";
  html += element("h1", outcome ? name_of(*outcome) : "", headline(run)) + "\n";
  html += element("p", "note", byline(run)) + "\n";
  for (const std::string& sentence : explanation(run)) html += sentence_element("p", "", sentence);
  for (const std::string& line : trace_lines(run)) html += sentence_element("p", "note", line);
  html += charts(run);
  if (const Sentences next_time = advice(run); !next_time.empty()) {
    html += "<h2>Next time</h2>\n<ul>\n";
    for (const std::string& sentence : next_time) html += sentence_element("li", "", sentence);
    html += "</ul>\n";
  }
  for (const Table& table : overview_tables(run)) html += html_table(table);
  for (const Table& table : detail_tables(run)) html += html_table(table);
  for (const Table& table : process_tables(run, 160)) html += html_table(table);
  return html + "</body>\n</html>\n";
}

}  // namespace jobhook::report
