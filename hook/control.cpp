// adopt, update and kill.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hook/records.h"
#include "lib/config/units.h"
#include "lib/job/control/jobs.h"
#include "lib/job/control/update.h"
#include "lib/job/start/extern_step.h"

namespace jobhook::hook {
namespace {

struct ControlArguments {
  std::string job;
  std::string run_id;
  std::optional<std::string> step;
  std::optional<std::string> value;
  std::vector<std::string> pids;

  [[nodiscard]] job::Run run(const job::Context& context) const {
    return job::require_running_job(context, job_named(job).value(), run_named(run_id));
  }
  [[nodiscard]] std::optional<std::string> step_name() const {
    return step ? std::optional{config::parse_name(*step, "--step")} : std::nullopt;
  }
};

std::shared_ptr<ControlArguments> declare_job(CLI::App& arguments) {
  auto given = std::make_shared<ControlArguments>();
  arguments.add_option("JOB", given->job, "The job's name")->required();
  declare_run_option(arguments, given->run_id);
  return given;
}

Handler declare_adopt(CLI::App& arguments) {
  const auto given = declare_job(arguments);
  arguments.add_option("PID", given->pids, "Processes that are to die with the job, with their descendants")
      ->required();
  return [given](const Options& options) {
    const auto pids =
        config::parse_request({{"extern-pids", fmt::format("{}", fmt::join(given->pids, " "))}}).extern_pids;
    const job::Context context = options.context();
    job::Run run = given->run(context);
    job::adopt_into_job(context, run, pids);
    return kSuccess;
  };
}

Handler declare_update(CLI::App& arguments) {
  const auto given = declare_job(arguments);
  arguments.add_option("--step", given->step, "Change this step's limit, not the job's")->type_name("STEP");
  arguments.add_option("--memory", given->value, "The new limit, such as 4G")->type_name("SIZE")->required();
  return [given](const Options& options) {
    const uint64_t memory = config::parse_memory_limit(given->value.value(), "--memory");
    job::Run run = given->run(options.context());
    job::update_memory(run, given->step_name(), memory);
    return kSuccess;
  };
}

Handler declare_kill(CLI::App& arguments) {
  const auto given = declare_job(arguments);
  arguments.add_option("--step", given->step, "Signal only this step")->type_name("STEP");
  arguments.add_option("-s,--signal", given->value, "By default TERM, then KILL after the grace time")
      ->type_name("SIG");
  return [given](const Options& options) {
    const auto signal =
        given->value ? std::optional{config::parse_signal(*given->value, "--signal")} : std::nullopt;
    job::Run run = given->run(options.context());
    job::kill_job(run, given->step_name(), signal);
    return kSuccess;
  };
}

const Command kAdopt{Topic::kJobs, "adopt", "Add running processes to a job", declare_adopt};
const Command kUpdate{Topic::kJobs, "update", "Change a running job's or step's memory limit",
                      declare_update};
const Command kKill{Topic::kJobs, "kill", "Signal the processes of a job or a step", declare_kill};

}  // namespace
}  // namespace jobhook::hook
