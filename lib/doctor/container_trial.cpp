#include "lib/doctor/container_trial.h"

#include <fmt/format.h>
#include <link.h>
#include <sys/auxv.h>

#include <array>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "lib/config/request.h"
#include "lib/doctor/trial.h"
#include "lib/doctor/workload.h"
#include "lib/engine/client.h"
#include "lib/job/store/run.h"
#include "lib/report/history.h"
#include "lib/report/words.h"
#include "lib/sys/clock.h"
#include "lib/sys/error.h"
#include "lib/sys/file.h"
#include "lib/sys/names.h"
#include "lib/sys/text.h"
#include "lib/sys/user.h"

namespace jobhook::doctor {
namespace {

constexpr const char* kProgramDirectory = "/trial";
constexpr sys::Duration kTeardownPatience = 60s;

std::string path_inside(const std::string& path) {
  return fmt::format("{}/{}", kProgramDirectory, sys::base_name(path));
}

// Gives the container this very program and the libraries that it has loaded.
void add_own_program(engine::ContainerRequest& container) {
  const auto add_library = [](dl_phdr_info* library, size_t /*size*/, void* data) {
    auto& into = *static_cast<engine::ContainerRequest*>(data);
    const std::string path = library->dlpi_name;
    if (!path.starts_with('/')) return 0;
    into.files[path_inside(path)] = path;
    if (library->dlpi_addr == ::getauxval(AT_BASE))
      into.command = {path_inside(path), "--library-path", kProgramDirectory};
    return 0;
  };
  ::dl_iterate_phdr(add_library, &container);
  container.files[path_inside("jobhook")] = sys::own_executable();
  container.command.insert(container.command.end(), {path_inside("jobhook"), "doctor", kContainerOption});
}

engine::ContainerRequest trial_container(const std::string& job, const Scratch& scratch) {
  constexpr size_t kEmptyTarSize = 1024;  // Two blocks of zeros.
  engine::ContainerRequest container{
      .name = job,
      .empty_directory = scratch.path(job),
      .empty_archive = scratch.write("empty.tar", std::string(kEmptyTarSize, '\0'))};
  std::filesystem::create_directory(container.empty_directory);
  // The last two keep the `defaults` setting from changing the outcome.
  const config::Keys keys{{"job", job},
                          {"job.memory", std::to_string(kTrialLimit)},
                          {"job.swap", "0"},
                          {"job.on-oom", "continue"}};
  for (const auto& [key, value] : keys) container.annotations[std::string{config::kPrefix} + key] = value;
  add_own_program(container);
  return container;
}

// Returns the client's reason if it failed.
std::optional<std::string> run_container(const engine::ContainerCommands& commands, const Scratch& scratch) {
  std::optional<std::string> failure;
  for (const engine::Words& words : commands.run) {
    if (const Output output = scratch.run_to_end(words); !output.succeeded) {
      failure = engine::reason_in(output.errors);
      break;
    }
  }
  // Each of these also fails where there is nothing to remove.
  if (failure) {
    for (const engine::Words& words : commands.remove) std::ignore = scratch.run_to_end(words);
  }
  for (const engine::Words& words : commands.tidy) std::ignore = scratch.run_to_end(words);
  return failure;
}

// The engine's hooks keep the job with the user's real ones, so it is taken out of there.
class TrialJob {
 public:
  explicit TrialJob(const HookOptions& options)
      : context_{job::Context::load(options.config, options.records, [](const sys::Error&) {})} {}

  [[nodiscard]] const std::string& name() const { return name_; }

  // A start that fails half way leaves a job that no container will end. Any command clears away one that
  // never began; `end` would do so too, but would log an error about its missing record.
  void end(const Scratch& scratch) const {
    for (const char* command : {"list", "end"}) {
      if (!is_running()) return;
      engine::Words words{sys::own_executable(), command, name_, "--records", context_.records};
      if (!context_.config.empty()) words.insert(words.end(), {"--config", context_.config});
      std::ignore = scratch.run_to_end(words);
    }
  }

  // Waits for the job's end, and removes its record. Nothing if it has none.
  [[nodiscard]] std::optional<report::RunRecord> take_record() const {
    if (!sys::wait_until(sys::now() + kTeardownPatience, [&] { return !is_running(); }))
      sys::fail("its job has not ended; run `jobhook end {}`", name_);
    const report::Store store{
        context_.records, context_.user.uid, {.host = sys::host_name(), .as_of = began_}};
    std::optional<report::RunRecord> run;
    sys::wait_until(sys::now() + kTeardownPatience, [&] {
      run = report::find_run(store, name_, std::nullopt);
      return !run || run->ended_at;
    });
    for (const report::Entry& entry : store.entries(sys::label(name_))) std::ignore = store.remove(entry);
    return run;
  }

 private:
  [[nodiscard]] bool is_running() const {
    return !job::Run::all_of(job::StateDir::find(context_.user), name_).empty();
  }

  job::Context context_;
  std::string name_ = new_job_name();
  sys::WallTime began_ = sys::wall_time();
};

// Says how the limit held. Throws "CAUSE; REMEDY" if it didn't.
std::string judge_container(const std::optional<std::string>& failure,
                            const std::optional<report::RunRecord>& run) {
  const bool has_survived = failure && sys::contains(*failure, kHogSurvived);
  if (failure && !has_survived)
    sys::fail("{}; see `jobhook log`, and check that the engine can start other containers", *failure);
  if (!run || run->tasks().empty()) {
    sys::fail(
        "it ran outside any job of this user's, so its limit was ignored; check that the engine runs on this "
        "host, and that its hooks or runtime are as `jobhook install` leaves them");
  }
  if (has_survived || run->oom_kills.empty()) {
    sys::fail(
        "a process took twice its job's memory limit, and no OOM kill was recorded; on cgroup v1 with swap, "
        "boot with swapaccount=1, or else see `jobhook log`");
  }
  return fmt::format("{} killed a process in a real container at its job's limit of {}",
                     run->oom_kills.front().killed_by == record::Killer::kKernel ? "the kernel" : "jobhook",
                     report::size_text(kTrialLimit));
}

std::string try_container(const engine::Client& client, const HookOptions& options, const Scratch& scratch) {
  const TrialJob job{options};
  const auto failure =
      run_container(engine::commands_for(client, trial_container(job.name(), scratch)), scratch);
  if (failure) job.end(scratch);
  return judge_container(failure, job.take_record());
}

// A finding with which every container would fail, or leave no record to judge it by.
std::optional<std::string> obstacle(const Diagnosis& diagnosis) {
  constexpr std::array<std::string_view, 3> kObstacles{"bad-settings", "records-not-writable",
                                                       "trial-failed"};
  for (const Finding& finding : diagnosis.findings) {
    if (sys::has(kObstacles, finding.id)) return fmt::format("put {} right first", finding.id);
  }
  if (diagnosis.context.settings.require_kernel_limits && !diagnosis.kernel_limits_memory())
    return "require_kernel_limits would refuse it";
  if (Scratch::is_interrupted()) return "doctor was interrupted";
  return std::nullopt;
}

}  // namespace

void try_containers(Diagnosis& diagnosis, const Scratch& scratch) {
  for (EngineStatus& status : diagnosis.engines) {
    if (!status.client) continue;
    if (const auto reason = obstacle(diagnosis)) {
      status.forgo_trial(*reason);
      continue;
    }
    try {
      status.trial = {"held", try_container(*status.client, status.hook_options, scratch)};
    } catch (const sys::Error& error) {
      status.trial = {"failed", "see the findings"};
      diagnosis.add(Finding::from_message(
          "container-failed",
          fmt::format("the trial container under {} failed: {}", status.name, error.what())));
    }
  }
}

}  // namespace jobhook::doctor
