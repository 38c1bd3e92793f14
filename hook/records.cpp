#include "hook/records.h"

#include <fmt/format.h>
#include <unistd.h>

#include <optional>
#include <string>
#include <utility>

#include "lib/job/control/jobs.h"
#include "lib/job/control/live.h"
#include "lib/job/store/copies.h"
#include "lib/report/allocation.h"
#include "lib/report/terminal.h"
#include "lib/sys/error.h"
#include "lib/sys/names.h"
#include "lib/sys/text.h"

namespace jobhook::hook {

report::Store settled_store(const job::Context& context, const std::optional<std::string>& job) {
  report::Live live{.host = sys::host_name(), .as_of = sys::wall_time()};
  std::optional<std::string> name = job;
  if (job) {
    const report::Store store{context.records, context.user.uid, live};
    name = report::job_with_alias(store, *job);
    if (!members_meant_by(store, *job).empty()) name.reset();
  }
  for (job::LiveRun& run : job::running_runs(context, name))
    live.usage[run.run] = std::move(run.latest_usage);
  for (job::RootsRun& run : job::roots_runs(context.user, name))
    live.usage[run.run] = std::move(run.latest_usage);
  job::flush_records(context);
  live.last_run = [context](const std::string& folder) { return job::last_run(context, folder); };
  return {context.records, context.user.uid, std::move(live)};
}

std::optional<std::string> job_named(const std::optional<std::string>& argument) {
  if (!argument) return std::nullopt;
  // Under Kubernetes a namespace comes first, and does not count towards the length.
  constexpr size_t kLongestNamespace = 63;
  const size_t slash = argument->find('/');
  const size_t start = slash <= kLongestNamespace && slash + 1 < argument->size() ? slash + 1 : 0;
  return sys::valid_utf8(argument->substr(0, start)) +
         config::parse_name(argument->substr(start), "the job's name");
}

std::optional<std::string> run_named(const std::string& argument) {
  std::string id = sys::lower(sys::trim(argument));
  if (id.empty() || id == "latest") return std::nullopt;
  return id;
}

void declare_run_option(CLI::App& arguments, std::string& run) {
  arguments.add_option("--run", run, "Which run, if the job has several now")->type_name("ID");
}

std::optional<std::string> slurm_id_in(const std::string& job) {
  if (!job.starts_with(report::kSlurmPrefix)) return std::nullopt;
  return job.substr(report::kSlurmPrefix.size());
}

std::vector<std::string> members_meant_by(const report::Store& store, const std::string& job) {
  if (slurm_id_in(job) == sys::environment_variable("SLURM_JOB_ID")) return {};
  return report::members_of_array(store, job);
}

std::optional<report::RunRecord> own_part(const report::Store& store, const std::string& job,
                                          const std::string& id) {
  for (const report::Entry& entry : store.entries(sys::label(job))) {
    if (entry.run == id) return store.read(entry);
  }
  return std::nullopt;
}

std::optional<std::string> run_meant(const job::Context& context, const std::string& job,
                                     const std::optional<std::string>& id) {
  return id || is_slurm_job(job) ? id : job::run_among_several(context.user, job);
}

std::string no_record_text(const job::Context& context, const report::Store& store, const std::string& job,
                           const std::optional<std::string>& run) {
  if (run && !store.entries(sys::label(job)).empty()) {
    return fmt::format("job {} has no run {}; `jobhook list` shows its runs", sys::quote(job),
                       sys::quote(*run));
  }
  std::string remedy =
      is_slurm_job(job)
          ? fmt::format("; jobhook saw nothing of that Slurm job, or its node keeps its records elsewhere{}",
                        context.user.is_root() ? "; for another user's job, give --user" : "")
          : report::suggest_job(store, job);
  for (const job::LiveRun& live : job::running_runs(context, job)) {
    if (live.record.records != context.records)
      remedy = "; it is running with --records " + live.record.records;
  }
  return fmt::format(
      "job {} has no record in {}{}", sys::quote(job), context.records,
      remedy.empty()
          ? "; jobhook saw no such job of this user's, or else `jobhook log` shows why a start failed"
          : remedy);
}

std::vector<report::RunRecord> require_runs(const job::Context& context, const report::Store& store,
                                            const std::string& job, const std::optional<std::string>& run,
                                            size_t count) {
  const std::string name = report::job_with_alias(store, job);
  std::vector<report::RunRecord> runs = report::find_runs(store, name, run_meant(context, name, run), count);
  if (runs.empty()) sys::refuse("{}", no_record_text(context, store, job, run));
  if (const auto doubt = run ? std::nullopt : store.doubt_about_latest(sys::label(name)))
    print_warning(fmt::format("this may not be the latest run of job {}: {}", sys::quote(job), doubt->why));
  return runs;
}

size_t output_width() { return ::isatty(STDOUT_FILENO) == 1 ? report::kTerminalWidth : SIZE_MAX; }

void print_warning(const std::string& message) {
  fmt::print(stderr, "jobhook: warning: {}\n", sys::printable(message));
}

}  // namespace jobhook::hook
