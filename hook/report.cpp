#include <fmt/format.h>
#include <unistd.h>

#include <span>
#include <vector>

#include "hook/records.h"
#include "hook/sudo.h"
#include "lib/report/allocation.h"
#include "lib/report/ci_forms.h"
#include "lib/report/csv.h"
#include "lib/report/document.h"
#include "lib/report/html.h"
#include "lib/report/markdown.h"
#include "lib/report/memory_advice.h"
#include "lib/report/terminal.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"
#include "lib/sys/user.h"

namespace jobhook::hook {
namespace {

struct ReportArguments {
  std::optional<std::string> job;
  std::string run;
  bool json = false;
  bool markdown = false;
  bool html = false;
  bool junit = false;
  bool github = false;
  bool csv = false;
  bool processes = false;
};

bool wants_colour() {
  return ::isatty(STDOUT_FILENO) == 1 && sys::environment_variable("NO_COLOR").empty() &&
         sys::environment_variable("TERM") != "dumb";
}

report::RunRecord run_of_any_job(const job::Context& context, const report::Store& store,
                                 const std::optional<std::string>& id) {
  std::optional<report::RunRecord> found;
  report::each_run(store, {}, print_warning, [&](report::RunRecord run) {
    if (!id || std::ranges::count(run.hosts(), *id, &report::RunRecord::id) > 0) found = std::move(run);
    return !found;
  });
  if (found) return std::move(*found);
  if (id) sys::refuse("no job has a run {}; `jobhook list` shows the runs", sys::quote(*id));
  sys::refuse("no job has a record in {}; `jobhook log` shows why a start failed", context.records);
}

std::string rendered(report::RunRecord run, const ReportArguments& arguments) {
  if (arguments.json) return sys::to_text(report::document(run), 2) + "\n";
  if (arguments.csv) return report::report_csv(run);
  run = report::told_by_member(std::move(run));
  if (arguments.markdown) return report::report_markdown(run, arguments.processes);
  if (arguments.html) return report::report_html(run);
  if (arguments.junit) return report::report_junit(run);
  if (arguments.github) return report::report_github(run);
  if (arguments.processes) return report::processes_text(run, output_width());
  return report::report_text(run, wants_colour());
}

Handler declare_report(CLI::App& app) {
  const auto arguments = std::make_shared<ReportArguments>();
  app.add_option("job", arguments->job, "The job; by default, the one that started last")->type_name("JOB");
  app.add_option("--run", arguments->run, "Which run; by default, the latest")->type_name("ID|latest");
  auto* json = app.add_flag("--json", arguments->json, "Print one JSON document");
  auto* markdown = app.add_flag("--markdown", arguments->markdown, "Print Markdown, for a CI job's summary")
                       ->excludes(json);
  auto* html = app.add_flag("--html", arguments->html, "Print a self-contained page with charts")
                   ->excludes(json, markdown);
  auto* junit = app.add_flag("--junit", arguments->junit, "Print JUnit XML, for a CI system's tab of tests")
                    ->excludes(json, markdown, html);
  auto* github = app.add_flag("--github", arguments->github, "Print error annotations for GitHub Actions")
                     ->excludes(json, markdown, html, junit);
  auto* csv = app.add_flag("--csv", arguments->csv, "Print CSV, with a row for each task")
                  ->excludes(json, markdown, html, junit, github);
  app.add_flag("--processes", arguments->processes,
               "List the largest and busiest processes, and those that were stopped")
      ->excludes(junit, github, csv);
  return [arguments](const Options& options) {
    report::RunRecord run = run_to_report(options.context(), job_named(arguments->job),
                                          run_named(arguments->run), arguments->html, !arguments->json);
    std::ranges::for_each(run.warnings, print_warning);
    fmt::print("{}", rendered(std::move(run), *arguments));
    return kSuccess;
  };
}

const Command kReport{Topic::kRecords, "report", "Show why a job ended and what it used", declare_report};

}  // namespace

report::RunRecord run_to_report(const job::Context& context, const std::optional<std::string>& job,
                                const std::optional<std::string>& id, bool keeps_samples, bool advises) {
  ask_about_roots_runs(context, job);
  report::Store store = settled_store(context, job);
  if (keeps_samples) store.keep_samples();
  std::vector<report::RunRecord> members;
  for (const std::string& name : job && !id ? members_meant_by(store, *job) : std::vector<std::string>{}) {
    if (auto member = report::find_run(store, name, std::nullopt)) members.push_back(std::move(*member));
  }
  if (!members.empty()) return report::sum_up_array(slurm_id_in(*job).value(), std::move(members));

  constexpr size_t kMostEarlier = 5;
  const size_t count = advises ? 1 + kMostEarlier : 1;
  std::vector<report::RunRecord> runs;
  if (job) {
    runs = require_runs(context, store, *job, id, count);
  } else {
    report::RunRecord found = run_of_any_job(context, store, id);
    runs = report::find_runs(store, found.job, id, count);
    if (runs.empty()) runs = {std::move(found)};
  }
  for (const report::RunRecord& earlier : std::span{runs}.subspan(1))
    report::include_earlier_run(runs.front().earlier, earlier);
  return std::move(runs.front());
}

}  // namespace jobhook::hook
