#include "lib/job/oom/record.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <map>
#include <string>
#include <vector>

#include "lib/job/members/process_set.h"
#include "lib/job/model/oom.h"
#include "lib/job/model/ranking.h"
#include "lib/job/trace/tracing.h"
#include "lib/job/usage/describe.h"
#include "lib/job/usage/observer.h"
#include "lib/record/command_line.h"
#include "lib/record/log.h"
#include "lib/sys/text.h"

namespace jobhook::job {
namespace {

std::map<std::string, uint64_t> used_by_steps(const Run& run) {
  std::map<std::string, uint64_t> used;
  for (const auto& [step, memory] : measure(run).steps) used[step] = memory.used;
  return used;
}

// The victim's watcher knows only its own task's processes.
void add_other_tasks(const Run& run, record::OomKill& kill) {
  std::vector<process::Stat> listed;
  for (const Task& task : run.started_tasks()) {
    const bool is_in_step = task.step == kill.step;
    if (is_in_step ? task.number == kill.task : kill.limit_level == record::LimitLevel::kStep) continue;
    std::ranges::move(process_set_for(run, task)->list(), std::back_inserter(listed));
  }
  add_largest_others(run, listed, kill);
}

}  // namespace

void add_largest_others(const Run& run, const std::vector<process::Stat>& listed, record::OomKill& kill) {
  std::vector<bool> are_largest(listed.size());
  mark_highest(listed, &process::Stat::resident_pages, kMostOthers + 1, are_largest);
  if (!kill.others) kill.others.emplace();
  for (size_t i = 0; i < listed.size(); ++i) {
    // A container's process is also a descendant of the command that ran it.
    const pid_t pid = listed[i].pid;
    if (are_largest[i] && pid != kill.pid &&
        std::ranges::count(*kill.others, pid, &record::Process::pid) == 0)
      kill.others->push_back(describe_process(listed[i], run.state.command_detail));
  }
}

void record_oom_kill(const Run& run, record::OomKill kill) {
  constexpr size_t kMostStepsShown = 8;
  save_flight_record(run, "out-of-memory");
  if (kill.held.empty()) kill.held = used_before(run.state, kill, used_by_steps(run));
  while (kill.held.size() > kMostStepsShown)
    kill.held.erase(std::ranges::min_element(kill.held, {}, [](const auto& entry) { return entry.second; }));
  if (kill.others && kill.killed_by == record::Killer::kKernel &&
      kill.limit_level != record::LimitLevel::kContainer && kill.limit_level != record::LimitLevel::kTask)
    record::attempt([&] { add_other_tasks(run, kill); });
  if (kill.others) keep_largest_others(*kill.others);
  if (kill.argv && !kill.others) kill.argv = record::abridged(*kill.argv, kLongestLaterCommandLine);
  if (kill.name) kill.name = recordable_name(run.state.command_detail, *kill.name);
  run.record(kill);
  record::warn("job {}: step {} lost {} to an OOM kill (limit: {})", sys::quote(run.state.job),
               sys::quote(kill.step), kill.name ? sys::quote(*kill.name) : "a process",
               kill.limit_level ? record::name_of(*kill.limit_level) : "unknown");
}

}  // namespace jobhook::job
