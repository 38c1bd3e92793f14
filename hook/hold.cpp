// create, end and wait.
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "hook/records.h"
#include "hook/request_flags.h"
#include "lib/job/control/jobs.h"
#include "lib/job/watch/recovery.h"
#include "lib/sys/error.h"
#include "lib/sys/names.h"

namespace jobhook::hook {
namespace {

struct CreateArguments {
  RequestFlags flags;
  std::string job;
  std::optional<pid_t> owner;
};

Handler declare_create(CLI::App& arguments) {
  const auto given = std::make_shared<CreateArguments>();
  arguments.add_option("JOB", given->job, "The job's name")->required();
  arguments.add_option("--owner", given->owner, "End the job when this process exits")
      ->type_name("PID")
      ->check(CLI::PositiveNumber);
  given->flags.declare_for_job(arguments);
  return [given](const Options& options) {
    config::Request request = given->flags.request();
    request.job = config::parse_name(given->job, "the job");
    job::create_job(options.context(), std::move(request), given->owner);
    return kSuccess;
  };
}

// A job that has already ended is what both commands are after, so only one that never ran is a mistake.
std::optional<job::Run> running_or_ended(const job::Context& context, const std::string& argument,
                                         const char* command) {
  const std::string name = job_named(argument).value();
  job::hand_over_if_foreign(context, name, command);
  auto run = job::find_running_job(context, name);
  if (run) return run;
  const report::Store store = settled_store(context, name);
  if (store.entries(sys::label(name)).empty())
    sys::refuse("{}", no_record_text(context, store, name, std::nullopt));
  return std::nullopt;
}

Handler declare_end(CLI::App& arguments) {
  const auto name = std::make_shared<std::string>();
  arguments.add_option("JOB", *name, "The job's name")->required();
  return [name](const Options& options) {
    if (auto run = running_or_ended(options.context(), *name, "end")) job::end_job(*run);
    return kSuccess;
  };
}

Handler declare_wait(CLI::App& arguments) {
  const auto name = std::make_shared<std::string>();
  arguments.add_option("JOB", *name, "The job's name")->required();
  return [name](const Options& options) {
    if (auto run = running_or_ended(options.context(), *name, "wait")) {
      job::wait_for_end(*run, sys::Instant::max());
      job::wait_for_engines(*run);
    }
    return kSuccess;
  };
}

const Command kCreate{Topic::kJobs, "create", "Start a job that stays open until `end`", declare_create};
const Command kEnd{Topic::kJobs, "end", "Stop a job and wait until nothing is left of it", declare_end};
const Command kWait{Topic::kJobs, "wait", "Wait for a job's end", declare_wait};

}  // namespace
}  // namespace jobhook::hook
