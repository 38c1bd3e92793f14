// create, end and wait.
#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "hook/records.h"
#include "hook/request_flags.h"
#include "hook/sudo.h"
#include "lib/config/units.h"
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
  bool sudo = false;
};

Handler declare_create(CLI::App& arguments) {
  const auto given = std::make_shared<CreateArguments>();
  arguments.add_option("JOB", given->job, "The job's name")->required();
  arguments.add_option("--owner", given->owner, "End the job when this process exits")
      ->type_name("PID")
      ->check(CLI::PositiveNumber);
  arguments.add_flag("--sudo", given->sudo, "Make it root's job, which can hold Docker's containers");
  given->flags.declare_for_job(arguments);
  return [given](const Options& options) {
    config::Request request = given->flags.request();
    request.job = config::parse_name(given->job, "the job");
    const job::Context context = options.context();
    if (given->sudo && !context.user.is_root()) return repeat_under_sudo(options);
    const auto reader = options.reader();
    const auto history = [&] {
      const sys::ActingAs caller{reader ? std::optional{reader->account} : std::nullopt};
      return given->flags.history();
    }();
    job::create_job(context, std::move(request), given->owner, reader, history);
    return int{kSuccess};
  };
}

struct EndArguments {
  std::string job;
  std::string run;
};

std::shared_ptr<EndArguments> declare_job_and_run(CLI::App& arguments) {
  auto given = std::make_shared<EndArguments>();
  arguments.add_option("JOB", given->job, "The job's name")->required();
  declare_run_option(arguments, given->run);
  return given;
}

// A job that has already ended is what both commands are after, so only one that never ran is a mistake.
std::optional<job::Run> running_or_ended(const job::Context& context, const EndArguments& given,
                                         const char* command) {
  const std::string name = job_named(given.job).value();
  const auto id = run_named(given.run);
  job::hand_over_if_foreign(context, name, command);
  auto run = job::find_running_job(context, name, id);
  if (run) return run;
  job::wait_for_engines(context, name, id ? id : context.run);
  const report::Store store = settled_store(context, name);
  const auto is_meant = [&](const report::Entry& entry) { return entry.run == id.value_or(entry.run); };
  if (std::ranges::none_of(store.entries(sys::label(name)), is_meant))
    sys::refuse("{}", no_record_text(context, store, name, id));
  return std::nullopt;
}

Handler declare_end(CLI::App& arguments) {
  const auto given = declare_job_and_run(arguments);
  const auto grace = std::make_shared<std::optional<std::string>>();
  arguments.add_option("--grace", *grace, "Allow no more than this between SIGTERM and SIGKILL")
      ->type_name("TIME");
  return [given, grace](const Options& options) {
    const auto most =
        *grace ? config::parse_duration(**grace, "--grace") : std::optional<std::chrono::milliseconds>{};
    if (auto run = running_or_ended(options.context(), *given, "end")) job::end_job(*run, most);
    return kSuccess;
  };
}

Handler declare_wait(CLI::App& arguments) {
  const auto given = declare_job_and_run(arguments);
  return [given](const Options& options) {
    if (auto run = running_or_ended(options.context(), *given, "wait")) {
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
