#include "lib/report/ci_forms.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <vector>

#include "lib/report/advice.h"
#include "lib/report/html.h"
#include "lib/report/summary.h"
#include "lib/report/terminal.h"
#include "lib/sys/text.h"

namespace jobhook::report {
namespace {

Sentences joined(std::initializer_list<Sentences> lists) {
  Sentences all;
  for (const Sentences& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

std::string xml_escaped(std::string_view text) {
  std::string xml = html_escaped(text);
  // XML has no way to write these two.
  for (const std::string_view banned : {"\xef\xbf\xbe", "\xef\xbf\xbf"}) {
    for (size_t at = xml.find(banned); at != std::string::npos; at = xml.find(banned, at))
      xml[at + 2] = '\xbd';
  }
  return xml;
}

std::string xml_lines(const auto& lines) {
  std::string xml;
  for (const auto& line : lines) xml += xml_escaped(line) + "\n";
  return xml;
}

struct TestCase {
  std::string name;
  double seconds = 0;
  Sentences failures;
  Sentences errors;
  std::string output;
  Sentences reasons_to_skip;
};

TestCase step_case(const RunRecord& run, const Step& step) {
  RunRecord alone{{}, run.job};
  alone.steps = {step};
  auto first = sys::WallTime::max();
  auto last = sys::WallTime::min();
  for (const TaskRecord& task : step.tasks) {
    first = std::min(first, task.started_at.value_or(first));
    last = std::max(last, task.ended_at.value_or(run.last_event_at));
  }
  return {"step " + step.name, first < last ? sys::seconds(last - first) : 0, failures(alone), {}, {},
          cancellations(alone)};
}

std::string case_xml(const RunRecord& run, const TestCase& test) {
  std::string xml = fmt::format(R"(    <testcase classname="jobhook.{}" name="{}" time="{:.3f}">)",
                                xml_escaped(run.job), xml_escaped(test.name), test.seconds);
  if (const Sentences all = joined({test.failures, test.errors}); !all.empty()) {
    xml += fmt::format("\n      <{0} type=\"jobhook\" message=\"{1}\">{2}</{0}>",
                       test.failures.empty() ? "error" : "failure", xml_escaped(all.front()), xml_lines(all));
  } else if (!test.reasons_to_skip.empty()) {
    xml += fmt::format("\n      <skipped message=\"{}\"/>", xml_escaped(test.reasons_to_skip.front()));
  }
  if (!test.output.empty())
    xml += fmt::format("\n      <system-out>{}</system-out>", xml_lines(sys::split(test.output, "\n")));
  return xml + "\n    </testcase>\n";
}

std::string workflow_escaped(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char c : sys::printable(text))
    escaped += sys::contains(special, {&c, 1}) ? fmt::format("%{:02X}", int{c}) : std::string(1, c);
  return escaped;
}

}  // namespace

std::string report_junit(const RunRecord& run) {
  std::vector<TestCase> tests{
      {"budget", run.seconds(), findings(run), joined({escapes(run), doubts(run)}), report_text(run, false)}};
  for (const Step& step : run.steps) tests.push_back(step_case(run, step));
  size_t failed = 0;
  size_t broken = 0;
  size_t skipped = 0;
  std::string cases;
  for (const TestCase& test : tests) {
    failed += test.failures.empty() ? 0 : 1;
    broken += test.failures.empty() && !test.errors.empty() ? 1 : 0;
    skipped += test.failures.empty() && !test.reasons_to_skip.empty() ? 1 : 0;
    cases += case_xml(run, test);
  }
  const std::string totals =
      fmt::format(R"(name="{}" tests="{}" failures="{}" errors="{}" time="{:.3f}")",
                  xml_escaped("jobhook " + run.job), tests.size(), failed, broken, run.seconds());
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n"
      "  <testsuite {0} skipped=\"{4}\" timestamp=\"{1}\" hostname=\"{2}\">\n{3}  "
      "</testsuite>\n</testsuites>\n",
      totals, sys::format_time(run.started_at).substr(0, 19), xml_escaped(run.host), cases, skipped);
}

std::string report_github(const RunRecord& run) {
  const std::string title = workflow_escaped(headline(run), "%:,");
  std::string text;
  const auto annotate = [&](const char* kind, const Sentences& sentences) {
    for (const std::string& sentence : sentences)
      text += fmt::format("::{} title={}::{}\n", kind, title, workflow_escaped(sentence, "%"));
  };
  annotate("error", joined({findings(run), escapes(run), failures(run)}));
  annotate("warning", joined({cancellations(run), doubts(run)}));
  annotate("notice", advice(run));
  if (const auto efficiency = efficiency_text(run)) annotate("notice", {*efficiency});
  return text;
}

}  // namespace jobhook::report
