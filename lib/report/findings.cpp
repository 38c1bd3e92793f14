#include "lib/report/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/report/allocation.h"
#include "lib/report/asking.h"
#include "lib/report/commands.h"
#include "lib/report/hangs.h"
#include "lib/report/kills.h"
#include "lib/report/other_limits.h"
#include "lib/report/summary.h"
#include "lib/report/waits.h"
#include "lib/report/words.h"
#include "lib/sys/signal_name.h"
#include "lib/sys/text.h"

namespace jobhook::report {
namespace {

constexpr size_t kMostOfAKind = 5;

// Keeps the first few sentences of one kind: a thousand hosts may all have the same to say.
class Few {
 public:
  Few(Sentences& all, std::string_view noun, size_t most = kMostOfAKind)
      : all_{all}, noun_{noun}, most_{most} {}

  void add(std::string sentence) {
    if (++count_ > most_ + 1) all_.pop_back();
    if (count_ > most_) {
      sentence = fmt::format("And {}.", counted(count_ - most_, fmt::format("more {}", noun_)));
    }
    all_.push_back(std::move(sentence));
  }

 private:
  Sentences& all_;
  std::string_view noun_;
  size_t most_;
  size_t count_ = 0;
};

std::optional<std::string> container_subject(const Step& step, const TaskRecord& task) {
  const auto title = step.is_numbered() || step.tasks.size() > 1 ? task.container_title() : std::nullopt;
  if (!title) return std::nullopt;
  return "Container " + *title + (step.is_numbered() ? "" : " of step " + step.name);
}

std::string victims_task(const RunRecord& run, const Kill& kill) {
  for (const Step& step : run.steps) {
    if (step.name != kill.step) continue;
    for (const TaskRecord& task : step.tasks) {
      const bool is_its = task.start.task == kill.task && task.host == kill.host;
      if (auto subject = is_its ? container_subject(step, task) : std::nullopt) return std::move(*subject);
    }
  }
  return "Step " + kill.step;
}

// Calls `describe` with each task and its name as the subject of a sentence.
template <typename Describe>
void each_task(const RunRecord& run, Describe describe) {
  for (const RunRecord& part : run.hosts()) {
    for (const Step& step : part.steps) {
      for (const TaskRecord& task : step.tasks) {
        const std::string kind = step.tasks.size() == 1 || task.start.watched
                                     ? "Step"
                                     : fmt::format("Task {} of step", task.start.task);
        describe(task,
                 container_subject(step, task).value_or(kind + " " + step.name) + run.on_host(part.host));
      }
    }
  }
}

template <typename Process>
std::string process_list(const std::vector<Process>& processes, uint64_t total) {
  std::vector<std::string> names;
  for (const Process& process : first_few(processes, kMostOfAKind)) {
    names.push_back(fmt::format("{} (pid {})", process.name, process.pid));
  }
  return names.empty() ? "" : ": " + listed(names, total);
}

// Where its step's name does not say what it was.
std::string command_text(const RunRecord& run, const TaskRecord& task) {
  constexpr size_t kLongestCommand = 100;
  const bool is_only_task = run.steps.size() == 1 && run.steps.front().tasks.size() == 1;
  if (!task.start.argv || task.start.name || is_only_task) return "";
  return fmt::format(": `{}`", long_command({.argv = task.start.argv}, kLongestCommand));
}

bool has_timeout(const RunRecord& run) {
  return run.timed_out || std::ranges::any_of(run.steps, &Step::timed_out);
}

void tell_timeouts(const RunRecord& run, Sentences& all) {
  Few few{all, "timeout"};
  for (const RunRecord& part : run.hosts()) {
    const auto tell = [&](const Level& level, const std::string& subject) {
      const auto limit = level.time_that_ran_out;
      few.add(fmt::format("{}{} reached its time limit{} and was stopped.", subject, run.on_host(part.host),
                          limit ? " of " + duration_text(limit) : ""));
    };
    if (part.timed_out) tell(part, "The job");
    for (const Step& step : part.steps) {
      if (step.timed_out) tell(step, step.subject());
    }
  }
  each_task(run, [&](const TaskRecord& task, const std::string& subject) {
    if (has_reached_own_time(task))
      few.add(fmt::format("{} reached its time limit of {} and was stopped{}.", subject,
                          duration_text(task.start.limits.time_seconds), command_text(run, task)));
  });
}

// A service that is stopped because the job's command has finished was meant to be waiting.
void tell_last_activity(const RunRecord& run, Sentences& all, bool with_cancelled) {
  Few few{all, "stopped task"};
  each_task(run, [&](const TaskRecord& task, const std::string& subject) {
    const bool is_wanted = task.stopped_by() == record::StopReason::kTimeout ||
                           (with_cancelled && task.was_cancelled() && task.part == TaskRecord::Part::kWork);
    if (const auto text = is_wanted ? last_activity_text(task) : std::nullopt)
      few.add(subject + " " + *text + ".");
  });
}

void tell_kills(const RunRecord& run, Sentences& all) {
  Few few{all, "OOM kill"};
  for (const Kill& kill : run.oom_kills) {
    few.add(fmt::format("{}{} lost {}: {}.", victims_task(run, kill), run.on_host(kill.host),
                        victim_text(kill), cause_text(run, kill)));
    // Later kills mostly follow from the first.
    if (auto holders = &kill == &run.oom_kills.front() ? holders_text(kill) : std::nullopt)
      all.push_back(std::move(*holders));
  }
}

void tell_stops(const RunRecord& run, Sentences& all, bool with_cancelled) {
  Few few{all, "stopped task"};
  each_task(run, [&](const TaskRecord& task, const std::string& subject) {
    const auto reason = task.stopped_by();
    if (!reason || (task.was_cancelled() && !with_cancelled)) return;
    if (reason == record::StopReason::kTimeout && (has_timeout(run) || has_reached_own_time(task)))
      return;  // That has been told.
    const bool was_done = task.part == TaskRecord::Part::kAside && task.was_cancelled();
    few.add(fmt::format("{} was stopped {}.", subject,
                        was_done ? "when it was no longer needed" : stop_text(*reason)));
  });
}

// `with_all_commands`: also those whose failure the command above them has got over.
void tell_failures(const RunRecord& run, Sentences& all, bool with_all_commands = false) {
  constexpr int kSignalBase = 128;
  constexpr size_t kMostFailures = 20;
  Few few{all, "failed task", kMostFailures};
  each_task(run, [&](const TaskRecord& task, const std::string& subject) {
    const bool has_failed =
        task.start.command && task.end && !task.end->stopped_by && task.end->exit_code > 0;
    if (!task.failed() && !(with_all_commands && has_failed && !task.has_lost_process)) return;
    const int code = task.end->exit_code.value_or(0);
    const auto signal = code > kSignalBase ? sys::signal_name(code - kSignalBase) : std::nullopt;
    few.add(fmt::format("{} exited with code {}{}{}.", subject, code,
                        signal ? fmt::format(", as after SIG{}", *signal) : "", command_text(run, task)));
  });
}

void tell_leftovers(const RunRecord& run, Sentences& all, bool with_cancelled) {
  Few few{all, "such task"};
  each_task(run, [&](const TaskRecord& task, const std::string& subject) {
    if (!task.end) return;
    const record::TaskEnd& end = *task.end;
    if (end.leftover_count > 0 && (with_cancelled || !task.was_cancelled())) {
      few.add(fmt::format("{} left {} running{}.", subject, counted(end.leftover_count, "process"),
                          process_list(end.leftovers, end.leftover_count)));
    }
    if (!end.unkillable.empty()) {
      few.add(fmt::format("{} left {} that could not be killed{}.", subject,
                          counted(end.unkillable.size(), "process"),
                          process_list(end.unkillable, end.unkillable.size())));
    }
  });
}

void tell_left_files(const RunRecord& run, Sentences& all) {
  Few few{all, "such task"};
  each_task(run, [&](const TaskRecord& task, const std::string& subject) {
    if (!task.end || task.end->left_in_shm.empty()) return;
    const std::vector<record::LeftFile>& left = task.end->left_in_shm;
    std::vector<std::string> files;
    for (const record::LeftFile& file : first_few(left, kMostOfAKind))
      files.push_back(fmt::format("/dev/shm/{} ({})", file.name, size_text(file.size)));
    few.add(fmt::format("{} left {} in the host's memory.", subject, listed(files, left.size())));
  });
}

void tell_gaps(const RunRecord& run, Sentences& all) {
  if (run.unseen) all.push_back(*run.unseen);
  Few few{all, "gap"};
  for (const RunRecord& part : run.hosts()) {
    if (part.lost) {
      few.add(fmt::format("The record from {} breaks off at {}: the host went down, or lost the job's state.",
                          part.host, sys::format_time(part.ended_at.value_or(part.last_event_at))));
      continue;
    }
    for (const Step& step : part.steps) {
      if (step.adopted && step.adopted->end && !step.adopted->end->oom_kills_complete) {
        few.add(fmt::format("Step {}{} may have had an OOM kill that was not seen.", step.name,
                            run.on_host(part.host)));
      }
    }
  }
  each_task(run, [&](const TaskRecord& task, const std::string& subject) {
    if (task.end ? task.end->lost : run.ended_at && !run.lost) {
      few.add(subject + " ended while nothing watched it.");
    } else if (task.end && !task.end->oom_kills_complete) {
      few.add(subject + " may have had an OOM kill that was not seen.");
    } else if (task.end && !task.end->leftovers_complete && !task.was_cancelled()) {
      few.add(subject + " may have had leftovers that were not seen.");
    }
  });
}

void tell_uncounted(const RunRecord& run, Sentences& all) {
  Few few{all, "such task"};
  each_task(run, [&](const TaskRecord& task, const std::string& subject) {
    if (!task.end || !task.end->uncounted_memory) return;
    few.add(
        fmt::format("{} may have used up to {} more than was counted: its processes hide what they share.",
                    subject, size_text(task.end->uncounted_memory)));
  });
}

void tell_escapes(const RunRecord& run, Sentences& all) {
  Few few{all, "escape"};
  for (const record::Escape& escape : run.escapes)
    few.add(fmt::format("The job could not hold {}: {}.", escape.what, escape.why));
}

void tell_sampled(const RunRecord& run, Sentences& all) {
  const auto tasks = run.tasks();
  const auto sampled = std::ranges::count_if(tasks, [&](const TaskRecord* task) {
    return task->is_sampled() &&
           !(task->start.within && !task->start.limits.memory && is_slurms_limit(run, run.limits.memory));
  });
  const bool has_limit =
      run.limits.memory ||
      std::ranges::any_of(tasks,
                          [](const TaskRecord* task) { return task->start.limits.memory.has_value(); }) ||
      std::ranges::any_of(run.steps, [](const Step& step) { return step.limits.memory.has_value(); });
  // Nobody reaps a container for jobhook, so with no cgroup nothing tells of a peak between two samples.
  const auto unmeasured = std::ranges::count_if(tasks, [](const TaskRecord* task) {
    return task->start.container && task->is_sampled() && !sys::has(task->start.tracking, "cgroup");
  });
  if (sampled > 0 && has_limit) {
    all.push_back(fmt::format("The memory of {} was sampled, not limited by the kernel.",
                              counted(static_cast<uint64_t>(sampled), "task")));
  } else if (unmeasured > 0) {
    all.push_back(fmt::format("The memory of {} was only sampled, so a brief peak may be missing.",
                              counted(static_cast<uint64_t>(unmeasured), "container")));
  }
}

// A cgroup has one parent, so only the pod that began the job has the job's cgroups beneath its own.
void tell_later_pods(const RunRecord& run, Sentences& all) {
  std::map<std::string, bool> is_sampled;
  for (const TaskRecord* task : run.tasks()) {
    if (task->start.pod) is_sampled[*task->start.pod] |= task->is_sampled();
  }
  Few few{all, "such pod"};
  for (const auto& [pod, is_its] : is_sampled) {
    if (is_its && is_sampled.size() > 1)
      few.add(fmt::format("Pod {} could not share the job's cgroup, so its memory was sampled.", pod));
  }
}

void tell_warnings(const RunRecord& run, Sentences& all) {
  Few few{all, "warning"};
  for (const SentWarning& warning : run.sent_warnings) {
    few.add(fmt::format("{} was warned by SIG{} that it was near its {} limit.",
                        warning.step ? "Step " + *warning.step : "The job", warning.signal, warning.cause));
  }
}

void tell_allocated_memory(const RunRecord& run, Sentences& all) {
  const RunRecord& host = run.hosts().front();
  const std::string name = LimitSetting::memory_of_allocation(run).name();
  if (run.oom_kills.empty() && is_slurms_limit(host, host.limits.memory))
    all.push_back(fmt::format("Its memory limit was Slurm's {} {}.",
                              name == "--mem" ? "--mem of" : name + ", which came to",
                              size_text(host.limits.memory)));
}

std::string success_text(std::vector<const TaskRecord*> tasks) {
  const bool is_all =
      std::erase_if(tasks, [](const TaskRecord* task) { return task->part != TaskRecord::Part::kWork; }) == 0;
  const bool are_commands = !is_all && std::ranges::all_of(tasks, [](const TaskRecord* task) {
    return task->start.command.has_value();
  });
  const bool are_steps =
      std::ranges::all_of(tasks, [](const TaskRecord* task) { return task->start.watched.has_value(); });
  const char* noun = are_steps      ? (tasks.front()->start.step == "batch" ? "script" : "step")
                     : are_commands ? "command"
                     : is_all       ? "task"
                                    : "main task";
  return tasks.size() == 1   ? fmt::format("Its {} exited with code 0.", noun)
         : tasks.size() == 2 ? fmt::format("Both {}s exited with code 0.", noun)
                             : fmt::format("All {} exited with code 0.", counted(tasks.size(), noun));
}

void tell_state(const RunRecord& run, Sentences& all) {
  const auto tasks = run.tasks();
  const auto outcome = run.outcome();
  if (tasks.empty()) {
    all.emplace_back(outcome ? "No task ran." : "No task has started yet.");
  } else if (!outcome) {
    const auto ended =
        std::ranges::count_if(tasks, [](const TaskRecord* task) { return task->end.has_value(); });
    all.push_back(fmt::format("{} started, and {} ended.", counted(tasks.size(), "task"), ended));
  } else if (outcome == Outcome::kCompleted) {
    all.push_back(success_text(tasks));
  } else if (outcome == Outcome::kOutOfMemory && has_outlived_kills(run)) {
    all.push_back("The work went on. " + success_text(tasks));
  } else if (outcome == Outcome::kUnknown) {
    Few few{all, "such task"};
    each_task(run, [&](const TaskRecord& task, const std::string& subject) {
      if (task.part == TaskRecord::Part::kWork && task.end && !task.end->exit_code)
        few.add(subject + " ended, but its exit code could not be read.");
    });
  }
  if (outcome && is_watched(run) && std::ranges::none_of(run.steps, &Step::is_script))
    all.emplace_back(
        "With no script, this is the outcome of its steps so far. The allocation's own end is not seen.");
}

}  // namespace

std::string_view stop_text(record::StopReason reason) {
  switch (reason) {
    case record::StopReason::kEnd:
      return "by jobhook end";
    case record::StopReason::kKill:
      return "by jobhook kill";
    case record::StopReason::kOwner:
      return "because its owner exited";
    case record::StopReason::kTimeout:
      return "at a time limit";
    case record::StopReason::kOutOfMemory:
      return "after an OOM kill, as job.on-oom asks";
    case record::StopReason::kSignal:
      return "by a signal to jobhook run";
    case record::StopReason::kScheduler:
      return "by the scheduler";
  }
  return {};
}

Sentences leftovers(const RunRecord& run) {
  Sentences all;
  tell_leftovers(run, all, /*with_cancelled=*/true);
  return all;
}

Sentences stops_beneath(const RunRecord& run) {
  std::map<record::StopReason, std::vector<std::string>> stopped;
  each_task(run, [&](const TaskRecord& task, std::string subject) {
    const auto reason = task.stopped_by();
    if (!reason || task.is_top_command() || reason == record::StopReason::kSignal ||
        reason == record::StopReason::kTimeout)
      return;
    if (!stopped[*reason].empty()) subject = sys::lower(subject.substr(0, 1)) + subject.substr(1);
    stopped[*reason].push_back(std::move(subject));
  });
  Sentences all;
  for (auto& [reason, subjects] : stopped) {
    const size_t count = subjects.size();
    subjects.resize(std::min(count, kMostOfAKind));
    all.push_back(
        fmt::format("{} {} stopped {}.", listed(subjects, count), count == 1 ? "was" : "were",
                    reason == record::StopReason::kOwner ? "when the command had ended" : stop_text(reason)));
  }
  return all;
}

Sentences failures(const RunRecord& run) {
  Sentences all;
  tell_failures(run, all);
  return all;
}

Sentences cancellations(const RunRecord& run) {
  Sentences all;
  Few few{all, "stopped task"};
  each_task(run, [&](const TaskRecord& task, const std::string& subject) {
    if (task.was_cancelled() && task.part == TaskRecord::Part::kWork)
      few.add(fmt::format("{} was stopped {}.", subject, stop_text(*task.end->stopped_by)));
  });
  return all;
}

std::optional<std::string> efficiency_text(const RunRecord& run) {
  const auto efficiency = run.cpu_efficiency();
  if (!efficiency) return std::nullopt;
  return fmt::format("Its CPU efficiency was {:.0f}%, of the {:g} CPU{} that it had.", 100 * *efficiency,
                     *run.cpus(), run.cpus() == 1.0 ? "" : "s");
}

Sentences findings(const RunRecord& run) {
  Sentences all;
  tell_kills(run, all);  // First, since a kill can leave the rest waiting until their time is up.
  tell_timeouts(run, all);
  tell_last_activity(run, all, /*with_cancelled=*/false);
  if (all.empty()) tell_stops(run, all, /*with_cancelled=*/false);  // The record lacks their cause.
  tell_leftovers(run, all, /*with_cancelled=*/false);
  return all;
}

Sentences escapes(const RunRecord& run) {
  Sentences all;
  tell_escapes(run, all);
  return all;
}

Sentences doubts(const RunRecord& run) {
  Sentences all;
  tell_gaps(run, all);
  for (const std::string& warning : run.warnings)
    all.push_back(fmt::format("The record is not whole: {}.", warning));
  return all;
}

Sentences explanation(const RunRecord& run) {
  Sentences all;
  const bool is_lost = run.outcome() == Outcome::kLost;
  tell_kills(run, all);
  tell_timeouts(run, all);
  tell_stops(run, all, /*with_cancelled=*/true);
  tell_last_activity(run, all, /*with_cancelled=*/true);
  for (const Obstacle& obstacle : obstacles(run)) all.push_back(obstacle.what);
  tell_escapes(run, all);
  if (is_lost) tell_gaps(run, all);
  tell_failures(run, all, /*with_all_commands=*/has_many_unnamed(run));
  tell_state(run, all);
  tell_leftovers(run, all, /*with_cancelled=*/true);
  tell_left_files(run, all);
  tell_waits(run, all);
  if (!is_lost) tell_gaps(run, all);
  tell_allocated_memory(run, all);
  tell_sampled(run, all);
  tell_later_pods(run, all);
  tell_uncounted(run, all);
  tell_warnings(run, all);
  if (auto efficiency = efficiency_text(run)) all.push_back(std::move(*efficiency));
  if (!run.warnings.empty()) all.emplace_back("The record is not whole, so a finding may be missing.");
  return all;
}

}  // namespace jobhook::report
