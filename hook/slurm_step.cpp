#include "lib/job/start/slurm_step.h"

#include <thread>

#include "hook/command.h"
#include "hook/records.h"
#include "lib/report/history.h"
#include "lib/report/terminal.h"
#include "lib/sys/file.h"

namespace jobhook::hook {
namespace {

// Another cluster's job may have the same id, and have started since.
std::optional<report::RunRecord> run_on_this_host(const job::EndedScript& script) {
  const report::Store store = settled_store(script.context, script.job);
  std::optional<report::RunRecord> found;
  report::each_run(store, {.job = script.job}, print_warning, [&](report::RunRecord run) {
    if (std::ranges::any_of(run.hosts(), [&](const report::RunRecord& part) { return store.is_local(part); }))
      found = std::move(run);
    return !found;
  });
  return found;
}

int watch_slurm_step(const Options& /*options*/) {
  const auto script = job::watch_slurm_step();
  if (!script) return kSuccess;
  // Steps that were stopped with the script may still be ending. The plugin waits 5 s in all.
  const sys::Instant deadline = sys::now() + 3s;
  auto run = run_on_this_host(*script);
  while (run && !run->ended_at && sys::now() < deadline) {
    std::this_thread::sleep_for(200ms);
    run = run_on_this_host(*script);
  }
  if (run) sys::write_all(script->output.get(), "\n" + report::report_text(*run, false), "the job's output");
  return kSuccess;
}

const Command kSlurmStep{Topic::kHooks, "slurm-step", "Watch one of Slurm's steps, for its plugin",
                         watch_slurm_step};

}  // namespace
}  // namespace jobhook::hook
