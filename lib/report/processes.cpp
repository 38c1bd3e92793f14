#include "lib/report/processes.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "lib/report/commands.h"
#include "lib/report/words.h"

namespace jobhook::report {
namespace {

Table notable_table(const RunRecord& run, size_t longest_command) {
  using Kind = Column::Kind;
  constexpr size_t kMostOfEach = 40;
  Table table{
      "Largest and busiest processes, as sampled",
      {{"Step", Kind::kName}, {"PID"}, {"Peak"}, {"CPU"}, {"From"}, {"To"}, {"Command", Kind::kName}}};
  const auto since_start = [&](const std::string& text) {
    const auto time = sys::parse_time(text);
    return duration_text(time ? std::optional{sys::seconds(*time - run.started_at)} : std::nullopt);
  };
  for (const StepsProcess& process : notable_processes(run, kMostOfEach)) {
    table.rows.push_back({process.step, std::to_string(process.pid), size_text(process.peak),
                          duration_text(process.cpu_seconds), since_start(process.started_at),
                          since_start(process.last_seen_at), long_command(process, longest_command)});
  }
  return table;
}

Table stopped_table(const RunRecord& run, size_t longest_command) {
  using Kind = Column::Kind;
  constexpr size_t kMostRows = 200;
  Table table{"Processes just before the stop",
              {{"Step", Kind::kName},
               {"PID"},
               {"State", Kind::kWord},
               {"Waiting on", Kind::kName},
               {"Command", Kind::kName}}};
  for (const TaskRecord* task : run.tasks()) {
    if (!task->before_stop || table.rows.size() >= kMostRows) continue;
    const auto& processes = task->before_stop->processes;
    const std::vector<std::string> indents = tree_indents(processes);
    for (size_t i = 0; i < processes.size(); ++i) {
      table.rows.push_back({task->start.step, std::to_string(processes[i].pid), processes[i].state,
                            processes[i].waiting_on.value_or("-"),
                            indents[i] + long_command(processes[i], longest_command)});
    }
  }
  return table;
}

}  // namespace

std::vector<StepsProcess> notable_processes(const RunRecord& run, size_t most) {
  std::vector<StepsProcess> all;
  for (const Step& step : run.steps) {
    const auto take = [&](const TaskRecord& task) {
      for (const record::Process& process : task.processes.value_or(std::vector<record::Process>{}))
        all.push_back({process, step.name});
    };
    std::ranges::for_each(step.tasks, take);
    if (step.adopted) take(*step.adopted);
  }
  std::ranges::stable_sort(all, std::greater{}, &StepsProcess::cpu_seconds);
  const double least_busy = all.size() > most ? all[most].cpu_seconds : 0;
  std::ranges::stable_sort(all, std::greater{}, &StepsProcess::peak);
  const auto rest = all.begin() + static_cast<std::ptrdiff_t>(std::min(all.size(), most));
  all.erase(std::remove_if(rest, all.end(),
                           [&](const StepsProcess& process) { return process.cpu_seconds <= least_busy; }),
            all.end());
  return all;
}

uint64_t most_at_once(const std::vector<record::Process>& processes,
                      uint64_t (*weight)(const record::Process&)) {
  std::vector<std::pair<std::string, int64_t>> changes;
  for (const record::Process& process : processes) {
    const auto amount = static_cast<int64_t>(std::min(weight(process), uint64_t{1} << 44));
    changes.insert(changes.end(), {{process.started_at, amount}, {process.last_seen_at, -amount}});
  }
  return highest_sum(std::move(changes));
}

uint64_t unluckiest_peak(std::vector<record::Process> processes) {
  // Shells and drivers only wait for the processes that do the work, so the small are left out.
  std::ranges::stable_sort(processes, std::greater{}, &record::Process::peak);
  while (!processes.empty() && processes.back().peak < processes.front().peak / 8) processes.pop_back();
  // The peaks of a process and its forks all count the same pages.
  std::set<std::pair<pid_t, std::string>> programs;
  for (const record::Process& process : processes)
    programs.emplace(process.pid, long_command(process, SIZE_MAX));
  std::set<std::string> families;
  std::vector<record::Process> distinct;
  for (record::Process& process : processes) {
    const std::string command = long_command(process, SIZE_MAX);
    const bool is_first = families.insert(command).second;
    if (is_first || !programs.contains({process.parent, command})) distinct.push_back(std::move(process));
  }
  const size_t count = most_at_once(distinct, [](const record::Process&) { return uint64_t{1}; });
  uint64_t sum = 0;
  for (const record::Process& process : std::span{distinct}.first(count))
    sum += process.peak - std::min(process.peak, process.shared.value_or(0));
  return sum;
}

std::vector<Table> process_tables(const RunRecord& run, size_t longest_command) {
  std::vector<Table> tables{notable_table(run, longest_command), stopped_table(run, longest_command)};
  std::erase_if(tables, [](const Table& table) { return table.rows.empty(); });
  return tables;
}

std::vector<std::string> tree_indents(const std::vector<record::StoppedProcess>& processes) {
  constexpr size_t kDeepestShown = 10;
  std::map<pid_t, size_t> depths;
  std::vector<std::string> indents;
  for (const record::StoppedProcess& process : processes) {
    const auto parent = depths.find(process.parent);
    const size_t depth = parent == depths.end() ? 0 : std::min(parent->second + 1, kDeepestShown);
    depths[process.pid] = depth;
    indents.push_back(depth == 0 ? "" : std::string(2 * (depth - 1), ' ') + "\\_ ");
  }
  return indents;
}

}  // namespace jobhook::report
