#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "hook/records.h"
#include "hook/sudo.h"
#include "lib/config/units.h"
#include "lib/job/control/jobs.h"
#include "lib/report/comparison.h"
#include "lib/report/scope.h"
#include "lib/report/verdict.h"
#include "lib/report/words.h"
#include "lib/sys/error.h"
#include "lib/sys/names.h"
#include "lib/sys/text.h"

namespace jobhook::hook {
namespace {

struct CheckArguments {
  std::string job;
  std::string run;
  CheckFlags flags;
};

std::optional<Baseline> baseline_of(const CheckFlags& arguments) {
  if (!arguments.baseline) return std::nullopt;
  const double most_percent = config::parse_percent(arguments.max_growth, "--max-growth");
  report::Profile profile = report::load_profile(*arguments.baseline);
  if (!profile.whole.peak) {
    sys::refuse("the baseline {} has no memory figure; save the report of a run that did the whole work",
                sys::printable(*arguments.baseline));
  }
  // Under some engines an exit code can't be read, and there every outcome is unknown.
  if (profile.outcome != name_of(report::Outcome::kCompleted) &&
      profile.outcome != name_of(report::Outcome::kUnknown)) {
    sys::refuse("the baseline {} is of a run that did not complete ({}); save the report of one that did",
                sys::printable(*arguments.baseline), sys::printable(profile.outcome.value_or("running")));
  }
  return Baseline{std::move(profile), most_percent};
}

void judge_against(const Baseline& baseline, const report::RunRecord& run, report::Verdict& verdict) {
  if (!run.usage.memory.peak_without_cache) {
    verdict.has_doubts = true;
    verdict.reasons.push_back(
        fmt::format("Run {}: It has no memory figure to set against the baseline.", run.id));
    return;
  }
  const report::Growth growth =
      report::judge_growth(report::compare(baseline.profile, report::profile_of(run)), baseline.most_percent);
  verdict.has_findings |= growth.is_too_much;
  for (const std::string& reason : growth.reasons)
    verdict.reasons.push_back(fmt::format("Run {}: {}", run.id, reason));
}

std::pair<int, std::string> conclude(const report::Verdict& verdict) {
  if (verdict.has_findings) return {kFindings, "fails the check"};
  if (verdict.has_escapes) return {kFailure, "fails the check: work ran outside its budget"};
  if (verdict.has_doubts) return {kFailure, "fails the check: its record may have missed a finding"};
  if (verdict.tasks == 0) return {kFailure, "fails the check: no task ran"};
  if (verdict.has_excused)
    return {kSuccess,
            fmt::format("passes{}, with what it was told to ignore", verdict.is_running ? " so far" : "")};
  return {kSuccess, fmt::format("passes{}: no OOM kill, timeout or leftover in {} of {}",
                                verdict.is_running ? " so far" : "", report::counted(verdict.tasks, "task"),
                                report::counted(verdict.runs, "run"))};
}

Handler declare_check(CLI::App& app) {
  const auto arguments = std::make_shared<CheckArguments>();
  app.add_option("job", arguments->job, "The job")->type_name("JOB")->required();
  app.add_option("--run", arguments->run, "Judge this run alone, not all that are kept")
      ->type_name("ID|latest");
  arguments->flags.declare(app);
  app.footer(
      "Exits with 3 for an OOM kill, a timeout, leftovers or too much growth. Exits with 1\n"
      "if no task ran, work escaped the job, or the record may have missed one of those.");
  return [arguments](const Options& options) {
    const Criteria criteria{arguments->flags};
    return check_job(options.context(), job_named(arguments->job).value(), arguments->run, {}, criteria)
        .status;
  };
}

const Command kCheck{Topic::kRecords, "check", "Fail if a job had an OOM kill, a timeout or leftovers",
                     declare_check};

}  // namespace

void CheckFlags::declare(CLI::App& app) {
  auto* given = app.add_option("--baseline", baseline,
                               "Also fail if the run's peak memory has grown since this `report --json`")
                    ->type_name("FILE");
  app.add_option("--max-growth", max_growth, "How much it may grow; by default, 20%")
      ->type_name("N%")
      ->needs(given);
  app.add_option("--ignore", ignored,
                 "Do not fail for a build, exec, srun, container-oom or leftover; may be repeated")
      ->type_name("KIND")
      ->allow_extra_args(false);
}

Criteria::Criteria(const CheckFlags& flags) : baseline{baseline_of(flags)} {
  const std::map<std::string, bool*> kinds{{"build", &excused.builds},
                                           {"exec", &excused.execs},
                                           {"srun", &excused.sruns},
                                           {"container-oom", &excused.container_kills},
                                           {"leftover", &excused.leftovers}};
  for (const std::string& list : flags.ignored) {
    for (const std::string_view word : sys::split(list, " \t\r\n,")) {
      std::string name = sys::lower(word);
      std::ranges::replace(name, '_', '-');
      if (!kinds.contains(name))
        sys::refuse("--ignore: {} is not known; use build, exec, srun, container-oom or leftover",
                    sys::quote(word));
      *kinds.at(name) = true;
    }
  }
}

CheckResult check_job(const job::Context& context, const std::string& job, const std::string& run,
                      const CheckOutput& output, const Criteria& criteria) {
  if (sys::has(ask_about_roots_runs(context, job), Json{})) {
    fmt::print(output.file, "Job {} fails the check: only root can see all of it until it has ended.\n",
               sys::printable(job));
    return {kFailure};
  }
  const report::Store store = settled_store(context, job);
  const std::optional<Baseline>& baseline = criteria.baseline;
  report::Verdict verdict{criteria.excused};
  const std::string name = report::job_with_alias(store, job);
  const auto doubt = run_named(run) ? std::nullopt : store.doubt_about_latest(sys::label(name));
  if (doubt && (!run.empty() || baseline)) {
    fmt::print(output.file, "Job {} fails the check: {}.\n", sys::printable(job), sys::printable(doubt->why));
    return {kFailure};
  }
  std::optional<report::RunRecord> one;
  if (output.scope.reach != record::Scope::Reach::kJob || (output.is_own_run && is_slurm_job(name))) {
    if (auto own = own_part(store, name, run)) one = report::narrowed(std::move(*own), output.scope);
  } else if (baseline || !run.empty()) {
    one = report::find_run(store, name, run_meant(context, name, run_named(run)));
  }
  if (run.empty()) {
    const std::vector<std::string> members = members_meant_by(store, job);
    for (const std::string& each : members.empty() ? std::vector{name} : members)
      verdict.judge_every_run(store, each);
  } else if (one) {
    verdict.judge_with_steps(store, *one);
  }
  if (verdict.runs == 0 && !verdict.has_doubts) {
    fmt::print(stderr, "jobhook: no task ran: {}\n",
               sys::printable(no_record_text(context, store, job, run_named(run))));
    return {kFailure};
  }
  if (doubt && doubt->is_missing) {
    verdict.has_doubts = true;
    verdict.reasons.push_back(fmt::format("A run is missing: {}.", doubt->why));
  }
  if (baseline && one) judge_against(*baseline, *one, verdict);
  auto [status, conclusion] = conclude(verdict);
  if (status == kSuccess && output.is_quiet) return {status};
  if (status == kSuccess && output.exit_code != 0)
    conclusion = fmt::format(
        "{}, but its command {}",
        verdict.has_excused ? "had only what it was told to ignore" : "had no OOM kill, timeout or leftover",
        output.was_stopped ? "was stopped" : fmt::format("failed with status {}", output.exit_code));
  fmt::print(output.file, "{} {} {}.\n",
             output.scope.reach == record::Scope::Reach::kJob ? "Job" : "This part of job",
             sys::printable(job), conclusion);
  for (const std::string& reason : verdict.reasons) fmt::print(output.file, "{}\n", sys::printable(reason));
  return {status, verdict.has_findings || verdict.has_escapes || verdict.has_excused};
}

}  // namespace jobhook::hook
