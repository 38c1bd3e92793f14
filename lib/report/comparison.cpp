#include "lib/report/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <span>
#include <utility>

#include "lib/report/markdown.h"
#include "lib/report/terminal.h"
#include "lib/report/words.h"
#include "lib/sys/text.h"

namespace jobhook::report {
namespace {

// The runtime's own start, and the kernel's batches of pages, move a peak by up to this much.
constexpr uint64_t kNoise = uint64_t{8} << 20;

int64_t gain_of(const Difference& change) {
  return static_cast<int64_t>(change.after.peak.value_or(0) - change.before.peak.value_or(0));
}

// A command whose arguments have changed, by a port or a temporary name, is set beside one that has gone and
// has the same program and subject, by size. A compile of another file is other work.
std::vector<Difference> match_commands(const Profile& before, const Profile& after) {
  using Named = std::pair<std::string, Profile::Command>;
  const auto largest_first = [](const Profile& profile) {
    std::vector<Named> commands{profile.commands.begin(), profile.commands.end()};
    std::ranges::stable_sort(commands, std::greater{}, [](const Named& named) { return named.second.peak; });
    return commands;
  };
  const auto kind_of = [](const Profile::Command& command) {
    return std::pair{command.program, command.subject};
  };
  std::multimap<std::pair<std::string, std::string>, Named> gone;
  for (const Named& named : largest_first(before)) {
    if (!after.commands.contains(named.first)) gone.emplace(kind_of(named.second), named);
  }
  std::vector<Difference> changes;
  for (const auto& [name, command] : largest_first(after)) {
    Profile::Command earlier;
    if (const auto same = before.commands.find(name); same != before.commands.end()) {
      earlier = same->second;
    } else if (gone.contains(kind_of(command))) {
      earlier = gone.extract(gone.lower_bound(kind_of(command))).mapped().second;
    }
    changes.push_back({name, earlier, command, earlier.is_well_sampled});
  }
  for (const auto& [kind, named] : gone) changes.push_back({named.first, named.second, {}});
  std::ranges::stable_sort(changes, std::greater{}, gain_of);
  return changes;
}

bool has_grown(uint64_t before, uint64_t after, double most_percent) {
  return after > before + kNoise &&
         static_cast<double>(after) > static_cast<double>(before) * (1 + most_percent / 100);
}

std::string percent_text(const Difference& change) {
  if (!change.after.peak || change.before.peak.value_or(0) == 0) return "-";
  return fmt::format("{:+.0f}%",
                     100 * static_cast<double>(gain_of(change)) / static_cast<double>(*change.before.peak));
}

Difference whole_of(const Comparison& comparison) {
  return {"(job)", comparison.before.whole, comparison.after.whole};
}

Table table_of(const char* title, const char* heading, std::span<const Difference> changes) {
  Table table{
      title,
      {{heading, Column::Kind::kName}, {"Peak was"}, {"Peak is"}, {"Change"}, {"CPU was"}, {"CPU is"}}};
  for (const Difference& change : changes) {
    table.rows.push_back({change.name, size_text(change.before.peak), size_text(change.after.peak),
                          percent_text(change), duration_text(change.before.cpu_seconds),
                          duration_text(change.after.cpu_seconds)});
  }
  return table;
}

std::vector<Table> tables_of(const Comparison& comparison) {
  constexpr size_t kMostCommands = 30;
  std::vector<Difference> levels = comparison.steps;
  levels.push_back(whole_of(comparison));
  std::vector<Table> tables{table_of("Steps", "Step", levels)};
  if (!comparison.commands.empty())
    tables.push_back(table_of("Commands", "Command", first_few(comparison.commands, kMostCommands)));
  return tables;
}

std::string introduction(const Comparison& comparison) {
  const auto describe = [](const Profile& profile) {
    return fmt::format("run {} on {} ({}, {})", profile.run, profile.host,
                       profile.outcome.value_or("running"), duration_text(profile.seconds));
  };
  return fmt::format(
      "Job {}: {} beside {}. Peaks are without cache. Commands are sampled, and each run keeps only its "
      "largest and busiest.",
      comparison.after.job, describe(comparison.after), describe(comparison.before));
}

}  // namespace

Comparison compare(Profile before, Profile after) {
  std::map<std::string, Difference> steps;
  for (const auto& [name, cost] : before.steps) steps[name] = {name, cost};
  for (const auto& [name, cost] : after.steps) steps[name] = {name, steps[name].before, cost};
  std::vector<Difference> commands = match_commands(before, after);
  Comparison comparison{std::move(before), std::move(after), {}, std::move(commands)};
  for (auto& [name, change] : steps) comparison.steps.push_back(std::move(change));
  return comparison;
}

Growth judge_growth(const Comparison& comparison, double most_percent) {
  constexpr size_t kMostNamed = 5;
  const Difference whole = whole_of(comparison);
  const uint64_t peak = whole.after.peak.value();
  if (!has_grown(whole.before.peak.value(), peak, most_percent)) return {};
  Growth growth{
      true,
      {fmt::format("Its peak without cache grew from {} to {} ({}), and {:g}% is allowed.",
                   size_text(whole.before.peak), size_text(peak), percent_text(whole), most_percent)}};
  // One that the baseline lacks may only have been too brief, or too small, for its record.
  uint64_t largest = 0;
  for (const auto& [name, command] : comparison.before.commands)
    largest = std::max(largest, command.peak.value_or(0));
  const auto has_surely_grown = [&](const Difference& change) {
    const uint64_t before = change.is_sure ? change.before.peak.value_or(largest) : largest;
    return has_grown(before, change.after.peak.value_or(0), most_percent);
  };
  if (!has_grown(comparison.before.unluckiest_peak, peak, most_percent) &&
      std::ranges::none_of(comparison.commands, has_surely_grown)) {
    growth.is_too_much = false;
    growth.reasons.emplace_back(
        "That is put down to chance: no command is known to have grown, and the same ones can overlap as "
        "much.");
    return growth;
  }
  for (const Difference& change : comparison.commands) {
    if (growth.reasons.size() > kMostNamed) break;
    const auto [before, after] = std::pair{change.before.peak, change.after.peak.value_or(0)};
    if (before && has_grown(*before, after, most_percent)) {
      growth.reasons.push_back(
          fmt::format("`{}` grew from {} to {}.", change.name, size_text(before), size_text(after)));
    } else if (!before && (has_surely_grown(change) || gain_of(change) > gain_of(whole) / 2)) {
      growth.reasons.push_back(
          fmt::format("`{}` held {}, and is not in the baseline.", change.name, size_text(after)));
    }
  }
  if (growth.reasons.size() == 1)
    growth.reasons.emplace_back(
        "No one command is known to have grown: more may have run at once, or written more to a tmpfs.");
  return growth;
}

Json comparison_json(const Comparison& comparison) {
  const auto run_json = [](const Profile& profile) {
    Json json(profile.whole);
    json.update({{"job", profile.job},
                 {"run", profile.run},
                 {"host", profile.host},
                 {"outcome", profile.outcome},
                 {"seconds", profile.seconds}});
    return json;
  };
  const auto changes_json = [](const char* key, const std::vector<Difference>& changes) {
    Json json = Json::array();
    for (const Difference& change : changes)
      json.push_back({{key, change.name}, {"before", change.before}, {"after", change.after}});
    return json;
  };
  return {{"format", record::kFormat},
          {"before", run_json(comparison.before)},
          {"after", run_json(comparison.after)},
          {"steps", changes_json("step", comparison.steps)},
          {"commands", changes_json("command", comparison.commands)}};
}

std::string comparison_text(const Comparison& comparison, size_t width) {
  std::string text = wrapped(introduction(comparison));
  for (const Table& table : tables_of(comparison)) text += "\n" + table_text(table, width);
  return text;
}

std::string comparison_markdown(const Comparison& comparison) {
  std::string text = markdown_escaped(introduction(comparison)) + "\n";
  for (const Table& table : tables_of(comparison)) text += markdown_table(table);
  return text;
}

}  // namespace jobhook::report
