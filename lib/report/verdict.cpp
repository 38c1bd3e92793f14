#include "lib/report/verdict.h"

#include <fmt/format.h>

#include "lib/report/allocation.h"
#include "lib/sys/text.h"

namespace jobhook::report {

namespace {

RunRecord without(const Excused& excused, RunRecord run) {
  for (RunRecord& part : run.parts) part = without(excused, std::move(part));
  std::erase_if(run.escapes, [&](const record::Escape& escape) {
    return (excused.builds && escape.kind == record::Escape::kBuild) ||
           (excused.execs && escape.kind == record::Escape::kExec) ||
           (excused.sruns && escape.kind == record::Escape::kSrun);
  });
  std::erase_if(run.oom_kills, [&](const Kill& kill) {
    return excused.container_kills && kill.limit_level == record::LimitLevel::kContainer;
  });
  for (Step& step : run.steps) {
    for (TaskRecord& task : step.tasks) {
      if (excused.leftovers && task.end) task.end->leftover_count = 0;
    }
  }
  return run;
}

}  // namespace

void Verdict::judge(const RunRecord& run) {
  const auto note = [&](const Sentences& sentences) {
    for (const std::string& sentence : sentences)
      reasons.push_back(fmt::format("Run {}: {}", run.id, sentence));
    return !sentences.empty();
  };
  ++runs;
  tasks += run.tasks().size();
  const bool excuses_any =
      excused.builds || excused.execs || excused.sruns || excused.container_kills || excused.leftovers;
  const auto rest = excuses_any ? std::optional{without(excused, run)} : std::nullopt;
  for (const auto& [tell, has_any] : {std::pair{&findings, &has_findings}, {&escapes, &has_escapes}}) {
    const Sentences counted = tell(rest ? *rest : run);
    *has_any |= note(counted);
    for (const std::string& sentence : rest ? tell(run) : Sentences{}) {
      if (!sys::has(counted, sentence)) has_excused |= note({"Ignored: " + sentence});
    }
  }
  has_doubts |= note(doubts(run));
  is_running |= !run.ended_at;
}

void Verdict::judge_with_steps(const Store& store, RunRecord run) {
  const auto is_srun = [](const record::Escape& escape) { return escape.kind == record::Escape::kSrun; };
  // The whole of an allocation has them already.
  const bool may_have_steps = !is_watched(run) && run.is_under_slurm();
  std::map<std::string, std::vector<RunRecord>> by_step;
  for (RunRecord& step : may_have_steps ? steps_asked_by(store, run) : std::vector<RunRecord>{})
    by_step[step.steps.front().name].push_back(std::move(step));
  if (!by_step.empty()) std::erase_if(run.escapes, is_srun);
  judge(run);
  for (auto& [name, hosts] : by_step) {
    RunRecord step = merge(std::move(hosts));
    step.unseen = missing_host(step.steps.front());
    judge(step);
  }
}

void Verdict::judge_every_run(const Store& store, const std::string& job) {
  const auto doubt = [&](const std::string& why) {
    has_doubts = true;
    reasons.push_back(fmt::format("A record was not read: {}.", why));
  };
  each_run(store, {.job = job}, doubt, [&](RunRecord run) {
    judge_with_steps(store, std::move(run));
    return true;
  });
}

}  // namespace jobhook::report
