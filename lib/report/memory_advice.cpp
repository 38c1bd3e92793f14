#include "lib/report/memory_advice.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lib/record/tools.h"
#include "lib/report/allocation.h"
#include "lib/report/asking.h"
#include "lib/report/commands.h"
#include "lib/report/kills.h"
#include "lib/report/need.h"
#include "lib/report/other_limits.h"
#include "lib/report/waits.h"
#include "lib/report/words.h"
#include "lib/sys/text.h"

namespace jobhook::report {
namespace {

constexpr double kNearlyFull = 0.8;
constexpr double kNotableStall = 0.02;  // Of the job's time.

double real(std::optional<uint64_t> bytes) { return static_cast<double>(bytes.value_or(0)); }

// Whatever has a memory limit, or could have: the job, a step, a container, or Slurm's job around them all.
struct Advisee {
  std::string name;  // To start a sentence.
  LimitSetting setting;
  std::optional<uint64_t> limit;
  record::Usage usage;
  std::vector<const TaskRecord*> tasks;
  const Kill* kill = nullptr;  // The first that its own limit caused.
  EarlierRuns earlier;
  bool has_passed_alone = false;  // It is one task, which has succeeded with no limit in its way.
};

bool has_uncounted_memory(const TaskRecord* task) { return task->end && task->end->uncounted_memory; }

bool was_squeezed(const record::MemoryUsage& memory, std::optional<uint64_t> limit) {
  return memory.limit_hits > 0U || (limit && memory.peak >= limit);
}

// Any limit that bit has held down the peaks of the levels above and below it too.
bool are_peaks_true(const RunRecord& run) {
  const auto tasks = run.tasks();
  const auto squeezed = [](const Level& level) {
    return was_squeezed(level.usage.memory, level.limits.memory);
  };
  return !tasks.empty() && !squeezed(run) && std::ranges::none_of(run.steps, squeezed) &&
         std::ranges::none_of(tasks,
                              [](const TaskRecord* task) {
                                return was_squeezed(task->usage.memory, task->memory_limit()) ||
                                       has_uncounted_memory(task);
                              }) &&
         std::ranges::none_of(obstacles(run), &Obstacle::cut_work_short);
}

std::string earlier_text(const EarlierRuns& earlier) {
  return earlier.count == 1 ? "Its last good run" : fmt::format("Its last {} good runs", earlier.count);
}

std::string_view way_to_fit(const RunRecord& run) {
  return is_allocation(run) ? "`jobhook run --fit`" : run.has_flags() ? "--fit" : "io.jobhook.job.fit=true";
}

// Compilers exit, and so make room for others. Each of these would have fitted alone.
bool had_compiles_at_once(const Advisee& advisee) {
  std::vector<std::pair<sys::WallTime, int64_t>> changes;
  for (const TaskRecord* task : advisee.tasks) {
    for (const record::Process& one : task->processes.value_or(std::vector<record::Process>{})) {
      const record::Tool* tool = record::find_tool(one.name);
      const auto from = sys::parse_time(one.started_at);
      const auto to = sys::parse_time(one.last_seen_at);
      if (real(one.peak) > kNearlyFull * real(advisee.limit)) return false;
      if (tool != nullptr && tool->kind == record::Tool::Kind::kCompiler && from && to &&
          real(one.peak) > real(advisee.limit) / 16)
        changes.insert(changes.end(), {{*from, 1}, {*to, -1}});
    }
  }
  return highest_sum(std::move(changes)) > 1;
}

// What to do about the kill, short of raising the limit.
std::optional<std::string> remedy_for(const RunRecord& run, const Kill& kill) {
  switch (chief_holder(kill)) {
    case Holder::kSharedMemory:
      return "Files in a tmpfs count as memory: write them to a disk or delete them sooner";
    case Holder::kKernel:
      return "What the kernel keeps for a job counts as its memory: have fewer processes, pipes and sockets";
    case Holder::kSameProgram:
      if (waits_of(run).has_guessed)
        return "Each would fit alone, and more of their peaks are known now: run it again with this run as "
               "its history";
      // Only the job's own limit is shared out.
      if (run.fits || (kill.limit_level != record::LimitLevel::kJob && !is_allocation(run)))
        return "Each would fit alone: run fewer at once";
      return fmt::format("Each would fit alone: add {} to have them wait for room, run fewer at once",
                         way_to_fit(run));
    case Holder::kOtherProcess:
      return fmt::format("Most of the memory was not the victim's: look at {}",
                         quoted_command(largest_other(kill)));
    case Holder::kVictim:
      break;
  }
  return std::nullopt;
}

std::string after_kill(const RunRecord& run, const Advisee& advisee) {
  if (!advisee.limit) return fmt::format("{} needs a higher {}.", advisee.name, advisee.setting.name());
  const double limit = real(advisee.limit);
  const EarlierRuns& earlier = advisee.earlier;
  const bool is_need_known = real(earlier.peak_without_cache) > kNearlyFull * limit;
  const double need = std::max(earlier.need, 1.25 * limit);
  if (const auto remedy = remedy_for(run, *advisee.kill))
    return fmt::format("{}, or {}.", *remedy, advisee.setting.raise_to(is_need_known ? need : 1.5 * limit));
  const std::string text = fmt::format("{} needs more than {}.", advisee.name, size_text(advisee.limit));
  if (is_need_known) {
    return fmt::format("{} {} held up to {}: {}.", text, earlier_text(earlier),
                       size_text(earlier.peak_without_cache), advisee.setting.raise_to(need));
  }
  const std::string growth = fmt::format(" {} held only {}; `jobhook compare` shows what grew.",
                                         earlier_text(earlier), size_text(earlier.peak_without_cache));
  return fmt::format("{} That limit cut its peak short, so how much more is not known: {}.{}", text,
                     advisee.setting.raise_to(2 * limit), earlier.count > 0 ? growth : "");
}

std::string after_reclaim(const RunRecord& run, const Advisee& advisee, bool is_job) {
  const record::MemoryUsage& memory = advisee.usage.memory;
  const auto stall = advisee.usage.pressure.memory_seconds;
  const bool stalled = stall > kNotableStall * run.seconds();
  const bool thrashed = memory.reread > advisee.limit;
  std::string text = fmt::format("{} reached its {} limit", advisee.name, size_text(advisee.limit));
  if (memory.limit_hits > 0U) text += " " + counted(memory.limit_hits.value_or(0), "time");
  if (stalled) text += fmt::format(" and lost {} to reclaim", duration_text(stall));
  if (thrashed) text += fmt::format(", and had to read {} again", size_text(memory.reread));
  const auto own = memory.peak_without_cache;
  if (!stalled && !thrashed && own && real(own) < kNearlyFull * real(advisee.limit)) {
    return fmt::format("{}, but only with cache, which the kernel drops to make room. It held {} without.",
                       text, size_text(own));
  }
  text += fmt::format(". That limit cut its peak short, so its need is not known: {}.",
                      advisee.setting.raise_to(1.5 * real(advisee.limit)));
  if (is_job && had_compiles_at_once(advisee))
    text += fmt::format(" Or add {} to have its compiles wait for room.", way_to_fit(run));
  return text;
}

std::string peak_text(const Advisee& advisee) {
  const record::MemoryUsage& memory = advisee.usage.memory;
  const auto peak = memory.peak ? memory.peak : memory.peak_without_cache;
  const bool is_much_cache =
      memory.peak_without_cache && real(memory.peak_without_cache) < kNearlyFull * real(peak);
  const bool has_outer_limit = std::ranges::any_of(
      advisee.tasks, [](const TaskRecord* task) { return task->visible_memory_limit().has_value(); });
  std::string text =
      advisee.limit ? fmt::format("{} left most of its {} limit unused: it peaked at ", advisee.name,
                                  size_text(advisee.limit))
                    : fmt::format("{} {} and peaked at ", advisee.name,
                                  has_outer_limit ? "set no memory limit of its own" : "had no memory limit");
  text += size_text(peak) +
          (is_much_cache ? fmt::format(", or {} without cache.", size_text(memory.peak_without_cache)) : ".");
  if (advisee.earlier.count == 0) return text;
  return fmt::format("{} {} peaked at up to {}.", text, earlier_text(advisee.earlier),
                     size_text(advisee.earlier.peak));
}

std::optional<std::string> after_pass(const RunRecord& run, const Advisee& advisee) {
  const auto need = need_of(run, advisee.usage.memory, advisee.tasks);
  const double most = std::max(real(advisee.usage.memory.peak), real(advisee.earlier.peak));
  if (!need || (advisee.limit && most > real(advisee.limit) / 2)) return std::nullopt;
  const double bytes = std::max(need->bytes, advisee.earlier.need);
  const bool is_lower = !advisee.limit || advisee.setting.rounded(bytes) < real(advisee.limit);
  if (!is_lower && !need->heap) return std::nullopt;
  std::string text =
      is_lower ? peak_text(advisee)
               : fmt::format("{} peaked at only {}.", advisee.name, size_text(advisee.usage.memory.peak));
  if (need->heap) {
    text += fmt::format(" {} takes only a share of the limit for its heap, unless {} sets the size.",
                        need->heap->runtime_name(), need->heap->option());
  }
  if (!is_lower) return text + " So keep the limit as it is.";
  text += fmt::format(
      " {} for {}.",
      run.outcome() == Outcome::kCompleted || advisee.has_passed_alone ? "Ask" : "If it succeeded, ask",
      advisee.setting.at(bytes));
  if (std::ranges::any_of(advisee.tasks, [&](const TaskRecord* task) { return !sees_limits(run, *task); }))
    text += " With no cgroup, files that it wrote to a tmpfs of the host's were not counted.";
  return text;
}

// The one whose limit the task's programs size themselves by, if any is. They go from the outermost inwards.
const Advisee* tightest_around(const RunRecord& run, const TaskRecord& task,
                               const std::vector<Advisee>& advisees) {
  const Advisee* tightest = nullptr;
  for (const Advisee& advisee : advisees) {
    if (advisee.limit && (tightest == nullptr || advisee.limit <= tightest->limit) &&
        sys::has(advisee.tasks, &task))
      tightest = &advisee;
  }
  const auto visible = task.visible_memory_limit();  // The kernel rounds it down to a page.
  const bool is_seen = tightest != nullptr && (!visible || real(tightest->limit) < real(visible) + kMebibyte);
  return is_seen && sees_limits(run, task) ? tightest : nullptr;
}

std::string heap_remedy(const HeapUse& heap, double room, const Advisee* advisee) {
  if (advisee == nullptr || heap.limit_for(2 * room) <= real(advisee->limit))
    return fmt::format("raise {}", heap.option());
  return fmt::format("set its size with {}, or {}", heap.option(),
                     advisee->setting.raise_to(heap.limit_for(2 * room)));
}

std::optional<std::string> after_full_heap(const RunRecord& run, const std::vector<Advisee>& advisees) {
  std::optional<std::string> guess;
  for (const TaskRecord* task : run.tasks()) {
    const bool has_failed = task->failed() || task->stopped_by() == record::StopReason::kTimeout;
    for (const HeapUse& heap : has_failed ? heaps_of(*task) : std::vector<HeapUse>{}) {
      const Advisee* advisee = tightest_around(run, *task, advisees);
      const auto room = heap.room_under(advisee != nullptr ? advisee->limit : task->visible_memory_limit());
      if (!room) continue;
      const std::string text =
          fmt::format("{}'s heap of {}{}", heap.runtime_name(), size_text(static_cast<uint64_t>(*room)),
                      heap.heap.size ? "" : ", its share of the limit,");
      if (heap.was_nearly(*room))
        return fmt::format("{} was nearly full, which is the likely cause: {}.", text,
                           heap_remedy(heap, *room, advisee));
      if (task->failed() && heap.may_fail_unseen(*room))
        guess = fmt::format("{} is small. If it reported an OutOfMemoryError, {}.", text,
                            heap_remedy(heap, *room, advisee));
    }
  }
  return guess;
}

template <typename Matches>
const Kill* first_kill(const RunRecord& run, Matches matches) {
  const auto found = std::ranges::find_if(run.oom_kills, matches);
  return found == run.oom_kills.end() ? nullptr : &*found;
}

// A kill before the limit was raised says nothing against the present limit.
bool was_raised_since(const Kill& kill, const Level& level) {
  return std::ranges::any_of(level.limit_changes, [&](const LimitChange& change) {
    return change.time >= kill.time && change.before && change.before < level.limits.memory;
  });
}

Advisee advisee_of(std::string name, LimitSetting setting, const Level& level,
                   std::vector<const TaskRecord*> tasks, const Kill* kill) {
  const bool has_kills_limit = kill != nullptr && kill->limit && level.limit_changes.empty();
  return {std::move(name), std::move(setting), has_kills_limit ? kill->limit : level.limits.memory,
          level.usage,     std::move(tasks),   kill};
}

// A container that has been restarted counts once, by its first kill or else its last start.
void add_containers(const RunRecord& run, std::vector<Advisee>& advisees) {
  std::map<std::string, Advisee> by_name;
  for (const TaskRecord* task : run.tasks()) {
    const Kill* kill = first_kill(run, [&](const Kill& one) {
      return one.limit_level == record::LimitLevel::kContainer && one.step == task->start.step &&
             one.task == task->start.task;
    });
    if (kill == nullptr && task->start.limits.memory && task->start.limits.memory <= task->memory_limit())
      continue;
    const auto limit = kill != nullptr && kill->limit ? kill->limit : task->memory_limit();
    if (!limit && kill == nullptr) continue;
    const std::string name =
        task->start.name ? "Container " + *task->start.name : "The container of step " + task->start.step;
    if (by_name.contains(name) && by_name.at(name).kill != nullptr) continue;
    by_name.insert_or_assign(
        name, Advisee{name, LimitSetting::memory_of_container(run, *task), limit, task->usage, {task}, kill});
  }
  for (auto& [name, advisee] : by_name) advisees.push_back(std::move(advisee));
}

// A step's tasks are alike, so the one that needs the most speaks for all. A later try may have had more.
void add_limited_tasks(const RunRecord& run, const Step& step, std::vector<Advisee>& advisees) {
  const TaskRecord* neediest = nullptr;
  const auto need = [](const TaskRecord& task) {
    return std::tuple{task.start.limits.memory, task.has_lost_process, task.usage.memory.peak};
  };
  for (const TaskRecord& task : step.tasks) {
    if (task.start.limits.memory && (neediest == nullptr || need(task) > need(*neediest))) neediest = &task;
  }
  if (neediest == nullptr) return;
  const Kill* kill = first_kill(run, [&](const Kill& one) {
    return one.limit_level == record::LimitLevel::kTask && one.step == step.name &&
           one.task == neediest->start.task;
  });
  advisees.push_back({(step.tasks.size() > 1 ? "The largest task of step " : "The task of step ") + step.name,
                      LimitSetting::of_task(run, *neediest, "memory"),
                      neediest->start.limits.memory,
                      neediest->usage,
                      {neediest},
                      kill});
  const bool were_kills_tasks_own = std::ranges::all_of(
      run.oom_kills, [](const Kill& one) { return one.limit_level == record::LimitLevel::kTask; });

  advisees.back().has_passed_alone = were_kills_tasks_own && has_outlived_kills(run) && neediest->end &&
                                     neediest->end->exit_code == 0 && !neediest->has_lost_process &&
                                     !has_uncounted_memory(neediest) &&
                                     !was_squeezed(neediest->usage.memory, neediest->start.limits.memory);
}

std::vector<Advisee> advisees_of(const RunRecord& run) {
  std::vector<Advisee> advisees{advisee_of("The job", LimitSetting::of_job(run, "memory"), run, run.tasks(),
                                           first_kill(run, [&](const Kill& kill) {
                                             return kill.limit_level == record::LimitLevel::kJob &&
                                                    !was_raised_since(kill, run);
                                           }))};
  advisees.front().earlier = run.earlier;
  for (const Step& step : run.steps) {
    if (!step.limits.memory) continue;
    std::vector<const TaskRecord*> tasks;
    for (const TaskRecord& task : step.tasks) tasks.push_back(&task);
    advisees.push_back(advisee_of(step.subject(), LimitSetting::of_step(run, step, "memory"), step,
                                  std::move(tasks), first_kill(run, [&](const Kill& kill) {
                                    return kill.limit_level == record::LimitLevel::kStep &&
                                           kill.step == step.name && !was_raised_since(kill, step);
                                  })));
  }
  for (const Step& step : run.steps) add_limited_tasks(run, step, advisees);
  add_containers(run, advisees);
  return advisees;
}

// After a failure the peak is that of a part of the work, so only more is ever advised.
Sentences advice_on_each(const RunRecord& run, const std::vector<Advisee>& advisees) {
  const auto outcome = run.outcome();
  const bool has_passed =
      (outcome == Outcome::kCompleted || outcome == Outcome::kUnknown) && are_peaks_true(run);
  if (auto sentence = outcome && run.oom_kills.empty() ? after_full_heap(run, advisees) : std::nullopt)
    return {std::move(*sentence)};
  Sentences all;
  for (const Advisee& advisee : advisees) {
    // A job that waits for room uses what it is given, and would be slower with less.
    if (run.fits && &advisee == advisees.data() && advisee.kill == nullptr) continue;
    if (advisee.kill != nullptr) {
      all.push_back(after_kill(run, advisee));
    } else if (advisee.limit && was_squeezed(advisee.usage.memory, advisee.limit) && run.oom_kills.empty()) {
      all.push_back(after_reclaim(run, advisee, &advisee == advisees.data()));
    } else if ((has_passed || advisee.has_passed_alone) && (advisee.limit || !run.memory_asked())) {
      if (auto sentence = after_pass(run, advisee)) all.push_back(std::move(*sentence));
    }
  }
  return all;
}

// Slurm's limit is the one to change, and it holds the script and the engine too.
Sentences advice_on_allocation(const RunRecord& run) {
  const LimitSetting setting = LimitSetting::memory_of_allocation(run);
  const auto limit = run.oom_kills.empty() ? run.limits.memory : run.oom_kills.back().limit;
  const double peak = real(run.allocation_peak);
  Sentences all;
  if (!run.oom_kills.empty()) {
    if (const auto remedy = remedy_for(run, run.oom_kills.front())) all.push_back(*remedy + ".");
    all.push_back(fmt::format(
        "{} needs more than {}: {}.", is_watched(run) ? "The job" : "With its script and the engine, the job",
        size_text(limit ? limit : run.allocation_peak), setting.raise_to(2 * std::max(real(limit), peak))));
  } else if (run.outcome() == Outcome::kCompleted && is_watched(run)) {
    // A script may go on after a step has failed, with the work undone.
    if (std::ranges::any_of(run.steps, [](const Step& step) { return step.failed_tasks() > 0; })) return {};
    double need = std::max(1.25 * peak, need_of(run, run.usage.memory, run.tasks()).value_or(Need{}).bytes);
    // Slurm refuses a step that asks for more than its job has.
    for (const Step& step : run.steps) {
      if (step.watched() != nullptr && step.limits.memory < limit)
        need = std::max(need, real(step.limits.memory));
    }
    if (peak < kLeastLimit || (limit && (peak >= real(limit) / 2 || setting.rounded(need) >= real(limit))))
      return {};
    all.push_back(fmt::format("The job held at most {}, without cache: ask for {}.",
                              size_text(run.allocation_peak), setting.at(need)));
  } else if (run.outcome() == Outcome::kFailed) {
    if (auto sentence = after_full_heap(run, {{"", setting, limit, {}, run.tasks()}}))
      all.push_back(std::move(*sentence));
  }
  return all;
}

bool is_held_by_slurm(const RunRecord& run) {
  return is_allocation(run) && run.allocation_peak &&
         std::ranges::none_of(run.oom_kills, [&](const Kill& kill) {
           return kill.limit_level >= record::LimitLevel::kTask ||
                  kill.limit_level == record::LimitLevel::kUser ||
                  (kill.limit && kill.limit < run.allocated_memory);
         });
}

}  // namespace

Sentences memory_advice(const RunRecord& run) {
  // No size follows from a part of the work.
  if (!run.escapes.empty() || (run.unseen && run.oom_kills.empty())) return {};
  return is_held_by_slurm(run) ? advice_on_allocation(run) : advice_on_each(run, advisees_of(run));
}

Sentences advice_on_limits_around(const RunRecord& run) {
  if (std::ranges::any_of(run.hosts(), is_held_by_slurm)) return {};
  const bool is_in_pod =
      std::ranges::any_of(run.tasks(), [](const TaskRecord* task) { return task->start.pod.has_value(); });
  Sentences all;
  const auto add = [&](record::LimitLevel level, const char* advice) {
    const Kill* kill = first_kill(run, [&](const Kill& one) { return one.limit_level == level; });
    if (kill == nullptr) return;
    if (const auto remedy = level == record::LimitLevel::kContainer ? std::nullopt : remedy_for(run, *kill))
      all.push_back(*remedy + ".");
    all.emplace_back(advice);
  };
  // A runtime can't tell the two apart.
  if (is_in_pod)
    add(record::LimitLevel::kContainer,
        "If the container has that limit from its pod, raise the pod's spec.resources.limits.memory.");
  add(record::LimitLevel::kUser,
      "The user_memory setting caps all of this user's jobs together: run fewer at once, or raise it.");
  if (is_in_pod) {
    add(record::LimitLevel::kOutside,
        "The pod ran out of memory, or else its node did: raise the pod's spec.resources.limits.memory, or "
        "with none, its containers' limits.");
  } else if (run.is_under_slurm()) {
    add(record::LimitLevel::kOutside,
        "The Slurm job ran out of memory, with its script and all its containers: raise --mem.");
  } else {
    add(record::LimitLevel::kOutside,
        "A higher limit would not have helped: the host or an enclosing cgroup needs more room.");
  }
  return all;
}

void include_earlier_run(EarlierRuns& earlier, const RunRecord& run) {
  record::MemoryUsage memory = run.usage.memory;
  if (run.outcome() != Outcome::kCompleted || waits_of(run).seconds > 0 || !run.parts.empty() ||
      !run.escapes.empty() || !memory.peak_without_cache ||
      std::ranges::any_of(run.tasks(), has_uncounted_memory))
    return;
  // A peak that cache has brought to the limit says nothing.
  if (!are_peaks_true(run)) memory.peak = memory.peak_without_cache;
  earlier = {earlier.count + 1, std::max(earlier.peak, memory.peak.value_or(0)),
             std::max(earlier.peak_without_cache, *memory.peak_without_cache),
             std::max(earlier.need, need_of(run, memory, run.tasks()).value_or(Need{}).bytes)};
}

}  // namespace jobhook::report
