#include "lib/report/figures.h"

namespace jobhook::report {

RunFigures figures_of(const RunRecord& run) {
  const auto outcome = run.outcome();
  return {.job = run.job,
          .run = run.id,
          .uid = run.uid,
          .host = run.host,
          .started_at = sys::format_time(run.started_at),
          .ended_at = run.ended_at ? std::optional{sys::format_time(*run.ended_at)} : std::nullopt,
          .outcome = outcome ? std::optional{std::string{name_of(*outcome)}} : std::nullopt,
          .seconds = run.seconds(),
          .tasks = run.tasks().size(),
          .oom_kills = run.oom_kills.size(),
          .leftovers = run.leftover_count(),
          .limit = run.limits.memory,
          .usage = run.usage,
          .asked = run.memory_asked()};
}

}  // namespace jobhook::report
