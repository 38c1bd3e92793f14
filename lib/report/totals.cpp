#include "lib/report/totals.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <functional>
#include <vector>

#include "lib/report/csv.h"
#include "lib/report/words.h"

namespace jobhook::report {
namespace {

std::vector<std::string> counted_outcomes() {
  std::vector<std::string> names{kOutcomeNames.begin(), kOutcomeNames.end()};
  names.emplace_back("running");
  return names;
}

uint64_t runs_that(const Totals& totals, std::string_view outcome) {
  const auto found = totals.outcomes.find(std::string{outcome});
  return found == totals.outcomes.end() ? 0 : found->second;
}

std::optional<uint64_t> mean_of(double byte_seconds, const Totals& totals) {
  if (totals.limited_seconds <= 0) return std::nullopt;
  return static_cast<uint64_t>(std::clamp(byte_seconds / totals.limited_seconds + 0.5, 0.0, 0x1p63));
}

std::optional<uint64_t> highest_peak_of(const Totals& totals) {
  return totals.highest_peak > 0 ? std::optional{totals.highest_peak} : std::nullopt;
}

}  // namespace

void Totals::add(const RunFigures& run) {
  const auto peak =
      run.usage.memory.peak_without_cache ? run.usage.memory.peak_without_cache : run.usage.memory.peak;
  // A run shorter than the clock's tick still counts.
  const double weight = run.asked && peak ? std::max(run.seconds, 0.001) : 0;
  add({.runs = 1,
       .outcomes = {{run.outcome.value_or("running"), 1}},
       .seconds = run.seconds,
       .cpu_seconds = run.usage.cpu.seconds().value_or(0),
       .highest_peak = peak.value_or(0),
       .limited_seconds = weight,
       .asked_byte_seconds = static_cast<double>(run.asked.value_or(0)) * weight,
       .peak_byte_seconds = static_cast<double>(peak.value_or(0)) * weight,
       .labels = run.labels});
}

void Totals::add(const Totals& other) {
  if (runs == 0) labels = other.labels;
  for (const Label& label : kLabels) {
    if (labels.*label.member != other.labels.*label.member) (labels.*label.member).reset();
  }
  runs += other.runs;
  for (const auto& [outcome, count] : other.outcomes) outcomes[outcome] += count;
  seconds += other.seconds;
  cpu_seconds += other.cpu_seconds;
  highest_peak = std::max(highest_peak, other.highest_peak);
  limited_seconds += other.limited_seconds;
  asked_byte_seconds += other.asked_byte_seconds;
  peak_byte_seconds += other.peak_byte_seconds;
}

Table usage_table(const Groups& groups, const std::string& by, const std::vector<std::string>& left_out) {
  std::string heading = by;
  heading.front() = static_cast<char>(std::toupper(heading.front()));
  Table table{"Usage",
              {{heading, Column::Kind::kName},
               {"Runs"},
               {"OK"},
               {"OOM"},
               {"Timeout"},
               {"CPU"},
               {"Asked"},
               {"Peak"},
               {"Used"}}};
  std::vector<Labels> labels;
  for (const auto& [name, totals] : groups) {
    labels.push_back(totals.labels);
    const auto count = [&totals = totals](Outcome outcome) {
      return std::to_string(runs_that(totals, name_of(outcome)));
    };
    const double asked = totals.asked_byte_seconds;
    table.rows.push_back({name, std::to_string(totals.runs), count(Outcome::kCompleted),
                          count(Outcome::kOutOfMemory), count(Outcome::kTimeout),
                          duration_text(totals.cpu_seconds), size_text(mean_of(asked, totals)),
                          size_text(mean_of(totals.peak_byte_seconds, totals)),
                          asked > 0 ? fmt::format("{:.0f}%", 100 * totals.peak_byte_seconds / asked) : "-"});
  }
  if (by == "job") add_label_columns(table, labels, left_out);
  return table;
}

Json usage_item(const std::string& name, const Totals& totals, const std::string& by) {
  Json item{{"format", record::kFormat},
            {by, name},
            {"runs", totals.runs},
            {"seconds", totals.seconds},
            {"cpu_seconds", totals.cpu_seconds},
            {"memory",
             {{"asked", mean_of(totals.asked_byte_seconds, totals)},
              {"used", mean_of(totals.peak_byte_seconds, totals)},
              {"highest_peak", highest_peak_of(totals)}}}};
  for (const Label& label : kLabels) item.emplace(label.key, totals.labels.*label.member);
  for (const std::string& outcome : counted_outcomes())
    item["outcomes"][outcome] = runs_that(totals, outcome);
  return item;
}

std::string usage_csv(const Groups& groups, const std::string& by) {
  const std::vector<std::string> outcomes = counted_outcomes();
  std::vector<Json> cells{
      by, "runs", "seconds", "cpu_seconds", "memory_asked", "memory_used", "highest_peak"};
  cells.insert(cells.end(), outcomes.begin(), outcomes.end());
  for (const Label& label : kLabels) {
    if (label.key != by) cells.emplace_back(label.key);
  }
  std::string text = csv_line(cells);
  for (const auto& [name, totals] : groups) {
    cells = {name,
             totals.runs,
             totals.seconds,
             totals.cpu_seconds,
             mean_of(totals.asked_byte_seconds, totals),
             mean_of(totals.peak_byte_seconds, totals),
             highest_peak_of(totals)};
    for (const std::string& outcome : outcomes) cells.emplace_back(runs_that(totals, outcome));
    for (const Label& label : kLabels) {
      if (label.key != by) cells.emplace_back(totals.labels.*label.member);
    }
    text += csv_line(cells);
  }
  return text;
}

}  // namespace jobhook::report
