#include "lib/report/csv.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "lib/report/commands.h"
#include "lib/report/document.h"
#include "lib/sys/numbers.h"
#include "lib/sys/text.h"

namespace jobhook::report {
namespace {

std::string csv_cell(const Json& value) {
  if (!value.is_string()) return value.is_null() ? "" : value.dump();
  std::string text = sys::printable(value.get<std::string>());
  if (sys::trim(text).find_first_of("=+-@") == 0) text.insert(0, "'");
  // Some spreadsheets split at a semicolon.
  if (text.find_first_of(",;\"") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + "\"";
}

}  // namespace

std::string csv_line(const std::vector<Json>& cells) {
  std::string line;
  for (const Json& cell : cells) line.append(&cell == cells.data() ? "" : ",").append(csv_cell(cell));
  return line + "\r\n";
}

std::string list_csv_heading() {
  std::vector<Json> cells{"job",         "run",          "uid",         "host",
                          "started_at",  "ended_at",     "outcome",     "seconds",
                          "cpu_seconds", "memory_limit", "memory_peak", "memory_peak_without_cache",
                          "oom_kills",   "leftovers"};
  for (const Label& label : kLabels) cells.emplace_back(label.key);
  return csv_line(cells);
}

std::string list_csv_line(const RunFigures& run) {
  const record::MemoryUsage& memory = run.usage.memory;
  std::vector<Json> cells{run.job,       run.run,        run.uid,
                          run.host,      run.started_at, run.ended_at,
                          run.outcome,   run.seconds,    run.usage.cpu.seconds(),
                          run.limit,     memory.peak,    memory.peak_without_cache,
                          run.oom_kills, run.leftovers};
  for (const Label& label : kLabels) cells.emplace_back(run.labels.*label.member);
  return csv_line(cells);
}

std::string report_csv(const RunRecord& run) {
  std::string text = csv_line({"job",         "run",          "host",        "step",
                               "task",        "name",         "command",     "started_at",
                               "ended_at",    "seconds",      "exit_code",   "stopped_by",
                               "cpu_seconds", "memory_limit", "memory_peak", "memory_peak_without_cache",
                               "oom_kills",   "leftovers",    "rank",        "array_index"});
  for (const RunRecord& part : run.hosts()) {
    std::map<std::tuple<std::string, std::string, std::optional<int>>, int> kills;
    for (const Kill& kill : part.oom_kills) ++kills[{kill.host, kill.step, kill.task}];
    const auto limit_of = [&](const TaskRecord& task) {
      const auto step = std::ranges::find(part.steps, task.start.step, &Step::name);
      return task.start.watched ? sys::lesser(step->limits.memory, part.limits.memory) : task.memory_limit();
    };
    for (const TaskRecord* task : part.tasks()) {
      const record::TaskStart& start = task->start;
      const record::TaskEnd end = task->end.value_or(record::TaskEnd{});
      const record::MemoryUsage& memory = task->usage.memory;
      text += csv_line({part.job,
                        part.id,
                        task->host,
                        start.step,
                        start.task,
                        start.name,
                        start.argv ? Json(long_command({.argv = start.argv}, SIZE_MAX)) : Json(start.command),
                        time_json(task->started_at),
                        time_json(task->ended_at),
                        task->seconds(),
                        end.exit_code,
                        end.stopped_by,
                        task->usage.cpu.seconds(),
                        limit_of(*task),
                        memory.peak,
                        memory.peak_without_cache,
                        kills[{task->host, start.step, start.task}],
                        task->end ? Json(end.leftover_count) : Json{},
                        start.rank,
                        part.launcher ? part.launcher->array_index() : std::nullopt});
    }
  }
  return text;
}

}  // namespace jobhook::report
