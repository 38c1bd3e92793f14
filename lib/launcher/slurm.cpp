#include "lib/launcher/slurm.h"

#include <array>

#include "lib/slurm/protocol.h"
#include "lib/sys/error.h"
#include "lib/sys/text.h"

namespace jobhook::launcher {
namespace {

[[noreturn]] void fail_to_read_step() {
  sys::fail("the plugin's description of the step can't be read; run `jobhook install slurm` again");
}

std::string take_string(std::string_view& text) {
  const size_t end = text.find('\0');
  if (end == std::string_view::npos) fail_to_read_step();
  std::string taken{text.substr(0, end)};
  text.remove_prefix(end + 1);
  return taken;
}

template <typename Number>
Number number_in(const std::string& text) {
  const auto number = sys::to_number<Number>(text);
  if (!number) fail_to_read_step();
  return *number;
}

std::vector<std::string> take_section(std::string_view& text) {
  std::vector<std::string> strings;
  for (auto count = number_in<size_t>(take_string(text)); count > 0; --count)
    strings.push_back(take_string(text));
  return strings;
}

}  // namespace

SlurmStep SlurmStep::parse(std::string_view description) {
  const std::vector<std::string> fields = take_section(description);
  if (fields.size() < JOBHOOK_STEP_FIELDS) fail_to_read_step();
  SlurmStep step{.uid = number_in<uid_t>(fields[JOBHOOK_STEP_UID]),
                 .gid = number_in<gid_t>(fields[JOBHOOK_STEP_GID]),
                 .job_id = std::to_string(number_in<uint32_t>(fields[JOBHOOK_STEP_JOB])),
                 .name = fields[JOBHOOK_STEP_NAME],
                 .node = number_in<unsigned>(fields[JOBHOOK_STEP_NODE]),
                 .cpus = number_in<unsigned>(fields[JOBHOOK_STEP_CPUS]),
                 .cgroups = fields[JOBHOOK_STEP_CGROUPS]};
  for (const std::string& group : take_section(description)) step.groups.push_back(number_in<gid_t>(group));
  for (const std::string& pid : take_section(description)) step.pids.push_back(number_in<pid_t>(pid));
  if (step.pids.empty()) fail_to_read_step();
  step.arguments = take_section(description);
  step.environment = take_section(description);
  return step;
}

Job SlurmStep::job(std::string_view cgroup) const {
  std::vector<std::string> trusted{"SLURM_JOB_ID=" + job_id};
  trusted.insert(trusted.end(), environment.begin(), environment.end());
  Job found = detect({"slurm"}, trusted, cgroup).value();
  found.step = name;
  // The number of CPUs reaches the environment only in the task's own process.
  if (cpus > 0 && (name == kBatchStep || !found.cpus)) found.cpus = cpus;
  if (name == kBatchStep) found.step_hosts.reset();
  return found;
}

// On cgroup v2, the tasks are beneath step_N/user, and slurmstepd is beside that.
std::string cgroup_of_tasks(std::string_view cgroup) {
  if (!is_scheduler_cgroup(cgroup) || !sys::contains(cgroup, "/step_")) return "";
  const size_t end = std::min(cgroup.find('/', cgroup.find("/step_") + 1), cgroup.size());
  constexpr std::string_view kUser = "/user";
  return std::string{cgroup.substr(0, end + (cgroup.substr(end).starts_with(kUser) ? kUser.size() : 0))};
}

// Asked for an array's id, squeue lists all of its members.
SlurmVerdict verdict_in(std::string_view listing, std::string_view job_id) {
  for (const std::string_view line : sys::split(listing, "\n")) {
    const auto words = sys::split(line);
    if (words.size() < 3 || words[0] != job_id) continue;
    if (words[1] == "TIMEOUT" || words[1] == "DEADLINE" ||
        (words[1] == "COMPLETING" && words[2] == "TimeLimit"))
      return SlurmVerdict::kTimedOut;
    return sys::is_among(words[1], "RUNNING CONFIGURING SUSPENDED STOPPED SIGNALING RESIZING")
               ? SlurmVerdict::kGoesOn
               : SlurmVerdict::kEnded;
  }
  return SlurmVerdict::kUnknown;
}

std::optional<std::chrono::seconds> parse_slurm_time(std::string_view text) {
  constexpr std::array<int64_t, 4> kSeconds{1, 60, 3600, 86400};
  const auto parts = sys::split(sys::trim(text), "-:");
  if (parts.size() < 2 || parts.size() > kSeconds.size()) return std::nullopt;
  std::chrono::seconds sum{};
  for (size_t i = 0; i < parts.size(); ++i) {
    const auto count = sys::to_number<uint16_t>(parts[parts.size() - 1 - i]);
    if (!count) return std::nullopt;
    sum += std::chrono::seconds{*count * kSeconds.at(i)};
  }
  return sum;
}

}  // namespace jobhook::launcher
