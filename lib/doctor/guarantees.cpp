#include "lib/doctor/guarantees.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "lib/cgroup/path.h"
#include "lib/doctor/trial.h"
#include "lib/job/trace/tracing.h"
#include "lib/sys/error.h"
#include "lib/sys/fd.h"
#include "lib/sys/text.h"

namespace jobhook::doctor {
namespace {

void promise(Diagnosis& diagnosis, const char* id, const char* level, std::string detail) {
  diagnosis.guarantees.push_back({id, level, std::move(detail)});
}

// Sampling is all that some hosts offer. It is a finding where this one could do better, or was asked to.
void explain_sampling(Diagnosis& diagnosis, const sys::Problem& problem) {
  const config::Settings& settings = diagnosis.context.settings;
  const auto add = [&](const char* id, std::string_view lead) {
    diagnosis.add(Finding::from_message(id, fmt::format("{}: {}", lead, problem.text())));
  };
  const char* lead = settings.require_kernel_limits
                         ? "require_kernel_limits is set, so a job with a limit can't start"
                         : "limits are only sampled";
  if (problem.kind == sys::Problem::Kind::kNoUserManager) return add("no-user-bus", lead);
  if (problem.kind == sys::Problem::Kind::kNotDelegated) return add("controller-not-delegated", lead);
  if (settings.require_kernel_limits || !settings.cgroup_parent.empty()) add("no-kernel-limits", lead);
}

void judge_memory(Diagnosis& diagnosis, const Trial& trial) {
  const bool by_kernel = trial.record.tasks().front()->start.enforcement.at("memory") == "kernel";
  const sys::Problem& problem = trial.observations.why_not_in_job;
  if (!by_kernel) explain_sampling(diagnosis, problem);

  if (!trial.observations.hog_was_killed || trial.record.oom_kills.empty()) {
    promise(diagnosis, "memory", "none", "the trial job's limit did not hold");
    diagnosis.add({"trial-failed",
                   "a process took twice its job's memory limit, and no OOM kill was recorded",
                   "on cgroup v1 with swap, boot with swapaccount=1; or repeat it with `jobhook run` and see "
                   "`jobhook log`"});
  } else if (by_kernel) {
    promise(diagnosis, "memory", "kernel", "a job can't pass its limit");
  } else {
    promise(diagnosis, "memory", "sampled",
            "a job can overshoot its limit, as it has no cgroup: " + problem.text());
  }
}

void try_limit(Diagnosis& diagnosis, const Scratch& scratch, const char* id, const Limits& limits) {
  if (!diagnosis.kernel_limits_memory())
    return promise(diagnosis, id, "none", "only a job's cgroup can hold it");
  const auto cause = why_job_fails(diagnosis.context, scratch, limits);
  if (!cause) return promise(diagnosis, id, "kernel", "");
  promise(diagnosis, id, "none", "a job that sets it can't start");
  diagnosis.add(Finding::from_message("controller-not-delegated",
                                      fmt::format("a job that sets job.{} fails: {}", id, *cause)));
}

void judge_victim_names(Diagnosis& diagnosis) {
  if (!diagnosis.kernel_limits_memory())
    return promise(diagnosis, "victim-names", "yes", "jobhook picks the victim itself");
  if (sys::Fd{::open("/dev/kmsg", O_RDONLY | O_CLOEXEC)})
    return promise(diagnosis, "victim-names", "yes", "from the kernel log");
  promise(diagnosis, "victim-names", "best-effort",
          "this user can't read the kernel log, so a victim that is gone too soon has no name");
}

void judge_leftovers(Diagnosis& diagnosis, const Trial& trial) {
  const process::Identity& leftover = trial.observations.leftover;
  const auto& listed = trial.record.tasks().front()->end.value().leftovers;
  if (std::ranges::count(listed, leftover.pid, &record::NamedProcess::pid) == 0 ||
      process::is_running(leftover)) {
    promise(diagnosis, "leftovers", "none", "the trial job's was missed");
    return diagnosis.add({"trial-failed",
                          "a process that the trial job left running was not both listed and killed",
                          "check that /proc shows this user's processes"});
  }
  promise(diagnosis, "leftovers", "killed",
          diagnosis.kernel_limits_memory() ? "found by their cgroup"
          : diagnosis.context.settings.gid_range
              ? "found by namespace, gid and ancestry"
              : "found by namespace and ancestry; the gid_range setting adds a way");
}

void judge_shared_memory(Diagnosis& diagnosis, const Observations& seen) {
  if (!seen.shared_memory_works) {
    promise(diagnosis, "shared-memory", "none", "");
    return diagnosis.add({"trial-failed", "two processes of the trial job did not see the same segment",
                          "check that jobhook's state directory is on a tmpfs"});
  }
  if (!seen.has_tmpfs) {
    return promise(diagnosis, "shared-memory", "directory",
                   "this user can't mount, so job.shm caps it only in a job that podman begins");
  }
  promise(diagnosis, "shared-memory", "tmpfs",
          seen.has_huge_pages ? "with huge pages" : "the host offers no huge pages");
}

void judge_tracing(Diagnosis& diagnosis) {
  const job::Context& context = diagnosis.context;
  if (const auto cause = job::why_no_tracing(context)) return promise(diagnosis, "tracing", "none", *cause);
  promise(diagnosis, "tracing", "yes",
          fmt::format(
              "by the {} backend{}", context.settings.trace_backend_name(),
              context.settings.allows("trace") ? "" : "; annotations need \"trace\" in the allow setting"));
}

Proof proof_in(const report::RunRecord& run) {
  Proof proof{.seconds = run.seconds(), .leftovers = run.tasks().front()->end.value().leftovers};
  if (!run.oom_kills.empty()) proof.oom_kill = run.oom_kills.front();
  return proof;
}

}  // namespace

void check_guarantees(Diagnosis& diagnosis, const Scratch& scratch) {
  constexpr uint64_t kAmplePids = 64;
  std::optional<Trial> trial;
  try {
    trial = run_trial(diagnosis.context, scratch);
  } catch (const sys::Error& error) {
    diagnosis.add(
        Finding::from_message("trial-failed", fmt::format("the trial job failed: {}", error.what())));
  }
  if (trial) {
    diagnosis.proof = proof_in(trial->record);
    judge_memory(diagnosis, *trial);
    try_limit(diagnosis, scratch, "pids", {.pids = kAmplePids});
    try_limit(diagnosis, scratch, "cpus", {.cpus = 1});
    judge_victim_names(diagnosis);
    judge_leftovers(diagnosis, *trial);
    judge_shared_memory(diagnosis, trial->observations);
  } else {
    for (const char* id : {"memory", "pids", "cpus", "victim-names", "leftovers", "shared-memory"})
      promise(diagnosis, id, "unknown", "");
  }
  judge_tracing(diagnosis);
}

}  // namespace jobhook::doctor
