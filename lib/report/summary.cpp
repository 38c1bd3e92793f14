#include "lib/report/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "lib/report/kills.h"
#include "lib/report/words.h"
#include "lib/sys/file.h"

namespace jobhook::report {
namespace {

using Kind = Column::Kind;
using Row = std::vector<std::string>;

std::string state_text(const RunRecord& run) {
  const auto outcome = run.outcome();
  return std::string{outcome ? name_of(*outcome) : "running"};
}

std::string minute_text(std::string time) { return time.replace(10, 1, " ").substr(0, 16); }

std::string cpu_text(const record::CpuUsage& cpu) { return duration_text(cpu.seconds()); }

template <typename Number>
std::string number_text(const std::optional<Number>& number) {
  return number ? std::to_string(*number) : "-";
}

// The first code that is a failure, or else the last.
std::string exit_text(std::span<const TaskRecord> tasks) {
  std::optional<int> code;
  for (const TaskRecord& task : tasks) {
    if (task.end && task.end->exit_code && code.value_or(0) == 0) code = task.end->exit_code;
  }
  const bool all_known =
      std::ranges::all_of(tasks, [](const TaskRecord& task) { return task.end && task.end->exit_code; });
  return code == 0 && !all_known ? "-" : number_text(code);
}

Row with_figures(Row row, const Level& level) {
  const record::MemoryUsage& memory = level.usage.memory;
  row.insert(row.end(),
             {size_text(level.limits.memory), size_text(memory.peak), size_text(memory.peak_without_cache),
              number_text(memory.limit_hits), cpu_text(level.usage.cpu)});
  return row;
}

std::vector<Column> with_figure_columns(std::vector<Column> columns) {
  columns.insert(columns.end(), {{"Limit"}, {"Peak"}, {"No cache"}, {"Hits"}, {"CPU"}});
  return columns;
}

constexpr size_t kMostUnnamedRows = 12;

bool is_unnamed(const Step& step) { return step.is_numbered() && !step.tasks.empty(); }

// "python align.py", or with no `detail`, "python".
std::string kind_of_work(const TaskRecord& task, bool has_detail) {
  const std::vector<std::string> words = task.start.argv.value_or(std::vector<std::string>{});
  std::string kind = sys::base_name(
      task.start.image.value_or(words.empty() ? task.start.command.value_or("-") : words.front()));
  if (has_detail && words.size() > 1) kind += " " + sys::base_name(words[task.start.image ? 0 : 1]);
  return kind;
}

// One step for each kind of command, with those that took the most CPU time first.
std::vector<Step> grouped_by_command(const RunRecord& run) {
  std::map<std::string, Step> groups;
  for (const bool has_detail : {true, false}) {
    groups.clear();
    for (const Step& step : run.steps) {
      if (!is_unnamed(step)) continue;
      const auto [at, is_new] = groups.try_emplace(kind_of_work(step.tasks.front(), has_detail));
      Step& group = at->second;
      group.name = at->first;
      group.limits.memory =
          is_new || group.limits.memory == step.limits.memory ? step.limits.memory : std::nullopt;
      group.tasks.insert(group.tasks.end(), step.tasks.begin(), step.tasks.end());
      include(group.usage, step.usage);
    }
    if (groups.size() <= kMostUnnamedRows) break;
  }
  std::vector<Step> steps;
  steps.reserve(groups.size());
  for (auto& [name, group] : groups) steps.push_back(std::move(group));
  std::ranges::stable_sort(steps, std::greater{}, [](const Step& step) { return step.usage.cpu.seconds(); });
  for (; steps.size() > kMostUnnamedRows; steps.pop_back()) {
    Step& rest = steps[kMostUnnamedRows - 1];
    rest.name = "(others)";
    rest.limits = {};
    rest.tasks.insert(rest.tasks.end(), steps.back().tasks.begin(), steps.back().tasks.end());
    include(rest.usage, steps.back().usage);
  }
  // What they had at once is not known.
  for (Step& group : steps) group.usage.memory = {};
  return steps;
}

void remove_column(Table& table, std::string_view heading) {
  const auto at = std::ranges::find(table.columns, heading, &Column::heading) - table.columns.begin();
  table.columns.erase(table.columns.begin() + at);
  for (Row& row : table.rows) row.erase(row.begin() + at);
}

Table step_table(const RunRecord& run) {
  Table table{
      run.parts.empty() ? "Steps"
      : run.is_array    ? "Steps, of all members"
                        : "Steps, summed over hosts",
      with_figure_columns({{"Step", Kind::kName}, {"Tasks"}, {"Failed"}, {"Exit"}, {"Time"}, {"Largest"}})};
  const std::vector<Step> groups = has_many_unnamed(run) ? grouped_by_command(run) : std::vector<Step>{};
  bool has_many_tasks = false;
  bool has_hits = run.usage.memory.limit_hits > 0U;

  const auto add = [&](const Step& step) {
    table.rows.push_back(with_figures(
        {step.name, std::to_string(step.tasks.size()), std::to_string(step.failed_tasks()),
         exit_text(step.tasks), duration_text(step.seconds()), size_text(step.largest_task_peak())},
        step));
    has_many_tasks |= step.tasks.size() > 1;
    has_hits |= step.usage.memory.limit_hits > 0U;
  };
  size_t failed = 0;
  for (const Step& step : run.steps) {
    if (groups.empty() || !is_unnamed(step)) add(step);
    failed += step.failed_tasks();
  }
  std::ranges::for_each(groups, add);
  table.rows.push_back(with_figures({"(job)", std::to_string(run.tasks().size()), std::to_string(failed), "",
                                     duration_text(run.seconds()), ""},
                                    run));
  // All would not fit on a line. Of one task, the exit code and the peak say the same.
  for (const std::string_view heading : sys::split(has_many_tasks ? "Exit" : "Failed Largest"))
    remove_column(table, heading);
  if (has_many_tasks && !has_hits) remove_column(table, "Hits");
  if (!groups.empty() && table.rows.size() == groups.size() + 1) table.columns.front().heading = "Command";
  return table;
}

Table container_table(const RunRecord& run) {
  constexpr size_t kMostRows = 20;
  Table table{"Containers",
              {{"Container", Kind::kName}, {"Step", Kind::kName}, {"Exit"}, {"Limit"}, {"Peak"}}};
  const bool are_grouped = has_many_unnamed(run);
  for (const TaskRecord* task : run.tasks()) {
    if (are_grouped && std::ranges::all_of(task->start.step, sys::is_digit)) continue;
    if (const auto title = task->container_title())
      table.rows.push_back({*title, task->start.step, exit_text({task, 1}), size_text(task->memory_limit()),
                            size_text(task->usage.memory.peak)});
  }
  if (const size_t count = table.rows.size(); count > kMostRows) {
    table.rows.resize(kMostRows - 1);
    table.rows.push_back({fmt::format("({} more)", count - table.rows.size()), "", "", "", ""});
  }
  return table;
}

// Those that went wrong come first.
Table member_table(const RunRecord& run) {
  constexpr size_t kMostRows = 20;
  std::vector<const RunRecord*> members;
  members.reserve(run.parts.size());
  for (const RunRecord& member : run.parts) members.push_back(&member);
  if (members.size() > kMostRows) std::ranges::stable_sort(members, {}, &RunRecord::outcome);
  Table table{"Members", with_figure_columns({{"Member", Kind::kName}, {"Outcome", Kind::kWord}, {"Time"}})};
  for (const RunRecord* member : first_few(members, kMostRows))
    table.rows.push_back(
        with_figures({member->host, state_text(*member), duration_text(member->seconds())}, *member));
  if (members.size() > kMostRows) {
    table.rows.emplace_back(table.columns.size()).front() =
        fmt::format("({} more)", members.size() - kMostRows);
  }
  return table;
}

Table host_table(const RunRecord& run) {
  Table table{"Hosts", with_figure_columns({{"Host", Kind::kName}, {"Outcome", Kind::kWord}})};
  for (const RunRecord& part : run.parts)
    table.rows.push_back(with_figures({part.host, state_text(part)}, part));
  std::ranges::sort(table.rows);
  return table;
}

Table kill_table(const RunRecord& run) {
  Table table{"OOM kills",
              {{"Time (UTC)", Kind::kWord},
               {"Step", Kind::kName},
               {"Process", Kind::kName},
               {"Killed by", Kind::kWord},
               {"Limit of", Kind::kWord},
               {"Limit"}}};
  for (const Kill& kill : run.oom_kills) {
    table.rows.push_back({sys::format_time(kill.time).substr(11, 12), kill.step + run.on_host(kill.host),
                          victim_text(kill), record::name_of(kill.killed_by),
                          kill.limit_level ? record::name_of(*kill.limit_level) : "-",
                          size_text(kill.limit)});
  }
  return table;
}

Table task_table(const RunRecord& run) {
  constexpr size_t kShortId = 12;
  Table table{"Tasks",
              {{"Step", Kind::kName},
               {"Task"},
               {"Ran", Kind::kName},
               {"Exit"},
               {"Time"},
               {"Peak"},
               {"CPU"},
               {"Read"},
               {"Written"},
               {"Leftovers"}}};
  for (const TaskRecord* task : run.tasks()) {
    const record::TaskStart& start = task->start;
    const record::Usage& usage = task->usage;
    table.rows.push_back(
        {start.step + run.on_host(task->host), std::to_string(start.task),
         task->container_title().value_or(start.container ? start.container->substr(0, kShortId)
                                                          : start.command.value_or("-")),
         exit_text({task, 1}), duration_text(task->seconds()), size_text(usage.memory.peak),
         cpu_text(usage.cpu), size_text(usage.io.read_chars), size_text(usage.io.written_chars),
         task->end ? std::to_string(task->end->leftover_count) : "-"});
  }
  return table;
}

}  // namespace

bool has_many_unnamed(const RunRecord& run) {
  return std::cmp_greater(std::ranges::count_if(run.steps, is_unnamed), kMostUnnamedRows);
}

std::string headline(const RunRecord& run) {
  constexpr std::array<const char*, kOutcomeNames.size()> kPhrases{
      "timed out after", "out of memory after", "cancelled after", "lost after",
      "failed after",    "ended after",         "completed in"};
  const auto outcome = run.outcome();
  return fmt::format("Job {}: {} {}", run.job,
                     outcome ? kPhrases.at(static_cast<size_t>(*outcome)) : "running for",
                     duration_text(run.seconds()));
}

std::string byline(const RunRecord& run) {
  if (run.is_array) {
    std::map<std::string, size_t> outcomes;
    for (const RunRecord& member : run.parts) ++outcomes[state_text(member)];
    std::vector<std::string> counts;
    counts.reserve(outcomes.size());
    for (const auto& [outcome, count] : outcomes) counts.push_back(fmt::format("{} {}", count, outcome));
    return fmt::format("Slurm's array {} started {} UTC. Of the {} with a record: {}.",
                       run.launcher.value().job, minute_text(sys::format_time(run.started_at)),
                       counted(run.parts.size(), "member"), listed(counts));
  }
  return fmt::format("Run {} on {}, started {} UTC{}.", run.id,
                     run.parts.empty() ? run.host : counted(run.parts.size(), "host"),
                     minute_text(sys::format_time(run.started_at)),
                     run.launcher ? fmt::format(", in {} job {}", run.launcher->system,
                                                run.launcher->alias.value_or(run.launcher->job))
                                  : "");
}

std::vector<Table> overview_tables(const RunRecord& run) {
  std::vector<Table> tables{step_table(run)};
  if (Table containers = container_table(run); !containers.rows.empty())
    tables.push_back(std::move(containers));
  if (!run.parts.empty()) tables.push_back(run.is_array ? member_table(run) : host_table(run));
  return tables;
}

std::vector<Table> detail_tables(const RunRecord& run) {
  std::vector<Table> tables{kill_table(run), task_table(run)};
  std::erase_if(tables, [](const Table& table) { return table.rows.empty(); });
  return tables;
}

Table list_table() {
  return {"Runs",
          {{"Job", Kind::kName},
           {"Run", Kind::kWord},
           {"Started (UTC)", Kind::kWord},
           {"Outcome", Kind::kWord},
           {"Time"},
           {"Peak"}}};
}

std::vector<std::string> list_row(const RunFigures& run) {
  return {run.job,
          run.run,
          minute_text(run.started_at),
          run.outcome.value_or("running"),
          duration_text(run.seconds),
          size_text(run.usage.memory.peak)};
}

}  // namespace jobhook::report
