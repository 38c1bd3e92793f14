#include "lib/doctor/trial.h"

#include <fmt/format.h>

#include <cstdint>
#include <cstdio>
#include <utility>
#include <vector>

#include "lib/job/start/host_command.h"
#include "lib/job/store/escapes.h"
#include "lib/record/log.h"
#include "lib/report/history.h"
#include "lib/sys/clock.h"
#include "lib/sys/error.h"
#include "lib/sys/json.h"
#include "lib/sys/names.h"
#include "lib/sys/user.h"

namespace jobhook::doctor {
namespace {

Output run_self_as_job(job::Context context, const Scratch& scratch, const config::Request& request,
                       const std::vector<std::string>& arguments) {
  context.records = scratch.path("records");
  context.settings.syslog = false;
  // Defaults could end the job in another way, and a refusal would hide what sampling can do.
  context.settings.defaults.clear();
  context.settings.limits.clear();
  context.settings.require_kernel_limits = false;
  // It would be written to the cgroup that holds the user's real jobs.
  context.settings.user_memory.reset();
  return scratch.capture([&] {
    record::open_log(context.records, "doctor");
    job::EngineSockets none{context.user, {.socket = job::EngineOptions::Socket::kOff}};
    const int status =
        job::run_host_command(
            context, {.request = request, .program = sys::own_executable(), .arguments = arguments}, none)
            .wait_status;
    if (status != 0) fmt::print(stderr, "its task ended with status {}", process::exit_code(status));
    return status == 0;
  });
}

}  // namespace

std::string new_job_name() { return std::string{job::kTrialPrefix} + sys::random_id(8); }

Trial run_trial(const job::Context& context, const Scratch& scratch) {
  constexpr uint64_t kSegmentSize = uint64_t{64} << 10;
  config::Request request{.job = new_job_name(), .segments = {{.name = kTrialSegment, .size = kSegmentSize}}};
  request.job_limits.memory = kTrialLimit;
  const Output output = run_self_as_job(context, scratch, request, {"jobhook", "doctor", kWorkloadOption});
  if (!output.succeeded) throw sys::Error{output.errors};

  const report::Store store{
      scratch.path("records"), context.user.uid, {.host = sys::host_name(), .as_of = sys::wall_time()}};
  auto record = report::find_run(store, *request.job, std::nullopt);
  if (!record || record->tasks().size() != 1 || !record->tasks().front()->end)
    sys::fail("its record is not whole; check that {} has room", scratch.path());
  return {sys::parse_json(output.text, "its output").get<Observations>(), std::move(*record)};
}

std::optional<std::string> why_job_fails(const job::Context& context, const Scratch& scratch,
                                         const Limits& limits) {
  const Output output = run_self_as_job(context, scratch, {.job = new_job_name(), .job_limits = limits},
                                        {"jobhook", "--version"});
  return output.succeeded ? std::nullopt : std::optional{output.errors};
}

}  // namespace jobhook::doctor
