#include "hook/sudo.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "hook/records.h"
#include "lib/process/process.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/text.h"

namespace jobhook::hook {
namespace {

// Nothing if the run has ended.
std::optional<Json> ask_about(const job::Context& context, const job::RootsRun& run) {
  if (!run.by_sudo) sys::fail("only root can see more of it");
  const sys::Fd output{::memfd_create("output", MFD_CLOEXEC)};
  const sys::Fd errors{::memfd_create("errors", MFD_CLOEXEC)};
  const int status =
      process::exit_code(job::call_sudo({.arguments = {"ps", "--json", "--run", run.run, "--", run.job},
                                         .output = output.get(),
                                         .errors = errors.get()}));
  if (status == kSuccess) return sys::parse_state(sys::read_from_start(output.get()).value_or(""));
  if (status != kBadInput) sys::fail("{}", sys::trim(sys::read_from_start(errors.get()).value_or("")));
  job::forget(context.user, run);
  return std::nullopt;
}

}  // namespace

int repeat_under_sudo(const Options& options, const std::string& run, bool relays_signals) {
  const int status = job::call_sudo({{options.words.begin() + 1, options.words.end()}, run, relays_signals});
  process::die_if_interrupted(status);
  return process::exit_code(status);
}

std::vector<Json> ask_about_roots_runs(const job::Context& context, const std::optional<std::string>& job) {
  std::vector<Json> answers;
  for (const job::RootsRun& run : job::roots_runs(context.user, job)) {
    try {
      if (auto answer = ask_about(context, run)) answers.push_back(std::move(*answer));
    } catch (const sys::Error& error) {
      print_warning(
          fmt::format("job {} is root's and may have gone on since: {}", sys::quote(run.job), error.what()));
      answers.emplace_back();
    }
  }
  return answers;
}

bool joins_roots_run(const job::Context& context, const std::optional<std::string>& job,
                     bool names_step_or_run) {
  return std::ranges::any_of(job::roots_runs(context.user, job), [&](const job::RootsRun& run) {
    return run.by_sudo && (run.run == sys::environment_variable("JOBHOOK_RUN") ||
                           (job && (run.is_held || names_step_or_run)));
  });
}

}  // namespace jobhook::hook
