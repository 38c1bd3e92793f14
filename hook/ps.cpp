#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hook/records.h"
#include "hook/sudo.h"
#include "hook/users.h"
#include "lib/job/control/jobs.h"
#include "lib/job/control/live.h"
#include "lib/job/members/process_set.h"
#include "lib/job/model/admission.h"
#include "lib/job/start/room.h"
#include "lib/job/usage/describe.h"
#include "lib/job/usage/observer.h"
#include "lib/process/meter.h"
#include "lib/report/commands.h"
#include "lib/report/figures.h"
#include "lib/report/processes.h"
#include "lib/report/terminal.h"
#include "lib/report/words.h"
#include "lib/sys/text.h"

namespace jobhook::hook {
namespace {

Json describe_steps(const job::Run& run) {
  Json steps = Json::array();
  std::map<std::string, size_t> places;
  job::RunAccount used = job::measure(run);
  for (const job::Task& task : job::running_tasks(run, std::nullopt)) {
    const auto [place, is_new] = places.emplace(task.step, steps.size());
    if (is_new) {
      steps.push_back({{"step", task.step},
                       {"memory", used.steps[task.step].used},
                       {"limit", run.step_of(task).memory},
                       {"processes", Json::array()}});
    }
    Json& step = steps[place->second];
    const auto processes = job::process_set_for(run, task);

    const std::vector<process::Stat> listed = processes->list();
    std::map<pid_t, const process::Stat*> stats;
    for (const process::Stat& stat : listed) stats[stat.pid] = &stat;
    for (const record::StoppedProcess& process : job::describe_tree(run.state, listed)) {
      const process::Stat& stat = *stats.at(process.pid);
      step["processes"].push_back(
          {{"pid", process.pid},
           {"parent", process.parent},
           {"name", process.name},
           {"argv", process.argv},
           {"role", process.role},
           {"task", task.number},
           {"state", process.state},
           {"waiting_on", process.waiting_on},
           {"is_held", process.wait == sys::WaitKind::kRoom},
           {"resident", stat.resident_pages * process::page_size()},
           {"cpu_seconds", process::seconds_of_ticks(stat.user_ticks + stat.system_ticks)}});
    }
  }
  return steps;
}

Json describe_waiting(const job::Run& run) {
  Json waiting = Json::array();
  for (const job::Task& task : job::waiting_tasks(run)) {
    const sys::Instant since = std::get<job::Reservation>(task.role).waiting_since.value();
    waiting.push_back({{"step", task.step},
                       {"task", task.number},
                       {"memory", task.claim ? task.claim : run.step_of(task).claim},
                       {"seconds", sys::seconds(sys::now() - since)}});
  }
  return waiting;
}

void print_job(const Json& job) {
  const Json& steps = job["steps"];
  using Kind = report::Column::Kind;
  report::Table totals{.columns = {{"STEP", Kind::kName}, {"PROCESSES"}, {"MEMORY"}, {"LIMIT"}}};
  report::Table processes{.columns = {{"STEP", Kind::kName},
                                      {"TASK"},
                                      {"PID"},
                                      {"STATE", Kind::kWord},
                                      {"RESIDENT"},
                                      {"CPU"},
                                      {"COMMAND", Kind::kName}}};
  const auto size = [](const Json& bytes) { return report::size_text(bytes.get<std::optional<uint64_t>>()); };
  for (const Json& step : steps) {
    totals.rows.push_back(
        {step["step"], std::to_string(step["processes"].size()), size(step["memory"]), size(step["limit"])});
    const auto tree = step["processes"].get<std::vector<record::StoppedProcess>>();
    const std::vector<std::string> indents = report::tree_indents(tree);
    for (size_t i = 0; i < tree.size(); ++i) {
      const Json& task = step["processes"][i]["task"];
      processes.rows.push_back({step["step"], task.is_null() ? "-" : task.dump(), std::to_string(tree[i].pid),
                                step["processes"][i]["is_held"] == true ? "held" : tree[i].state,
                                report::size_text(tree[i].resident),
                                report::duration_text(tree[i].cpu_seconds),
                                indents[i] + report::long_command(tree[i], output_width() / 2)});
    }
  }
  fmt::print("{}\n{}", report::table_text(totals), report::table_text(processes, output_width()));
  for (const Json& task : job["waiting"]) {
    fmt::print("Task {} of step {} has waited {} for {} of room.\n", task["task"].dump(),
               sys::printable(task["step"].get<std::string>()),
               report::duration_text(task["seconds"].get<double>()), size(task["memory"]));
  }
}

Json describe_job(const job::Run& run) {
  return {{"job", run.state.job},
          {"run", run.state.id},
          {"limit", run.state.memory},
          {"steps", describe_steps(run)},
          {"waiting", describe_waiting(run)}};
}

// A Slurm job that is watched has a run for each step.
Json describe_named_job(const job::Context& context, const std::string& name,
                        const std::optional<std::string>& id) {
  Json found;
  job::running_runs(context, name);
  for (const job::Run& run :
       id ? std::vector<job::Run>{} : job::Run::all_of(job::StateDir::find(context.user), name)) {
    if (run.state.founder != job::Founder::kScheduler) continue;
    const Json one = describe_job(run);
    if (found.is_null()) {
      found = one;
    } else {
      found["steps"].insert(found["steps"].end(), one["steps"].begin(), one["steps"].end());
    }
  }
  return found.is_null() ? describe_job(job::require_running_job(context, name, id)) : found;
}

Json describe_jobs(const job::Context& context, bool asks_root) {
  std::vector<job::LiveRun> running = job::running_runs(context, std::nullopt);
  std::ranges::sort(running, {}, &job::LiveRun::job);
  Json jobs = Json::array();
  for (const job::LiveRun& live : running) {
    const auto run =
        job::Run::open(job::StateDir::find(context.user), job::run_name({.job = live.job, .id = live.run}));
    if (run) jobs.push_back(describe_job(*run));
    if (live.is_foreign)
      print_warning(
          fmt::format("job {} is running under another release of jobhook, and is left out", live.job));
  }
  for (Json& roots : asks_root ? ask_about_roots_runs(context, std::nullopt) : std::vector<Json>{}) {
    if (!roots.is_null()) jobs.push_back(std::move(roots));
  }
  return jobs;
}

Json describe_all_users_jobs(const Options& options) {
  Json jobs = Json::array();
  const auto read = [](const job::Context& context, const Emit& emit) {
    for (Json& job : describe_jobs(context, false)) {
      job["user"] = report::user_name(context.user.uid);
      emit(job);
    }
  };
  read_as_each_user(options, read, [&](const Json& job) { jobs.push_back(job); });
  return jobs;
}

void print_jobs(const Json& jobs) {
  if (jobs.empty()) fmt::print("No job is running.\n");
  for (const Json& job : jobs) {
    const bool is_one_of_several = std::count_if(jobs.begin(), jobs.end(), [&](const Json& other) {
                                     return other["job"] == job["job"];
                                   }) > 1;
    fmt::print("{}Job {}{}{}\n", &job == &jobs.front() ? "" : "\n",
               sys::printable(job["job"].get<std::string>()),
               job.contains("user") ? " of " + sys::printable(job["user"].get<std::string>()) : "",
               is_one_of_several ? ", run " + job["run"].get<std::string>() : "");
    print_job(job);
  }
}

Handler declare_ps(CLI::App& arguments) {
  const auto name = std::make_shared<std::optional<std::string>>();
  arguments.add_option_function<std::string>(
      "JOB", [name](const std::string& given) { *name = given; },
      "The job's name; by default all of this user's");
  const auto as_json = std::make_shared<bool>();
  arguments.add_flag("--json", *as_json, "Print JSON");
  const auto run = std::make_shared<std::string>();
  declare_run_option(arguments, *run);
  arguments.get_option("--run")->needs("JOB");
  const auto all_users = std::make_shared<bool>();
  arguments.add_flag("--all-users", *all_users, "As root, show every user's jobs")->excludes("JOB");
  return [name, run, as_json, all_users](const Options& options) {
    const job::Context context = options.context();
    const Json found = *name        ? describe_named_job(context, job_named(*name).value(), run_named(*run))
                       : *all_users ? describe_all_users_jobs(options)
                                    : describe_jobs(context, true);
    if (*as_json) {
      fmt::print("{}\n", sys::to_text(found, 2));
    } else {
      *name ? print_job(found) : print_jobs(found);
    }
    return kSuccess;
  };
}

const Command kPs{Topic::kJobs, "ps", "Show running jobs' memory and processes, by step", declare_ps};

}  // namespace
}  // namespace jobhook::hook
