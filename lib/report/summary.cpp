#include "lib/report/summary.h"

#include <fmt/format.h>

#include <utility>

#include "lib/report/kills.h"
#include "lib/report/words.h"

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

Table step_table(const RunRecord& run) {
  Table table{run.parts.empty() ? "Steps" : "Steps, summed over hosts",
              with_figure_columns({{"Step", Kind::kName}, {"Tasks"}, {"Exit"}})};
  for (const Step& step : run.steps) {
    table.rows.push_back(
        with_figures({step.name, std::to_string(step.tasks.size()), exit_text(step.tasks)}, step));
  }
  table.rows.push_back(with_figures({"(job)", std::to_string(run.tasks().size()), ""}, run));
  return table;
}

Table container_table(const RunRecord& run) {
  constexpr size_t kMostRows = 20;
  Table table{"Containers",
              {{"Container", Kind::kName}, {"Step", Kind::kName}, {"Exit"}, {"Limit"}, {"Peak"}}};
  for (const TaskRecord* task : run.tasks()) {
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
         exit_text({task, 1}),
         task->started_at && task->ended_at ? duration_text(sys::seconds(*task->ended_at - *task->started_at))
                                            : "-",
         size_text(usage.memory.peak), cpu_text(usage.cpu), size_text(usage.io.read_chars),
         size_text(usage.io.written_chars), task->end ? std::to_string(task->end->leftover_count) : "-"});
  }
  return table;
}

}  // namespace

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
  return fmt::format(
      "Run {} on {}, started {} UTC{}.", run.id,
      run.parts.empty() ? run.host : counted(run.parts.size(), "host"),
      minute_text(sys::format_time(run.started_at)),
      run.launcher ? fmt::format(", in {} job {}", run.launcher->system, run.launcher->job) : "");
}

std::vector<Table> overview_tables(const RunRecord& run) {
  std::vector<Table> tables{step_table(run)};
  if (Table containers = container_table(run); !containers.rows.empty())
    tables.push_back(std::move(containers));
  if (!run.parts.empty()) tables.push_back(host_table(run));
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
